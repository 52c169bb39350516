"""The rings of docs/protocol.md, in the simplest way that it allows: always ring, always listen."""

import contextlib
import mmap
import os
import socket

import numpy as np

BELL = b"\xc1"
HEADER_BYTES = 4096
WRITTEN, TAKEN, READER_SLEEPS, WRITER_SLEEPS = 0, 8, 16, 24  # In 64-bit words.
REQUESTS, REPLIES = 0, 32
N_BUSY, N_COPYING = 64, 65
NAP_SECONDS = 0.02  # Python has no fence, so a flag may be seen late, and a bell be missed.


class Rings:
    """Takes the descriptor. `fds` collects those that come on the socket."""

    def __init__(self, sock, fd, size, fds):
        self.socket, self.size, self.fds = sock, size, fds
        self.memory = np.frombuffer(mmap.mmap(fd, HEADER_BYTES + 2 * size), np.uint8)
        os.close(fd)
        self.words = self.memory[:HEADER_BYTES].view(np.uint64)
        self.requests, self.replies = self.memory[HEADER_BYTES:].reshape(2, size)
        self.written = self.taken = 0
        self.is_closed = False

    def hear_bells(self, seconds=0.0):
        """Whether there were any."""
        limit = self.socket.gettimeout()
        self.socket.settimeout(seconds)
        try:
            data, fds, _, _ = socket.recv_fds(self.socket, 256, 8, socket.MSG_CMSG_CLOEXEC)
            self.fds.extend(fds)
            self.is_closed = not data
            return bool(data)
        except ConnectionError:
            self.is_closed = True
        except (BlockingIOError, TimeoutError):
            pass
        finally:
            self.socket.settimeout(limit)
        return False

    def _await(self, flag, is_ready):
        for _ in range(int(self.socket.gettimeout() / NAP_SECONDS) + 1):
            self.words[flag] = 1
            if is_ready():
                return
            if self.is_closed:
                raise ConnectionError("the daemon closed the connection")
            self.hear_bells(NAP_SECONDS)
        raise TimeoutError

    def _room(self):
        return self.size - (self.written - int(self.words[REQUESTS + TAKEN]))

    def send(self, data):
        rest = np.frombuffer(data, np.uint8)
        while len(rest):
            self._await(REQUESTS + WRITER_SLEEPS, self._room)
            start = self.written % self.size
            size = min(len(rest), self._room(), self.size - start)
            self.requests[start : start + size], rest = rest[:size], rest[size:]
            self.written += size
            self.words[REQUESTS + WRITTEN] = self.written
            self.socket.send(BELL)

    def receive(self):
        self._await(REPLIES + READER_SLEEPS, lambda: self.words[REPLIES + WRITTEN] != self.taken)
        start = self.taken % self.size
        size = min(int(self.words[REPLIES + WRITTEN]) - self.taken, self.size - start)
        data = self.replies[start : start + size].tobytes()
        self.taken += size
        self.words[REPLIES + TAKEN] = self.taken
        with contextlib.suppress(ConnectionError):
            self.socket.send(BELL)
        return data

    @property
    def is_read(self):
        return self._room() == self.size

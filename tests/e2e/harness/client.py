"""A client of docs/protocol.md that shares no code with the product."""

import collections
import contextlib
import fcntl
import mmap
import os
import re
import socket
import termios

import msgpack
import numpy as np
import pytest

from . import settings
from .arrays import from_wire, to_wire
from .rings import Rings

INLINE_BYTES = 4 << 20


class DaemonError(Exception):
    """An error reply. `reply` is its whole map."""

    def __init__(self, reply):
        super().__init__(reply)
        self.reply = reply
        self.code, self.name, self.message = reply["code"], reply["name"], reply["message"]

    def __str__(self):
        return f"{self.name}: {self.message}"


@contextlib.contextmanager
def refused(name, match=""):
    """The block must get the error `name`, or one of a set, with `match` in its message."""
    __tracebackhide__ = True
    with pytest.raises(DaemonError) as caught:
        yield caught
    assert caught.value.name in ({name} if isinstance(name, str) else name), str(caught.value)
    assert re.search(match, caught.value.message), str(caught.value)


class Client:
    """One connection. A daemon that has gone away shows as ConnectionError."""

    wants_rings = settings.RINGS  # Then it moves to them before its first request.

    def __init__(self, path, timeout=120, user=None, rings=False):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            if user:
                user.connect(self.socket, path)
            else:
                self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(timeout)
        self.fds = collections.deque()  # Received, and not yet taken.
        self._replies = msgpack.Unpacker(max_buffer_size=1 << 30)
        self._unanswered = collections.deque()
        self._last_id = 0
        self.wants_rings |= rings
        self.rings = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()
        while self.fds:
            os.close(self.fds.pop())

    def send(self, method, /, **params):
        """Start a request; `receive` gives the results in order. Gives its msgpack-RPC id."""
        if self.wants_rings:
            self.wants_rings = False
            size = self.call("rings")["size"]
            self.rings = Rings(self.socket, self.fds.pop(), size, self.fds)
        self._last_id += 1
        message = msgpack.packb([0, self._last_id, method, [params]])
        (self.rings.send if self.rings else self.socket.sendall)(message)
        self._unanswered.append(self._last_id)
        return self._last_id

    @property
    def is_read(self):
        """Whether the daemon has read all that was sent."""
        if self.rings:
            return self.rings.is_read
        return not any(fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4)))

    def receive_message(self):
        """The next message, unchecked."""
        while (message := next(self._replies, None)) is None:
            if self.rings:
                self._replies.feed(self.rings.receive())
                continue
            data, fds, _, _ = socket.recv_fds(self.socket, 1 << 17, 8, socket.MSG_CMSG_CLOEXEC)
            self.fds.extend(fds)
            if not data:
                raise ConnectionError("the daemon closed the connection")
            self._replies.feed(data)
        if self.rings and "fds" in (message[3] or {}):
            while self.rings.hear_bells():
                pass
        return message

    def receive(self):
        __tracebackhide__ = True
        kind, reply_id, error, result = self.receive_message()
        request_id = self._unanswered.popleft() if self._unanswered else 0
        assert kind == 1
        assert reply_id == request_id or (error and reply_id == 0)
        assert (error is None) != (result is None)
        if error:
            raise DaemonError(error)
        return result

    def call(self, method, /, **params):
        __tracebackhide__ = True
        self.send(method, **params)
        return self.receive()

    def batch(self, *requests, **params):
        """The results of `(method, params)` pairs."""
        return self.call("batch", requests=requests, **params)["results"]

    def pipeline(self, requests, window=64):
        """Yield the result, or else the DaemonError, of each `(method, params)`."""

        def outcome():
            try:
                return self.receive()
            except DaemonError as error:
                return error

        for method, params in requests:
            if len(self._unanswered) >= window:
                yield outcome()
            self.send(method, **params)
        while self._unanswered:
            yield outcome()

    def stats(self):
        return self.call("stats")

    def ps(self):
        return self.call("ps")["requests"]

    def ls(self, prefix=None):
        """The infos of all pages."""
        vectors, more = [], True
        while more:
            after = vectors[-1]["name"] if vectors else None
            page = self.call("ls", prefix=prefix, after=after)
            vectors += page["vectors"]
            more = page["more"]
        return vectors

    def names(self, prefix=None):
        return [info["name"] for info in self.ls(prefix)]

    def upload(self, data):
        """Send bytes in pieces, and give the upload's id."""
        upload = self.call("upload", size=len(data))["upload"]
        for at in range(0, len(data), INLINE_BYTES):
            self.call("piece", upload=upload, offset=at, data=data[at : at + INLINE_BYTES])
        return upload

    def _write_array(self, method, name, array, params):
        value = to_wire(array)
        if len(value["data"]) > INLINE_BYTES:
            value["upload"] = self.upload(value.pop("data"))
        return self.call(method, name=name, **value, **params)

    def put(self, name, array, **params):
        return self._write_array("put", name, array, params)

    def append(self, name, array, **params):
        return self._write_array("append", name, array, params)

    def read(self, handle, size):
        return b"".join(
            self.call("read", handle=handle, offset=at, size=min(INLINE_BYTES, size - at))["data"]
            for at in range(0, size, INLINE_BYTES)
        )

    def fetch(self, value):
        """The array in a result of `get` or in a value of `eval`. Releases its handle."""
        if "handle" in value:
            value = {**value, "data": self.read(value["handle"], value["bytes"])}
            self.call("release", lease=value["handle"])
        return from_wire(value)

    def get(self, name, **params):
        return self.fetch(self.call("get", name=name, **params))

    def _run(self, method, program, bindings):
        for name, bound in bindings.items():
            if isinstance(bound, np.ndarray | np.generic):
                bindings[name] = to_wire(bound)
        result = self.call(method, program=program, bindings=bindings)
        return [self.fetch(value) for value in result["values"]]

    def eval_all(self, program, /, **bindings):
        """A program's values. NumPy arrays and scalars travel typed; Python's numbers are weak."""
        return self._run("eval", program, bindings)

    def query_all(self, program, /, **bindings):
        return self._run("query", program, bindings)

    def eval(self, program, /, **bindings):
        """As `eval_all`, but None for no value, the array for one, and a tuple for more."""
        values = self.eval_all(program, **bindings)
        return tuple(values) if len(values) > 1 else values[0] if values else None

    def take_memory(self, size):
        """Map the oldest descriptor received as an array of bytes, and close it."""
        fd = self.fds.popleft()
        try:
            return np.frombuffer(mmap.mmap(fd, size), np.uint8)
        finally:
            os.close(fd)

    def lend(self, size, **params):
        """A pinned buffer's id, and its memory."""
        loan = self.call("lend", size=size, **params)
        return loan["buffer"], self.take_memory(loan["size"])

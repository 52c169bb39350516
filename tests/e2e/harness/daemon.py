"""A private gpustaged, and the checks that every one of them must pass."""

import collections
import concurrent.futures
import contextlib
import errno
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .client import Client
from .settings import BACKEND, WRAPPER, program

PATIENCE_S = 60
# So that a test run that is itself killed leaves no daemon behind.
TETHER = ["setpriv", "--pdeathsig=KILL"] if shutil.which("setpriv") else []
REPORT = re.compile(r"Sanitizer:|runtime error:|Assertion .* failed|ERROR SUMMARY: [1-9]")


def eventually(check, timeout=PATIENCE_S):
    """Call `check` until it gives something true, and fails no assertion. Gives that."""
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.001
    while time.monotonic() < deadline:
        with contextlib.suppress(AssertionError):
            if result := check():
                return result
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    result = check()
    assert result, f"still false after {timeout} s"
    return result


def in_parallel(function, arguments):
    """Call `function` on each argument, each on a thread of its own, and give the results."""
    with concurrent.futures.ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(function, arguments))


def private_folder():
    """A new folder that all users can enter, with a path short enough for a socket in it."""
    folder = Path(tempfile.mkdtemp(prefix="gpustage-", dir="/tmp"))
    folder.chmod(0o755)
    return folder


class Daemon:
    """gpustaged with `options`, on a socket and a kernel cache of its own."""

    def __init__(self, *options, env=None, executable=None, backend=BACKEND, path=None):
        self.folder = private_folder()
        self.path = Path(path or self.folder / "0.sock")
        self.backend = backend
        self.restarts = 0  # How many the test means to cause; None for any number.
        self.env = {
            **os.environ,
            "GPUSTAGE_SOCKET": str(self.path),
            "CACHE_DIRECTORY": str(self.folder / "cache"),
        }
        self._clients = []
        wrapper = WRAPPER if backend == BACKEND else []
        command = [*TETHER, *wrapper, executable or program("gpustaged"), "--socket", self.path]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in (*command, "--backend", backend, *options)],
                env={**self.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            self._await_ready()
        except BaseException:
            self.discard()
            raise

    def _await_ready(self):
        def answers():
            self._require_running()
            with contextlib.suppress(ConnectionError, FileNotFoundError), self._client() as client:
                pid = client.stats()["pid"]
                peer = client.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                # Whoever listens: the keeper if there is one, and never the wrapper.
                self.main_pid = struct.unpack("3i", peer)[0]
                self._first_descriptors = self._descriptors(pid)
                return True

        eventually(answers)

    def _require_running(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"gpustaged exited with {self.process.returncode}:\n{self.log}")

    def _client(self):
        return Client(self.path)

    def connect(self, **options):
        """A new connection, which is closed when the test ends."""
        self._clients.append(Client(self.path, **options))
        return self._clients[-1]

    def connect_as(self, *users, **options):
        """Open the socket to everyone, and give a connection for each `User`. Needs root."""
        self.path.chmod(0o666)
        return [self.connect(user=user, **options) for user in users]

    def stats(self):
        """From a connection of its own, which `clients` counts. Waits out a restart."""

        def ask():
            self._require_running()
            with contextlib.suppress(ConnectionError), self._client() as client:
                return client.stats()

        return eventually(ask)

    @property
    def pid(self):
        """The serving process."""
        return self.stats()["pid"]

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def gpuctl(self, *arguments, status=0, **options):
        """Run gpuctl, which must exit with `status` unless that is None. Text unless told."""
        __tracebackhide__ = True
        options = {
            "env": self.env,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": not isinstance(options.get("input"), bytes),
            **options,
        }
        done = subprocess.run([program("gpuctl"), *map(str, arguments)], **options)
        assert not REPORT.search(str(done.stderr)), done.stderr
        assert status in (None, done.returncode), f"exit {done.returncode}: {done.stderr}"
        return done

    def kill(self, signal_number=signal.SIGKILL):
        """End the serving process, and wait until the next one answers."""
        pid = self.pid
        os.kill(pid, signal_number)
        self.await_restart(pid)

    def kill_with_keeper(self):
        """End all of its processes at once, as a reboot does."""
        for group in {os.getpgid(self.main_pid), self.process.pid}:  # A wrapper may have its own.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        self.process.wait()
        # The serving process is no child of this one, and may still be in a write to the disk.
        eventually(self._has_let_go_of_its_socket)

    def _has_let_go_of_its_socket(self):
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return probe.connect_ex(str(self.path)) == errno.ECONNREFUSED

    def await_restart(self, old_pid):
        eventually(lambda: self.pid != old_pid)
        if self.restarts is not None:
            self.restarts += 1

    def _descriptors(self, pid):
        """How many of each kind. The driver opens devices, pipes and eventfds as it likes."""
        kinds = collections.Counter()
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                target = os.readlink(link)
                if target.startswith("/memfd:"):
                    kinds["memfd"] += 1
                elif target.startswith("socket:"):
                    kinds["socket"] += 1
                elif self.backend == "cpu":
                    kinds["other"] += 1
        return kinds

    def count_descriptors_afresh(self):
        """After an upgrade: what another release needs from its start is no leak."""
        self._first_descriptors["other"] = self._descriptors(self.pid)["other"]

    def _is_idle(self, client):
        stats = client.stats()
        assert stats["clients"] == 1, "a connection is still open"
        assert stats["pinned"]["used_bytes"] == 0, "a buffer is still lent"
        assert stats["vectors"] or not stats["device"]["used_bytes"], "device memory leaked"
        host = stats.get("host", {})  # Release 0.1.0 has no host tier.
        assert stats["vectors"] or not host.get("used_bytes"), "host memory leaked"
        if not WRAPPER:
            held, first = self._descriptors(stats["pid"]), self._first_descriptors
            memory = stats["device"]["allocations"] if self.backend == "cpu" else 0
            memory += host.get("files", 0)
            catalog = 1
            assert held["memfd"] <= stats["pinned"]["segments"] + memory + catalog, "a memfd leaked"
            assert held["socket"] <= first["socket"], "a socket leaked"
            assert held["other"] <= first["other"], "a descriptor leaked"
        return True

    def check_idle(self, empty=False):
        """Close the test's connections; then nothing may stay behind. `empty` removes all first."""
        while self._clients:
            self._clients.pop().close()
        restarts = self.stats()["restarts"]
        assert self.restarts in (None, restarts), f"it restarted {restarts} times:\n{self.log}"
        with self._client() as client:
            if empty and client.stats()["state"] != "unavailable":
                names = client.names("~")
                for at in range(0, len(names), 10_000):
                    removals = [["rm", {"name": name}] for name in names[at : at + 10_000]]
                    client.call("batch", requests=removals, atomic=True)
            eventually(lambda: self._is_idle(client), timeout=10)

    def stop(self, signal_number=signal.SIGTERM):
        """Ask it to stop. It must exit with 0."""
        os.kill(self.main_pid, signal_number)
        assert self.process.wait(PATIENCE_S) == 0, self.log

    def finish(self):
        """The end of a test. One that ended the daemon itself has checked how it went."""
        try:
            if self.process.returncode is None:
                self.check_idle(empty=True)
                self.stop()
            assert not REPORT.search(self.log), self.log
        finally:
            self.discard()

    def discard(self):
        for client in self._clients:
            client.close()
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        print(self.log[-20_000:], file=sys.stderr)  # pytest shows it if the test failed.
        shutil.rmtree(self.folder)

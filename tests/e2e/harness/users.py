"""Users other than root, who need no account."""

import dataclasses
import os
import subprocess
import sys

_CONNECT = """
import _socket, os, sys
fd, uid, gid, *groups = map(int, sys.argv[2:])
os.setgroups(groups), os.setgid(gid), os.setuid(uid)
sys.exit(_socket.socket(fileno=fd).connect_ex(sys.argv[1]))
"""


@dataclasses.dataclass(frozen=True)
class User:
    uid: int
    gid: int
    groups: tuple = ()

    def connect(self, sock, path):
        """Have a child process become this user and connect `sock`. Needs root.

        The kernel records who connected, so the socket speaks for this user whoever holds it.
        """
        numbers = (sock.fileno(), self.uid, self.gid, *self.groups)
        command = [sys.executable, "-IS", "-c", _CONNECT, path, *map(str, numbers)]
        if errno := subprocess.run(command, pass_fds=[sock.fileno()]).returncode:
            raise OSError(errno, os.strerror(errno))

    def name(self, name):
        """How others spell this user's `name`."""
        return f"~{self.uid}/{name}"

"""What the end-to-end tests share. `settings` lists the environment variables that steer them."""

from .arrays import SCALARS, assert_same, from_wire, sample, to_wire
from .client import Client, DaemonError, refused
from .daemon import Daemon, eventually
from .settings import BACKEND, BUILD, ROOT, SANITIZE, WRAPPER, program, tool

__all__ = [
    "BACKEND",
    "BUILD",
    "ROOT",
    "SANITIZE",
    "SCALARS",
    "WRAPPER",
    "Client",
    "Daemon",
    "DaemonError",
    "assert_same",
    "eventually",
    "from_wire",
    "program",
    "refused",
    "sample",
    "to_wire",
    "tool",
]

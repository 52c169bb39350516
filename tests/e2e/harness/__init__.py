"""What the end-to-end tests share. `settings` lists the environment variables that steer them."""

from .arrays import FP8, SCALARS, assert_same, from_wire, sample, to_wire
from .client import Client, DaemonError, refused
from .daemon import Daemon, eventually, in_parallel
from .settings import BACKEND, BUILD, IS_BUILT_HERE, ROOT, SANITIZE, WRAPPER, program, tool
from .users import User

__all__ = [
    "BACKEND",
    "BUILD",
    "FP8",
    "IS_BUILT_HERE",
    "ROOT",
    "SANITIZE",
    "SCALARS",
    "WRAPPER",
    "Client",
    "Daemon",
    "DaemonError",
    "User",
    "assert_same",
    "eventually",
    "from_wire",
    "in_parallel",
    "program",
    "refused",
    "sample",
    "to_wire",
    "tool",
]

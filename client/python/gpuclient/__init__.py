"""Named NumPy arrays on a GPU, through gpustaged. docs/python.md is the manual.

import gpuclient

with gpuclient.connect() as gpu:
    gpu.put("x", array)
    total = gpu.eval("sum(x * k)", k=2.0)
"""

from . import errors, request
from ._abi import lib as _lib
from ._connection import Connection, connect
from ._link import Future, Request
from ._mapping import Mapping, View
from ._results import Evaluation, Info, Value
from .errors import *  # noqa: F403

__version__: str = _lib.gpuc_version().decode()
__all__ = [
    "Connection",
    "Evaluation",
    "Future",
    "Info",
    "Mapping",
    "Request",
    "Value",
    "View",
    "connect",
    "request",
]
__all__ += errors.__all__

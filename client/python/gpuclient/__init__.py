"""Named NumPy arrays on a GPU, through gpustaged. docs/python.md is the manual.

import gpuclient

with gpuclient.connect() as gpu:
    gpu.put("x", array)
    total = gpu.eval("sum(x * k)", k=2.0)
"""

import importlib
from typing import TYPE_CHECKING

from . import _native, errors, request
from ._connection import Connection, connect
from ._info import Info
from ._mapping import Mapping, View
from ._native import Future, Request
from ._tables import to_columns, to_records
from ._values import Evaluation, Value
from .errors import *  # noqa: F403

__version__: str = _native.VERSION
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
    "to_columns",
    "to_records",
]
__all__ += errors.__all__


if TYPE_CHECKING:
    from . import aio as aio
    from . import dask as dask
else:

    def __getattr__(name: str) -> object:
        """`aio` and `dask` are imported when first used, since they would slow every start."""
        if name not in ("aio", "dask"):
            raise AttributeError(f"module 'gpuclient' has no attribute {name!r}")
        return importlib.import_module(f"gpuclient.{name}")

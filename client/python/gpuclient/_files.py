"""The keywords of the file methods, as those of the table in native/files.c."""

import io
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays
from ._native import Link
from .errors import InvalidError, RangeError, TypeMismatchError

ProgressCallback = Callable[[int, int], object]


class HasFileno(Protocol):
    def fileno(self) -> int: ...


File = str | os.PathLike[str] | int | HasFileno
Format = Literal["npy", "raw", "text", "npz", "gzip"]
_FORMATS = {None: 0, "npy": 1, "raw": 2, "text": 3, "npz": 4, "gzip": 5}


class Parsing(TypedDict, total=False):
    """How to take a file; see docs/files.md. A `shape` may start with -1, for all its rows."""

    format: Format | None
    dtype: DTypeLike | None
    shape: _arrays.ShapeLike | None
    delimiter: str | None
    decimal: str | None
    columns: str | None
    skip_lines: int
    records: bool
    numeric_columns: bool
    keep_empty_rows: bool
    literal: bool


class Reading(Parsing, total=False):
    """And what to make of the vector."""

    mode: int | None
    group: str | int | None
    ttl: float | None
    temporary: bool | None
    durable: bool | None
    if_version: int | None
    progress: ProgressCallback | None


def check_reading(method: str, reading: Mapping[str, object]) -> None:
    if unknown := reading.keys() - Reading.__annotations__.keys():
        raise InvalidError(f"{method} takes no {' or '.join(sorted(unknown))}")


def _is_its_descriptor(file: object) -> bool:
    """Whether `fileno` gives the file's own bytes. A GzipFile's gives the compressed ones."""
    binary = getattr(file, "buffer", file)
    if isinstance(binary, io.BufferedIOBase | io.TextIOBase):
        return isinstance(getattr(binary, "raw", None), io.RawIOBase)
    return hasattr(binary, "fileno")


def _place(file: File) -> dict[str, Any]:
    if isinstance(file, str | os.PathLike):
        return {"path": file}
    if isinstance(file, int):
        if not 0 <= file < 2**31 - 1:
            raise RangeError(f"a descriptor is out of range: {file}")
        return {"fd": file}
    if not _is_its_descriptor(file):
        raise InvalidError(
            f"a file is a path, a descriptor or a plain open file, not {type(file).__name__}"
        )
    if isinstance(file, io.IOBase) and _has_read_ahead(file):
        _arrays.warn(
            "Python has read ahead in this file, and what it has buffered is left out; "
            'give its path, or open it with "rb" and buffering=0'
        )
    if flush := getattr(file, "flush", None):
        flush()
    return {"fd": file.fileno()}


def _has_read_ahead(file: io.IOBase) -> bool:
    """`flush` takes the descriptor back only in a file that can be written."""
    if file.writable() or not file.seekable():
        return False
    try:
        return file.tell() != os.lseek(file.fileno(), 0, os.SEEK_CUR)
    except OSError:  # Text that is being iterated over has no position.
        return True


def _dtype_code(given: DTypeLike) -> int:
    dtype = np.dtype(given)
    if dtype.names is not None:
        raise TypeMismatchError(f"`dtype` is the type of one number, not {dtype}")
    if not dtype.isnative:
        _arrays.warn(f"the byte order of {dtype} is ignored; a raw file is read as little-endian")
    return _arrays.scalar_code(dtype)


def _shape(shape: _arrays.ShapeLike) -> _arrays.Shape:
    lengths = np.atleast_1d(np.asarray(shape, object)).tolist()
    any_rows: bool = lengths[:1] == [-1]
    return (-1,) * any_rows + _arrays.as_shape(lengths[any_rows:])


def as_names(names: Iterable[str] | None, purpose: str) -> list[str] | None:
    if names is not None and not (names := [names] if isinstance(names, str) else list(names)):
        raise InvalidError(f"there are no names to {purpose}; None takes all")
    return names


def invoke(
    link: Link,
    function: Literal["put", "append", "write", "load", "save", "copy"],
    file: File,
    /,
    *,
    format: Format | None = None,
    dtype: DTypeLike | None = None,
    shape: _arrays.ShapeLike | None = None,
    **fields: Any,
) -> None:
    """Call gpuc_file_FUNCTION."""
    if format not in _FORMATS:
        raise InvalidError(f"the format is npy, raw or text, or npz or gzip, not {format!r}")
    link.file(
        function,
        format=_FORMATS[format],
        dtype=0 if dtype is None else _dtype_code(dtype),
        shape=None if shape is None else _shape(shape),
        **_place(file),
        **fields,
    )

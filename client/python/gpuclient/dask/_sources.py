"""Where rows come from: an array, or files that the workers read. No row passes through the client.

A source knows its type and its length before anything is stored, so that rows can be placed first.
"""

import contextlib
import glob
import itertools
import os
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.utils import natural_sort_key
from numpy.typing import ArrayLike

from .. import _arrays, errors
from .._arrays import Array, DType, Shape
from .._connection import Connection
from .._files import Parsing
from ._cluster import Cluster, Daemon, Job
from ._layout import Layout, check_dtype

Path = str | os.PathLike[str]
Rows = da.Array | ArrayLike | Path | Sequence[Path]

_WRITE_BYTES = 64 << 20  # A write needs as much room again, beside the shard.
_catching_warnings = threading.Lock()


class Piece(NamedTuple):
    """Some of a source's rows. `task(connection, vector, row, *arguments)` writes them there."""

    start: int
    task: Callable[..., None]
    arguments: tuple[Any, ...]
    block: Delayed | None = None  # Its value is one more argument.


class Source(Protocol):
    dtype: DType
    shape: Shape

    def pieces(self, cuts: list[int]) -> Iterator[Piece]:
        """All the rows, in pieces that each lie between two of the cuts."""


def _spans(*bounds: Sequence[int]) -> list[tuple[int, int]]:
    return list(itertools.pairwise(sorted(set().union(*bounds))))


def _write_block(gpu: Connection, vector: str, row: int, shape: Shape, block: Array) -> None:
    if block.shape != shape:
        raise errors.TypeMismatchError(
            f"a chunk has the shape {block.shape}, where its Dask array says {shape}"
        )
    step = max(_WRITE_BYTES // max(block[:1].nbytes, 1), 1)
    for at in range(0, len(block), step):
        gpu.write(vector, block[at : at + step], row=row + at)


class ArraySource:
    def __init__(self, array: da.Array) -> None:
        if not array.ndim:
            raise errors.TypeMismatchError("a scalar has no rows to split")
        self.dtype: DType = check_dtype(array.dtype)
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        if any(n > 1 for n in array.numblocks[1:]):
            array = array.rechunk({0: "auto", **dict.fromkeys(range(1, array.ndim), -1)})
        self.shape: Shape = tuple(map(int, array.shape))
        self._array = array

    def pieces(self, cuts: list[int]) -> Iterator[Piece]:
        if not self._array.size:
            return
        spans = _spans(cuts, [0, *itertools.accumulate(map(int, self._array.chunks[0]))])
        array = self._array.rechunk({0: tuple(stop - start for start, stop in spans)})
        for (start, stop), block in zip(spans, array.to_delayed().ravel(), strict=True):
            yield Piece(start, _write_block, ((stop - start, *self.shape[1:]),), block)


# Files


class _File(NamedTuple):
    path: str
    parsing: Parsing
    like: tuple[DType, Shape] | None  # The type and the row that text is to be read as.

    def mapped(self) -> Array | None:
        """A plain .npy file needs no parsing, and may be larger than any one device."""
        if not self.path.endswith(".npy") or self.parsing:
            return None
        with contextlib.suppress(OSError, ValueError, EOFError):  # put_file will tell the cause.
            return np.asarray(np.lib.format.open_memmap(self.path, "r"))
        return None

    @contextlib.contextmanager
    def loaded(self, gpu: Connection) -> Iterator[str]:
        """The name of a vector that holds all of it."""
        name = f"sharded-file/{uuid.uuid4().hex}"
        try:
            if self.like:
                gpu.create(name, (0, *self.like[1]), self.like[0], temporary=True)
                gpu.append_file(name, self.path, **self.parsing)
            else:
                gpu.put_file(name, self.path, temporary=True, **self.parsing)
            yield name
        finally:
            gpu.rm(name, missing_ok=True)


def _expand(_: Connection, pattern: str) -> list[str]:
    """With numbers in order, so that part-2 comes before part-10."""
    found = [pattern] if os.path.exists(pattern) else glob.glob(pattern)
    if not found:
        raise errors.FileError(f"no file is called {pattern!r}, or matches that")
    return sorted(found, key=natural_sort_key)


class _Measure(NamedTuple):
    dtype: DType
    shape: Shape
    notes: list[str]  # The reader's.

    @property
    def row(self) -> tuple[DType, Shape]:
        return self.dtype, self.shape[1:]


def _widest_row(measures: list[_Measure]) -> tuple[DType, Shape]:
    """A column of fractions outranks one of whole numbers, and a table outranks a lone line."""
    dtypes = list(dict.fromkeys(own.dtype for own in measures))
    try:
        dtype = np.result_type(*dtypes) if dtypes[1:] else dtypes[0]
    except TypeError:
        dtype = dtypes[0]
    return dtype, max((own.shape[1:] for own in measures), key=len)


def _measure(gpu: Connection, file: _File) -> _Measure:
    if (array := file.mapped()) is not None:
        return _Measure(check_dtype(array.dtype), array.shape, [])
    with _catching_warnings, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        with file.loaded(gpu) as name:
            info = gpu.stat(name)
    notes = [str(note.message) for note in caught if note.category is RuntimeWarning]
    return _Measure(check_dtype(info.dtype), info.shape, notes)


def _write_file(
    gpu: Connection, vector: str, row: int, file: _File, shape: Shape, rows: slice
) -> None:
    changed = errors.ChangedError(f"{file.path!r} has changed while it was being stored")
    n_rows = rows.stop - rows.start
    if (array := file.mapped()) is not None:
        if array.shape != shape:
            raise changed
        _write_block(gpu, vector, row, (n_rows, *shape[1:]), array[rows])
        return
    with file.loaded(gpu) as name:
        if gpu.stat(name).shape != shape:
            raise changed
        program = "shard[at:at + n] = file[start:start + n]"
        gpu.eval(program, shard=vector, at=row, n=n_rows, file=name, start=rows.start)


class FileSource:
    """The files' rows, one file after another. Every worker must see them at the same paths."""

    def __init__(
        self,
        cluster: Cluster,
        daemons: list[Daemon],
        paths: Path | Sequence[Path],
        parsing: Parsing,
        like: Layout | None,
    ) -> None:
        if isinstance(paths, str | os.PathLike):
            (paths,) = cluster.run([Job(daemons[0], _expand, (os.path.abspath(paths),))])
        row = (like.dtype, like.row_shape) if like else None
        self._files = [_File(os.path.abspath(path), parsing, row) for path in paths]
        most_free = max(daemon.free_bytes for daemon in daemons)
        readers = itertools.cycle(d for d in daemons if 2 * d.free_bytes >= most_free)

        def measure(files: list[_File]) -> list[_Measure]:
            return cluster.run([Job(next(readers), _measure, (file,)) for file in files])

        # Text takes its type and its shape from what it holds, so the parts may differ.
        measures = measure(self._files)
        row = _widest_row(measures)
        odd = [i for i, own in enumerate(measures) if own.row != row]
        for i in odd:
            self._files[i] = self._files[i]._replace(like=row)
        for i, own in zip(odd, measure([self._files[i] for i in odd]), strict=True):
            measures[i] = own

        for file, own in zip(self._files, measures, strict=True):
            if not own.shape:
                raise errors.TypeMismatchError(f"{file.path!r} is a scalar, and has no rows")
            if own.row != row:
                raise errors.TypeMismatchError(
                    f"{file.path!r} is {own.dtype}{list(own.shape)}, "
                    f"where other files have rows of {row[0]}{list(row[1])}"
                )
            for note in own.notes:
                warnings.warn(note, RuntimeWarning, stacklevel=2)
        self._shapes = [own.shape for own in measures]
        self.dtype: DType = row[0]
        self.shape: Shape = (sum(shape[0] for shape in self._shapes), *row[1])

    def pieces(self, cuts: list[int]) -> Iterator[Piece]:
        first = 0
        for file, shape in zip(self._files, self._shapes, strict=True):
            end = first + shape[0]
            for start, stop in _spans([first, end], [cut for cut in cuts if first < cut < end]):
                yield Piece(start, _write_file, (file, shape, slice(start - first, stop - first)))
            first = end


def open_source(
    cluster: Cluster, daemons: list[Daemon], rows: Any, parsing: Parsing, like: Layout | None = None
) -> Source:
    if unknown := parsing.keys() - Parsing.__annotations__.keys():
        raise errors.InvalidError(f"there is no keyword {' or '.join(sorted(unknown))}")
    paths = rows if isinstance(rows, list | tuple) and rows else [rows]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return FileSource(cluster, daemons, rows, parsing, like)
    if parsing:
        raise errors.InvalidError(
            f"{' and '.join(parsing)}: only files take that, and not an array"
        )

    if not isinstance(rows, da.Array):
        if dask.is_dask_collection(rows):
            raise errors.TypeMismatchError(f"make a Dask array of the {type(rows).__name__} first")
        rows = _arrays.as_source(rows)
        check_dtype(rows.dtype)
        rows = da.from_array(rows, name=False)
    return ArraySource(rows[None] if like and rows.shape == like.row_shape else rows)

"""Vectors whose rows are split over many daemons, with Dask as the engine. See docs/cluster.md.

    m = gpuclient.dask.store(client, "m", dask_array)
    scores, rows = m.topk("m @ q", 10, q=query)

Each file uses only those after it.

    _sharded    `Sharded`, and what a program's identifiers stand for
    _run        a program on every shard, and the merging of the results
    _rows       reading rows back
    _view       the versions that one call works on, and starting over
    _storing    `store` and `append`: which daemon gets which rows
    _sources    arrays and files, as pieces that a worker can write
    _write      the steps that replace vectors on many daemons as one
    _locate     which version is the present one, and where its shards are
    _cluster    finding the daemons, and running tasks beside them
    _program    a program's text, and the check that it goes row by row
    _worker     a worker's connection, and what it tells of its daemon
    _layout     the names and the record that are stored
"""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, overload

from .._arrays import DType, Shape
from .._files import Parsing
from ..errors import Error, FormatError

try:
    from distributed import Client
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(f"{missing}; install gpuclient[dask]", name=missing.name) from None

from . import _locate, _storing, _write
from ._cluster import Cluster
from ._layout import check_name
from ._sharded import Sharded
from ._sources import Rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Listing", "Sharded", "append", "ls", "open", "rm", "store"]


class Listing(NamedTuple):
    """Describes a sharded vector. `problem` says why it cannot be used now, if it cannot."""

    name: str
    dtype: DType
    shape: Shape
    durable: bool
    problem: str | None


def _by_name(name: str | Mapping[str, Rows], rows: Rows | None) -> dict[str, Rows]:
    if isinstance(name, str) and rows is not None:
        return {name: rows}
    if isinstance(name, Mapping) and name and rows is None:
        return dict(name)
    raise TypeError("give a name and its rows, or else a dict of those that is not empty")


def _hand_out(
    cluster: Cluster, name: str | Mapping[str, Rows], written: dict[str, _locate.Located]
) -> Sharded | dict[str, Sharded]:
    vectors = {own: Sharded(cluster, located) for own, located in written.items()}
    return vectors[name] if isinstance(name, str) else vectors


@overload
def store(
    client: Client,
    name: str,
    rows: Rows,
    *,
    beside: Sharded | str | None = None,
    durable: bool | None = None,
    **parsing: "Unpack[Parsing]",
) -> Sharded: ...
@overload
def store(
    client: Client,
    name: Mapping[str, Rows],
    *,
    beside: Sharded | str | None = None,
    durable: bool | None = None,
    **parsing: "Unpack[Parsing]",
) -> dict[str, Sharded]: ...
def store(
    client: Client,
    name: str | Mapping[str, Rows],
    rows: Rows | None = None,
    *,
    beside: Sharded | str | None = None,
    durable: bool | None = None,
    **parsing: "Unpack[Parsing]",
) -> Sharded | dict[str, Sharded]:
    """Make or replace a vector, whole or not at all, from an array or from files.

    The vectors of a dict are one commit. They are split at the same rows, and so is a vector that
    is stored `beside` another. The other keywords are those of `put_file`.
    """
    cluster = Cluster(client)
    written = _storing.store(
        cluster,
        _by_name(name, rows),
        beside.name if isinstance(beside, Sharded) else beside,
        durable,
        parsing,
    )
    return _hand_out(cluster, name, written)


@overload
def append(client: Client, name: str, rows: Rows, **parsing: "Unpack[Parsing]") -> Sharded: ...
@overload
def append(
    client: Client, name: Mapping[str, Rows], **parsing: "Unpack[Parsing]"
) -> dict[str, Sharded]: ...
def append(
    client: Client,
    name: str | Mapping[str, Rows],
    rows: Rows | None = None,
    **parsing: "Unpack[Parsing]",
) -> Sharded | dict[str, Sharded]:
    """Add rows at the end of a vector. Those of a dict stay split at the same rows."""
    cluster = Cluster(client)
    return _hand_out(cluster, name, _storing.append(cluster, _by_name(name, rows), parsing))


def open(client: Client, name: str) -> Sharded:
    """Find a vector's shards. It moves no rows."""
    cluster = Cluster(client)
    return Sharded(cluster, _locate.find(cluster, [check_name(name)])[name])


def ls(client: Client, prefix: str = "") -> list[Listing]:
    """Every sharded vector with the prefix, in order of their names."""
    survey = Cluster(client).await_daemons(prefix=prefix)
    listings = []
    for name in sorted({name for held in survey.holdings.values() for name in held}):
        try:
            layout, problem = _locate.present_layout(survey, name), None
        except FormatError as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=2)
            continue
        if layout:
            try:
                _locate.locate(survey, layout)
            except Error as error:
                problem = str(error)
            listings.append(Listing(name, layout.dtype, layout.shape, layout.durable, problem))
    return listings


def rm(client: Client, name: str, *, missing_ok: bool = False) -> None:
    """Remove a vector, and whatever an unfinished write has left under its name."""
    _write.remove(Cluster(client), check_name(name), missing_ok)

"""Reading a sharded vector's rows: a few by their numbers, or all as a Dask array."""

import bisect
import contextlib
import functools
import itertools

import dask
import dask.array as da
import distributed
import numpy as np
from dask.base import tokenize
from dask.utils import parse_bytes

from .._arrays import Array
from ..errors import ChangedError, RangeError
from ._cluster import Cluster
from ._layout import Layout, vector_name
from ._locate import Located
from ._view import View, Whereabouts
from ._worker import AbsentError, StaleError, perform, read_rows


def take(view: View, wanted: Array) -> Array:
    """The view has one vector, as `shard`."""
    layout = view.layout
    n_rows, bounds = layout.shape[0], layout.bounds
    if wanted.size and not -n_rows <= int(wanted.min()) <= int(wanted.max()) < n_rows:
        raise RangeError(f"a row's number is out of range for {n_rows} rows")

    rows = wanted.astype(np.int64).ravel()
    rows[rows < 0] += n_rows
    indices = np.searchsorted(bounds, rows, side="right") - 1
    bindings = {int(i): {"rows": rows[indices == i] - bounds[i]} for i in np.unique(indices)}
    taken = np.zeros((len(rows), *layout.row_shape), layout.dtype)
    for index, (values,) in zip(bindings, view.query("shard[rows]", bindings), strict=True):
        taken[indices == index] = values
    return taken.reshape(wanted.shape + layout.row_shape)


def _place(layout: Layout, start: int, stop: int) -> tuple[int, tuple[str, int, slice]]:
    """The shard that has the rows, and the arguments of read_rows. An append splits no shard."""
    index = bisect.bisect(layout.bounds, start) - 1
    shard, first = layout.shards[index], layout.bounds[index]
    rows = slice(start - first, stop - first)
    return index, (vector_name(layout.name, shard.key), shard.version, rows)


def _read_chunk(located: Located, patience_s: float, start: int, stop: int) -> Array:
    """A task of the user's graph, which may run on any worker.

    It cannot ask for its daemon's resource: Dask drops that when it fuses tasks, and otherwise
    would wait for ever if the daemon were gone. So from elsewhere it sends a task of its own.
    """
    layout = located.layout

    def read(view: View) -> Array:
        if view.layout.origin != layout.origin:
            raise ChangedError(f"{layout.name!r} has been replaced since to_dask_array")
        index, arguments = _place(view.layout, start, stop)
        return view.cluster.read(view.homes[index], read_rows, *arguments)

    def read_through(client: distributed.Client) -> Array:
        return Whereabouts(Cluster(client, patience_s), located).read({"x": layout.name}, read)

    try:
        distributed.get_worker()
    except ValueError:  # One of Dask's local schedulers runs the graph.
        return read_through(distributed.get_client())
    with contextlib.suppress(StaleError, AbsentError):
        return perform(0, None, read_rows, *_place(layout, start, stop)[1])
    with distributed.worker_client() as client:
        return read_through(client)


def to_dask_array(located: Located, patience_s: float) -> da.Array:
    layout = located.layout
    if not layout.shape[0]:
        empty: da.Array = da.empty(layout.shape, dtype=layout.dtype)
        return empty

    step = max(parse_bytes(dask.config.get("array.chunk-size")) // max(layout.row_bytes, 1), 1)
    read = functools.partial(_read_chunk, located, patience_s)
    name = f"gpustage-rows-{tokenize(layout.name, layout.generation, step)}"
    spans, workers = [], []
    for (start, stop), home in zip(itertools.pairwise(layout.bounds), located.homes, strict=True):
        for at in range(start, stop, step):
            spans.append((at, min(at + step, stop)))
            workers.append(list(home.workers.values()))
    graph = {(name, i, *(0 for _ in layout.row_shape)): (read, *at) for i, at in enumerate(spans)}
    chunks = (tuple(stop - start for start, stop in spans), *((n,) for n in layout.row_shape))
    with dask.annotate(workers=lambda key: workers[key[1]], allow_other_workers=True):
        return da.Array(graph, name, chunks, dtype=layout.dtype)

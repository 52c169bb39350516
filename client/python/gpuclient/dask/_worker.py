"""A worker's side: its connection, its account of its daemon, and the tasks that read shards."""

import asyncio
import collections
import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from distributed import Worker

from .. import errors, request
from .._arrays import Array
from .._connection import Connection, connect
from .._info import Info
from ._layout import LAYOUT_KEY, PREFIX, Layout, vector_name

T = TypeVar("T")

_RECONNECT_S = 1
_PAUSE_S = 0.1
_RESOURCE_UNITS = 1e6  # A task takes one, so only the worker's threads bound their number.
_thread = threading.local()


class AbsentError(errors.UnavailableError):
    """A daemon does not answer, or has no worker. It may come back."""


class StaleError(errors.ChangedError):
    """The shards are not as the client last saw them, so it should look again."""


def _connection_for(store: str | None) -> Connection:
    """This thread's. One that has known an earlier store would refuse versions and a sync."""
    if hasattr(_thread, "gpu") and store not in (None, _thread.store):
        vars(_thread).pop("gpu").close()
    if not hasattr(_thread, "gpu"):
        _thread.gpu, _thread.store = connect(reconnect=_RECONNECT_S), store
    gpu: Connection = _thread.gpu
    return gpu


def perform(patience_s: float, store: str | None, task: Callable[..., T], /, *arguments: Any) -> T:
    """Run `task(connection, *arguments)`, which is meant for that store, or for any if None.

    Every task may be run twice, as Dask does when a worker dies. So it is also run again if the
    daemon goes away meanwhile, and is back within `patience_s`.
    """
    deadline = None
    while True:
        try:
            return task(_connection_for(store), *arguments)
        except (errors.DisconnectedError, errors.OutcomeUnknownError) as error:
            deadline = deadline or time.monotonic() + patience_s
            if time.monotonic() >= deadline:
                raise AbsentError(str(error)) from None
            time.sleep(_PAUSE_S)


# What the daemon has


class Holding(NamedTuple):
    """What one daemon has of one sharded vector."""

    layout: bytes | None
    vectors: dict[str, Info]  # By key.


class Report(NamedTuple):
    store: str  # It is the same for all the workers of one daemon, and for no other.
    label: str
    worker: str  # It is new when a worker starts again, even at the same address.
    free_bytes: int
    holdings: dict[str, Holding]


def resource_name(store: str) -> str:
    return f"gpustage-{store}"


def _list(gpu: Connection, prefix: str) -> dict[str, dict[str, Info]]:
    found: dict[str, dict[str, Info]] = collections.defaultdict(dict)
    for info in gpu.ls(PREFIX + prefix):
        name, _, key = info.name.removeprefix(PREFIX).rpartition("/")
        found[name][key] = info
    return found


def list_vectors(gpu: Connection, name: str) -> dict[str, Info]:
    return _list(gpu, f"{name}/")[name]


def _hold(gpu: Connection, vectors: dict[str, Info]) -> Holding:
    info = vectors.get(LAYOUT_KEY)
    if not info or info.state != "ok":
        return Holding(None, vectors)
    return Holding(gpu.get(info.name, if_version=info.version).tobytes(), vectors)


def look(gpu: Connection, names: Iterable[str], prefix: str | None = None) -> dict[str, Holding]:
    """The layouts are of one instant, since each has kept its version until all were listed."""
    while True:
        listed = {name: list_vectors(gpu, name) for name in names}
        if prefix is not None:  # The prefix "a/" also finds the keys of the vector "a".
            listed |= {n: own for n, own in _list(gpu, prefix).items() if n.startswith(prefix)}
        with contextlib.suppress(errors.VersionError, errors.NotFoundError):
            return {name: _hold(gpu, vectors) for name, vectors in listed.items()}


def free_bytes(gpu: Connection) -> int:
    """The device memory that the daemon's limits leave to this user."""
    stats = gpu.stats()
    device = stats["device"]
    free: int = min(device["limit_bytes"], device["total_bytes"]) - device["used_bytes"]
    if (own_limit := stats["user_limits"]["device_bytes"]) is not None:
        # In a container the daemon may know this user by another number than os.geteuid().
        uid = next((vector.uid for vector in gpu.call(request.ls_page(limit=1))[0]), None)
        used = sum(user["device_bytes"] for user in stats["users"] if user["uid"] == uid)
        free = min(free, own_limit - used)
    return max(free, 0)


async def report(
    names: list[str], prefix: str | None, timeout_s: float, dask_worker: Worker
) -> Report:
    """For Client.run. The worker also offers the resource that is named after its daemon."""

    def ask() -> Report:
        with connect(timeout=timeout_s, inline_only=True) as gpu:
            label = f"{socket.gethostname()}:{gpu.path}"
            store = gpu.hello()["store"]
            return Report(store, label, dask_worker.id, free_bytes(gpu), look(gpu, names, prefix))

    answer = await asyncio.to_thread(ask)
    await dask_worker.set_resources(**{resource_name(answer.store): _RESOURCE_UNITS})
    return answer


# Reading


class Inputs(NamedTuple):
    """One shard of each vector of a program, by identifier, and bindings that go with those."""

    names: dict[str, str]
    versions: dict[str, int]
    bindings: dict[str, object]


@contextlib.contextmanager
def expecting_shards() -> Iterator[None]:
    try:
        yield
    except (
        errors.ChangedError,
        errors.LostError,
        errors.NotFoundError,
        errors.TornError,
        errors.VersionError,
    ) as error:
        raise StaleError(str(error)) from None


def check_generations(gpu: Connection, generations: Mapping[str, int]) -> None:
    """An append leaves most shards as they are, so only the layout shows it."""
    for name, generation in generations.items():
        with contextlib.suppress(errors.NotFoundError, errors.LostError):
            text = gpu.get(vector_name(name, LAYOUT_KEY)).tobytes()
            if Layout.decode(name, text).generation > generation:
                raise StaleError(f"{name!r} has been written meanwhile")


def query_shard(gpu: Connection, program: str, inputs: Inputs) -> list[Array]:
    with expecting_shards():
        bindings = {**inputs.bindings, **inputs.names}
        done = gpu.run(program, bindings, if_version=inputs.versions, query=True)
        return [value.numpy() for value in done.values]


def query_shards(
    gpu: Connection, generations: Mapping[str, int], program: str, shards: list[Inputs]
) -> list[list[Array]]:
    """The last shard goes first, since an append may be about to replace it."""
    check_generations(gpu, generations)
    return [query_shard(gpu, program, inputs) for inputs in reversed(shards)][::-1]


def read_rows(gpu: Connection, vector: str, version: int, rows: slice) -> Array:
    with expecting_shards():
        return gpu.get(vector, rows=rows, if_version=version)

"""`store` and `append`: which daemon gets which rows, and the tasks that bring them there."""

import bisect
import itertools
from collections.abc import Sequence

from .._arrays import DType, Shape
from .._connection import Connection
from .._files import Parsing
from ..errors import InvalidError, TypeMismatchError
from . import _locate
from ._cluster import Cluster, Daemon, Job
from ._layout import Shard, check_name, vector_name
from ._locate import Located
from ._sources import Rows, Source, open_source
from ._write import Draft, Plan, Write, check_claim, writing

Split = list[tuple[Daemon, int]]  # Each new shard's daemon, and its number of rows.

_JOIN_BYTES = 1 << 30  # Small appends are joined into shards of up to this size.


# Placing


def _by_free_memory(daemons: list[Daemon], n_rows: int) -> Split:
    """So that all fill up together. Whether a share fits is for its daemon to say."""
    weights = {daemon: max(daemon.free_bytes, 1) for daemon in daemons}
    shares = {
        daemon: n_rows * weight // sum(weights.values()) for daemon, weight in weights.items()
    }
    shares[_roomiest(daemons)] += n_rows - sum(shares.values())
    return [(daemon, n) for daemon, n in shares.items() if n] or [(_roomiest(daemons), 0)]


def _roomiest(daemons: list[Daemon]) -> Daemon:
    return max(daemons, key=lambda daemon: daemon.free_bytes)


def _place_append(
    daemons: list[Daemon], old: Split, n_rows: int, row_bytes: int
) -> tuple[Split, int]:
    """Where the new rows go, and how many of the last shards are copied in front of them.

    A few rows stay on the last shard's daemon, and are joined with shards that are less than twice
    as long. So n appends leave about log n shards, and copy each row about log n times.
    """
    roomiest, size_bytes = _roomiest(daemons), n_rows * row_bytes
    if size_bytes > min(_JOIN_BYTES, roomiest.free_bytes // 8):
        return _by_free_memory(daemons, n_rows), 0

    home = daemons[daemons.index(old[-1][0])]
    if 2 * (home.free_bytes - size_bytes) < roomiest.free_bytes:
        return [(roomiest, n_rows)], 0
    n_joined, n_all = 0, n_rows
    for daemon, n in reversed(old):
        too_large = (n_all + n) * row_bytes > min(_JOIN_BYTES, home.free_bytes // 4)
        if daemon != home or n >= 2 * n_all or too_large:
            break
        n_joined, n_all = n_joined + 1, n_all + n
    return [(home, n_rows)], n_joined


# Filling


def _create(
    gpu: Connection,
    name: str,
    generation: int,
    draft: str,
    type: tuple[Shape, DType],
    durable: bool,
    joined: Sequence[Shard],
) -> None:
    """On a worker. All the memory is taken before any row is computed."""
    if durable:
        gpu.sync()  # Refuses at once if the daemon has no disk.
    if draft not in gpu:
        gpu.create(draft, *type)
    check_claim(gpu, name, generation, draft)
    at = 0
    for shard in joined:
        bindings = {"draft": draft, "at": at, "old": vector_name(name, shard.key)}
        gpu.run("draft[at:at + len(old)] = old", bindings, if_version={"old": shard.version})
        at += shard.rows


def _fill(
    cluster: Cluster,
    write: Write,
    sources: dict[str, Source],
    split: Split,
    durable: dict[str, bool],
    joined: dict[str, Sequence[Shard]],
) -> dict[str, list[Draft]]:
    """Make a draft of each source for each item of the split. `joined` go in the only one."""
    cuts = [0, *itertools.accumulate(n for _, n in split)]
    drafts, creations, writes = {}, [], []
    for name, source in sources.items():
        old = joined.get(name, ())
        n_old = sum(shard.rows for shard in old)
        drafts[name] = [write.draft(name, daemon, n_old + n) for daemon, n in split]
        for draft in drafts[name]:
            type = (draft.rows, *source.shape[1:]), source.dtype
            arguments = name, write.generation, draft.vector, type, durable[name], old
            creations.append(Job(draft.daemon, _create, arguments))
        for piece in source.pieces(cuts):
            index = bisect.bisect(cuts, piece.start) - 1
            draft, row = drafts[name][index], n_old + piece.start - cuts[index]
            writes.append(
                Job(draft.daemon, piece.task, (draft.vector, row, *piece.arguments), piece.block)
            )
    cluster.run(creations)
    cluster.run(writes)
    return drafts


def _common_length(lengths: dict[str, int]) -> int:
    if len(set(lengths.values())) > 1:
        each = ", ".join(f"{name!r} has {n}" for name, n in lengths.items())
        raise InvalidError(f"vectors that are split together need the same number of rows: {each}")
    return next(iter(lengths.values()))


def store(
    cluster: Cluster,
    data: dict[str, Rows],
    beside: str | None,
    durable: bool | None,
    parsing: Parsing,
) -> dict[str, Located]:
    model = _locate.find(cluster, [beside])[beside] if beside else None
    with writing(cluster, [check_name(name) for name in data]) as write:
        sources = {
            n: open_source(cluster, write.daemons, rows, parsing) for n, rows in data.items()
        }
        n_rows = _common_length({name: source.shape[0] for name, source in sources.items()})
        if model and model.layout.shape[0] != n_rows:
            raise InvalidError(
                f"{n_rows} rows cannot go beside {beside!r}, which has {model.layout.shape[0]}"
            )
        split = model.split if model else _by_free_memory(write.daemons, n_rows)
        durables = {name: write.is_durable(name, durable) for name in data}
        drafts = _fill(cluster, write, sources, split, durables, {})
        return write.commit(
            {
                name: Plan(source.dtype, source.shape[1:], durables[name], drafts[name])
                for name, source in sources.items()
            }
        )


def append(cluster: Cluster, data: dict[str, Rows], parsing: Parsing) -> dict[str, Located]:
    _locate.find(cluster, map(check_name, data))  # It waits for a daemon that is restarting.
    with writing(cluster, data) as write:
        olds = {name: write.locate_old(name) for name in data}
        _locate.check_aligned(olds.values())
        layouts = {name: old.layout for name, old in olds.items()}
        sources = {}
        for name, layout in layouts.items():
            new = sources[name] = open_source(cluster, write.daemons, data[name], parsing, layout)
            if (new.dtype, new.shape[1:]) != (layout.dtype, layout.row_shape):
                raise TypeMismatchError(
                    f"cannot append {new.dtype}{list(new.shape)} to {name!r}, "
                    f"which is {layout.dtype}{list(layout.shape)}"
                )
        n_rows = _common_length({name: source.shape[0] for name, source in sources.items()})
        if not n_rows:
            return olds

        old_split = next(iter(olds.values())).split
        row_bytes = sum(layout.row_bytes for layout in layouts.values())
        split, n_joined = _place_append(write.daemons, old_split, n_rows, row_bytes)
        n_kept = len(old_split) - n_joined if old_split[0][1] else 0  # An empty shard goes.
        durables = {name: layout.durable for name, layout in layouts.items()}
        joined: dict[str, Sequence[Shard]] = {
            name: layout.shards[len(old_split) - n_joined :] for name, layout in layouts.items()
        }
        drafts = _fill(cluster, write, sources, split, durables, joined)
        return write.commit(
            {
                name: Plan(layout.dtype, layout.row_shape, layout.durable, drafts[name], n_kept)
                for name, layout in layouts.items()
            }
        )

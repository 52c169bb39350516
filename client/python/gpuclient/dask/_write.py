"""Replacing sharded vectors on many daemons as one, with no coordinator that must survive.

    claim   On every daemon. It removes the claims of earlier writes, which then cannot commit.
    sweep   What those have left behind goes.
    draft   The caller makes and fills the new shards, beside the old ones.
    seal    Each draft gets its shard's name, so that a task which runs late cannot change it.
    commit  A daemon of the old version trades its claims for the new layouts. That decides it,
            since nobody can read the old version without seeing them. Then the others follow.
    sweep   The old shards go. Daemons with no shard take the layouts too if they can, so that a
            vector whose daemons are all absent is not taken for one that does not exist.

For durable vectors, each of seal and commit is on disk before the next step begins.
"""

import contextlib
import dataclasses
import time
import uuid
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .. import errors, request
from .._arrays import DType, Shape
from .._connection import Connection
from . import _locate
from ._cluster import Cluster, Daemon, Job, Survey
from ._layout import LAYOUT_KEY, Layout, Shard, claim_key, draft_key, generation_of, vector_name
from ._locate import Located
from ._worker import Holding, free_bytes, list_vectors, look

# On a worker. Each of these may be run twice.


def _overtaken(name: str) -> errors.ChangedError:
    return errors.ChangedError(
        f"another writer has taken {name!r} over, or the daemon has been stopped meanwhile"
    )


def _claim(gpu: Connection, names: list[str], generation: int) -> dict[str, Holding]:
    """Each of two writers makes its claim before it looks, so at least one sees the other's."""
    for name in names:
        gpu.put(vector_name(name, claim_key(generation)), np.zeros(0, np.uint8))
        for key, info in list_vectors(gpu, name).items():
            if (other := generation_of(key)) is None:
                continue
            if other > generation:
                raise _overtaken(name)
            if other < generation and key == claim_key(other):
                gpu.rm(info.name, missing_ok=True)
    return look(gpu, names)


def check_claim(gpu: Connection, name: str, generation: int, draft: str) -> None:
    """After a draft has been made. Its write may have given up, and swept, before this ran."""
    if vector_name(name, claim_key(generation)) not in gpu:
        gpu.rm(draft, missing_ok=True)
        raise _overtaken(name)


def _sweep(gpu: Connection, name: str, generations: range, kept: Collection[str]) -> int:
    """Remove the keys of those generations, but the `kept`. Gives the free bytes."""
    gpu.rm(vector_name(name, claim_key(generations[-1])), missing_ok=True)
    for key, info in list_vectors(gpu, name).items():
        if key not in kept and (generation_of(key) or -1) in generations:
            gpu.rm(info.name, missing_ok=True)
    return free_bytes(gpu)


def _seal(gpu: Connection, name: str, key: str, durable: bool) -> int:
    """Gives the shard's version."""
    shard = vector_name(name, key)
    with contextlib.suppress(errors.NotFoundError):
        gpu.mv(vector_name(name, draft_key(key)), shard)
    try:
        info = gpu.set(shard, durable=durable)
    except errors.NotFoundError:
        raise _overtaken(name) from None
    if info.state != "ok":
        raise errors.LostError(f"a new shard of {name!r} is {info.state}")
    if durable:
        gpu.sync()
    return info.version


def _commit(gpu: Connection, layouts: list[Layout], syncs: bool) -> None:
    has_disk = syncs and gpu.stats()["disk"]["state"] != "off"
    requests = []
    for layout in layouts:
        name, text = layout.name, np.frombuffer(layout.encode(), np.uint8)
        requests += [
            request.rm(vector_name(name, claim_key(layout.generation))),
            request.put(vector_name(name, LAYOUT_KEY), text, durable=layout.durable and has_disk),
        ]
    try:
        gpu.batch(requests, atomic=True)
    except errors.NotFoundError:
        name = layouts[0].name
        if look(gpu, [name])[name].layout != layouts[0].encode():
            raise _overtaken(name) from None
    if has_disk:
        gpu.sync()


def _retire(gpu: Connection, layouts: list[Layout], syncs: bool, has_committed: bool) -> None:
    if not has_committed:
        with contextlib.suppress(errors.Error):
            _commit(gpu, layouts, syncs)
    for layout in layouts:
        keys = {shard.key for shard in layout.shards}
        _sweep(gpu, layout.name, range(layout.generation + 1), keys)


def _sync(gpu: Connection) -> None:
    with contextlib.suppress(errors.UnsupportedError):  # This daemon has no disk.
        gpu.sync()


def _remove(gpu: Connection, name: str) -> None:
    vectors = list_vectors(gpu, name)
    for key in sorted(vectors, key=lambda key: (not key.endswith(".claim"), key != LAYOUT_KEY)):
        gpu.rm(vectors[key].name, missing_ok=True)
    if any(info.durable for info in vectors.values()):
        _sync(gpu)


# On the client


class Draft(NamedTuple):
    name: str
    key: str
    daemon: Daemon
    rows: int

    @property
    def vector(self) -> str:
        return vector_name(self.name, draft_key(self.key))


class Plan(NamedTuple):
    """A vector's next version: the first `n_kept` shards that it has, and then the drafts."""

    dtype: DType
    row_shape: Shape
    durable: bool
    drafts: list[Draft]
    n_kept: int | None = None  # None unless it is an append.


class Write:
    """See `writing`."""

    def __init__(self, cluster: Cluster, names: list[str]) -> None:
        self._cluster, self._names = cluster, names
        self._may_have_committed = False
        survey = cluster.await_daemons(names)
        self._obstacles = survey.obstacles
        self.daemons = list(survey.holdings)

        # The clock orders it after a version that is wholly on daemons which are absent now.
        held = [holding for own in survey.holdings.values() for holding in own.values()]
        earlier = [generation_of(key) or 0 for holding in held for key in holding.vectors]
        layouts = [_locate.present_layout(survey, name) for name in names]
        earlier += [layout.generation for layout in layouts if layout]
        self.generation = max([time.time_ns() // 1000, *earlier]) + 1

    def _on_all(self, task: Callable[..., object], *arguments: object) -> list[Job]:
        return [Job(daemon, task, arguments) for daemon in self.daemons]

    def begin(self) -> None:
        holdings = self._cluster.run(self._on_all(_claim, self._names, self.generation))
        self._survey = Survey(dict(zip(self.daemons, holdings, strict=True)), self._obstacles)
        self.old = {name: _locate.present_layout(self._survey, name) for name in self._names}
        for name, layout in self.old.items():
            if layout and layout.generation > self.generation:
                raise _overtaken(name)
            self._sweep_leftovers(name, layout)

    def _sweep_leftovers(self, name: str, layout: Layout | None) -> None:
        kept = {shard.key for shard in layout.shards} if layout else set()
        keys = {key for held in self._survey.holdings.values() for key in held[name].vectors}
        if keys <= kept | {LAYOUT_KEY, claim_key(self.generation)}:
            return
        if layout:
            try:
                self.locate_old(name)
            except errors.Error:
                return  # A daemon that is absent may have committed them.
            self._cluster.run(self._on_all(_sync))  # Its writer may have died before it could.
        free = self._cluster.run(self._on_all(_sweep, name, range(self.generation), kept))
        self.daemons = [
            dataclasses.replace(daemon, free_bytes=n_bytes)
            for daemon, n_bytes in zip(self.daemons, free, strict=True)
        ]

    def locate_old(self, name: str) -> Located:
        if not (layout := self.old[name]):
            raise _locate.not_found(self._survey, name)
        return _locate.locate(self._survey, layout)

    def is_durable(self, name: str, wanted: bool | None) -> bool:
        """As on one daemon, a vector that is replaced stays what it was unless it is told."""
        old = self.old[name]
        return bool(old and old.durable) if wanted is None else bool(wanted)

    def draft(self, name: str, daemon: Daemon, n_rows: int) -> Draft:
        """It is only a name. Make the vector, and then call check_claim."""
        if daemon not in self.daemons:
            raise errors.ChangedError(f"{daemon.label} has come back during the write; try again")
        return Draft(name, f"{self.generation}.{uuid.uuid4().hex[:12]}", daemon, n_rows)

    def _seal(self, plans: dict[str, Plan]) -> dict[str, Located]:
        drafts = [draft for plan in plans.values() for draft in plan.drafts]
        jobs = [Job(d.daemon, _seal, (d.name, d.key, plans[d.name].durable)) for d in drafts]
        versions = dict(zip(drafts, self._cluster.run(jobs), strict=True))
        sealed = {}
        for name, plan in plans.items():
            shards = tuple(Shard(d.key, d.rows, versions[d], d.daemon.label) for d in plan.drafts)
            homes = tuple(draft.daemon for draft in plan.drafts)
            origin = self.generation
            if plan.n_kept is not None:
                old = self.locate_old(name)
                shards = old.layout.shards[: plan.n_kept] + shards
                homes, origin = old.homes[: plan.n_kept] + homes, old.layout.origin
            layout = Layout(
                name, self.generation, origin, plan.dtype, plan.row_shape, plan.durable, shards
            )
            sealed[name] = Located(layout, homes, tuple(self.daemons))
        return sealed

    def commit(self, plans: dict[str, Plan]) -> dict[str, Located]:
        """Takes a plan for each of the write's names, whose drafts are full."""
        sealed = self._seal(plans)
        layouts = [located.layout for located in sealed.values()]
        syncs = any(layout and layout.durable for layout in [*layouts, *self.old.values()])
        old_homes = filter(self._has_old_shard, self.daemons)
        new_homes = (daemon for located in sealed.values() for daemon in located.homes)
        homes = dict.fromkeys([*old_homes, *new_homes])
        first, *rest = (Job(daemon, _commit, (layouts, syncs)) for daemon in homes)

        self._may_have_committed = True
        try:
            try:
                self._cluster.run([first])
            except (errors.NoMemoryError, errors.QuotaError):
                self._may_have_committed = False
                raise
            self._cluster.run(rest)
        except errors.Error as error:
            if not self._may_have_committed:
                raise
            raise errors.OutcomeUnknownError(
                f"the commit was cut short, and has taken effect wholly or not at all: {error}"
            ) from None
        self._clean_up([Job(d, _retire, (layouts, syncs, d in homes)) for d in self.daemons])
        return sealed

    def _has_old_shard(self, daemon: Daemon) -> bool:
        held = self._survey.holdings[daemon]
        olds = [layout for layout in self.old.values() if layout]
        return any(shard.key in held[old.name].vectors for old in olds for shard in old.shards)

    def _clean_up(self, jobs: Sequence[Job]) -> None:
        """What cannot be removed now goes with the next write."""
        with contextlib.suppress(Exception):
            self._cluster.run(jobs, waits=False, ignores_errors=True)

    def end(self) -> None:
        if not self._may_have_committed:
            own = range(self.generation, self.generation + 1)
            self._clean_up([job for n in self._names for job in self._on_all(_sweep, n, own, ())])


@contextlib.contextmanager
def writing(cluster: Cluster, names: Collection[str]) -> Iterator[Write]:
    """Unless the block commits, the vectors stay as they were, and its drafts go."""
    with contextlib.ExitStack() as stack:
        for name in sorted(names):
            stack.enter_context(cluster.locked(name))
        write = Write(cluster, list(names))
        stack.callback(write.end)
        write.begin()
        yield write


def remove(cluster: Cluster, name: str, missing_ok: bool) -> None:
    with cluster.locked(name):
        survey = cluster.await_daemons([name])
        holders = [daemon for daemon, held in survey.holdings.items() if held[name].vectors]
        if not holders and not missing_ok:
            raise _locate.not_found(survey, name)
        cluster.run([Job(daemon, _remove, (name,)) for daemon in holders])

    with contextlib.suppress(errors.FormatError):
        layout = _locate.present_layout(survey, name)
        removed = {key for held in survey.holdings.values() for key in held[name].vectors}
        homes = {s.home for s in layout.shards if s.key not in removed} if layout else set()
        if absent := homes - {daemon.label for daemon in survey.holdings}:
            warnings.warn(
                f"no worker reaches {', '.join(sorted(absent))}, which may still have shards of "
                f"{name!r}; remove it again when that is back",
                RuntimeWarning,
                stacklevel=3,
            )

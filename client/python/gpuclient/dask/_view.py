"""One version of each of a program's vectors, and what to do when that proves out of date."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from .._arrays import Array
from ..errors import RangeError, UnavailableError
from . import _locate, _worker
from ._cluster import Cluster, Daemon, Job
from ._layout import Layout, vector_name
from ._locate import Located
from ._worker import Inputs, StaleError

T = TypeVar("T")

_LEAST_TRIES = 3


class View:
    """Vectors that are split alike, by identifier."""

    def __init__(self, cluster: Cluster, vectors: dict[str, Located], is_fresh: bool) -> None:
        self.cluster, self.vectors, self._is_fresh = cluster, vectors, is_fresh
        first = next(iter(vectors.values()))
        self.layout: Layout = first.layout  # The others have the same rows.
        self.homes: tuple[Daemon, ...] = first.homes

    def only(self, identifier: str) -> "View":
        """That vector alone, as `shard`."""
        return View(self.cluster, {"shard": self.vectors[identifier]}, self._is_fresh)

    def inputs(self, index: int, bindings: Mapping[str, object]) -> Inputs:
        """One shard of each vector."""
        layouts = {identifier: located.layout for identifier, located in self.vectors.items()}
        return Inputs(
            {ident: vector_name(it.name, it.shards[index].key) for ident, it in layouts.items()},
            {ident: it.shards[index].version for ident, it in layouts.items()},
            dict(bindings),
        )

    def query(
        self, program: str, bindings: Mapping[int, Mapping[str, object]]
    ) -> list[list[Array]]:
        """The values from each shard that `bindings` has, in its order. It is a task a daemon."""
        generations = {it.layout.name: it.layout.generation for it in self.vectors.values()}
        indices: dict[Daemon, list[int]] = {}
        if self._is_fresh:
            generations = {}  # The survey was within this call, so what it found will do.
        else:
            indices = {daemon: [] for it in self.vectors.values() for daemon in it.witnesses}
        for index in bindings:
            indices.setdefault(self.homes[index], []).append(index)
        jobs = [
            Job(
                daemon,
                _worker.query_shards,
                (generations, program, [self.inputs(i, bindings[i]) for i in own]),
            )
            for daemon, own in indices.items()
        ]
        values = itertools.chain(*self.cluster.run(jobs, waits=False))
        by_index = dict(zip(itertools.chain(*indices.values()), values, strict=True))
        return [by_index[index] for index in bindings]


class Whereabouts:
    """Where some sharded vectors were last found. Threads may share it."""

    def __init__(self, cluster: Cluster, located: Located) -> None:
        self.cluster = cluster
        self.known = {located.layout.name: located}

    def refresh(self, names: set[str], guesses: set[str]) -> dict[str, Located]:
        found = _locate.find(self.cluster, names, guesses)
        self.known = self.known | found
        return found

    def read(
        self, names: Mapping[str, str], work: Callable[[View], T], *, looks: bool = False
    ) -> T:
        """Do `work` on the present versions of the vectors, which are named by identifier.

        Unless it `looks`, it first tries where they were last found, since a survey costs as much
        as a query. The workers tell if that is out of date, and it then starts over.
        """
        found, deadline = self.known, time.monotonic() + self.cluster.patience_s
        is_fresh = looks or not _are_aligned(found, names)
        if is_fresh:
            found = self.refresh(set(names.values()), set())
        for n_tries in itertools.count(1):
            vectors = {identifier: found[name] for identifier, name in names.items()}
            _locate.check_aligned(vectors.values())
            try:
                return work(View(self.cluster, vectors, is_fresh))
            except (StaleError, UnavailableError, RangeError) as error:
                if is_fresh and isinstance(error, RangeError):  # Else the vector may have grown.
                    raise
                found, is_fresh = self.refresh(set(names.values()), set()), True
                is_same = all(found[names[ident]] == old for ident, old in vectors.items())
                if n_tries >= _LEAST_TRIES and (is_same or time.monotonic() > deadline):
                    raise
        raise AssertionError("the count has no end")


def _are_aligned(found: dict[str, Located], names: Mapping[str, str]) -> bool:
    splits = [found[name].split if name in found else None for name in names.values()]
    return all(split and split == splits[0] for split in splits)

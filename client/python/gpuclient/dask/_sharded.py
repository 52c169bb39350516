"""`Sharded`: its methods, and what the identifiers of their programs stand for."""

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import dask
import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, DType, Shape
from ..errors import InvalidError, NotFoundError, TypeMismatchError
from . import _rows
from ._cluster import Cluster
from ._layout import check_name, vector_name
from ._locate import Located
from ._program import SAMPLE_ROWS, Form, Program, try_on_sample
from ._run import Run
from ._view import View, Whereabouts
from ._worker import StaleError
from ._write import writing

T = TypeVar("T")

_REMEMBERED_FORMS = 256


class ShardInfo(NamedTuple):
    rows: range
    daemon: str  # Its host and socket.
    vector: str  # Its name there.


class Sharded:
    """A vector whose rows are split over daemons. `store` and `open` give one.

    It stands for the name: each call works on one version, which is the present one. In a program,
    an identifier is a keyword's binding, as in `eval`, or else the sharded vector of that name.
    """

    def __init__(self, cluster: Cluster, located: Located) -> None:
        self.name: str = located.layout.name
        self._cluster = cluster
        self._whereabouts = Whereabouts(cluster, located)
        self._guesses: dict[str, bool] = {self.name: True}  # Whether a name is a sharded vector's.
        self._forms: dict[object, Form] = {}

    @property
    def _located(self) -> Located:
        return self._whereabouts.known[self.name]

    @property
    def shape(self) -> Shape:
        """As the last call found it, like the other attributes."""
        return self._located.layout.shape

    @property
    def dtype(self) -> DType:
        return self._located.layout.dtype

    @property
    def durable(self) -> bool:
        return self._located.layout.durable

    @property
    def shards(self) -> list[ShardInfo]:
        layout, homes, _ = self._located
        spans = itertools.pairwise(layout.bounds)
        return [
            ShardInfo(range(*span), home.label, vector_name(self.name, shard.key))
            for span, home, shard in zip(spans, homes, layout.shards, strict=True)
        ]

    def __repr__(self) -> str:
        n_shards = len(self._located.homes)
        return (
            f"<gpuclient.dask.Sharded {self.name!r}, {self.dtype}{list(self.shape)} in {n_shards}>"
        )

    # Running a program

    def _bind(
        self, program: Program, bindings: Mapping[str, object]
    ) -> tuple[dict[str, str], dict[str, object]]:
        """The names of the program's sharded vectors by identifier, and its other bindings."""
        meanings = {ident: bindings.get(ident, ident) for ident in sorted(program.identifiers)}
        for meaning in meanings.values():
            if isinstance(meaning, Sharded):
                self._guesses[meaning.name] = True
            elif dask.is_dask_collection(meaning):
                raise TypeMismatchError("a Dask collection cannot be bound: compute or store it")
        texts = {meaning for meaning in meanings.values() if isinstance(meaning, str)}
        if unknown := texts - self._guesses.keys():
            found = self._whereabouts.refresh({self.name}, unknown)
            self._guesses |= {name: name in found for name in unknown}

        names = {}
        for identifier, meaning in meanings.items():
            name = meaning.name if isinstance(meaning, Sharded) else meaning
            if isinstance(name, str) and self._guesses.get(name):
                names[identifier] = name
        if not names:
            raise InvalidError(
                f"the program uses no sharded vector; name {self.name!r} in it, or bind it, as x=m"
            )
        others = {i: bindings[i] for i in program.identifiers & bindings.keys() - names.keys()}
        return names, others

    def _form(self, view: View, program: Program, bindings: dict[str, object]) -> Form:
        kinds = {name: _kind_of(value) for name, value in bindings.items()}
        kinds |= {name: (it.layout.dtype, it.layout.row_shape) for name, it in view.vectors.items()}
        key = program.text, frozenset(kinds.items())
        if form := self._forms.get(key):
            return form

        samples = {identifier: _sample(view.only(identifier)) for identifier in view.vectors}
        meanings = [bindings.get(name, name) for name in program.identifiers - samples.keys()]
        names = {meaning for meaning in meanings if isinstance(meaning, str)}
        found = self._cluster.read(
            view.homes[0], try_on_sample, program.text, bindings, samples, names
        )
        for name in found.own_vectors:
            self._guesses.pop(name, None)
        if view.layout.shape[0] >= SAMPLE_ROWS and not found.own_vectors:
            kept = self._forms if len(self._forms) < _REMEMBERED_FORMS else {}
            self._forms = kept | {key: found}
        return found

    def _run(
        self,
        text: str | None,
        bindings: Mapping[str, object],
        work: Callable[[Run], T],
        looks: bool = False,
    ) -> T:
        program = Program("x" if text is None else text)
        if unused := bindings.keys() - (set() if text is None else program.identifiers):
            raise InvalidError(
                f"{' and '.join(sorted(unused))}: that is no option, nor does the program use it"
            )

        def work_on(view: View) -> T:
            return work(Run(view, program, others, self._form(view, program, others)))

        try:
            names, others = self._bind(program, {"x": self} if text is None else bindings)
            return self._whereabouts.read(names, work_on, looks=looks)
        except (NotFoundError, InvalidError, StaleError):
            self._guesses = {self.name: True}  # The vector that it lacks may be stored next.
            raise

    # Reductions. `axis` is None, or that of the rows. With no program they take the vector itself.

    def sum(
        self, program: str | None = None, *, axis: int | None = None, **bindings: object
    ) -> Any:
        """The sum of a program's value over all the rows."""
        return self._run(program, bindings, lambda run: run.total(axis, is_mean=False))

    def mean(
        self, program: str | None = None, *, axis: int | None = None, **bindings: object
    ) -> Any:
        return self._run(program, bindings, lambda run: run.total(axis, is_mean=True))

    def min(
        self, program: str | None = None, *, axis: int | None = None, **bindings: object
    ) -> Any:
        return self._run(program, bindings, lambda run: run.extreme(axis, "min"))

    def max(
        self, program: str | None = None, *, axis: int | None = None, **bindings: object
    ) -> Any:
        return self._run(program, bindings, lambda run: run.extreme(axis, "max"))

    def histogram(
        self,
        program: str | None = None,
        bins: int | ArrayLike = 10,
        range: tuple[float, float] | None = None,
        **bindings: object,
    ) -> tuple[Array, Array]:
        """Counts and edges. With neither edges nor a `range`, the program runs twice."""
        return self._run(program, bindings, lambda run: run.histogram(bins, range))

    def topk(
        self, program: str, k: int, *, largest: bool = True, **bindings: object
    ) -> tuple[Array, Array]:
        """The `k` greatest results and their rows' numbers, with the first of equal ones first.

        For a batch, such as `Q @ m.T`, they take the place of the rows' axis.
        """
        return self._run(program, bindings, lambda run: run.topk(operator.index(k), bool(largest)))

    def transform(
        self, program: str, *, to: str, durable: bool | None = None, **bindings: object
    ) -> "Sharded":
        """Make or replace the sharded vector `to`, row by row. It is split as this one is."""
        with writing(self._cluster, [check_name(to)]) as write:
            is_durable = write.is_durable(to, durable)
            plan = self._run(
                program, bindings, lambda run: run.transform(write, to, is_durable), looks=True
            )
            return Sharded(self._cluster, write.commit({to: plan})[to])

    # Reading

    def take(self, rows: ArrayLike) -> Array:
        """The rows with these numbers, as in `ids.take(rows)` after a `topk`."""
        wanted = np.asarray(rows)
        if wanted.size and wanted.dtype.kind not in "iu":
            raise TypeMismatchError(f"rows' numbers are integers, and not {wanted.dtype}")
        return self._whereabouts.read({"shard": self.name}, lambda view: _rows.take(view, wanted))

    def to_dask_array(self) -> da.Array:
        """The rows that it has now, to be read when they are computed.

        Appends leave it valid. If the vector has been replaced by then, it raises ChangedError.
        """
        located = self._whereabouts.refresh({self.name}, set())[self.name]
        return _rows.to_dask_array(located, self._cluster.patience_s)


def _sample(view: View) -> Array:
    """Rows from all over the vector."""
    n_rows, *row_shape = view.layout.shape
    if not n_rows:
        return np.zeros((SAMPLE_ROWS, *row_shape), view.layout.dtype)
    return _rows.take(view, np.arange(SAMPLE_ROWS) * n_rows // SAMPLE_ROWS)


def _kind_of(value: object) -> object:
    """What of a binding decides the type of a program's value."""
    if isinstance(value, str):
        return value
    array = np.asarray(value)
    return type(value), array.dtype, array.shape

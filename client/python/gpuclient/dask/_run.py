"""One program on every shard, each as one request, and the merging of what they give.

The shards' results are merged in the order of their rows, so an answer repeats bit for bit.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, DType, Shape
from .._connection import Connection
from ..errors import InvalidError, RangeError
from ._cluster import Job
from ._program import VALUE, Form, Program
from ._view import View
from ._worker import Inputs, expecting_shards
from ._write import Plan, Write, check_claim


def _is_exact(dtype: DType) -> bool:
    return dtype.kind in "biu"


def _comparable(values: Array) -> Array:
    """NumPy cannot sort bf16, and a wider float keeps the order."""
    return values if _is_exact(values.dtype) else values.astype(np.float64)


def _extreme(parts: list[Array], which: Literal["min", "max"]) -> Array:
    stack = np.stack(parts)
    found: Array = np.asarray(getattr(_comparable(stack), which)(axis=0)).astype(stack.dtype)
    return found


def _transform_shard(
    gpu: Connection,
    claim: tuple[str, int],
    durable: bool,
    program: str,
    inputs: Inputs,
    draft: str,
) -> tuple[DType, Shape]:
    """On a worker."""
    if durable:
        gpu.sync()  # Refuses at once if the daemon has no disk.
    with expecting_shards():
        bindings = {**inputs.bindings, **inputs.names, "sharded_draft": draft}
        gpu.run(program, bindings, if_version=inputs.versions)
    check_claim(gpu, *claim, draft)
    info = gpu.stat(draft)
    return info.dtype, info.shape


class Run(NamedTuple):
    view: View
    program: Program
    bindings: dict[str, object]  # Those that are no sharded vectors.
    form: Form

    def _query_each(self, ending: str, more: list[dict[str, object]]) -> list[list[Array]]:
        """For each value of the `ending`, what each shard gives. Each has `more` bindings."""
        text = self.program.followed_by(f"{ending}, {VALUE}.shape[{self.form.axis}]")
        values = self.view.query(text, {i: self.bindings | own for i, own in enumerate(more)})
        for shard, own in zip(self.view.layout.shards, values, strict=True):
            self.form.check_rows(int(own.pop()), shard.rows)
        return [list(parts) for parts in zip(*values, strict=True)]

    def _query(self, ending: str, **more: object) -> list[list[Array]]:
        return self._query_each(ending, [more] * len(self.view.homes))

    def _check_axis(self, axis: int | None) -> int | None:
        if axis is not None and axis != self.form.axis:
            raise InvalidError(
                f"the axis is None, or {self.form.axis} for that of the rows; "
                "reduce over another in the program"
            )
        return None if axis is None else self.form.axis

    def total(self, axis: int | None, is_mean: bool) -> Any:
        """As on one daemon, floats are summed in f64, and rounded once."""
        is_exact = _is_exact(self.form.dtype)
        dtype = None if is_exact and not is_mean else "f64"
        ending = f"sum({VALUE}, {self._check_axis(axis)}, {dtype}), {VALUE}.size"
        sums, sizes = self._query(ending)
        with np.errstate(all="ignore"):
            total = np.sum(sums, axis=0)
            if is_mean:
                total = total / (np.sum(sizes) if axis is None else self.view.layout.shape[0])
            return total if is_exact else total.astype(self.form.dtype)

    def extreme(self, axis: int | None, which: Literal["min", "max"]) -> Any:
        (parts,) = self._query(f"{which}({VALUE}, {self._check_axis(axis)})")
        return _extreme(parts, which)[()]

    def histogram(
        self, bins: int | ArrayLike, range: tuple[float, float] | None
    ) -> tuple[Array, Array]:
        if isinstance(bins, str):
            raise InvalidError(f"bins is a number or an array of edges, and not {bins!r}")
        more: dict[str, object] = {"sharded_bins": bins}
        ending = f"histogram({VALUE}, sharded_bins)"
        if range is not None:
            more["sharded_low"], more["sharded_high"] = range
            ending = f"histogram({VALUE}, sharded_bins, (sharded_low, sharded_high))"
        elif not np.ndim(bins) and self.view.layout.shape[0]:
            # The two ends alone give the edges that the whole would, to the last bit.
            lows, highs = self._query(f"min({VALUE}), max({VALUE})")
            more["sharded_ends"] = np.stack([_extreme(lows, "min"), _extreme(highs, "max")])
            ending = f"histogram({VALUE}, histogram(sharded_ends, sharded_bins)[1])"
        counts, edges = self._query(ending, **more)
        return np.sum(counts, axis=0), edges[0]

    def topk(self, k: int, largest: bool) -> tuple[Array, Array]:
        layout, axis = self.view.layout, self.form.axis
        if not 0 <= k <= layout.shape[0]:
            raise RangeError(f"cannot take the top {k} of {layout.shape[0]} rows")
        values, places = self._query_each(
            f"topk({VALUE}, sharded_k, {axis}, {largest})",
            [{"sharded_k": min(k, shard.rows)} for shard in layout.shards],
        )
        rows = [own + first for own, first in zip(places, layout.bounds, strict=False)]
        all_values, all_rows = np.concatenate(values, axis), np.concatenate(rows, axis)

        # A stable sort keeps equal ones in the order of their rows, and NaNs last.
        keys = _comparable(all_values)
        if largest:
            keys = ~keys if _is_exact(keys.dtype) else -keys
        best = np.argsort(keys, axis, stable=True).take(np.arange(k), axis)
        return np.take_along_axis(all_values, best, axis), np.take_along_axis(all_rows, best, axis)

    def transform(self, write: Write, name: str, durable: bool) -> Plan:
        """Fill a draft beside each shard."""
        if self.form.axis:
            raise InvalidError("a vector's rows are its first axis; transpose the result")
        view, text = self.view, self.program.followed_by(f"sharded_draft = {VALUE}")
        split = zip(view.homes, view.layout.shards, strict=True)
        drafts = [write.draft(name, home, shard.rows) for home, shard in split]
        common = (name, write.generation), durable, text
        jobs = [
            Job(
                draft.daemon,
                _transform_shard,
                (*common, view.inputs(i, self.bindings), draft.vector),
            )
            for i, draft in enumerate(drafts)
        ]
        types = view.cluster.run(jobs, waits=False)
        dtype, shape = types[0]
        for draft, (own_dtype, own_shape) in zip(drafts, types, strict=True):
            self.form.check_rows(own_shape[0], draft.rows)
            if (own_dtype, own_shape[1:]) != (dtype, shape[1:]):
                raise InvalidError(
                    f"the shards give both {dtype}{list(shape)} and {own_dtype}{list(own_shape)}"
                )
        return Plan(dtype, shape[1:], durable, drafts)

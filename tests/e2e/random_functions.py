"""Seeded random programs for the functions of the prelude, and for the primitives under them.

Each program ends with one call, made from a row of the tables below. The rows take turns, so a
run of as many seeds tries every one. A blank in braces is a property of `Blanks`.
"""

import functools
import re

import numpy as np

from harness import SCALARS
from language import NAMESPACE, OPERATORS, by_numpy, is_float
from random_programs import ERRORS, EXACT, Program, Term, Unfit, need

blank = functools.cached_property


def each(template, names):
    return [template.replace("$", name) for name in names.split()]


SAME_BITS = [
    *each("$({a})", "absolute logical_not square trunc isinf nan_to_num"),
    *each("$({a})", "ravel copy array asarray squeeze ndim size shape flatnonzero nonzero where"),
    *each("$({a}, {b})", "mod broadcast_arrays"),
    *each("$({a}, {like})", "logical_and logical_or logical_xor"),
    *each("$({whole}, {other_whole})", "bitwise_left_shift bitwise_right_shift"),
    "reciprocal(where({a} == 0, True, {a}))",
    "positive({a} * 1)",
    "pow({whole}, {small})",
    "bitwise_invert({whole})",
    "signbit({signed})",
    "copysign({a}, {signed})",
    "nan_to_num({a}, nan=1, posinf=7.5, neginf=-2)",
    *each("$({a}, {dtype})", "zeros_like ones_like empty_like"),
    "full_like({a}, {small}, {dtype})",
    "empty({a}.shape, {dtype})",
    "eye({small}, {count}, {offset}, {dtype})",
    *each("$({a}, {offset})", "tril triu"),
    "linspace({offset}, {real}, {count}, {flag}, dtype={dtype})",
    "linspace({tame}, 9, {count}, {flag})",
    "meshgrid({vector}, arange({small}), [1.5, 2], indexing={indexing})",
    "({a} + {listed})",
    "array([[1, {real}], [{flag}, 4]])",
    "array({listed}, {dtype})",
    "array([{a}, {like}])",
    "{a}[{indices}]",
    "{a}[..., np.newaxis] * np.pi + np.e",
    "np.astype(np.ravel({whole}), np.float32)",
    "zeros({a}.shape + (2,) * {small}, result_type({a}, {b}, np.int8))",
    "broadcast_shapes({a}.shape, {like}.shape[1:], 1)",
    "broadcast_to({a}, ({small},) + {a}.shape)",
    *each("{a}.$", "size ndim mT ravel() flatten() copy() squeeze() nonzero() transpose()"),
    *each("$({a}, {order})", "transpose permute_dims"),
    "{a}.transpose({order})",
    "matrix_transpose({a})",
    *each("$({a}, {axis}, {other_axis})", "swapaxes moveaxis"),
    "{a}.swapaxes({axis}, 0)",
    "moveaxis({a}, {order}[1:], {order}[:-1])",
    "expand_dims({a}, {new_axes})",
    "squeeze({a}[None, ..., None], (0, -1)[:{small}])",
    "flip({a}, {axes})",
    "roll({a}, {offset}, {axes})",
    "roll({a}, ({offset}, 35), ({axis}, {other_axis}))",
    *each("$([{a}, {like}], axis={axis})", "concat stack"),
    *each("$(({a}, {like}, {a}))", "vstack hstack column_stack"),
    "unstack({a}[:9], axis=0)",
    "tile({a}, {reps})",
    "repeat({a}, {small}, {any_axis})",
    "repeat({a}, {repeats}, {axis})",
    "{a}.repeat([2])",
    "count_nonzero({a}, {axes}, keepdims={flag})",
    "take({a}, {places}, {axis})",
    "{a}.take({indices})",
    "take_along_axis({a}, argsort({like}, {axis}), {axis})",
    "delete({a}, {places}, {axis})",
    "delete({a}, {keys} > 0, {axis})",
    "delete({a}, {indices})",
    "diff({a}, {small}, {axis})",
    "diff({a}, 1, {axis}, prepend=0, append={a})",
    "topk({a}, {small}, {axis}, {flag})",
    "topk({long}, 513 + {count}, largest={flag})",
    "lexsort(({a}, {like} > 0, {like}), {axis})",
    "lexsort({a}[:9, ..., None, :])",
    "digitize({a}, {edges}, {flag})",
    "isin({a}, {b}, invert={flag})",
    "histogram2d({finite}, {finite}[::-1], {bins}, weights=arange(len({finite})))",
    "histogram2d({finite}, {finite} % 3, 4, [[-2, 3], [0, 2.5]])",
    "outer({vector}, {whole}.ravel()[:9])",
    *each("$({whole}, {factor})", "matmul dot"),
    "{whole}.dot(2)",
    "vecdot({whole}, {whole}[..., ::-1], axis={axis})",
    "tensordot({whole}, {factor}, ([-1], [-2]))",
    "tensordot({whole}, {whole}, {whole}.ndim)",
    "cumprod({whole}, {axis}, {dtype_of_whole})",
    "{whole}.cumprod()",
    *each("$({whole}, axis={axis}, include_initial={flag})", "cumulative_sum cumulative_prod"),
    *each("$({whole}, {axis}, by={keys})", "cumsum cumprod"),
    *each("$.accumulate({whole}, {axis})", "add multiply"),
    *each("$.reduceat({whole}, {starts}, {axis})", "add multiply"),
    *each("$({a}, {any_axis}, keepdims={flag})", "nanargmin nanargmax"),
]

# The same, but that a zero may have either sign.
SAME_VALUES = [
    "nextafter({a}, {b})",
    "unique({a}, {flag}, True, {other_flag})",
    "unique({few}, {flag}, {other_flag}, True, axis={axis_of_few})",
    *each("$({known})", "unique_values unique_counts unique_inverse unique_all"),
    *each("$({a}, {b})", "intersect1d setdiff1d setxor1d"),
    "union1d({a}, {like})",
    *each("$.accumulate({a}, {axis})", "minimum maximum"),
    *each("$.accumulate({a}, {axis}, by={keys})", "minimum maximum"),
    *each("$.reduceat({a}, {starts}, {axis})", "minimum maximum"),
    *each("$({a}, {axes}, keepdims={flag})", "nanmin nanmax"),
    "quantile({filled}, {q}, {axes}, method={picking}, keepdims={flag})",
]

# These round otherwise than NumPy, so they get tame numbers, and are held near its result in f64.
NEAR = [
    *each("$({tame})", "acos acosh asin asinh atan atanh"),
    *each("$({tame}, {tame}.T.T * 2 - 1)", "atan2 logaddexp"),
    *each("$({tame}, {tame_axes}, keepdims={flag})", "nansum nanmean median nanmedian"),
    *each("$({tame}, {tame_axes}, ddof={small})", "nanvar nanstd"),
    "nanprod({tame}.ravel()[:4])",
    "nancumsum({tame}, {tame_axis})",
    "quantile({tame}, [[0.1], [0.7]], {tame_axes})",
    "nancumprod({tame}.ravel()[:4])",
    *each("$({tame}, {q}, {tame_axes}, method={method}, keepdims={flag})", "quantile nanquantile"),
    *each("$({tame}, {percent}, {tame_axes}, method={method})", "percentile nanpercentile"),
    "add.reduceat({tame}, [0, 0, 1][:{small}], {tame_axis})",
    "cov({tame}, rowvar={flag}, bias={other_flag})",
    "cov({tame}.ravel(), {tame}.ravel()[::-1], ddof={small})",
    "linalg.norm({tame}, {ord}, {norm_axes}, {flag})",
    "({tame} @ {tame}.mT)",
    "({tame}.mT @ {tame}[..., ::-1])",
]

WRITES = each("$.at(target, {where}, {values})", " ".join(OPERATORS))
ROWS = [*SAME_BITS, *SAME_VALUES, *NEAR, *WRITES]
NUMBER_TYPES = [dtype for name, dtype in SCALARS.items() if name != "bf16"]


class Blanks:
    """Each blank has one value throughout a row."""

    def __init__(self, program):
        self.program, self.choose, self.rng = program, program.choose, program.rng

    def __getitem__(self, name):
        return getattr(self, name)

    def axis_in(self, term):
        need(term.array.ndim)
        return int(self.rng.integers(-term.array.ndim, term.array.ndim))

    def along(self, low, high, shape=None):
        """Integers, by default one for each place along the axis."""
        shape = self.a.array.shape[self.axis] if shape is None else shape
        return self.program.bind(np.asarray(self.rng.integers(low, max(high, low + 1), shape)))

    b = blank(lambda self: self.program.partner(self.a))
    like = blank(lambda self: self.program.operand(self.a.array.shape, self.choose(*NUMBER_TYPES)))
    vector = blank(lambda self: Term(f"ravel({self.a})[:9]", None))
    flag, other_flag = (blank(lambda self: self.program.chance(0.5)) for _ in range(2))
    small = blank(lambda self: self.choose(0, 1, 2, 3))
    count = blank(lambda self: self.choose(0, 1, 2, 7, 50))
    offset = blank(lambda self: self.choose(0, 1, -1, 4, -40))
    real = blank(lambda self: self.choose(0.1, -2.5, 7.0, 1e-320))
    dtype = blank(lambda self: self.choose("None", "i16", "f32", "f64"))
    dtype_of_whole = blank(lambda self: self.choose("None", "i16", "u32", "bool"))
    indexing = blank(lambda self: self.choose("'xy'", "'ij'"))
    listed = blank(lambda self: self.choose([2], [-1.5], [[True]], [], [1, 2, 3], list(range(33))))
    indices = blank(lambda self: self.choose([0], [], [-1, 0, 0], [[0], [1]], [1, 2]))
    reps = blank(lambda self: self.choose(2, 0, (), (2, 1), [1, 2, 3]))
    axis, other_axis = (blank(lambda self: self.axis_in(self.a)) for _ in range(2))
    any_axis = blank(lambda self: self.program.axis(self.a))
    axes = blank(lambda self: self.program.axis(self.a, several=True))
    new_axes = blank(lambda self: self.choose(0, -1, 1, (0, 2), (-1, 0)))
    order = blank(lambda self: tuple(self.rng.permutation(self.a.array.ndim).tolist()))
    repeats = blank(lambda self: self.along(-self.program.chance(0.05), 4))
    keys = blank(lambda self: self.along(0, 2))
    other_whole = blank(lambda self: Term(f"{self.whole}.T.T", None))
    axis_of_few = blank(lambda self: self.axis_in(self.few))
    edges = blank(lambda self: self.choose([], [1], [-1, 0, 0, 2.5], [3, 1, 1, -2], [0, 2, 1]))
    bins = blank(lambda self: self.choose(3, (2, 5), [-3, 0, 1, 9], [[0, 1, 4], 2]))
    q = blank(lambda self: self.choose(0, 1, 0.5, 0.3, 0.99, [0.25, 1.0, 0.0], [0.7], 1.5))
    percent = blank(lambda self: self.choose(0, 50, 99.9, [25, 75], -1))
    picking = blank(lambda self: repr(self.choose("lower", "higher", "nearest")))
    method = blank(lambda self: self.choose("'linear'", "'linear'", "'midpoint'", self.picking))
    ord = blank(lambda self: self.choose(1, "inf", None))
    tame_axis = blank(lambda self: self.axis_in(self.tame))
    tame_axes = blank(lambda self: self.choose(None, self.tame_axis, (0, -1)))
    norm_axes = blank(lambda self: self.choose(None, self.tame_axis, (0, -1), (-1, -2)))

    @blank
    def a(self):
        term = self.program.pick()
        need(term.array.size < 20_000 and max(term.array.shape, default=0) < 2000)
        return term

    @blank
    def places(self):
        length = self.a.array.shape[self.axis]
        return self.along(-length, length, self.choose((), (0,), (5,), (2, 3)))

    @blank
    def starts(self):
        starts = self.along(0, self.a.array.shape[self.axis], self.choose(0, 1, 4, 40))
        return f"sort({starts})" if self.program.chance(0.6) else starts

    @blank
    def whole(self):
        need(not is_float(self.a.array.dtype))
        return self.a

    @blank
    def factor(self):
        need(self.whole.array.ndim)
        shape = (
            *self.choose((), (), (1,), (2, 1, 1, 1)),
            self.whole.array.shape[-1],
            self.small + 1,
        )
        return self.program.operand(shape, self.choose(self.whole.array.dtype, SCALARS["u8"]))

    @blank
    def signed(self):
        """The sign of a NaN that has been computed may be either."""
        return self.program.term(f"where({self.a} == {self.a}, {self.a}, {self.a} > 0)")

    @blank
    def filled(self):
        need(self.a.array.size)
        return self.a

    @blank
    def known(self):
        """The array API keeps every NaN apart."""
        need(not np.any(self.a.array != self.a.array))
        return self.a

    @blank
    def few(self):
        """Few distinct values, so that whole rows repeat."""
        shape = (self.choose(0, 1, 9, 300), *self.choose((1,), (3,), (2, 2), (37,), (0,)))
        array = self.rng.random(shape) < self.choose(0.5, 0.03)
        return self.program.bind(array.astype(self.choose(*NUMBER_TYPES)))

    @blank
    def long(self):
        shape = self.choose((40_003,), (2, 36_864), (150_001,))
        array = self.program.operand(shape, self.choose(*NUMBER_TYPES))
        return self.choose(array, Term(f"where({array} > 4, {array}, nan)", None))

    @blank
    def finite(self):
        dtype = self.choose("i2", "f4", "f8")
        return self.program.bind(self.rng.normal(0, 3, self.choose(0, 1, 300)).astype(dtype))

    @blank
    def tame(self):
        shape = self.choose(self.program.shape, self.program.shape, (40, 70), (2, 33, 17))
        need(0 < np.prod(shape) < 5000)  # NumPy has odd shapes for the quantiles of nothing.
        array = self.rng.normal(0, 2, shape)
        dtype = np.dtype(self.choose("f2", "f4", "f4", "f8", "i4"))
        if dtype.kind == "f":
            array = np.where(self.rng.random(shape) < self.choose(0, 0, 0.1, 0.9), np.nan, array)
            array.flat[0] = 1  # NumPy takes a quantile's type from the first result, even a NaN.
        return self.program.bind(np.asarray(array).astype(dtype))

    @blank
    def target(self):
        """Small whole numbers, whose sums and products are exact in any order."""
        shape = self.choose((5,), (300,), (4, 3), (2, 3, 4))
        dtype = self.choose("i1", "u4", "i8", "f4", "f8", "?")
        return self.rng.integers(1, 3, shape).astype(dtype)

    @blank
    def where(self):
        shape, bind = self.choose((), (0,), (7,), (2, 30)), self.program.bind
        each_axis = [bind(self.rng.integers(-n, n, shape)) for n in self.target.shape[:2]]
        mask = bind(self.rng.random(self.target.shape[:2]) < 0.5)
        return self.choose(each_axis[0], mask, f"({', '.join(map(format, each_axis))},)", "[1, 1]")

    @blank
    def values(self):
        picked = by_numpy(f"target[{self.where}]", target=self.target, **self.program.names)
        array = self.rng.integers(1, 3, picked.shape[self.small :]).astype(self.target.dtype)
        return self.choose(self.program.bind(array), "True" if array.dtype == bool else "2")


class FunctionProgram(Program):
    def __init__(self, seed):
        self.row = ROWS[seed % len(ROWS)]
        super().__init__(seed)

    def build(self):
        """It tries until the row has been used, or else refused as NumPy refuses it."""
        for attempt in range(400):
            self.terms = [self.operand() for _ in range(2)]
            if self.chance(0.5) and (term := self.attempt(EXACT)):
                self.terms.append(term)
            self.statements.clear()
            self.refused = False
            if self.attempt([FunctionProgram.use_row]) or self.refused:
                return self.drop_unused_operands()
            self.shape = [self.choose(1, 2, 3, 5, 33) for _ in range(1 + attempt % 3)]
        raise AssertionError(f"nothing fits {self.row}")

    def drop_unused_operands(self):
        used = set(re.findall(r"\w+", " ".join(self.statements)))
        for operands in (self.vectors, self.bindings):
            for name in set(operands) - used:
                del operands[name]

    def use_row(self):
        blanks = Blanks(self)
        text = self.row.format_map(blanks)
        if self.row in WRITES:
            return self.write_at(text, blanks.target)

        try:
            value = by_numpy(text, **self.names)
        except AttributeError:  # NumPy's scalars lack some methods.
            raise Unfit from None
        except ERRORS:
            self.term(text)  # It keeps the text now and then, as one that must be refused.
            raise Unfit from None
        parts = value if isinstance(value, tuple | list) else [value]
        need(sum(np.size(part) for part in parts) < 500_000)
        self.results = [Term(text, part) for part in parts]
        if self.row not in SAME_BITS:
            self.loosen(text, blanks)
        self.statements.append(text)
        return True

    def loosen(self, text, blanks):
        for term in self.results:
            term.bounds = term.array, term.array
        if self.row in NEAR:
            wide = {
                name: value.astype("f8") if getattr(value, "dtype", None) in ("f2", "f4") else value
                for name, value in self.names.items()
            }
            middle, (term,) = np.asarray(by_numpy(text, **wide), np.float64), self.results
            finite = np.isfinite(middle)
            scale = np.abs(middle[finite]).max(initial=8)
            eps = np.finfo(term.array.dtype).eps if is_float(term.array.dtype) else 0
            growth = blanks.tame.array.size ** (1 if eps < 1e-9 else 0.5 if eps < 1e-4 else 0)
            slack = np.where(finite, eps * scale * (8 + growth), 0)
            term.bounds = middle - slack, middle + slack

    def write_at(self, text, target):
        self.vectors["target"], self.written["target"] = target, target.copy()
        eval(text, {**NAMESPACE, **self.names, "target": self.written["target"]})
        need(
            np.all(np.abs(self.written["target"].astype("f8")) < 2**24) or target.dtype.kind != "f"
        )
        self.statements.append(text)
        return True

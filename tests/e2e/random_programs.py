"""Seeded random programs, each with what NumPy makes of it.

A program grows from its operands by operations whose results are exact, so any error shows bit for
bit. What may round otherwise than NumPy comes last, and is held to an interval around a result in
long double. The differences that docs/transforms.md lists are steered around.
"""

import dataclasses
import random
import re
import warnings

import numpy as np

from harness import SCALARS
from language import NAMESPACE, OPERATIONS, by_numpy, is_float, ulp_bounds

BF16 = SCALARS["bf16"]
RECORDS = [
    np.dtype([("tag", "u1"), ("pos", "f4", (3,)), ("fit", "f8")], align=align)
    for align in (False, True)
]
NUMBERS = [0, 1, 2, 3, 7, -1, -3, 100, 300, 2**31, -(2**63), 2**64 - 1, True, False]
NUMBERS += [0.0, -0.0, 0.5, -1.5, 0.1, 3.0, 1e-7, 7e4, 1e300, np.inf, -np.inf, np.nan]
ERRORS = (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)


class Unfit(Exception):
    """Try something else."""


def need(condition):
    if not condition:
        raise Unfit


@dataclasses.dataclass
class Term:
    text: str
    value: object
    bounds: tuple = ()  # If the result is not exact.

    def __format__(self, _):
        return self.text

    @property
    def array(self):
        return np.asarray(self.value)


def random_array(rng, shape, dtype):
    if dtype.names:
        array = np.zeros(shape, dtype)
        for name in dtype.names:
            array[name] = random_array(rng, array[name].shape, dtype[name].base)
        return array
    if dtype == np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if is_float(dtype):
        info = np.finfo(np.float32 if dtype == BF16 else dtype)
        usual = rng.normal(0, 3, shape)
        odd = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 0.5, 2.5]
        odd += [info.max, info.min, info.smallest_subnormal] * rng.integers(2)
    else:
        info = np.iinfo(dtype)
        usual = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
        odd = [0, 1, info.min, info.max, info.max - 1, -1 if info.min else 2, info.bits]
    if rng.random() < 0.5:
        usual = rng.integers(0 if dtype.kind == "u" or rng.random() < 0.3 else -4, 6, shape)
    odd = np.array(odd, dtype)[rng.integers(0, len(odd), shape)]
    return np.where(rng.random(shape) < rng.choice([0, 0, 0.05, 0.5]), odd, np.array(usual, dtype))


class Program:
    """`text` run with `bindings` and `vectors` is `refused`, or gives `results` and `written`."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.bindings, self.vectors, self.written = {}, {}, {}
        self.names, self.statements, self.terms, self.results = {}, [], [], []
        self.refused = self.is_query = False
        self.shape = [
            self.choose(1, 2, 3, 3, 4, 5, 8, 33)
            for _ in range(self.choose(0, 1, 1, 1, 2, 2, 2, 3, 4))
        ]
        if self.shape and self.chance(0.3):
            lengths = (0, 0, 129, 1025, 70001) if np.prod(self.shape) < 10 else (0, 129)
            self.shape[self.random.randrange(len(self.shape))] = self.choose(*lengths)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            self.build()
        self.text = self.choose("; ", "\n").join(self.statements)

    def operands_text(self):
        return ", ".join(
            f"{name}: {value.dtype}{list(value.shape)}"
            if hasattr(value, "shape")
            else f"{name}: {value}"
            for name, value in self.names.items()
            if re.search(rf"\b{name}\b", self.text)
        )

    def build(self):
        self.terms += [self.operand() for _ in range(self.choose(1, 2, 3))]
        for _ in range(self.random.randint(1, 7)):
            if term := self.attempt(EXACT):
                self.terms.append(self.named(term) if self.chance(0.3) else term)
        if self.chance(0.12) and self.attempt([Program.write]):
            return
        self.results = [self.terms[-1]]
        if self.chance(0.2):
            self.written["out"] = self.terms[-1].array
            self.statements.append(f"out = {self.results.pop()}")
        if self.chance(0.6):
            self.results.append(self.choose(*self.terms[-4:]))
        if self.chance(0.5) and (term := self.attempt(INEXACT)):
            self.results.append(term)
        if self.results:
            self.statements.append(", ".join(term.text for term in self.results))

    def attempt(self, makers):
        for _ in range(20):
            try:
                return self.choose(*makers)(self)
            except Unfit:
                pass
        return None

    def choose(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def named(self, term):
        name = f"_t{len(self.names)}"
        self.statements.append(f"{name} = {term}")
        self.names[name] = term.value
        return Term(name, term.value)

    def term(self, text, *, may_fail=True):
        """Now and then, what NumPy refuses stays in the program, with its value unused."""
        try:
            value = by_numpy(text, **self.names)
        except MemoryError:
            raise Unfit from None
        except ERRORS:
            if may_fail and self.chance(0.1):
                self.statements.append(f"_unused = {text}")
                self.refused = True
            raise Unfit from None
        need(np.size(value) < 500_000 and np.ndim(value) <= 8 and len(text) < 600)
        return Term(text, value)

    def bind(self, value):
        name = f"x{len(self.names)}"
        is_vector = isinstance(value, np.ndarray) and (value.size > 2000 or self.chance(0.7))
        (self.vectors if is_vector else self.bindings)[name] = self.names[name] = value
        return Term(name, value)

    def operand(self, shape=None, dtype=None):
        if shape is None:
            shape = self.shape[self.choose(0, 0, 0, 0, 1, 2) :]
            shape = [1 if self.chance(0.1) else length for length in shape]
        if dtype is None:
            dtype = self.choose(*SCALARS.values(), *[SCALARS["f32"]] * 3, *RECORDS)
        return self.bind(random_array(self.rng, shape, dtype))

    def pick(self, *, ndim=0, bf16=False, records=False):
        """An array, more likely a recent one."""
        term = self.terms[-1] if self.chance(0.6) else self.choose(*self.terms)
        need(term.array.ndim >= ndim and (bf16 or term.array.dtype != BF16))
        need(records or not term.array.dtype.names)
        return term

    def partner(self, term, *, bf16=False):
        """A second argument, which most often broadcasts with the first."""
        if self.chance(0.3):
            number = self.choose(*NUMBERS)
            return self.bind(number) if self.chance(0.3) else Term(f"({number})", number)
        if self.chance(0.6):
            return self.pick(bf16=bf16)
        dtype = self.choose(term.array.dtype, self.choose(*SCALARS.values()))
        need(bf16 or dtype != BF16)
        return self.operand(term.array.shape[self.choose(0, 0, 1) :], dtype)

    def pair(self, *, bf16=False):
        first = self.pick(bf16=bf16)
        pair = first, self.partner(first, bf16=bf16)
        if any(term.array.dtype == BF16 for term in pair):  # ml_dtypes has its own weak numbers.
            need(all(isinstance(term.value, np.ndarray) for term in pair))
        return pair if self.chance(0.7) else pair[::-1]

    def axis(self, term, *, several=False):
        ndim = term.array.ndim
        if not ndim or self.chance(0.25):
            return None
        if several and self.chance(0.3):
            return tuple(self.random.sample(range(ndim), self.random.randint(0, ndim)))
        return self.random.randrange(-ndim, ndim + self.chance(0.05))

    def with_plain_zeros(self, term):
        """For results whose zeros may have either sign."""
        return self.term(f"({term} + 0.0)") if is_float(term.array.dtype) else term

    def arithmetic(self):
        a, b = self.pair(bf16=True)
        sign = self.choose("+", "-", "*", "/", "==", "!=", "<", "<=", ">", ">=")
        return self.term(f"({a} {sign} {b})", may_fail=BF16 not in (a.array.dtype, b.array.dtype))

    def other_operator(self):
        a, b = self.pair()
        sign = self.choose("//", "%", "**", "&", "|", "^", "<<", ">>")
        term = self.term(f"({a} {sign} {b})")
        if sign == "**":
            need(a.array.dtype != np.bool_ and not is_float(term.array.dtype))
        return term

    def unary(self):
        forms = ("(-{})", "(~{})", "({} ** 2 * 1)", "abs({})", "sign({})", "sqrt({})", "floor({})")
        forms += ("ceil({})", "round({})", "round({}, 1)", "isnan({})", "isfinite({})")
        form, a = self.choose(*forms), self.pick()
        need(a.array.dtype != np.bool_ or "**" not in form)
        return self.term(form.format(a))

    def selection(self):
        a, b = self.pair()
        name = self.choose("minimum", "maximum", "where", "clip")
        if name == "where":
            self.term(f"({a} * {b})", may_fail=False)  # NumPy's `where` wraps what does not fit.
            return self.term(f"where({self.pick()}, {a}, {b})")
        if name == "clip":
            need(isinstance(a.value, np.ndarray | np.generic))
            b = Term(self.choose(f"{b}, {self.partner(a)}", f"None, {b}", f"{b}, None"), None)
        return self.with_plain_zeros(self.term(f"{name}({a}, {b})"))

    def castable(self, term, dtype):
        """NumPy leaves a float that does not fit to the processor; ml_dtypes rounds twice."""
        array = term.array
        if is_float(array.dtype) and dtype.kind in "iu":
            wide, info = array.astype(np.float64), np.iinfo(dtype)
            need(np.all((wide > info.min - 1.0) & (wide < info.max + 1.0)))
        need(dtype != BF16 or array.dtype.itemsize <= 2 or array.dtype == np.float32)

    def cast(self):
        a, name = self.pick(bf16=True), self.choose(*SCALARS)
        self.castable(a, SCALARS[name])
        return self.term(f"{a}.astype({name})")

    def basic_index(self, length):
        def bound():
            return self.choose("", "", self.random.randint(-length - 2, length + 2))

        if self.chance(0.25):
            return str(self.random.randint(-length, length - self.chance(0.9) * (length > 0)))
        return f"{bound()}:{bound()}:{self.choose('', '', 1, 2, 3, -1, -2)}"

    def subscript(self, term):
        return [self.basic_index(length) for length in term.array.shape[: self.choose(1, 2, 3, 4)]]

    def view(self):
        a = self.pick(ndim=1, bf16=True, records=True)
        indices = self.subscript(a)
        for extra in ("None", "..."):
            if self.chance(0.15):
                indices.insert(self.random.randint(0, len(indices)), extra)
        return self.term(f"{a}[{', '.join(indices)}]")

    def field(self):
        a = self.pick(records=True)
        need(a.array.dtype.names)
        return self.term(f"{a}[{self.choose(*a.array.dtype.names)!r}]")

    def gather(self):
        a = self.pick(ndim=1, bf16=True, records=True)
        indices = self.subscript(a)
        shape = self.choose((), (1,), (7,), (2, 3), (300,))
        for axis in {self.random.randrange(len(indices)) for _ in range(self.choose(1, 1, 2))}:
            length = a.array.shape[axis]
            places = self.rng.integers(-length, length + (not length or self.chance(0.1)), shape)
            dtype = self.choose("i8", "i4", "u8") if length else "i8"
            places = np.where(places < 0, places + length, places) if dtype == "u8" else places
            indices[axis] = self.bind(np.array(places, dtype)).text
        return self.term(f"{a}[{', '.join(indices)}]")

    def mask(self):
        a = self.pick(ndim=1, bf16=True, records=True)
        if self.chance(0.4):
            need(not a.array.dtype.names)
            return self.term(f"{a}[{a} > 0]")
        axis = self.random.randrange(a.array.ndim)
        mask = self.operand(a.array.shape[axis : axis + 1 + (axis == 0)], SCALARS["bool"])
        return self.term(f"{a}[{':, ' * axis}{mask}]")

    def reshape(self):
        a = self.pick(bf16=True, records=True)
        shape = self.random.sample(a.array.shape, a.array.ndim)
        shape = self.choose(shape, [-1], [2, -1], [-1, 1, 3], [*shape[1:], -1])
        return self.term(self.choose(f"{a}.T", f"{a}.reshape({tuple(shape)})"))

    def concatenation(self):
        a = self.pick(ndim=1)
        parts = [a, self.choose(self.pick(), self.operand(a.array.shape, SCALARS["i8"])), a]
        texts = ", ".join(part.text for part in parts[: self.choose(1, 2, 3)])
        return self.term(f"concatenate([{texts}], axis={self.axis(a)})")

    def creation(self):
        a, dtype = self.pick(records=True), self.choose("i16", "i64", "f32", "f64")
        start, stop = (self.random.randint(-40, 40) for _ in range(2))
        return self.term(
            self.choose(
                f"zeros({a}.shape, {dtype})",
                f"ones(len({a}), dtype={dtype})",
                f"full({a}.shape, {self.choose(True, 7, 0.5)})",
                f"arange({start}, {stop}, {self.choose(1, 3, -2)}, {dtype})",
                f"arange({start}, {stop}, {self.choose(0.1, -0.7)})",
                f"arange(sum({self.pick()} > 0))",
            )
        )

    def reduction(self):
        a = self.pick()
        name = self.choose("sum", "prod", "min", "max", "argmin", "argmax", "any", "all")
        options = f"axis={self.axis(a, several='arg' not in name)}, keepdims={self.chance(0.3)}"
        if name in ("sum", "prod"):
            need(not is_float(a.array.dtype))
            options += f", dtype={self.choose(None, None, 'i8', 'u32', 'bool')}"
        text = f"{name}({a}, {options})" if self.chance(0.7) else f"{a}.{name}({options})"
        return self.with_plain_zeros(self.term(text))

    def rows(self):
        a = self.pick(ndim=1)
        options = f"{self.axis(a)}, descending={self.chance(0.5)}"
        k = self.random.randint(0, min(a.array.shape[-1] + 1, 200))
        forms = [f"sort({a}, {options})", f"argsort({a}, {options})"]
        forms += [f"topk({a}, {k})[0]", f"topk({a}, {k})[1]", f"unique({a}, return_counts=True)[1]"]
        if self.chance(0.15):
            return self.with_plain_zeros(self.term(f"unique({a})"))
        if not is_float(a.array.dtype):
            forms += [f"cumsum({a}, {self.axis(a)})", f"cumsum({a}, dtype=i16)"]
        return self.term(self.choose(*forms))

    def search(self):
        a = self.pick(ndim=1)
        b = self.partner(a)
        need(a.array.dtype.itemsize < 8 or not isinstance(b.value, int))  # NumPy may round it.
        return self.term(f"searchsorted(sort({a}, None), {b}, {self.choose('left', 'right')!r})")

    def counts(self):
        a = self.pick(ndim=1)
        weights = self.choose("None", f"arange({a.array.size}).reshape({a}.shape) % 5 * 0.5")
        if a.array.dtype.kind in "iu" and a.array.ndim == 1 and a.array.size:
            need(a.array.max() < 1000)
            return self.term(f"bincount({a}, {weights}, minlength={self.choose(0, 9)})")
        need(a.array.dtype != np.float16)  # NumPy's own indices go astray.
        need(not np.any(np.isfinite(a.array) & (np.abs(a.array.astype(np.float64)) > 1e15)))
        bins = self.choose("1", "10", "7, (-2, 3.5)", "3, (1, 1)", "arange(-3, 4) ** 3")
        return self.term(f"histogram({a}, {bins}, weights={weights})[{self.choose(0, 0, 1)}]")

    def vector_for(self, a):
        return self.operand(
            a.array.shape[-1:], self.choose(*(t for t in SCALARS.values() if t != BF16))
        )

    def product(self):
        a = self.pick(ndim=1)
        b = self.vector_for(a)
        if a.array.shape[-1] == 3 and self.chance(0.7):
            return self.term(f"cross({a}, {self.choose(b, f'{a}[::-1]')})")
        term = self.term(self.choose(f"({a} @ {b})", f"({b} @ {a}.T)"))
        need(not is_float(term.array.dtype))
        return term

    def write(self):
        need(self.vectors)
        name = self.choose(*self.vectors)
        array = self.vectors[name].copy()
        target = f"{name}[{', '.join(self.subscript(Term(name, array))) or '...'}]"
        if array.dtype.names and self.chance(0.7):
            target += f"[{self.choose(*array.dtype.names)!r}]"
        old = self.term(target)
        flipped = Term(f"{old}[::-1]", old.array[::-1]) if old.array.ndim else old
        value = self.choose(flipped, self.pick(bf16=True), Term("3", 3), Term("(1 < 2)", True))
        need(value.array.dtype.names == old.array.dtype.names)
        need(value.array.ndim <= old.array.ndim)
        self.castable(value, old.array.dtype)
        try:
            exec(f"{target} = value", {**NAMESPACE, name: array, "value": value.array.copy()})
        except ValueError:
            need(self.chance(0.1))
            self.refused = True
        self.statements.append(f"{target} = {value}")
        self.written[name] = array
        return True

    def rounded_function(self):
        name = self.choose(*(name for name, (_, ulps) in OPERATIONS.items() if ulps))
        args = self.pair()[: OPERATIONS[name][0]]
        need(name != "power" or not np.any(args[1].array == 0.5))
        term = self.term(f"{name}({', '.join(arg.text for arg in args)})", may_fail=False)
        need(is_float(term.array.dtype))
        term.bounds = ulp_bounds(name, [arg.value for arg in args], term.array.dtype)
        return term

    def widened(self, term, dtype):
        """The elements in long double, and the relative error allowed in their sum."""
        work = np.promote_types(dtype, np.float32)
        wide = term.array.astype(work).astype(np.longdouble)
        need(np.all(np.abs(wide[np.isfinite(wide)]) < np.finfo(work).max ** 0.4))
        return wide, np.finfo(work).eps * (8 + np.sqrt(wide.size)), np.finfo(work).tiny

    def rounded_reduction(self):
        a = self.pick()
        name = self.choose("sum", "prod", "mean", "var", "std", "linalg.norm", "cumsum")
        options = {"axis": self.axis(a, several=name not in ("cumsum", "linalg.norm"))}
        if name != "cumsum":
            options["keepdims"] = self.chance(0.3)
        if name in ("var", "std"):
            options["ddof"] = self.choose(0, 1)
        spelled = ", ".join(f"{key}={value}" for key, value in options.items())
        term = self.term(f"{name}({a}, {spelled})")
        need(is_float(term.array.dtype))
        wide, error, tiny = self.widened(a, term.array.dtype)

        if name == "cumsum" and term.array.dtype == np.float64:  # NumPy too adds one by one.
            error = max(error, wide.size * np.finfo(np.float64).eps)
        if name == "linalg.norm":
            name, wide = "sum", wide * wide
        function = getattr(np, "var" if name == "std" else name)
        middle = function(wide, **options)
        if name == "prod":
            need(np.abs(np.log10(np.abs(wide[np.isfinite(wide) & (wide != 0)]))).sum() < 30)
            slack = error * np.abs(middle)
        elif "ddof" in options:  # The mean's own error counts squared.
            del options["ddof"]
            slack = error * middle + 2 * error**2 * np.mean(wide * wide, **options)
        else:
            slack = error * function(np.abs(wide), **options)
        slack = np.where(np.isfinite(middle), slack + tiny, 0)
        term.bounds = middle - slack, middle + slack
        if term.text.startswith(("std", "linalg")):
            low, high = np.sqrt(np.maximum(term.bounds, 0))
            term.bounds = low * (1 - error), high * (1 + error)
        return term

    def rounded_product(self):
        a = self.pick(ndim=1)
        b = self.vector_for(a)
        term = self.term(f"{a} @ {b}")
        need(is_float(term.array.dtype))
        matrix, error, tiny = self.widened(a, term.array.dtype)
        products = matrix * self.widened(b, term.array.dtype)[0]
        middle = products.sum(-1)
        slack = np.where(np.isfinite(middle), error * np.abs(products).sum(-1) + tiny, 0)
        term.bounds = middle - slack, middle + slack
        return term


EXACT = [Program.arithmetic] * 3 + [Program.other_operator, Program.view, Program.field] * 2
EXACT += [Program.unary, Program.selection, Program.reduction, Program.rows] * 2
EXACT += [Program.cast, Program.gather, Program.mask, Program.reshape, Program.concatenation]
EXACT += [Program.creation, Program.search, Program.counts, Program.product]
INEXACT = [Program.rounded_function, Program.rounded_reduction] * 2 + [Program.rounded_product]

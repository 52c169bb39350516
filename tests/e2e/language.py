"""The eval language in NumPy's terms: its tables, and a name space in which Python runs it."""

import math
import re

import numpy as np

from harness import ROOT, SCALARS
from harness.arrays import matching_parts

# The elementwise operations with their (arguments, ULPs). FUNCTIONS has the signature of each other
# (form, name).
OPERATIONS = {
    name: (int(n_args), int(ulps))
    for name, n_args, ulps in re.findall(
        r"^IR_OP\(\w+, +(\w+), +(\d),.* (\d+)\)$", (ROOT / "daemon/ir/ops.def").read_text(), re.M
    )
}


def listed_functions():
    """Of functions.def and the prelude, but for those that only the prelude can call."""
    table = (ROOT / "daemon/expr/functions.def").read_text()
    for name, forms, signature in re.findall(
        r'^FUNCTION\("(.*?)", +\w+, +(.*?), +"(.*)"\)$', table, re.M
    ):
        yield from ((form, name, signature) for form in forms.split(" | "))
    for path in (ROOT / "daemon/expr/prelude").iterdir():
        head = r"^(?:@(\w+)\n)?(def|method|attribute) ([\w.]+)\((.*?)\):"
        for also, word, name, signature in re.findall(head, path.read_text(), re.M):
            for form in filter(None, (also, word)):
                yield "CALL" if form == "def" else form.upper(), name, signature


FUNCTIONS = {(form, name): rest for form, name, rest in listed_functions() if name[0] != "_"}


def argsort(a, axis=-1, descending=False):
    """Stable, with NaNs last in either direction."""
    a = np.asarray(a)
    if a.dtype == SCALARS["bf16"]:
        a = a.astype(np.float32)
    if descending:
        a = -a if a.dtype.kind == "f" else ~a
    return np.argsort(a, axis, kind="stable")


def sort(a, axis=-1, descending=False):
    return np.take_along_axis(np.asarray(a), argsort(a, axis, descending), axis)


def topk(a, k, axis=-1, largest=True):
    order = argsort(a, axis, descending=largest)
    if not 0 <= k <= order.shape[axis]:
        raise ValueError("k is out of range")
    order = np.take(order, np.arange(k), axis)
    return np.take_along_axis(a, order, axis), order


def erf(x):
    x = np.asarray(x)
    return np.vectorize(math.erf, "d")(x.astype(np.float64)).astype(np.sin(x).dtype)[()]


def by_runs(scan):
    """Gives a scan the keyword `by`, which starts it afresh at each new key."""

    def scanned(a, axis=None, dtype=None, *, by=None):
        if by is None:
            return scan(a, axis, dtype)
        if axis is None:
            a, axis = np.ravel(a), 0
        if np.shape(by) != (np.size(a, axis),):
            raise ValueError("the keys do not fit")
        starts = np.flatnonzero((by[1:] != by[:-1]) & ~(np.isnan(by[1:]) & np.isnan(by[:-1]))) + 1
        return np.concatenate([scan(run, axis, dtype) for run in np.split(a, starts, axis)], axis)

    return scanned


class Operator:
    """A ufunc whose `accumulate` takes `by`."""

    def __init__(self, ufunc):
        self.ufunc, self.reduceat = ufunc, ufunc.reduceat

    def __call__(self, *args):
        return self.ufunc(*args)

    def at(self, a, indices, values):
        """NumPy reads past the end of values that it has to broadcast here."""
        self.ufunc.at(a, indices, np.full(np.shape(a[indices]), values, np.result_type(a, values)))

    def accumulate(self, array, axis=0, dtype=None, *, by=None):
        return by_runs(self.ufunc.accumulate)(array, axis, dtype, by=by)


NAMES = [*OPERATIONS, *(name for form, name in FUNCTIONS if form == "CALL")]
OPERATORS = ("add", "multiply", "minimum", "maximum")
NAMESPACE = {
    **{name: getattr(np, name) for name in NAMES if hasattr(np, name)},
    **{name: Operator(getattr(np, name)) for name in OPERATORS},
    **SCALARS,
    "argsort": argsort,
    "cumprod": by_runs(np.cumprod),
    "cumsum": by_runs(np.cumsum),
    "empty": np.zeros,
    "empty_like": np.zeros_like,
    "erf": erf,
    "inf": np.inf,
    "len": len,
    "linalg": np.linalg,
    "nan": np.nan,
    "np": np,
    "sort": sort,
    "topk": topk,
    "unique_values": np.unique,  # NumPy leaves their order open.
}


def by_numpy(expression, **operands):
    with np.errstate(all="ignore"):
        return eval(expression, {**NAMESPACE, **operands})


def is_float(dtype):
    return dtype.kind == "f" or dtype == SCALARS["bf16"]


def assert_equal(actual, expected):
    """As `assert_same`, but that all NaNs are equal."""
    __tracebackhide__ = True
    for got, wanted in matching_parts(actual, expected):
        same = got == wanted
        if is_float(wanted.dtype):
            same &= np.signbit(got) == np.signbit(wanted)
            same |= np.isnan(got) & np.isnan(wanted)
        assert np.all(same), f"{got[~same][:5]}, not {wanted[~same][:5]}"


def assert_within(actual, like, low, high):
    """`actual` has the type and shape of `like`, and lies between the bounds once those are rounded
    to its type. It is NaN just where they are."""
    __tracebackhide__ = True
    like = np.asarray(like)
    assert (actual.dtype, actual.shape) == (like.dtype, like.shape)
    with np.errstate(all="ignore"):
        low, high = (np.asarray(bound).astype(like.dtype) for bound in (low, high))
        good = np.where(np.isnan(low), np.isnan(actual), (low <= actual) & (actual <= high))
    assert np.all(good), f"{actual[~good][:5]} is not from {low[~good][:5]} to {high[~good][:5]}"


def ulp_bounds(name, args, dtype):
    """The stated number of ULPs either side of an operation's correctly rounded result."""
    with np.errstate(all="ignore"):
        wide = [np.asarray(arg).astype(dtype).astype(np.longdouble) for arg in args]
        low = high = np.asarray(NAMESPACE[name](*wide)).astype(dtype)
        for _ in range(OPERATIONS[name][1]):
            low, high = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
    return low, high

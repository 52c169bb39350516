"""The eval language in NumPy's terms: its tables, and a name space in which Python runs it."""

import re

import numpy as np

from harness import ROOT, SCALARS
from harness.arrays import matching_parts

# The elementwise operations with their (arguments, ULPs), and the functions with their
# (forms, signature).
OPERATIONS = {
    name: (int(n_args), int(ulps))
    for name, n_args, ulps in re.findall(
        r"^IR_OP\(\w+, +(\w+), +(\d),.* (\d+)\)$", (ROOT / "daemon/ir/ops.def").read_text(), re.M
    )
}
FUNCTIONS = {
    name: (forms, signature)
    for name, forms, signature in re.findall(
        r'^FUNCTION\("(.*?)", +\w+, +(.*?), +"(.*)"\)$',
        (ROOT / "daemon/expr/functions.def").read_text(),
        re.M,
    )
}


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


def topk(a, k):
    if not 0 <= k <= a.shape[-1]:
        raise ValueError("k is out of range")
    return sort(a, descending=True)[..., :k], argsort(a, descending=True)[..., :k]


NAMESPACE = {
    **{name: getattr(np, name) for name in [*OPERATIONS, *FUNCTIONS] if hasattr(np, name)},
    **SCALARS,
    "argsort": argsort,
    "inf": np.inf,
    "len": len,
    "linalg": np.linalg,
    "nan": np.nan,
    "sort": sort,
    "topk": topk,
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
        low = high = np.asarray(getattr(np, name)(*wide)).astype(dtype)
        for _ in range(OPERATIONS[name][1]):
            low, high = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
    return low, high

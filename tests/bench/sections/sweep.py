"""every primitive on 2^26 elements in several shapes, beside the better of PyTorch and CuPy"""

import dataclasses
import statistics

import cupy
import numpy as np
import torch

from report import duration, heading, ratio
from rig import copy_of, no_wait, require, timed

ROUNDS = 5
BITS = 26
SHAPES = {"long": 0, "wide": 6, "square": BITS // 2, "rows": BITS - 10, "narrow": BITS - 2}


@dataclasses.dataclass
class Case:
    """The three spellings of one job. `x` is the data, and the other names are in `operands`."""

    program: str
    with_torch: str
    with_cupy: str = ""  # Empty if CuPy lacks it.
    shapes: str = "wide square rows narrow"
    tolerance: float | None = 0  # Of the largest result. None is for random numbers.


ALL = " ".join(SHAPES)
CASES = [
    Case("x * 2 + 1", "x * 2 + 1", "x * 2 + 1", "long", 1e-3),
    Case("x - x[:1]", "x - x[:1]", "x - x[:1]"),
    Case("x.T", "x.T.contiguous()", "x.T.copy()"),
    Case("sum(x, -1)", "x.sum(-1)", "x.sum(-1)", ALL, 1e-2),
    Case("sum(x, 0)", "x.sum(0)", "x.sum(0)", tolerance=1e-2),
    Case("argmax(x, -1)", "x.argmax(-1)", "x.argmax(-1)", ALL),
    Case("std(x, 0)", "x.std(0, correction=0)", "x.std(0)", tolerance=1e-2),
    Case(
        "_e = exp(x - max(x, -1, keepdims=True)); z = _e / sum(_e, -1, keepdims=True)",
        "x.softmax(-1)",
        "",
        ALL,
        1e-2,
    ),
    Case("x @ x[0]", "x @ x[0]", "x @ x[0]", tolerance=1e-2),
    Case("w @ x", "w @ x", "w @ x", tolerance=1e-2),
    Case("x[:256] @ x.T", "x[:256] @ x.T", "x[:256] @ x.T", "wide square rows", 1e-2),
    Case("cumsum(x, -1)", "x.cumsum(-1)", "x.cumsum(-1)", ALL, 5e-2),
    Case("maximum.accumulate(x, -1)", "x.cummax(-1)[0]", "", ALL),
    Case("sort(x)", "x.sort()[0]", "cupy.sort(x)", ALL),
    Case("argsort(x)", "x.argsort(stable=True)", "cupy.argsort(x)", ALL),
    Case("topk(x, 3)[0]", "x.topk(3)[0]", "", ALL),
    Case("topk(x, len(x) // 671)[0]", "x.topk(len(x) // 671)[0]", "", "long"),
    Case("x[i]", "x[i]", "x[i]", ALL),
    Case("z = x; z[j] = -x", "x.index_put((j,), -x)", "", ALL),
    Case(
        "z = x[:4] * 0; add.at(z, i % 4, x)",
        "(x[:4] * 0).index_add_(0, i % 4, x)",
        "",
        "long rows narrow",
        5e-2,
    ),
    Case("x[x > 0]", "x[x > 0]", "x[x > 0]", "long"),
    Case("bincount(i & 4095)", "(i & 4095).bincount()", "cupy.bincount(i & 4095)", "long"),
    Case(
        "histogram(x, 256, (-8, 8))[0]",
        "x.histc(256, -8, 8)",
        "cupy.histogram(x, 256, (-8, 8))[0]",
        "long",
        1e-3,
    ),
    Case("searchsorted(s, x)", "torch.searchsorted(s, x)", "cupy.searchsorted(s, x)", "long"),
    Case("unique(i)", "i.unique()", "", "long"),
    Case("random.random(x.shape, f32)", "torch.rand_like(x)", "", "long", None),
    Case("random.standard_normal(x.shape, f32)", "torch.randn_like(x)", "", "long", None),
]
OTHER_TYPES = {"f16": "rows", "f64": "rows"}


def operands(bits, dtype):
    """`i` and `j` pick rows, at random and each once; `w` has a weight a row; `s` is sorted."""
    n_rows = 1 << (bits or BITS)
    shape = f"({n_rows}, {(1 << BITS) // n_rows})" if bits else n_rows
    return f"""
        _rng = random.default_rng(1)
        x = _rng.normal(size={shape}).astype({dtype})
        w = _rng.normal(size=len(x)).astype({dtype})
        s = sort(w[:4096])
        i = _rng.integers(len(x), size=len(x))
        j = _rng.permutation(len(x))
    """


def program_of(case):
    return case.program if "z = " in case.program else f"z = {case.program}"


def peer_time(spelling, names, to_beat=float("inf")):
    """A peer that is far behind the other gets one round."""
    code = compile(spelling, "peer", "eval")
    seconds, result = timed(lambda: eval(code, names), 1)
    return (
        (seconds, result)
        if seconds > 2 * to_beat or seconds > 0.05
        else timed(lambda: eval(code, names), ROUNDS)
    )


def measure(gpu, case, tensors, label):
    best, expected = peer_time(case.with_torch, {"torch": torch, **tensors})
    peer = "PyTorch"
    if case.with_cupy:
        arrays = {name: cupy.from_dlpack(tensor) for name, tensor in tensors.items()}
        best, peer = min(
            (best, peer), (peer_time(case.with_cupy, {"cupy": cupy, **arrays}, best)[0], "CuPy")
        )

    ours, _ = timed(lambda: gpu.run(program_of(case)), ROUNDS, no_wait)
    result, expected = copy_of(gpu, "z").double(), expected.double()
    if case.tolerance is None:
        gap = abs(result.mean() - expected.mean()) + abs(result.std() - expected.std())
        is_right = gap < 10 / result.numel() ** 0.5
    else:
        is_right = (result - expected).abs().max() <= case.tolerance * expected.abs().max()
    require(result.shape == expected.shape and is_right, f"{case.program}, {label}")

    times = f"{duration(ours):>10}{duration(best):>11} {peer:<8}{ours / best:6.2f}"
    print(f"    {case.program[:38]:<40}{times}{'  MISSED' * (ours > 1.1 * best)}", flush=True)
    return ours / best


def run(rig):
    gpu, ratios = rig.gpu, []
    for dtype, shape in [*(("f32", shape) for shape in SHAPES), *OTHER_TYPES.items()]:
        # PyTorch's own sums into few rows are too coarse in f16 to check against.
        cases = [
            case
            for case in CASES
            if shape in case.shapes and (dtype != "f16" or "add.at" not in case.program)
        ]
        gpu.run(operands(SHAPES[shape], dtype))
        tensors = {name: copy_of(gpu, name) for name in "xwsij"}
        label = f"{dtype}{list(tensors['x'].shape)}"
        heading(f"x is {label}: gpustage, the better peer, and their ratio")
        ratios += [measure(gpu, case, tensors, label) for case in cases]
        del tensors
        rig.clear()

    heading(f"{len(ratios)} cases")
    ratio("the geometric mean of the ratios", statistics.geometric_mean(ratios), at_most=0.7)
    ratio("cases over 1.1", np.sum(np.array(ratios) > 1.1), at_most=0)

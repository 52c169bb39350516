"""transforms of resident data; x and y are 2^28 f32"""

import cupy
import torch

from report import duration, figure, heading, rate, ratio
from rig import require, timed

N = 1 << 28
ROUNDS = 100
PEER_ROUNDS = 10


class Bench:
    def __init__(self, rig):
        self.rig = rig
        torch.manual_seed(1)
        self.x = self.share("x", torch.randn(N, device="cuda"))
        self.y = self.share("y", torch.randn(N, device="cuda"))

        copy = torch.empty_like(self.x)
        seconds = rig.ceiling("copy", ROUNDS, copy, self.x, self.x.nbytes)
        require(torch.equal(copy, self.x), "the device's copy")
        self.bandwidth = 2 * self.x.nbytes / seconds
        figure("device copy, read plus written", rate(self.bandwidth, 1))

    def share(self, name, tensor):
        self.rig.gpu.put(name, tensor.cpu().numpy())
        return tensor

    def measure(self, program, expected, peers, tolerance=0.0):
        """Time a program that assigns z or has values, and each peer. Gives the times by name."""

        def check(name, result):
            result = torch.as_tensor(result, device="cuda").reshape(expected.shape)
            error = (result.double() - expected).abs().max()
            require(error <= tolerance * expected.abs().max(), f"{name}: {program}")

        heading(program)
        times = {}
        for name, work in peers.items():
            times[name], result = timed(work, PEER_ROUNDS)
            check(name, result)
            figure(name, duration(times[name]))

        times["gpustage"] = self.rig.client("eval", program, ROUNDS)["median"]
        result = self.rig.gpu.get("z") if program.startswith("z =") else self.rig.gpu.eval(program)
        check("gpustage", result[0] if isinstance(result, tuple) else result)
        figure("gpustage", duration(times["gpustage"]))
        return times

    def against_copy(self, times, moved_bytes, goal=None):
        ratio("of copy bandwidth", moved_bytes / times["gpustage"] / self.bandwidth, at_least=goal)

    def against_cub(self, times, name, expected, tolerance=0.0):
        out = torch.empty_like(expected, dtype=torch.float32)
        seconds = self.rig.ceiling(name, ROUNDS, out, self.x, N)
        require((out - expected).abs().max() <= tolerance * expected.abs().max(), f"CUB's {name}")
        figure("bare CUB", duration(seconds))
        ratio("times CUB's time", times["gpustage"] / seconds, at_most=1.05)


def fused_peers(formula, x, y):
    """`formula` takes the module first."""
    cx, cy = cupy.from_dlpack(x), cupy.from_dlpack(y)
    compiled = torch.compile(lambda a, b: formula(torch, a, b))
    fused = cupy.fuse(kernel_name=formula.__name__)(lambda a, b: formula(cupy, a, b))
    return {
        "PyTorch": lambda: formula(torch, x, y),
        "torch.compile": lambda: compiled(x, y),
        "CuPy": lambda: formula(cupy, cx, cy),
        "cupy.fuse": lambda: fused(cx, cy),
    }


def radius(module, x, y):
    return module.sqrt(x * x + y * y) * 0.5 + 1


def distance(module, x, y):
    return module.sum((x - y) ** 2)


def fused_work(bench):
    x, y = bench.x, bench.y
    program = "z = sqrt(x*x + y*y) * 0.5 + 1"
    times = bench.measure(program, radius(torch, x, y), fused_peers(radius, x, y), 1e-6)
    bench.against_copy(times, 3 * x.nbytes, 0.95)

    # The peers may accumulate in f32, so only our own sum is held to the tighter bound.
    exact = distance(torch, x.double(), y.double())
    times = bench.measure("sum((x - y)**2)", exact, fused_peers(distance, x, y), 1e-2)
    require(abs(float(bench.rig.gpu.eval("sum((x - y)**2)")) / exact - 1) < 1e-6, "the fused sum")
    bench.against_copy(times, 2 * x.nbytes, 0.95)
    ratio("times as fast as PyTorch", times["PyTorch"] / times["gpustage"], at_least=2)


def primitives(bench):
    x, cx = bench.x, cupy.from_dlpack(bench.x)
    for program, name, expected, tolerance, with_torch, with_cupy in (
        ("sum(x)", "sum", x.double().sum(), 1e-3, x.sum, cx.sum),
        ("z = cumsum(x)", "cumsum", x.double().cumsum(0), 1e-3, lambda: x.cumsum(0), cx.cumsum),
        ("z = sort(x)", "sort", x.sort()[0], 0, lambda: x.sort()[0], lambda: cupy.sort(cx)),
    ):
        peers = {"PyTorch": with_torch, "CuPy": with_cupy}
        bench.against_cub(
            bench.measure(program, expected, peers, tolerance), name, expected, tolerance
        )

    times = bench.measure("topk(x, 100)", x.topk(100)[0], {"PyTorch": lambda: x.topk(100)[0]})
    ratio("times as fast as PyTorch", times["PyTorch"] / times["gpustage"], at_least=4)


def search(bench, dtype, tolerance):
    m = bench.share("m", torch.randn(1 << 20, 384, device="cuda", dtype=dtype))
    q = bench.share("q", torch.randn(384, device="cuda", dtype=dtype))
    heading(f"m is 2^20 by 384, of {dtype}")
    expected = (m.double() @ q.double()).topk(10)[0]
    peers = {"PyTorch": lambda: (m @ q).topk(10)[0]}
    bench.against_copy(bench.measure("topk(m @ q, 10)", expected, peers, tolerance), m.nbytes, 0.8)


def other_shapes(bench):
    x = bench.x
    narrow, square = x[:-1].reshape(-1, 3), x.reshape(1 << 14, -1)
    for program, work in (
        ("z = sum(x[:-1].reshape(-1, 3), axis=1)", lambda: narrow.sum(1)),
        ("z = sum(x[:-1].reshape(-1, 3), axis=0)", lambda: narrow.sum(0)),
        ("z = sum(x.reshape(16384, -1), axis=0)", lambda: square.sum(0)),
        ("z = x.reshape(16384, -1).T", lambda: square.T.contiguous()),
        ("z = x[1:] - x[:-1]", lambda: x[1:] - x[:-1]),
        ("z = x[x > 0]", lambda: x[x > 0]),
        ("z = argsort(x)", lambda: x.argsort(stable=True)),
    ):
        tolerance = 1e-3 if "sum" in program else 0
        times = bench.measure(program, work(), {"PyTorch": work}, tolerance)
        ratio("times as fast as PyTorch", times["PyTorch"] / times["gpustage"])


def run(rig):
    bench = Bench(rig)
    fused_work(bench)
    primitives(bench)
    search(bench, torch.float32, 1e-5)
    search(bench, torch.float16, 2e-3)
    other_shapes(bench)

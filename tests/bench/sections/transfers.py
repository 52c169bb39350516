"""1 GiB to the device and back"""

import numpy as np
import torch

from report import duration, figure, heading, rate, ratio
from rig import GIB, no_wait, require, timed

ROUNDS = 7
WAYS = ("up", "down")


def bare(rig):
    """cudaMemcpy, and PyTorch's copy_, on memory from cudaHostAlloc."""
    device = torch.randint(256, (GIB,), dtype=torch.uint8, device="cuda")
    back = torch.zeros_like(device)
    host = torch.zeros(GIB, dtype=torch.uint8, pin_memory=True)
    ceiling = {"down": rig.ceiling("copy", ROUNDS, host, device, GIB)}
    ceiling["up"] = rig.ceiling("copy", ROUNDS, back, host, GIB)
    peer = {"down": timed(lambda: host.copy_(back), 3)[0]}
    peer["up"] = timed(lambda: back.copy_(host), 3)[0]
    require(torch.equal(back, device), "a bare copy")
    return ceiling, peer


def from_python(rig, array):
    expected = np.arange(array.size, dtype=array.dtype)
    array[:] = expected
    up = timed(lambda: rig.gpu.put("moved", array), ROUNDS, no_wait)[0]
    array[:] = 0
    down = timed(lambda: rig.gpu.get("moved", out=array), ROUNDS, no_wait)[0]
    require(np.array_equal(array, expected), "a transfer from Python")
    return {"up": up, "down": down}


def run(rig):
    ceiling, peer = bare(rig)
    pinned = rig.client("pinned", GIB, ROUNDS)
    ordinary = rig.client("ordinary", GIB, ROUNDS)
    two_cores = rig.client("ordinary", GIB, 3, n_cores=2)
    python_pinned = from_python(rig, rig.gpu.pinned(GIB // 8, np.int64))
    python_ordinary = from_python(rig, np.empty(GIB // 8, np.int64))

    for way in WAYS:
        heading(way)
        figure("bare pinned cudaMemcpy", rate(GIB, ceiling[way]))
        figure("PyTorch, its own pinned memory", rate(GIB, peer[way]))
        for name, times, python, goal in (
            ("pinned buffer", pinned[way], python_pinned[way], 0.98),
            ("ordinary memory", ordinary[way], python_ordinary[way], 0.85),
            ("ordinary memory, 2 cores", two_cores[way], None, None),
        ):
            figure(f"gpustage, {name}", rate(GIB, times["median"]))
            figure("  the client's CPU time", duration(times["cpu"]))
            ratio("of the bare rate", ceiling[way] / times["median"], at_least=goal)
            if python:
                ratio("Python's rate, of C's", times["median"] / python, at_least=0.95)

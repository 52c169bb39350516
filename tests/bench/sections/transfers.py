"""1 GiB to the device and back"""

import statistics

import numpy as np
import torch

from report import duration, figure, heading, rate, ratio
from rig import GIB, no_wait, require, timed

TURNS = 3
ROUNDS = 7
WAYS = ("up", "down")


def bare(rig, host, device):
    """cudaMemcpy, on memory from cudaHostAlloc."""
    back = torch.zeros_like(device)
    down = rig.ceiling("copy", ROUNDS, host, device, GIB)
    up = rig.ceiling("copy", ROUNDS, back, host, GIB)
    require(torch.equal(back, device), "a bare copy")
    return {"up": {"median": up}, "down": {"median": down}}


def in_process(put, get):
    return {way: {"median": timed(work, ROUNDS)[0]} for way, work in (("up", put), ("down", get))}


def from_python(rig, array, expected):
    array[:] = expected
    up = timed(lambda: rig.gpu.put("moved", array), ROUNDS, no_wait)[0]
    array[:] = 0
    down = timed(lambda: rig.gpu.get("moved", out=array), ROUNDS, no_wait)[0]
    require(np.array_equal(array, expected), "a transfer from Python")
    return {"up": {"median": up}, "down": {"median": down}}


def run(rig):
    device = torch.randint(256, (GIB,), dtype=torch.uint8, device="cuda")
    host = torch.zeros(GIB, dtype=torch.uint8, pin_memory=True)
    expected = np.arange(GIB // 8)
    pinned, ordinary = rig.gpu.pinned(GIB // 8, np.int64), np.empty_like(expected)
    contenders = {
        "bare": lambda: bare(rig, host, device),
        "pinned buffer": lambda: rig.client("pinned", GIB, ROUNDS),
        "pinned buffer, Python": lambda: from_python(rig, pinned, expected),
        "ordinary memory": lambda: rig.client("ordinary", GIB, ROUNDS),
        "ordinary memory, Python": lambda: from_python(rig, ordinary, expected),
        "PyTorch": lambda: in_process(lambda: device.copy_(host), lambda: host.copy_(device)),
    }
    # The link's rate drifts by more than the gaps being measured, so they take turns.
    turns = [{name: measure() for name, measure in contenders.items()} for _ in range(TURNS)]
    two_cores = "ordinary memory, 2 cores"
    turns[0][two_cores] = rig.client("ordinary", GIB, 3, n_cores=2)

    for way in WAYS:

        def seconds(name, key="median", way=way):
            return statistics.median(turn[name][way][key] for turn in turns if name in turn)

        heading(way)
        figure("bare pinned cudaMemcpy", rate(GIB, seconds("bare")))
        figure("PyTorch, its own pinned memory", rate(GIB, seconds("PyTorch")))
        for name, goal in (("pinned buffer", 0.98), ("ordinary memory", 0.85), (two_cores, None)):
            figure(f"gpustage, {name}", rate(GIB, seconds(name)))
            figure("  the client's CPU time", duration(seconds(name, "cpu")))
            ratio("of the bare rate", seconds("bare") / seconds(name), at_least=goal)
            if goal:
                python = seconds(f"{name}, Python")
                ratio("Python's rate, of C's", seconds(name) / python, at_least=0.95)

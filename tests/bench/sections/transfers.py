"""1 GiB to the device and back"""

import contextlib
import statistics

import numpy as np
import torch

from report import duration, figure, heading, rate, ratio
from rig import GIB, no_wait, require, timed

# The link's rate drifts within a second by more than the gaps being measured. So the contenders
# take many short turns, and a ratio is the median of those of each turn.
TURNS = 11
ROUNDS = 3
WAYS = ("up", "down")
GOALS = {"pinned buffer": 0.98, "ordinary memory": 0.85}
VECTOR = "std::vector, pinned allocator"
TWO_CORES = "ordinary memory, 2 cores"


def turn_of(host, up, down):
    def turn():
        up_seconds = up()
        host[-1] += 1  # Only a download puts it right.
        return {"up": {"median": up_seconds}, "down": {"median": down()}}

    return turn


@contextlib.contextmanager
def torch_pinned():
    """A tensor from cudaHostAlloc, and one on the device for it to go to and from."""
    expected = torch.randint(256, (GIB,), dtype=torch.uint8, device="cuda")
    host = torch.empty(GIB, dtype=torch.uint8, pin_memory=True).copy_(expected)
    device = torch.zeros_like(expected)
    yield host, device
    require(torch.equal(device, expected), "an upload in process")
    require(torch.equal(host, expected.cpu()), "a download in process")


@contextlib.contextmanager
def bare(rig):
    with torch_pinned() as (host, device):
        yield turn_of(
            host,
            lambda: rig.ceiling("copy", ROUNDS, device, host, GIB),
            lambda: rig.ceiling("copy", ROUNDS, host, device, GIB),
        )


@contextlib.contextmanager
def pytorch():
    with torch_pinned() as (host, device):
        yield turn_of(
            host,
            lambda: timed(lambda: device.copy_(host), ROUNDS)[0],
            lambda: timed(lambda: host.copy_(device), ROUNDS)[0],
        )


@contextlib.contextmanager
def from_python(rig, name, array):
    array[:] = np.arange(len(array))
    rig.gpu.put(name, array)
    array[:] = 0
    rig.gpu.get(name, out=array)
    yield turn_of(
        array,
        lambda: timed(lambda: rig.gpu.put(name, array), ROUNDS, no_wait)[0],
        lambda: timed(lambda: rig.gpu.get(name, out=array), ROUNDS, no_wait)[0],
    )
    require(np.array_equal(array, np.arange(len(array))), "a transfer from Python")


def take_turns(contenders, n_turns):
    with contextlib.ExitStack() as stack:
        ready = {name: stack.enter_context(contender) for name, contender in contenders.items()}
        return [{name: turn() for name, turn in ready.items()} for _ in range(1 + n_turns)][1:]


def median(turns, name, way, key="median"):
    return statistics.median(turn[name][way][key] for turn in turns)


def relative_rate(turns, name, other, way):
    return statistics.median(t[other][way]["median"] / t[name][way]["median"] for t in turns)


def report_ours(turns, name, way, goal=None):
    figure(f"gpustage, {name}", rate(GIB, median(turns, name, way)))
    figure("  the client's CPU time", duration(median(turns, name, way, "cpu")))
    ratio("of the bare rate", relative_rate(turns, name, "bare", way), at_least=goal)


def run(rig):
    contenders = {
        "pinned buffer, Python": from_python(rig, "pinned", rig.gpu.pinned(GIB // 8, np.int64)),
        "pinned buffer": rig.mover("pinned", GIB, ROUNDS),
        "bare": bare(rig),
        VECTOR: rig.mover(GIB, ROUNDS, program="bench_pinned_vector"),
        "ordinary memory": rig.mover("ordinary", GIB, ROUNDS),
        "ordinary memory, Python": from_python(rig, "ordinary", np.empty(GIB // 8, np.int64)),
        "PyTorch": pytorch(),
    }
    turns = take_turns(contenders, TURNS)
    held = {"bare": bare(rig), TWO_CORES: rig.mover("ordinary", GIB, ROUNDS, n_cores=2)}
    held_turns = take_turns(held, 1)

    for way in WAYS:
        heading(way)
        figure("bare pinned cudaMemcpy", rate(GIB, median(turns, "bare", way)))
        figure("PyTorch, its own pinned memory", rate(GIB, median(turns, "PyTorch", way)))
        ratio("of the bare rate", relative_rate(turns, "PyTorch", "bare", way))
        for name, goal in GOALS.items():
            report_ours(turns, name, way, goal)
            python = relative_rate(turns, f"{name}, Python", name, way)
            ratio("Python's rate, of C's", python, at_least=0.95)
        report_ours(turns, VECTOR, way, 0.95)
        report_ours(held_turns, TWO_CORES, way)

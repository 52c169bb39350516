"""8 GiB in the daemon, seen from PyTorch and CuPy"""

import time

import cupy
import numpy as np
import torch

from report import duration, figure, heading, ratio
from rig import GIB, require

N_ITEMS = 8 * GIB // 4
ROUNDS = 5
GOAL_SECONDS = 0.01
PEERS = {
    "PyTorch": (torch.from_dlpack, lambda tensor: tensor.data_ptr()),
    "CuPy": (cupy.from_dlpack, lambda array: array.data.ptr),
}


def look(gpu, take, pointer_of, mark):
    """The time to an array in this process, through which `mark` is then written."""
    start = time.perf_counter()
    with gpu.map("seen", write=True) as mapping:
        array = take(mapping)
        seconds = time.perf_counter() - start
        require(pointer_of(array) == mapping.pointer, "the array is a copy")
        require(array.shape == (N_ITEMS,) and int(array[-1]) == mark - 1, "a mapped vector")
        array[-1] = mark
        mapping.commit()
    gpu.read("seen", last := np.zeros(1, np.int32), offset_bytes=4 * (N_ITEMS - 1))
    require(last[0] == mark, "a write through a mapping")
    return seconds


def run(rig):
    require(int(torch.ones(1, device="cuda").sum()) == int(cupy.ones(1).sum()), "a context")
    for name, (take, pointer_of) in PEERS.items():
        rig.gpu.create("seen", N_ITEMS, np.int32)
        times = [look(rig.gpu, take, pointer_of, mark) for mark in range(1, 2 + ROUNDS)]
        rig.gpu.rm("seen")

        heading(name)
        figure("map and from_dlpack, a vector's first", duration(times[0]))
        figure("the same, later", duration(float(np.median(times[1:]))))
        ratio("the longest, of 10 ms", max(times) / GOAL_SECONDS, at_most=1)

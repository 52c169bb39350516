"""4 GiB from one daemon to another, both on this card"""

import statistics
import subprocess

import torch

from report import figure, rate, ratio
from rig import GIB, no_wait, private_daemon, require, timed

SIZE = 4 * GIB
ROUNDS = 3


def run(rig):
    device = torch.zeros(GIB, dtype=torch.uint8, device="cuda")
    host = torch.zeros(GIB, dtype=torch.uint8, pin_memory=True)
    ways = [(device, host), (host, device)]
    bare = statistics.mean(rig.ceiling("copy", ROUNDS, *way, GIB) for way in ways) * SIZE / GIB
    figure("bare cudaMemcpy, pinned, one way", rate(SIZE, bare))

    rig.gpu.eval("x = arange(n) * 3", n=SIZE // 8)
    with private_daemon(rig.build) as (target, path, _):
        command = [rig.build / "bin/gpuctl", "cp", "x", "--to", path]
        for who, copy in {
            "gpuctl cp, with its start": lambda: subprocess.run(command, check=True),
            "cp from Python": lambda: rig.gpu.cp("x", to=path),
        }.items():
            seconds, _ = timed(copy, ROUNDS, no_wait)
            require(target.eval("all(x == arange(n) * 3)", n=SIZE // 8), "a copy")
            target.rm("x")
            figure(who, rate(SIZE, seconds))
            ratio("of the link", bare / seconds, at_least=0.4)

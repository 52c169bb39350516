"""from a new process to its first result"""

import subprocess
import sys

import numpy as np

from report import duration, figure, ratio
from rig import no_wait, require, timed

CUPY = "import cupy; print((cupy.arange(1024, dtype='f4') * 2).sum())"


def time_process(command, rounds):
    """The round that warms up also fills each side's cache of kernels."""
    seconds, output = timed(lambda: subprocess.check_output(command), rounds, no_wait)
    require(float(output) == 1023 * 1024, command)
    return seconds


def run(rig):
    rig.gpu.put("x", np.arange(1024, dtype=np.float32))
    peer = time_process([sys.executable, "-c", CUPY], 2)
    ours = time_process([rig.build / "bin/gpuctl", "eval", "sum(x * 2)"], 50)
    figure("CuPy", duration(peer))
    figure("gpuctl eval", duration(ours))
    ratio("times as fast", peer / ours, at_least=200)

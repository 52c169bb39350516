"""from a SIGHUP to the next daemon's first result, with 8 GiB resident"""

import os
import signal
import statistics
import subprocess
import time

import numpy as np

from report import duration, figure, ratio
from rig import require

ROUNDS = 3
# One kernel, which no scheduler can cut short. It misses the caches, and so is slow for its cost.
LONG = "sum(resident[arange(10**11) * 1000003 & 2**33 - 1])"


def is_running(gpu, for_us):
    return any(request["device_us"] > for_us for request in gpu.ps()["requests"])


def time_restart(rig):
    start = time.perf_counter()
    os.kill(rig.keeper_pid, signal.SIGHUP)
    while (pid := rig.gpu.stats()["pid"]) == rig.pid:
        time.sleep(0.001)
    total = rig.gpu.eval("sum(x)")
    seconds = time.perf_counter() - start
    rig.pid = pid
    require(total == 1023 * 512, "the sum after a restart")
    return seconds


def time_restart_beside(rig, command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as reader:
        while not is_running(rig.gpu, 100_000):
            require(reader.poll() is None, "the long program ended early")
            time.sleep(0.01)
        # Stopped, it keeps its socket, but cannot repeat its program on the next daemon.
        reader.send_signal(signal.SIGSTOP)
        seconds = time_restart(rig)
        reader.kill()
    return seconds


def run(rig):
    rig.gpu.put("x", np.arange(1024, dtype=np.float32))
    rig.gpu.create("resident", 8 << 30, "u1")
    rig.gpu.eval("sum(x)")
    command = [rig.build / "bin/gpuctl", "query", LONG]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    figure("a long program that only reads, alone", duration(time.perf_counter() - start))

    idle = statistics.median(time_restart(rig) for _ in range(ROUNDS))
    busy = statistics.median(time_restart_beside(rig, command) for _ in range(ROUNDS))
    figure("a restart with nothing running", duration(idle))
    ratio("seconds, beside that program", busy, at_most=2)

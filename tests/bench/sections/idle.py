"""the daemon with 100 connections and no work"""

import contextlib
import time

import gpuclient
from report import ratio

SETTLE_SECONDS = 5  # Memory that earlier sections freed goes back to the driver first.
SECONDS = 3


def run(rig):
    with contextlib.ExitStack() as connections:
        for _ in range(100):
            connections.enter_context(gpuclient.connect())
        time.sleep(SETTLE_SECONDS)
        before, drivers_before = rig.daemon_cpu_seconds(), rig.daemon_cpu_seconds("cuda")
        time.sleep(SECONDS)
        used = rig.daemon_cpu_seconds() - before
        drivers = rig.daemon_cpu_seconds("cuda") - drivers_before
    ratio("percent of a core, in the CUDA driver's threads", 100 * drivers / SECONDS)
    ratio("percent of a core", 100 * used / SECONDS, at_most=0.15)

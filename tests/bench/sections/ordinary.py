"""ordinary memory that is new, or that many clients send at once"""

import statistics
import time

import numpy as np
import torch

from report import figure, heading, rate, ratio
from rig import GIB, MIB, no_wait, require, timed

TURNS = 5
N_CLIENTS = 8
UPLOAD_BYTES = 256 * MIB
SECONDS = 0.6
LEAD_NS = 100_000_000


def into_new_array(rig, link):
    heading("gpu.get of 1 GiB into a new array")
    rig.gpu.eval("x = arange(n)", n=GIB // 8)
    turns = []
    for _ in range(TURNS):
        seconds, x = timed(lambda: rig.gpu.get("x"), 1, no_wait)
        turns.append((seconds, link()))
    require(np.array_equal(x, np.arange(GIB // 8)), "a get into a new array")
    figure("bare pinned cudaMemcpy", rate(GIB, statistics.median(bare for _, bare in turns)))
    figure("gpustage", rate(GIB, statistics.median(ours for ours, _ in turns)))
    ratio("of the bare rate", statistics.median(bare / ours for ours, bare in turns), at_least=0.5)


def from_many_clients(rig, link):
    heading(f"{N_CLIENTS} clients that each upload 256 MiB again and again, in all")
    clients = [rig.start_client("crowd", UPLOAD_BYTES, SECONDS) for _ in range(N_CLIENTS)]
    for client in clients:
        client.stdout.readline()
    bare = link()
    start_ns = time.monotonic_ns() + LEAD_NS
    for client in clients:
        print(start_ns, file=client.stdin, flush=True)
    sent_bytes = sum(rig.finish(client) for client in clients)
    bare = (bare + link()) / 2
    figure("bare pinned cudaMemcpy", rate(GIB, bare))
    figure("gpustage", rate(sent_bytes, SECONDS))
    ratio("of the bare rate", sent_bytes / SECONDS / (GIB / bare), at_least=0.85)


def run(rig):
    host = torch.empty(GIB, dtype=torch.uint8, pin_memory=True)
    device = torch.zeros_like(host, device="cuda")
    into_new_array(rig, lambda: rig.ceiling("copy", 1, host, device, GIB))
    from_many_clients(rig, lambda: rig.ceiling("copy", 3, device, host, GIB))

"""four sets of 8 GiB that take turns under --device-limit 20G"""

import concurrent.futures
import contextlib
import threading
import time

import numpy as np
import torch

import gpuclient
from report import duration, figure, heading, rate, ratio
from rig import GIB, private_daemon, require, seconds_for

SETS, VECTORS, LENGTH = range(4), range(8), GIB // 8
SET_BYTES = len(VECTORS) * GIB
LAPS = 2


def names(number):
    return [f"set{number}/{n}" for n in VECTORS]


def fill(gpu, number):
    for n, name in enumerate(names(number)):
        gpu.eval(f"v = arange({LENGTH}) * k", v=name, k=len(VECTORS) * number + n + 1)


def check(gpu, number):
    for n, name in enumerate(names(number)):
        k = len(VECTORS) * number + n + 1
        require(gpu.eval(f"sum(v != arange({LENGTH}) * k)", v=name, k=k) == 0, name)


@contextlib.contextmanager
def small_requests(path, times):
    """Within the block, another connection uses a resident vector every millisecond."""
    is_over = threading.Event()

    def ask():
        with gpuclient.connect(path) as gpu:
            while not is_over.wait(0.001):
                start = time.perf_counter()
                require(gpu.eval("sum(small)") == 1024, "a small request")
                times.append(time.perf_counter() - start)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield
        finally:
            is_over.set()
        asking.result()


def link_seconds(rig):
    """For one set."""
    host = torch.empty(GIB, dtype=torch.uint8, pin_memory=True)
    return len(VECTORS) * rig.ceiling("copy", 7, torch.empty_like(host, device="cuda"), host, GIB)


def run(rig):
    with private_daemon(rig.build, "--device-limit", "20G", "--spill-limit", "32G") as (
        gpu,
        path,
        _,
    ):
        gpu.put("small", np.ones(1024, np.int32))
        gpu.set("small", resident=True)
        gpu.eval("sum(small)")

        def copied_out():
            return gpu.stats()["moves"]["evictions"]["copied_bytes"]

        firsts, returns, seconds, turns, beside_firsts, beside_turns = ([] for _ in range(6))
        for number in SETS:
            fill(gpu, number)
            with small_requests(path, beside_firsts):
                firsts.append(seconds_for(gpu.evict, prefix=f"set{number}/"))
        link, before = link_seconds(rig), copied_out()
        for number in SETS:
            returns.append(seconds_for(gpu.prefetch, prefix=f"set{number}/"))
            check(gpu, number)
            seconds.append(seconds_for(gpu.evict, prefix=f"set{number}/"))
        with small_requests(path, beside_turns):
            turns += [seconds_for(check, gpu, number) for number in [*SETS] * LAPS]
        copied_again = copied_out() - before

    heading("one set")
    figure("a first eviction", rate(SET_BYTES, np.median(firsts)))
    figure("a second", duration(np.median(seconds)))
    figure("a prefetch", rate(SET_BYTES, np.median(returns)))
    figure("bare cudaMemcpy, pinned", rate(SET_BYTES, link))
    figure("programs on a set that is away", duration(np.median(turns)))
    ratio("a first eviction, in GB/s", SET_BYTES / np.median(firsts) / 1e9, at_least=5)
    ratio("bytes that later evictions copied", copied_again, at_most=0)
    ratio("a prefetch, of the link", link / np.median(returns), at_least=0.9)
    for what, times in {"first evictions": beside_firsts, "the turns": beside_turns}.items():
        heading(f"{len(times)} small requests beside {what}")
        figure("the median; the longest", f"{duration(np.median(times))}; {duration(max(times))}")
        ratio("the 99th percentile, in ms", 1000 * np.percentile(times, 99), at_most=2)

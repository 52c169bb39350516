"""Usage: ctrl_c.py N. Interrupts calls of every kind N times, each at a random moment.

It fails if an interrupt is lost, if the connection then fails another thread, or if anything leaks.
"""

import collections
import gc
import os
import random
import signal
import sys
import threading
import time

import numpy as np

import gpuclient
from gpuclient import request

SMALL, MEDIUM, LARGE = (np.arange(n, dtype="f4") for n in (1024, 20_000, 80_000))
RECORDS = np.zeros(10, [("a", "f4", 3), ("b", "i8")])
gpu, watcher = gpuclient.connect(), gpuclient.connect()


def pipeline():
    futures = [gpu.submit(each) for each in (request.get("large"), request.put("y", SMALL))]
    gpu.poll()
    assert np.array_equal(futures[0].result(), LARGE)


def timed_out():
    try:
        gpu.wait("never", timeout=0.001)
    except gpuclient.TimedOutError:
        return
    raise AssertionError


CALLS = [
    lambda: gpu.eval("x * 2", x=SMALL),
    lambda: gpu.eval("x * 2", x=MEDIUM),
    lambda: gpu.put("y", SMALL[::2]),
    lambda: gpu.put("y", LARGE),
    lambda: gpu.get("large"),
    lambda: gpu.get("records", np.empty_like(RECORDS)),
    lambda: gpu.open("large").numpy(),
    lambda: gpu.call(request.get("large"), progress=lambda *_: None),
    lambda: gpu.batch([request.put("y", RECORDS), request.get("large"), request.stats()]),
    lambda: gpu.put("y", gpu.pinned(100)),
    lambda: gpu.get_file("records", os.devnull, format="npy"),
    lambda: gpuclient.connect().stat("large"),
    gpu.ls,
    pipeline,
    timed_out,
]


def interrupt_once(call):
    """The timer's signal has Ctrl-C's handler, which raises KeyboardInterrupt."""
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 10 ** random.uniform(-4.5, -2.7)))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            call()
        for _ in range(1000):  # The handler runs between two steps of Python, or within a sleep.
            time.sleep(0.001)
    except KeyboardInterrupt:
        return
    sys.exit("an interrupt was swallowed")


def from_another_thread(function):
    """A lock that the main thread has kept would not hold that thread itself up."""
    results = []
    thread = threading.Thread(target=lambda: results.append(function()), daemon=True)
    thread.start()
    thread.join(60)
    return results[0]


def check_usable():
    gpu.cancel()
    return gpu.eval("sum(large[:5]) + k", k=1)


def holdings():
    """What the daemon keeps for this process, once that has settled, and what the process has."""
    gpu.put("y", SMALL)
    gc.collect()
    for _ in range(3000):
        stats = watcher.stats()
        if stats["clients"] == n_clients and not any(c["leases"] for c in stats["connections"]):
            break
        time.sleep(0.01)
    else:
        sys.exit(f"connections or leases are left: {stats['connections']}")
    return {
        "device bytes": stats["device"]["used_bytes"],
        "pinned bytes": stats["pinned"]["used_bytes"],
        "descriptors": len(os.listdir("/proc/self/fd")),
        "references": [sys.getrefcount(each) for each in (SMALL, MEDIUM, LARGE, RECORDS)],
        # Each instance of a compiled type has a reference to that type.
        "objects": [
            sys.getrefcount(getattr(gpuclient._native, name))
            for name in ("Future", "Handout", "Link", "Reply", "Request")
        ],
    }


def campaign(n):
    for _ in range(n):
        interrupt_once(random.choice(CALLS))
        assert from_another_thread(check_usable) == 11


random.seed(0)
unraisable = collections.deque()
sys.unraisablehook = unraisable.append
signal.signal(signal.SIGALRM, signal.default_int_handler)
n_clients = watcher.stats()["clients"]
gpu.put("large", LARGE)
gpu.put("records", RECORDS)
for each in CALLS:
    each()
campaign(50)

before, blocks = holdings(), sys.getallocatedblocks()
campaign(n := int(sys.argv[1]))
after, growth = holdings(), sys.getallocatedblocks() - blocks
print(f"{n} interrupts; {growth} more blocks of Python's memory; {after}")
assert after == before, before
assert not unraisable, unraisable
assert growth < 200 + n // 50

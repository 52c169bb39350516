"""a durable vector of 4 GiB, in $TMPDIR or /var/tmp"""

import concurrent.futures
import mmap
import os
import tempfile
from pathlib import Path

import numpy as np

from report import duration, figure, heading, rate, ratio
from rig import GIB, MIB, private_daemon, require, seconds_for

SIZE_BYTES, TURNS = 4 * GIB, 3
THREADS, STEP_BYTES = 8, 8 * MIB


def in_steps(transfer, fd, buffers):
    def work(thread):
        for at in range(thread * STEP_BYTES, SIZE_BYTES, THREADS * STEP_BYTES):
            require(transfer(fd, [buffers[thread]], at) == STEP_BYTES, "a short transfer")

    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


def bare_turn(path, buffers):
    """The times to write and sync a new file, and to read it, with O_DIRECT and a deep queue."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_DIRECT)

    def write():
        os.posix_fallocate(fd, 0, SIZE_BYTES)
        in_steps(os.pwritev, fd, buffers)
        os.fdatasync(fd)

    times = seconds_for(write), seconds_for(in_steps, os.preadv, fd, buffers)
    os.close(fd)
    return times


def our_turn(gpu, name):
    """With no host tier, an eviction leaves the vector only on the disk."""
    gpu.run(f"{name} = arange({SIZE_BYTES // 8}) * 2654435761", durable=True)
    write = seconds_for(gpu.sync)
    gpu.evict(name)
    read = seconds_for(gpu.prefetch, name)
    require(gpu.eval(f"sum({name} != arange({SIZE_BYTES // 8}) * 2654435761)") == 0, name)
    return write, read


def run(rig):
    buffers = [mmap.mmap(-1, STEP_BYTES, mmap.MAP_PRIVATE) for _ in range(THREADS)]
    for buffer in buffers:
        buffer.write(os.urandom(STEP_BYTES))

    with (
        tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder,
        private_daemon(rig.build, "--state-dir", folder, "--flush-delay", "60min") as (gpu, _, _),
    ):
        # Nothing is deleted between the turns, since the disk would be busy with that.
        turns = [
            (bare_turn(Path(folder, f"bare{n}"), buffers), our_turn(gpu, f"v{n}"))
            for n in range(TURNS)
        ]
        before = gpu.stats()["disk"]["written_bytes"]
        gpu.append("v0", np.arange(MIB // 8))
        sync = seconds_for(gpu.sync)
        written_bytes = gpu.stats()["disk"]["written_bytes"] - before

    for what, (bare, ours) in zip(("write and sync", "read"), np.transpose(turns), strict=True):
        heading(what)
        figure("O_DIRECT, from 8 threads", rate(SIZE_BYTES, np.median(bare)))
        figure("gpustage", rate(SIZE_BYTES, np.median(ours)))
        ratio("of the disk's rate", np.median(bare / ours), at_least=0.8)
    heading("an append of 1 MiB")
    figure("its sync", duration(sync))
    ratio("MiB written", written_bytes / MIB, at_most=4)

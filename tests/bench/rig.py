"""What the sections share: a private daemon, and ways to time it, the ceilings and the peers."""

import contextlib
import ctypes
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import cupy
import numpy as np
import torch

import gpuclient

MIB = 1 << 20
GIB = 1 << 30


def require(right, what):
    if not right:
        raise SystemExit(f"wrong result: {what}")


def timed(work, rounds, wait=torch.cuda.synchronize):
    """The median time of `work`, after a round to warm up, and its last result."""
    times = []
    for _ in range(1 + rounds):
        result = None  # Or its memory could not be used again.
        start = time.perf_counter()
        result = work()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), result


def seconds_for(work, *arguments, **keywords):
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start


def no_wait():
    """For work that is over when it returns."""


def copy_of(gpu, name):
    """A vector as a tensor of this process's own. It maps a copy, since a mapping slows sorts."""
    gpu.eval("to_map = v", v=name)
    mapped = torch.from_dlpack(gpu.map("to_map"))
    copy = mapped.clone()
    torch.cuda.synchronize()
    del mapped
    gpu.rm("to_map")
    return copy


def drop_idle_memory(gpu):
    """The daemon keeps freed memory for a few seconds, unless a request finds too little."""
    with contextlib.suppress(gpuclient.NoMemoryError):
        gpu.create("too large", gpu.stats()["device"]["total_bytes"], np.uint8)


class Rig:
    def __init__(self, build, gpu, plot, keeper_pid):
        self.build, self.gpu, self.plot, self.keeper_pid = build, gpu, plot, keeper_pid
        self._ceilings = ctypes.CDLL(build / "lib/libbench_ceilings.so")
        self.pid = gpu.stats()["pid"]

    def start_client(self, *arguments, n_cores=None, program="bench_client"):
        command = [self.build / "bin" / program, *map(str, arguments)]
        if n_cores:
            cores = sorted(os.sched_getaffinity(0))[-n_cores:]
            command = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    @staticmethod
    def finish(process):
        """The JSON that a process prints, if any."""
        output, _ = process.communicate()
        require(process.returncode == 0, f"{process.args} failed")
        return json.loads(output) if output else None

    def client(self, *arguments):
        """See client.c."""
        return self.finish(self.start_client(*arguments))

    @contextlib.contextmanager
    def mover(self, *arguments, **how):
        """Gives a function that has one client time a turn of uploads and readbacks."""
        process = self.start_client(*arguments, **how)

        def turn():
            print(file=process.stdin, flush=True)
            line = process.stdout.readline()
            require(line, f"{process.args} failed")
            return json.loads(line)

        yield turn
        self.finish(process)

    def ceiling_times(self, name, rounds, *arguments):
        """See ceilings.cu. Tensors pass as pointers."""
        seconds = np.zeros(1 + rounds)
        words = (ctypes.c_size_t(a.data_ptr() if torch.is_tensor(a) else a) for a in arguments)
        torch.cuda.synchronize()
        function = getattr(self._ceilings, f"ceiling_{name}")
        error = function(ctypes.c_void_p(seconds.ctypes.data), len(seconds), *words)
        require(error == 0, f"CUDA error {error} in the ceiling for {name}")
        return seconds[1:]

    def ceiling(self, name, rounds, *arguments):
        return float(np.median(self.ceiling_times(name, rounds, *arguments)))

    def daemon_cpu_seconds(self, prefix=""):
        """Of the threads whose names start so."""
        threads = Path(f"/proc/{self.pid}/task").iterdir()
        chosen = (thread for thread in threads if (thread / "comm").read_text().startswith(prefix))
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in chosen) / 1e9

    def clear(self):
        self.pid = self.gpu.stats()["pid"]  # A section may have restarted it.
        for vector in self.gpu.ls():
            self.gpu.rm(vector.name)
        drop_idle_memory(self.gpu)
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()


def _connect(daemon, path):
    while daemon.poll() is None:
        with contextlib.suppress(gpuclient.Error):
            return gpuclient.connect(path)
        time.sleep(0.05)
    raise SystemExit("gpustaged did not start")


@contextlib.contextmanager
def private_daemon(build, *options):
    """Gives a connection to it, its socket and its keeper's pid."""
    with tempfile.TemporaryDirectory(prefix="gpustage-", dir="/tmp") as folder:
        path = f"{folder}/0.sock"
        usual = ["--backend", "cuda", "--cache-dir", folder, "--log-level", "warning"]
        daemon = subprocess.Popen([build / "bin/gpustaged", "--socket", path, *usual, *options])
        try:
            with _connect(daemon, path) as gpu:
                yield gpu, path, daemon.pid
        finally:
            daemon.terminate()
            daemon.wait()


@contextlib.contextmanager
def open_rig(build, plot):
    with private_daemon(build) as (gpu, path, keeper_pid):
        os.environ["GPUSTAGE_SOCKET"] = path
        print(
            f"{gpu.hello()['device']['name']}, {len(os.sched_getaffinity(0))} cores, "
            f"PyTorch {torch.__version__}, CuPy {cupy.__version__}"
        )
        yield Rig(build, gpu, plot, keeper_pid)

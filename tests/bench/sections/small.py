"""4 KiB up, x * 2, down"""

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

import cupy
import numpy as np
import torch

import doubler
from doubler import SMALL
from report import duration, figure, heading, ratio
from rig import MIB, require

SECONDS = 0.5
LEAD_NS = 150_000_000  # For clients to start and warm up.
LOAD_BYTES = 256 * MIB
TURNS = 5
# Each is a pause in seconds, how far it varies either way as a share of that, and a turn's count.
PACES = {
    "back to back": (0, 0, 2000),
    "1 ms apart": (0.001, 0, 150),
    "20 ms apart": (0.02, 0, 20),
    "10 to 30 ms apart, at random": (0.02, 0.5, 15),
}
SIZES_KIB = (16, 64, 256, 1024, 4000)
WARM_ROUNDS = 5
MPS_CONTROL = "nvidia-cuda-mps-control"
FROM_C, FROM_PYTHON = "gpustage, from C", "gpustage, from Python"


def ours(rig, n_processes=1):
    start_ns = time.monotonic_ns() + LEAD_NS
    clients = [rig.start_client("small", start_ns, SECONDS) for _ in range(n_processes)]
    return [rig.finish(client) for client in clients]


def bare(rig, load_bytes=0, pause=0, rounds=10_000):
    x = torch.from_numpy(SMALL).pin_memory()
    doubled = torch.zeros_like(x).pin_memory()
    host = torch.empty(load_bytes, dtype=torch.uint8, pin_memory=True)
    device = torch.empty_like(host, device="cuda")
    load = (device, host, load_bytes)
    times = rig.ceiling_times("small", rounds, doubled, x, len(x), *load, int(pause * 1e6))
    require(torch.equal(doubled, x * 2), "the bare small request")
    return times


def in_process(double, x, pause, spread, rounds):
    """The median time of a request, with a sleep before each."""
    times = []
    for _ in range(WARM_ROUNDS + rounds):
        doubled = None  # Or its memory could not be used again.
        if pause:
            time.sleep(pause * random.uniform(1 - spread, 1 + spread))
        start = time.perf_counter()
        doubled = double(x)
        times.append(time.perf_counter() - start)
    require(np.array_equal(doubled, x * 2), "x * 2")
    return statistics.median(times[WARM_ROUNDS:])


@contextlib.contextmanager
def private_mps():
    """Gives the environment of its clients. It changes none of the card's settings."""
    with tempfile.TemporaryDirectory(prefix="gpustage-", dir="/tmp") as folder:
        env = os.environ | {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        subprocess.run([MPS_CONTROL, "-d"], env=env, check=True)
        try:
            yield env
        finally:
            tell_mps(env, "quit")


def tell_mps(env, command):
    return subprocess.check_output([MPS_CONTROL], input=f"{command}\n", env=env, text=True).split()


def start_doublers(kind, env=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, doubler.__file__, kind]
    return [subprocess.Popen(command, env=env, **pipes) for _ in range(8)]


def doublers_rate(rig, processes):
    start_ns = time.monotonic_ns() + LEAD_NS
    for process in processes:
        print(start_ns, start_ns + int(SECONDS * 1e9), file=process.stdin, flush=True)
    return sum(rig.finish(process) for process in processes) / SECONDS


def paced_turn(rig, pause, spread, rounds):
    """The median time of each contender, and the daemon's share of a core while it serves C."""
    turn = {"PyTorch": in_process(doubler.with_torch(), SMALL, pause, spread, rounds)}
    if not spread:
        turn["bare CUDA, one kernel on pinned memory"] = np.median(bare(rig, 0, pause, rounds))
    if not pause:
        turn["CuPy"] = in_process(lambda x: (cupy.asarray(x) * 2).get(), SMALL, 0, 0, rounds)

    cpu_before, before = rig.daemon_cpu_seconds(), time.perf_counter()
    turn[FROM_C] = rig.client("uneven" if spread else "paced", int(pause * 1e9), rounds)["median"]
    cores = (rig.daemon_cpu_seconds() - cpu_before) / (time.perf_counter() - before)
    turn[FROM_PYTHON] = in_process(
        lambda x: rig.gpu.eval("x * 2", x=x), SMALL, pause, spread, rounds
    )
    return turn, cores


def paced(rig, name, pause, spread, rounds):
    """What a sleep costs drifts with the host's other work, so the contenders take turns."""
    heading(f"one process, {name}")
    turns, cores = zip(*(paced_turn(rig, pause, spread, rounds) for _ in range(TURNS)), strict=True)
    goals = {FROM_C: 0.5, FROM_PYTHON: 0.75}
    for who in turns[0]:
        figure(who, duration(statistics.median(turn[who] for turn in turns)))
        if who in goals:
            share = statistics.median(turn[who] / turn["PyTorch"] for turn in turns)
            ratio("of PyTorch's time", share, at_most=None if spread else goals[who])
    percent = 100 * statistics.median(cores)
    ratio("percent of a core, in the daemon", percent, at_most=10 if pause >= 0.02 else None)


def larger(rig):
    heading("larger arrays, from Python, back to back")
    for size in SIZES_KIB:
        x = np.arange(size * 256, dtype=np.float32)
        peer = in_process(doubler.with_torch(), x, 0, 0, 200)
        seconds = in_process(lambda x: rig.gpu.eval("x * 2", x=x), x, 0, 0, 200)
        figure(f"{size:,} KiB, where PyTorch takes {duration(peer)}", duration(seconds))
        ratio("of PyTorch's time", seconds / peer, at_most=0.9)


def together(rig):
    heading("several processes, requests a second in all")
    rates = {n: sum(times["count"] for times in ours(rig, n)) / SECONDS for n in (8, 32)}
    figure("8 of gpustage, from C", f"{rates[8]:,.0f}")
    figure("32 of them, none mapping libcuda", f"{rates[32]:,.0f}")
    ratio("of the rate of 8", rates[32] / rates[8], at_least=0.9)

    with private_mps() if shutil.which(MPS_CONTROL) else contextlib.nullcontext() as mps:
        with_path = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        # They all start at once, which takes seconds, and then wait for their turns.
        python, plain = start_doublers("gpustage", with_path), start_doublers("torch")
        shared = start_doublers("torch", mps) if mps else []
        for process in python + plain + shared:
            process.stdout.readline()
        from_python = doublers_rate(rig, python)
        figure("8 of gpustage, from Python", f"{from_python:,.0f}")

        peer = doublers_rate(rig, plain)
        figure("8 of PyTorch, without MPS", f"{peer:,.0f}")
        ratio("gpustage's from C, times that", rates[8] / peer, at_least=15)
        if not mps:
            figure("8 of PyTorch, under MPS", f"skipped: no {MPS_CONTROL}")
            return

        # A process that cannot reach MPS goes on without it, and says nothing.
        servers = tell_mps(mps, "get_server_list")
        clients = [pid for server in servers for pid in tell_mps(mps, f"get_client_list {server}")]
        require(len(clients) == len(shared), f"MPS has the clients {clients}")
        peer = doublers_rate(rig, shared)
    figure("8 of PyTorch, under MPS", f"{peer:,.0f}")
    ratio("gpustage's from C, times that", rates[8] / peer, at_least=1.5)
    ratio("gpustage's from Python, times that", from_python / peer, at_least=1)


def beside_uploads(rig):
    heading("beside uploads of 256 MiB, 99th percentile")
    ceiling = np.percentile(bare(rig, LOAD_BYTES), 99)
    load = rig.start_client("load", LOAD_BYTES, SECONDS + 2 * LEAD_NS / 1e9)
    load.stdout.readline()
    (times,) = ours(rig)
    rig.finish(load)
    figure("bare CUDA", duration(ceiling))
    figure("gpustage", duration(times["p99"]))
    ratio("times bare CUDA's", times["p99"] / ceiling, at_most=3)


def run(rig):
    for name, pace in PACES.items():
        paced(rig, name, *pace)
    larger(rig)
    together(rig)
    beside_uploads(rig)

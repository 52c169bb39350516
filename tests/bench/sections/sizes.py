"""ordinary memory of each size, up and down, in GB/s"""

import cupy
import numpy as np
import torch

from report import ratio
from rig import GIB, MIB, require, timed

SIZES = [MIB << shift for shift in (0, 2, 4, 6, 8, 10, 13)]
WAYS = ("up", "down")
NAMES = ("gpustage", "PyTorch", "CuPy")


def peer_times(array, rounds):
    """Into arrays that exist already, which is the peers' quickest way."""
    host = torch.from_numpy(array)
    device = torch.zeros_like(host, device="cuda")
    view = cupy.from_dlpack(device)
    times = {}
    for name, up, down in (
        ("PyTorch", lambda: device.copy_(host), lambda: host.copy_(device)),
        ("CuPy", lambda: view.set(array), lambda: view.get(out=array)),
    ):
        times[name] = {"up": timed(up, rounds)[0]}
        host.zero_()
        times[name]["down"] = timed(down, rounds)[0]
        device.zero_()
        require(host.min() == 1, f"{name}'s transfer")
    return times


def size_name(size):
    return f"{size // GIB} GiB" if size >= GIB else f"{size // MIB} MiB"


def plot(path, rates):
    import matplotlib

    matplotlib.rcParams["svg.fonttype"] = "none"
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(9, 3.2), layout="constrained")
    for way, axes in zip(WAYS, drawing.subplots(1, 2, sharey=True), strict=True):
        for name in NAMES:
            axes.plot(SIZES, [rates[size][name, way] for size in SIZES], "o-", label=name)
        axes.set(title=f"ordinary memory, {way}", ylabel="GB/s", xscale="log")
        axes.set_xticks(SIZES, map(size_name, SIZES), fontsize=8)
        axes.minorticks_off()
    axes.set_ylim(bottom=0)
    axes.legend()
    drawing.savefig(path)


def run(rig):
    columns = [(name, way) for way in WAYS for name in NAMES]
    array = np.ones(SIZES[-1] // 8, np.int64)
    rates = {}
    print(" " * 12 + "".join(f"{f'{name} {way}':>15}" for name, way in columns))
    for size in SIZES:
        rounds = max(1, min(50, 2 * GIB // size))
        times = peer_times(array[: size // 8], rounds)
        with rig.mover("ordinary", size, rounds) as turn:
            ours = turn()
        times["gpustage"] = {way: ours[way]["median"] for way in WAYS}
        rates[size] = {(name, way): size / times[name][way] / 1e9 for name, way in columns}
        print(f"{size_name(size):>12}" + "".join(f"{rates[size][c]:15.1f}" for c in columns))

    for way in WAYS:
        leads = (r["gpustage", way] / max(r[n, way] for n in NAMES[1:]) for r in rates.values())
        ratio(f"least lead over the better peer, {way}", min(leads), at_least=1)
    if rig.plot:
        plot(rig.plot, rates)

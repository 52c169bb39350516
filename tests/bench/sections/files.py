"""from a file in the page cache to the device"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from report import duration, figure, heading, rate, ratio
from rig import GIB, no_wait, require, timed

ROUNDS = 3


def compare(rig, size_bytes, peer_name, peer, words, goal):
    """`peer` gives tensors by name. Ours is a whole gpuctl process; the peer's is already warm."""
    peer_seconds, tensors = timed(peer, ROUNDS)
    command = [rig.build / "bin/gpuctl", *words]
    seconds, _ = timed(lambda: subprocess.check_call(command), ROUNDS, no_wait)
    for name, tensor in tensors.items():
        require(np.array_equal(rig.gpu.get(name), tensor.cpu().numpy()), f"{words[0]} of {name}")

    figure(peer_name, f"{duration(peer_seconds)}, {rate(size_bytes, peer_seconds)}")
    figure(f"gpuctl {words[0]}", f"{duration(seconds)}, {rate(size_bytes, seconds)}")
    ratio("times as fast", peer_seconds / seconds, at_least=goal)


def model():
    """2 GiB, cut as a transformer's weights are: large matrices, with small vectors between."""
    shapes = {"attention": (4096, 2048), "up": (2048, 4096), "norm": (2048,), "bias": (4096,)}
    return {
        f"layers.{layer}.{part}": torch.rand(shape, device="cuda", dtype=torch.float16).cpu()
        for layer in range(64)
        for part, shape in shapes.items()
    }


def run(rig):
    with tempfile.TemporaryDirectory(prefix="gpustage-") as folder:
        weights, array = Path(folder, "model.safetensors"), Path(folder, "x.npy")
        safetensors.torch.save_file(model(), weights)
        np.save(array, torch.rand(GIB // 4, device="cuda").cpu().numpy())
        subprocess.check_call(["sync", weights, array])

        def load_weights():
            return safetensors.torch.load_file(weights, device="cuda")

        def load_array():
            return {"x": torch.from_numpy(np.load(array)).cuda()}

        heading("2 GiB of safetensors, in 256 tensors")
        compare(rig, weights.stat().st_size, "safetensors", load_weights, ["load", weights], 5)
        heading("1 GiB of .npy")
        compare(rig, GIB, "np.load and .cuda()", load_array, ["put", "x", array], 10)

"""a model of 432 tensors and 1.4 GB, attached to PyTorch"""

import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from report import duration, figure, heading, ratio
from rig import drop_idle_memory, require, seconds_for, timed

ROUNDS = 5
WIDTH, LAYERS = 1280, 36


def model():
    with torch.device("cuda"):
        layers = [torch.nn.TransformerEncoderLayer(WIDTH, 20, 4 * WIDTH) for _ in range(LAYERS)]
    return {name: t.half().cpu() for name, t in torch.nn.Sequential(*layers).state_dict().items()}


def attach(gpu, expected):
    """The time until every tensor can be used. The pack is unmapped again afterwards."""
    tensors = {}

    def take():
        tensors.update((n, torch.from_dlpack(found)) for n, found in gpu.map_prefix("m/").items())

    seconds = seconds_for(take)
    require(tensors.keys() == expected.keys(), "a model's names")
    require(all(torch.equal(tensors[name], expected[name]) for name in expected), "its tensors")
    tensors.clear()
    require(gpu.stats()["mappings"] == 0, "a pack that stays mapped")
    return seconds


def run(rig):
    gpu = rig.gpu
    with tempfile.TemporaryDirectory(prefix="gpustage-") as folder:
        path = Path(folder, "model.safetensors")
        safetensors.torch.save_file(model(), path)
        peer, expected = timed(lambda: safetensors.torch.load_file(path, device="cuda"), ROUNDS)
        firsts = []
        for _ in range(ROUNDS):
            gpu.load(path, prefix="m/")
            firsts.append(attach(gpu, expected))
    later = float(np.median([attach(gpu, expected) for _ in range(ROUNDS)]))
    first = float(np.median(firsts))
    drop_idle_memory(gpu)
    size_bytes = sum(tensor.nbytes for tensor in expected.values())

    heading(f"{len(expected)} tensors, {size_bytes / 1e9:.2f} GB")
    figure("safetensors, from the page cache", duration(peer))
    figure("map_prefix and from_dlpack, after a load", duration(first))
    figure("the same, later", duration(later))
    ratio("the first, of safetensors' time", first / peer, at_most=0.04)
    ratio("a later one, of that time", later / peer, at_most=0.04)
    ratio(
        "the memory reserved, of its size",
        gpu.stats()["device"]["reserved_bytes"] / size_bytes,
        at_most=1.03,
    )

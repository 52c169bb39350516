"""One process publishes a model's weights, and any number of others build it on them, with no copy.

Usage: model.py publish    makes up a model, and loads it into the daemon from a safetensors file
       model.py run        maps it, and checks its output against that of the publisher
"""

import sys
import tempfile
import time
from pathlib import Path

import safetensors.torch
import torch

import gpuclient

WIDTH, HEADS, LAYERS = 256, 4, 6


def build() -> torch.nn.Module:
    layers = [
        torch.nn.TransformerEncoderLayer(WIDTH, HEADS, batch_first=True) for _ in range(LAYERS)
    ]
    return torch.nn.Sequential(*layers).eval().requires_grad_(False)


def publish(gpu: gpuclient.Connection) -> None:
    model, given = build(), torch.randn(2, 16, WIDTH)
    tensors = {f"weights/{name}": weights for name, weights in model.state_dict().items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        safetensors.torch.save_file(tensors | {"input": given, "output": model(given)}, path)
        gpu.load(path, prefix="model.new/")
    # One commit replaces the old model. Those who have mapped that keep it until they unmap.
    print(f"published {gpu.mv(prefix='model.new/', to='model/')} tensors")


def run(gpu: gpuclient.Connection) -> None:
    with torch.device("meta"):  # So that it allocates no weights of its own.
        model = build()

    start = time.perf_counter()
    tensors = {name: torch.from_dlpack(found) for name, found in gpu.map_prefix("model/").items()}
    given, expected = tensors.pop("input"), tensors.pop("output")
    weights = {name.removeprefix("weights/"): tensor for name, tensor in tensors.items()}
    model.load_state_dict(weights, assign=True)
    print(f"attached {len(weights)} tensors in {1000 * (time.perf_counter() - start):.0f} ms")

    if not torch.allclose(model(given), expected, atol=1e-2):
        sys.exit("that is not the publisher's output")
    print(f"the output is right, on {given.device.type}")


if __name__ == "__main__":
    commands = {"publish": publish, "run": run}
    if len(sys.argv) != 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    with gpuclient.connect() as connection:
        commands[sys.argv[1]](connection)

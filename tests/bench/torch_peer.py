"""A small request as people make it today, with PyTorch in their own process."""

import sys
import time

import numpy as np

SMALL = np.arange(1024, dtype=np.float32)


def torch_small(torch):
    return (torch.from_numpy(SMALL).cuda() * 2).cpu().numpy()


def main():
    """One of several PyTorch processes: says it is ready, reads its times, and prints a count."""
    import torch

    torch_small(torch)
    print("ready", flush=True)
    start_ns, end_ns = map(int, sys.stdin.readline().split())
    count = 0
    while (now_ns := time.monotonic_ns()) < end_ns:
        doubled = torch_small(torch)
        count += now_ns >= start_ns
    print(count)
    sys.exit(not np.array_equal(doubled, SMALL * 2))


if __name__ == "__main__":
    main()

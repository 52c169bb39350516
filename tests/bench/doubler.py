"""A small request from Python: as people make it today, with PyTorch in their own process, or not.

As a program it is one of several such processes, and its argument is `torch` or `gpustage`. It says
that it is ready, reads its times, and prints how many requests it made between them.
"""

import sys
import time

import numpy as np

SMALL = np.arange(1024, dtype=np.float32)


def with_torch():
    import torch

    return lambda x: (torch.from_numpy(x).cuda() * 2).cpu().numpy()


def with_gpustage():
    import gpuclient

    gpu = gpuclient.connect()
    return lambda x: gpu.eval("x * 2", x=x)


def main():
    double = {"torch": with_torch, "gpustage": with_gpustage}[sys.argv[1]]()
    double(SMALL)
    print("ready", flush=True)
    start_ns, end_ns = map(int, sys.stdin.readline().split())
    count = 0
    while (now_ns := time.monotonic_ns()) < end_ns:
        doubled = double(SMALL)
        count += now_ns >= start_ns
    print(count)
    sys.exit(not np.array_equal(doubled, SMALL * 2))


if __name__ == "__main__":
    main()

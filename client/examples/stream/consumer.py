"""Waits for each version of the vector `stream`, and takes statistics of the samples that are new.

Usage: consumer.py BLOCKS
"""

import sys

import numpy as np

import gpuclient

BLOCK_SAMPLES, PERIOD = 100_000, 1009  # As in producer.c.
STATISTICS = """
_new = stream[start:end].astype(float64)
mean(_new), std(_new), max(_new)
"""


def main(n_blocks: int) -> None:
    with gpuclient.connect() as gpu:
        version = start = 0
        while start < n_blocks * BLOCK_SAMPLES:
            info = gpu.wait("stream", version)
            version, end = info.version, info.shape[0]
            mean, deviation, peak = found = gpu.eval(STATISTICS, start=start, end=end)
            print(f"{start} to {end}: mean {mean:.3f}, deviation {deviation:.3f}, peak {peak:.0f}")

            sent = np.arange(start, end) % PERIOD
            if not np.allclose(found, (sent.mean(), sent.std(), sent.max()), rtol=1e-9):
                sys.exit("those are not the producer's samples")
            start = end


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))

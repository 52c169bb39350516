"""Waits for each version of the window `stream`, and takes statistics of the samples that are new.

A consumer that falls a whole window behind counts the samples that it has missed.

Usage: consumer.py BLOCKS
"""

import sys

import numpy as np

import gpuclient

BLOCK_SAMPLES, PERIOD = 100_000, 1009  # As in producer.c.
STATISTICS = """
_new = stream[seen:].astype(float64)
mean(_new), std(_new), max(_new)
"""


def main(n_blocks: int) -> None:
    with gpuclient.connect() as gpu:
        version = done = 0
        while done < n_blocks * BLOCK_SAMPLES:
            info = gpu.wait("stream", version)
            version, start, end = (
                info.version,
                max(done, info.first_row),
                info.first_row + info.shape[0],
            )
            try:
                # Each append moves the rows, so an index is right for only one version.
                run = gpu.run(
                    STATISTICS, {"seen": start - info.first_row}, if_version={"stream": version}
                )
            except gpuclient.VersionError:
                continue
            mean, deviation, peak = found = [value.numpy() for value in run.values]
            if start > done:
                print(f"{done} to {start}: missed")
            print(f"{start} to {end}: mean {mean:.3f}, deviation {deviation:.3f}, peak {peak:.0f}")

            sent = np.arange(start, end) % PERIOD
            if not np.allclose(found, (sent.mean(), sent.std(), sent.max()), rtol=1e-9):
                sys.exit("those are not the producer's samples")
            done = end


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))

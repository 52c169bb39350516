"""Appends rows and their ids, each batch in one commit, and goes on through restarts.

Usage: writer.py BATCHES
"""

import sys
import time

import corpus

import gpuclient
from gpuclient import request

BATCH_ROWS = 10


def append_batch(gpu: gpuclient.Connection) -> None:
    try:
        info = gpu.stat(corpus.IDS)
        start, version = info.shape[0], info.version
    except gpuclient.NotFoundError:
        start = version = 0

    ids = corpus.ids(start, start + BATCH_ROWS)
    both = [
        request.append(corpus.IDS, ids, if_version=version),
        request.append(corpus.MATRIX, corpus.embed(ids)),
    ]
    while True:
        try:
            gpu.batch(both, atomic=True)
        except gpuclient.OutcomeUnknownError:
            continue  # Safe to repeat: if it did commit, `if_version` no longer holds.
        except gpuclient.VersionError:
            pass
        return


def main(n_batches: int) -> None:
    with gpuclient.connect() as gpu:
        for _ in range(n_batches):
            append_batch(gpu)
            time.sleep(0.05)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))

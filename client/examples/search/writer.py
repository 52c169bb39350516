"""Adds, replaces and deletes rows and their ids, a step in each commit, through restarts.

Usage: writer.py STEPS
"""

import sys
import time
from typing import Any

import corpus

import gpuclient
from gpuclient import request


def take_step(gpu: gpuclient.Connection) -> None:
    try:
        version = gpu.stat(corpus.STEP).version
        step = int(gpu.get(corpus.STEP))
    except gpuclient.NotFoundError:
        step = version = 0

    edit = corpus.edit(step)
    requests: list[gpuclient.Request[Any]] = [
        request.put(corpus.STEP, step + 1, if_version=version)
    ]
    for name, added, replacement in (
        (corpus.IDS, edit.added, edit.replacement),
        (corpus.MATRIX, corpus.embed(edit.added), corpus.embed(edit.replacement)),
    ):
        requests += [
            request.append(name, added),
            request.write(name, replacement, row=edit.replaced_row),
            # To delete a row, move the last one into its place.
            request.eval("x[row] = x[-1]", x=name, row=edit.deleted_row),
            request.resize(name, edit.length - 1),
        ]
    while True:
        try:
            gpu.batch(requests, atomic=True)
        except gpuclient.OutcomeUnknownError:
            continue  # Safe to repeat: if it did commit, `if_version` no longer holds.
        except gpuclient.VersionError:
            pass
        return


def main(n_steps: int) -> None:
    with gpuclient.connect() as gpu:
        for _ in range(n_steps):
            take_step(gpu)
            time.sleep(0.05)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))

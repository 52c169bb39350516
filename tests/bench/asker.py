"""One of several Python clients. Its argument is the user to act as.

For each line of JSON that it reads, it asks a program over and over from one time to another,
checks each answer, and prints how long each took.
"""

import json
import os
import sys
import time

import numpy as np

import gpuclient


def query_of(seed, dtype):
    return np.random.default_rng(seed).standard_normal(384).astype(dtype)


def answer_bytes(answer):
    values = answer if isinstance(answer, tuple) else [answer]
    return b"".join(value.tobytes() for value in values)


def ask(gpu, *, program, bindings, query, expected, pause, start, end):
    expected, seconds = bytes.fromhex(expected), []
    if query:
        bindings["q"] = query_of(*query)
    while (before := time.monotonic()) < end:
        answer = gpu.eval(program, **bindings)
        if before >= start:
            seconds.append(time.monotonic() - before)
        if answer_bytes(answer) != expected:
            sys.exit(f"{program} gave {answer}")
        if pause:
            time.sleep(pause)
    return seconds


def main():
    os.setuid(int(sys.argv[1]))
    with gpuclient.connect() as gpu:
        print("ready", flush=True)
        for line in sys.stdin:
            print(json.dumps(ask(gpu, **json.loads(line))), flush=True)


if __name__ == "__main__":
    main()

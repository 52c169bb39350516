"""Sends queries from several threads, and checks each answer against NumPy.

Usage: check.py URL QUERIES
"""

import functools
import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import corpus
import numpy as np
from numpy.typing import NDArray

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@functools.lru_cache(maxsize=4)
def matrix_after(n_steps: int) -> NDArray[np.float32]:
    return corpus.embed(corpus.ids_after(n_steps))


def check(url: str, number: int) -> int:
    """Gives the number of rows that were searched."""
    with _direct.open(f"{url}/{number}") as response:
        found = json.load(response)
    n_rows: int = found["rows"]
    query = corpus.embed(np.array([number]))[0]
    matrix = matrix_after(found["step"])
    best = np.sort(matrix @ query)[::-1][:10]

    if n_rows != len(matrix) or not np.allclose(found["scores"], best, atol=1e-5):
        raise SystemExit(f"query {number}: these are not the ten best: {found}")
    if not np.allclose(found["scores"], corpus.embed(np.array(found["ids"])) @ query, atol=1e-5):
        raise SystemExit(f"query {number}: a row is paired with the wrong id: {found}")
    return n_rows


def main(url: str, n_queries: int) -> None:
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(functools.partial(check, url), range(1, n_queries + 1)))
    print(f"{n_queries} right answers, from {min(rows)} to {max(rows)} rows")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2])) if len(sys.argv) == 3 else sys.exit(__doc__)

"""Stands in for documents and an embedding model, so that any process can check an answer."""

import numpy as np
from numpy.typing import NDArray

WIDTH = 64
MATRIX, IDS = "search/matrix", "search/ids"


def ids(start: int, end: int) -> NDArray[np.int64]:
    """Those of these rows, which are distinct, and in no order."""
    return (np.arange(start, end, dtype=np.int64) + 1) * 48271 % (2**31 - 1)


def embed(ids: NDArray[np.int64]) -> NDArray[np.float32]:
    """A row of length 1 for each id."""
    rows = np.modf(np.sin(np.outer(ids, np.sqrt(np.arange(2, WIDTH + 2)))) * 1000)[0]
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)

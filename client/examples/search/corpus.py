"""Stands in for documents, their edits and a model, so that any process can check an answer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WIDTH = 64
BATCH_ROWS = 12
MATRIX, IDS, STEP = "search/matrix", "search/ids", "search/step"


def ids(start: int, end: int) -> NDArray[np.int64]:
    """Those of these documents, which are distinct, and in no order."""
    return (np.arange(start, end, dtype=np.int64) + 1) * 48271 % (2**31 - 1)


def embed(ids: NDArray[np.int64]) -> NDArray[np.float32]:
    """A row of length 1 for each id."""
    rows = np.modf(np.sin(np.outer(ids, np.sqrt(np.arange(2, WIDTH + 2)))) * 1000)[0]
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


class Edit(NamedTuple):
    """One step: some documents are added, then one is replaced, and then one is deleted."""

    length: int  # The number of rows, once those have been added.
    added: NDArray[np.int64]
    replaced_row: int
    replacement: NDArray[np.int64]
    deleted_row: int


def edit(step: int) -> Edit:
    length = step * (BATCH_ROWS - 1) + BATCH_ROWS
    new = ids(step * (BATCH_ROWS + 1), (step + 1) * (BATCH_ROWS + 1))
    return Edit(length, new[1:], step * 7919 % length, new[:1], step * 104729 % length)


def ids_after(n_steps: int) -> NDArray[np.int64]:
    """The id in each row."""
    rows: list[int] = []
    for each in map(edit, range(n_steps)):
        rows += each.added.tolist()
        rows[each.replaced_row] = int(each.replacement[0])
        rows[each.deleted_row] = rows[-1]
        rows.pop()
    return np.array(rows)

"""A WSGI application: GET /N gives the ten documents most like query number N.

No worker has a CUDA context, or a copy of the matrix.
"""

import json
from collections.abc import Callable
from typing import Any

import corpus
import numpy as np

import gpuclient

# A program reads one snapshot, so the rows, the ids and the step belong together.
TOP_10 = "_scores, _rows = topk(matrix @ query, 10); _scores, ids[_rows], len(ids), step"
VECTORS = {"matrix": corpus.MATRIX, "ids": corpus.IDS, "step": corpus.STEP}

gpu = gpuclient.connect()  # Before the fork. Each worker connects anew by itself.


def answer(path: str) -> tuple[str, object]:
    number = path.removeprefix("/")
    if not (number.isdecimal() and 0 < len(number.lstrip("0")) < 10):
        return "404 Not Found", {"error": "ask for /N, with N from 1 to 999999999"}
    query = corpus.embed(np.array([int(number)]))[0]
    try:
        scores, ids, n_rows, step = gpu.eval(TOP_10, query=query, **VECTORS)
    except gpuclient.Error as error:
        return "503 Service Unavailable", {"error": str(error)}
    found = {"scores": scores.tolist(), "ids": ids.tolist()}
    return "200 OK", {**found, "rows": int(n_rows), "step": int(step)}


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    status, body = answer(environ["PATH_INFO"])
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]

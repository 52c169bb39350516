"""products of matrices, and a search with many queries in one request"""

import torch

from report import duration, figure, heading, ratio
from rig import copy_of, no_wait, require, timed

ROUNDS, TURNS = 10, 3
SIDE, N_ROWS, N_COLUMNS = 8192, 1 << 20, 384


def normal(gpu, name, shape, dtype):
    gpu.run(f"{name} = random.standard_normal({shape}, f32).astype({dtype})")
    return copy_of(gpu, name)


def compare(ours, peer, goal):
    """The card slows as it warms, so the two take turns. Gives the last result of each."""
    turns = [(timed(ours, ROUNDS, no_wait), timed(peer, ROUNDS)) for _ in range(TURNS)]
    turns.sort(key=lambda turn: turn[1][0] / turn[0][0])
    (our_time, our_result), (peer_time, peer_result) = turns[TURNS // 2]
    figure("gpustage; PyTorch", f"{duration(our_time)}; {duration(peer_time)}")
    ratio("of PyTorch's rate", peer_time / our_time, at_least=goal)
    return our_result, peer_result


def square(gpu, dtype, goal):
    a, b = (normal(gpu, name, (SIDE, SIDE), dtype) for name in "ab")
    heading(f"z = a @ b, of {SIDE} by {SIDE} {dtype}")
    _, expected = compare(lambda: gpu.run("z = a @ b"), lambda: a @ b, goal)
    error = (copy_of(gpu, "z") - expected).abs().max() / expected.abs().max()
    require(error < (2e-3 if dtype == "f16" else 1e-5), "a product of matrices")


def search(gpu, m, n_queries, goal):
    q = normal(gpu, "Q", (n_queries, N_COLUMNS), "f16")
    heading(f"topk(Q @ m.T, 10), with {n_queries} queries on 2^20 by {N_COLUMNS} f16")
    (scores, _), expected = compare(
        lambda: gpu.eval("topk(Q @ m.T, 10)"),
        lambda: [part.cpu() for part in (q @ m.T).topk(10)],
        goal,
    )
    require(torch.allclose(torch.tensor(scores), expected[0], rtol=2e-3), "the best scores")


def run(rig):
    square(rig.gpu, "f16", 0.95)
    square(rig.gpu, "f32", None)
    m = normal(rig.gpu, "m", (N_ROWS, N_COLUMNS), "f16")
    search(rig.gpu, m, 256, 2)
    search(rig.gpu, m, 32, None)
    search(rig.gpu, m, 8, None)

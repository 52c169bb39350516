"""A tall matrix times a vector, which is a step of its own."""

import numpy as np
import pytest

from harness import BACKEND, SCALARS, assert_same


@pytest.mark.parametrize(
    ("matrix", "vector"),
    [("f16", "f16"), ("bf16", "bf16"), ("f32", "f32"), ("f16", "f32"), ("i8", "f32")]
    + [("f32", "f16"), ("u8", "f16"), ("i16", "f32")] * (BACKEND == "cuda"),
)
def test_a_tall_product_is_exact_at_any_width_and_offset(client, matrix, vector):
    generator = np.random.default_rng(0)
    for n_columns in (32, 36, 50, 33) + (136, 384, 300, 1028) * (BACKEND == "cuda"):
        m = generator.integers(0, 8, (16 * n_columns + 19, n_columns))
        q = generator.integers(-4, 5, n_columns + 1)
        client.put("m", m.astype(SCALARS[matrix]))
        whole, part = client.eval("m @ q[:-1], q[1:] @ m[1:].T", q=q.astype(SCALARS[vector]))
        assert whole.dtype == SCALARS["f32" if "f32" in (matrix, vector) else vector]
        assert_same(whole, (m @ q[:-1]).astype("f8").astype(whole.dtype))
        assert_same(part, (m[1:] @ q[1:]).astype("f8").astype(whole.dtype))


@pytest.mark.once
@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_a_tall_product_adds_its_runs_in_f64(client, dtype):
    """A running sum in f32 would lose the ones that come between the two large products."""
    row = np.zeros(1024, SCALARS[dtype])
    row[[0, -1]], row[256:768:64] = (2**15, -(2**15)), 2**-7
    client.put("row", row)
    client.eval("m = full((16384, 1), 1, row.dtype) * row")
    assert_same(client.eval("m @ q", q=np.abs(row)), np.full(16384, 8 * 2**-14, row.dtype))


def test_what_is_not_finite_reaches_only_its_own_row(client):
    m = np.ones((800, 40), "f2")
    m[3, 39], m[4, 0], m[5, 7] = np.inf, np.nan, -0.0
    client.put("m", m)
    scores = client.eval("m @ q", q=np.ones(40, "f2"))
    np.testing.assert_array_equal(scores, m.sum(axis=1))

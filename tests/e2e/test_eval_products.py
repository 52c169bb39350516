"""The products that are steps of their own: a tall matrix times vectors, and two matrices."""

import os
from pathlib import Path

import numpy as np
import pytest

from harness import BACKEND, BUILD, SCALARS, assert_same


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


@pytest.mark.parametrize("dtypes", [("f16", "f16"), ("i8", "f32"), ("f32", "f32")])
def test_a_tall_matrix_times_several_vectors(client, dtypes):
    generator = np.random.default_rng(0)
    m, q = generator.integers(-3, 4, (600, 36)), generator.integers(-3, 4, (33, 36))
    client.put("m", m.astype(SCALARS[dtypes[0]]))
    client.put("q", q.astype(SCALARS[dtypes[1]]))
    for program in ("q[:2] @ m.T", "m @ q[:32].T", "q[:6].reshape(2, 3, 36) @ m.T", "q @ m.T"):
        assert_same(client.eval(program), eval(program).astype(SCALARS[dtypes[1]]))


MATRICES = [
    "a[0] @ b[0]",
    "a[1].T @ b[0].T[:70]",
    "a[0, 1:] @ a[1, :17].T",
    "a[0, :64, :64] @ b[0, :64, :64]",
    "a @ b",
    "a @ b[1]",
    "b[0].T @ a.mT",
    "a[:, None] @ b[:2, :, ::2]",
    "(a[0] - 1) @ (b[0] > 0)",
]


def check_products_of_matrices(client, dtype):
    generator = np.random.default_rng(0)
    wide = {
        "a": generator.integers(-2, 3, (3, 70, 131)),
        "b": generator.integers(-2, 3, (3, 131, 90)),
    }
    for name, array in wide.items():
        client.put(name, array.astype(SCALARS[dtype]))
    for program in MATRICES:
        assert_same(
            client.eval(program), eval(program, {**wide}).astype("f8").astype(SCALARS[dtype])
        )


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "i32"])
def test_products_of_matrices_are_exact_in_any_layout(client, dtype):
    check_products_of_matrices(client, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("has_library", [True, False])
def test_products_of_matrices_use_cublaslt_or_else_a_kernel_of_their_own(
    start_daemon, tmp_path, has_library
):
    if not has_library:
        (tmp_path / "libcublasLt.so.13").symlink_to(BUILD / "lib/libgpuclient.so.1")
    daemon = start_daemon(
        env={"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    )
    with daemon.connect() as client:
        client.eval("arange(3) @ arange(3)")
        assert "cublasLt" not in Path(f"/proc/{daemon.pid}/maps").read_text()
        for dtype in ("f16", "bf16", "f32", "f64"):
            check_products_of_matrices(client, dtype)
    assert ("use a slower kernel" in daemon.log) != has_library


@pytest.mark.gpu
def test_a_product_with_a_vast_inner_axis_is_exact(client):
    client.eval("m = ones((2**28, 2), f32)")
    assert client.eval("m.T @ m").tolist() == [[2**28] * 2] * 2


def test_a_product_of_f32_keeps_every_bit_of_its_inputs(client):
    """TF32 would keep 10 bits of each."""
    a = (1 + np.random.default_rng(0).random((256, 256))).astype("f4")
    client.put("a", a)
    assert_same(client.eval("a @ eye(256, dtype=f32)"), a)


def test_a_product_of_f16_is_summed_in_a_wider_type(client):
    """In f16, the sum would stop at 2048."""
    assert_same(
        client.eval("ones((8, 30000), f16) @ ones((30000, 8), f16)"), np.full((8, 8), 30000, "f2")
    )

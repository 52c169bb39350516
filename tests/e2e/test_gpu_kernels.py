"""The cuda backend picks a kernel and a grid by size and layout: each side of each choice."""

import numpy as np
import pytest

from harness import SCALARS, WRAPPER, assert_same, in_parallel, refused, sample

pytestmark = pytest.mark.gpu

LENGTHS = [2, 3, 15, 16, 17, 255, 1023, 1025, 4097, 70_001]


def whole_numbers(shape, dtype, seed=0):
    """Small enough that their sums are exact in any order."""
    return np.random.default_rng(seed).integers(0, 8, shape).astype(SCALARS[dtype])


def with_ties(shape, dtype):
    """Random bits, half of them from a few values: zeros, NaNs of both signs, extremes."""
    x = sample(shape, dtype)
    if dtype == "bool":
        return x
    bits = x.view(f"u{x.itemsize}")
    ones = np.iinfo(bits.dtype).max
    special = [0, 1, ones, ones - 1, ones // 2, ones // 2 - 1, ones // 2 + 1]
    if dtype in ("f16", "bf16", "f32", "f64"):
        special += np.array([np.inf, -np.inf], x.dtype).view(bits.dtype).tolist()
    random = np.random.default_rng(1)
    repeats = random.choice(np.array(special, bits.dtype), shape)
    return np.where(random.random(shape) < 0.5, repeats, bits).view(x.dtype)


def stable_order(x, descending):
    if x.dtype.kind in "biu":
        keys = ~x if descending else x
    else:
        with np.errstate(invalid="ignore"):
            keys = x.astype(np.float64) * (-1 if descending else 1)
    return np.argsort(keys, axis=-1, kind="stable")


@pytest.mark.parametrize("dtype", ["u8", "f16", "f32", "i64"])
def test_elementwise_work_is_right_at_any_length_and_alignment(client, dtype):
    for n in LENGTHS:
        x = whole_numbers(n + 3, dtype)
        client.put("x", x)
        for start in (0, 1, 2):
            sums, less = client.eval("x[a:b] + x[:n], x[a:b] < x[:n]", a=start, b=start + n, n=n)
            assert_same(sums, x[start : start + n] + x[:n])
            assert_same(less, x[start : start + n] < x[:n])


@pytest.mark.parametrize("dtype", ["u8", "f32"])
def test_a_write_in_place_touches_only_its_range(client, dtype):
    x = whole_numbers(5000, dtype)
    client.put("x", x)
    for start, stop in [(0, 2), (1, 4), (16, 33), (3, 4999), (32, 4128)]:
        client.eval("x[a:b] = x[a:b] + 1", a=start, b=stop)
        x[start:stop] += 1
        assert_same(client.get("x"), x)


MATRICES = [
    (2, 2),
    (1000, 3),
    (3, 1000),
    (33, 384),
    (5, 70_001),
    (70_001, 5),
    (300, 301),
    (9000, 32),
]


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("dtype", ["u8", "f32", "f64"])
def test_reductions_are_right_for_any_shape(client, dtype, axis):
    for shape in MATRICES:
        m = whole_numbers(shape, dtype)
        m.flat[-1] = 9
        client.put("m", m)
        for name in ("sum", "min", "argmax"):
            assert_same(client.eval(f"{name}(m, axis={axis})"), getattr(np, name)(m, axis=axis))


def test_reductions_over_axes_that_do_not_merge(client):
    t = whole_numbers((37, 41, 43), "i32")
    client.put("t", t)
    assert_same(client.eval("sum(t, axis=1)"), t.sum(axis=1))
    assert_same(client.eval("sum(t, axis=(0, 2))"), t.sum(axis=(0, 2)))
    assert_same(client.eval("argmax(t[:, 1:, 2:])"), t[:, 1:, 2:].argmax())
    assert_same(client.eval("t.T + 1"), t.T + 1)


@pytest.mark.parametrize("dtypes", [("f32", "f32"), ("f16", "f16"), ("f16", "f32")])
def test_matrix_by_vector(client, dtypes):
    for shape in [(1000, 384), (77, 130), (3, 7)]:
        m, q = whole_numbers(shape, dtypes[0]), whole_numbers(shape[1], dtypes[1], 1)
        client.put("m", m)
        exact = m.astype(np.float64) @ q.astype(np.float64)
        assert_same(client.eval("m @ q", q=q), exact.astype(np.result_type(m, q)))


def test_a_sum_repeats_bit_for_bit(client):
    client.put("x", np.random.default_rng(0).standard_normal(1_000_003))
    assert len({client.eval("sum(x)").tobytes() for _ in range(20)}) == 1


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", list(SCALARS))
def test_sorting_is_stable_and_keeps_every_bit(client, dtype, descending):
    for shape in [
        (64,),
        (65,),
        (257,),
        (30_001,),
        (50, 3),
        (3, 1024),
        (5, 1025),
        (2, 4096),
        (7, 4097),
    ]:
        x = with_ties(shape, dtype)
        client.put("x", x)
        order = stable_order(x, descending)
        assert_same(client.eval(f"argsort(x, descending={descending})"), order)
        assert_same(
            client.eval(f"sort(x, descending={descending})"), np.take_along_axis(x, order, -1)
        )


@pytest.mark.parametrize("dtype", ["u8", "i16", "f16", "f32", "f64"])
def test_sorting_has_the_scratch_that_cub_needs_at_any_length(client, dtype):
    """Before Hopper, CUB sorts narrow keys by another method, which needs far more when short."""
    for shape in [(5000,), (50_000,), (65_537,), (1_000_003,), (2, 25_000)]:
        x = with_ties(shape, dtype)
        client.put("x", x)
        order = stable_order(x, descending=False)
        assert_same(client.eval("argsort(x)"), order)
        assert_same(client.eval("sort(x)"), np.take_along_axis(x, order, -1))


@pytest.mark.parametrize("tied", [[], [0.0], [0.0, -0.0], [np.nan], [np.nan, -np.nan]], ids=str)
def test_sorting_is_stable_with_one_kind_of_tie_or_none(client, tied):
    random = np.random.default_rng(0)
    x = random.choice(np.array([-1, 1, np.inf, *tied], np.float32), 2_100_001)
    client.put("x", x)
    assert_same(client.eval("sort(x)"), x[stable_order(x, descending=False)])


TOPS = [(200, 7), (257, 257), (8192, 1), (8193, 3), (100_003, 10), (300_000, 512), (5000, 513)]
TOPS += [(2048, 5), (2049, 512), (200_003, 700)]


def check_topk(client, x, k):
    client.put("x", x)
    values, indices = client.eval("topk(x, k)", k=k)
    order = stable_order(x, descending=True)[..., :k]
    assert_same(indices, order)
    assert_same(values, np.take_along_axis(x, order, -1))


@pytest.mark.parametrize("dtype", ["bool", "i8", "f16", "f32", "u64"])
def test_topk_takes_ties_by_lowest_index(client, dtype):
    for n, k in TOPS:
        check_topk(client, with_ties(n, dtype), k)
    check_topk(client, with_ties((3, 20_001), dtype), 5)
    check_topk(client, with_ties((3, 1000), dtype), 600)


@pytest.mark.parametrize("arrangement", ["random", "rising", "falling", "equal", "nan"])
def test_topk_in_any_arrangement(client, arrangement):
    for n, k in TOPS:
        rising = np.arange(n, dtype=np.float32)
        x = {
            "random": np.random.default_rng(n).permutation(rising),
            "rising": rising,
            "falling": -rising,
            "equal": 0 * rising,
            "nan": np.where(rising == n - 1, rising, np.nan),
        }[arrangement]
        check_topk(client, x, k)


@pytest.mark.parametrize("dtype", ["i64", "f32", "f64"])
def test_cumsum_starts_again_at_each_row(client, dtype):
    for shape in [(1, 70_001), (5000, 3), (3, 20_001)]:
        m = whole_numbers(shape, dtype)
        client.put("m", m)
        assert_same(client.eval("cumsum(m, axis=1)"), np.cumsum(m, axis=1))


@pytest.mark.parametrize("n_bins", [3, 4096, 4097, 8193, 50_000])
def test_bincount_within_and_past_shared_memory(client, n_bins):
    bins = np.random.default_rng(0).integers(0, n_bins, 100_001)
    bins[50_000:] = n_bins - 1
    weights = whole_numbers(len(bins), "f64")
    client.put("b", bins)
    client.put("w", weights)
    assert_same(client.eval("bincount(b)"), np.bincount(bins))
    assert_same(client.eval("bincount(b, weights=w)"), np.bincount(bins, weights))


def test_masks_and_searches(client):
    for n in LENGTHS:
        x = with_ties(n, "f32")
        client.put("x", x)
        assert_same(client.eval("x[x > 0]"), x[x > 0])
        assert_same(client.eval("searchsorted(sort(x), x)"), np.searchsorted(np.sort(x), x))


def test_the_end_of_a_short_pack_raises_no_fault(client):
    client.put("x", np.arange(5, dtype=np.float32))
    assert_same(client.eval("x[arange(5)]"), np.arange(5, dtype=np.float32))
    with refused("RANGE"):
        client.eval("x[arange(6)]")


@pytest.mark.parametrize("n_clients", [1, 6])
def test_a_tiny_program_is_answered_only_once_its_last_write_has_landed(daemon, n_clients):
    """A kernel of one block says so itself. Each round's data differ from what its memory held."""

    def ask(seed):
        client, random = daemon.connect(), np.random.default_rng(seed)
        for _ in range((60 if WRAPPER else 600) // n_clients):
            x = random.integers(1000, size=random.choice([1, 1000, 2048, 2049, 8000]), dtype="i4")
            assert_same(client.eval("x * 2", x=x), x * 2)
            assert client.eval("sum(x)", x=x) == x.sum()
            assert_same(client.eval("x - max(x)", x=x), x - x.max())
            assert_same(client.eval("cumsum(x * x)", x=x), np.cumsum(x * x))
            i = np.zeros_like(x)
            i[-1] = len(x)
            with refused("RANGE"):
                client.eval("x[i]", x=x, i=i)

    in_parallel(ask, range(n_clients))


def test_small_copies_at_any_alignment(client):
    x = sample(70_000)
    client.put("x", x)
    for offset, size in [(0, 1), (1, 17), (4, 4099), (16, 65_537), (69_999, 1)]:
        patch = sample(size, seed=offset + 1)
        client.call("write", name="x", offset=offset, data=patch.tobytes())
        x[offset : offset + size] = patch
        assert client.call("get", name="x", offset=offset, size=size)["data"] == patch.tobytes()
    assert_same(client.get("x"), x)


@pytest.mark.parametrize("dtype", ["u8", "f16", "f32", "i64"])
def test_gathered_rows_are_right_at_any_width_and_alignment(client, dtype):
    picks = np.random.default_rng(0).integers(-50, 50, 300)
    for n_columns in (2, 16, 17, 64, 1030):
        m = whole_numbers((50, n_columns), dtype)
        client.put("m", m)
        rows, shifted = client.eval("m[i], m[:, 1:][i] * 2", i=picks)
        assert_same(rows, m[picks])
        assert_same(shifted, m[:, 1:][picks] * 2)

"""Random numbers: the very bits of a seed's stream, each distribution, and independence.

The seeds are fixed, so these cannot fail by chance. Each bound is one that a true source passes
about 9,999 times in 10,000.
"""

import itertools
import math

import numpy as np
import pytest

from harness import SCALARS, assert_same
from language import erf

N = 100_000


def philox(key, counter):
    """Philox4x32-10, on 32-bit words."""
    (k0, k1), (x0, x1, x2, x3) = key, counter
    for _ in range(10):
        (high0, low0), (high1, low1) = (
            divmod(0xD2511F53 * x0, 2**32),
            divmod(0xCD9E8D57 * x2, 2**32),
        )
        x0, x1, x2, x3 = high1 ^ x1 ^ k0, low1, high0 ^ x3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return x0, x1, x2, x3


def words(seed, places):
    blocks = (philox(divmod(seed, 2**32)[::-1], (*divmod(at, 2**32)[::-1], 0, 0)) for at in places)
    return [x1 << 32 | x0 for x0, x1, _, _ in blocks]


def draw(client, call, seed=1):
    return client.eval(f"random.default_rng({seed}).{call}")


def assert_uniform(fractions):
    """Kolmogorov and Smirnov's test."""
    ordered, n = np.sort(fractions.ravel()), fractions.size
    assert np.abs(ordered - (np.arange(n) + 0.5) / n).max() < 2.23 / math.sqrt(n)


def assert_equally_likely(outcomes, n_outcomes):
    """Pearson's test, from both sides, by Wilson and Hilferty's approximation."""
    counts, dof = np.bincount(outcomes, minlength=n_outcomes), n_outcomes - 1
    assert len(counts) == n_outcomes
    chi_square = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    assert abs((chi_square / dof) ** (1 / 3) - 1 + 2 / (9 * dof)) < 3.9 * math.sqrt(2 / (9 * dof))


def assert_independent(a, b):
    assert_equally_likely((a * 16).astype(int) * 16 + (b * 16).astype(int), 256)
    assert abs(np.corrcoef(a, b)[0, 1]) < 3.9 / math.sqrt(len(a))


def test_the_reference_gives_the_answers_that_the_authors_publish():
    assert philox((0, 0), (0, 0, 0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    ones = 2**32 - 1
    assert philox((ones,) * 2, (ones,) * 4) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


@pytest.mark.parametrize("seed", [0, 42, 2**64 - 1])
def test_a_seed_gives_these_very_numbers(client, seed):
    first, second = words(seed, range(40)), words(seed, range(40, 80))
    assert draw(client, "integers(2**64, size=40, dtype=u64)", seed).tolist() == first
    assert draw(client, "random(40)", seed).tolist() == [(word >> 11) / 2**53 for word in first]
    assert draw(client, "random(40, f32)", seed).tolist() == [
        (word >> 40) / 2**24 for word in first
    ]
    assert draw(client, "permutation(40)", seed).tolist() == sorted(
        range(40), key=first.__getitem__
    )
    for n in (6, 2**32 - 1, 2**32):
        assert draw(client, f"integers({n}, size=40)", seed).tolist() == [
            w * n >> 64 for w in first
        ]
    for n in (2**32 + 1, 3 * 2**62 - 5):
        expected = [(high << 64 | low) * n >> 128 for high, low in zip(first, second, strict=True)]
        assert draw(client, f"integers({n}, size=40, dtype=u64)", seed).tolist() == expected

    u, v = ((np.array(part, "u8") >> 11) / 2**53 for part in (first, second))
    normal = np.sqrt(-2 * np.log(1 - u)) * np.cos(2 * np.pi * v)
    np.testing.assert_allclose(draw(client, "normal(size=40)", seed), normal, rtol=1e-14)
    tail, turn = np.divmod(np.array(first, "u8"), 2**24)
    narrow = np.sqrt(-2 * np.log((tail + 1) / 2**40)) * np.cos(2 * np.pi * turn / 2**24)
    np.testing.assert_allclose(draw(client, "standard_normal(40, f32)", seed), narrow, atol=1e-5)


def test_each_call_goes_on_where_the_last_one_ended(client):
    program = """
        _r = random.default_rng(5)
        _r.random(), _r.random((2, sum(arange(3)))), _r.random(2**40)[-1], _r.random()
    """
    values = np.concatenate([value.ravel() for value in client.eval(program)])
    places = [*range(7), 2**40 + 6, 2**40 + 7]
    assert values.tolist() == [(word >> 11) / 2**53 for word in words(5, places)]


@pytest.mark.parametrize(
    ("call", "cdf"),
    [
        (f"random({N})", lambda x: x),
        (f"random({N}, f32)", lambda x: x),
        (f"uniform(-3, [5, 9], ({N}, 2))", lambda x: (x + 3) / [8, 12]),
        (f"normal(7, 0.5, {N})", lambda x: (1 + erf((x - 7) / 0.5 / math.sqrt(2))) / 2),
        (f"standard_normal({N}, f32)", lambda x: (1 + erf(x / math.sqrt(2))) / 2),
        (f"integers(-2**62, 2**63, {N})", lambda x: (x / 2**62 + 1) / 3),
    ],
)
def test_each_distribution_is_the_one_that_is_asked_for(client, call, cdf):
    fractions = cdf(draw(client, call))
    assert_uniform(fractions)
    assert fractions.min() >= 0 and fractions.max() <= 1
    assert_independent(fractions.ravel()[:-1:2] % 1, fractions.ravel()[1::2] % 1)


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(0, 6, "i64"), (-128, 127, "i8"), (250, 255, "u8")]
)
def test_integers_are_equally_likely_up_to_their_bounds(client, low, high, dtype):
    numbers = draw(client, f"integers({low}, {high}, {N}, {dtype}, endpoint=True)")
    assert numbers.dtype == SCALARS[dtype]
    assert_equally_likely(numbers.astype(int) - low, high - low + 1)


def test_every_permutation_is_equally_likely(client):
    client.put("m", np.arange(8).reshape(2, 4))
    program = "_r = random.default_rng(seed);" + "_r.permutation(m, axis=1)," * 100
    shuffled = np.array([client.eval(program, seed=seed) for seed in range(12)]).reshape(-1, 2, 4)
    assert_same(shuffled[:, 1], shuffled[:, 0] + 4)
    orders = list(itertools.permutations(range(4)))
    assert_equally_likely([orders.index(tuple(order)) for order in shuffled[:, 0]], 24)


def test_seeds_and_calls_are_independent(client):
    streams = [draw(client, f"random({N})", seed) for seed in (0, 1, 2, 2**32, 2**63)]
    streams += client.eval(f"_r = random.default_rng(7); _r.random({N}), _r.random({N})")
    for a, b in itertools.combinations(streams, 2):
        assert_independent(a, b)
    firsts = [client.eval("random.default_rng(s).random()", s=seed) for seed in range(1000)]
    assert_uniform(np.array(firsts))


@pytest.mark.parametrize(
    "call",
    [
        "random(99)",
        "uniform(1, 2, 99)",
        "normal(size=99)",
        "standard_normal(99)",
        "integers(2**60, size=99)",
        "permutation(99)",
        "default_rng().random(99)",
    ],
)
def test_without_a_seed_every_call_differs(client, call):
    program = f"np.random.{call}, np.random.{call}"
    results = [*client.eval(program), *client.eval(program)]
    assert {result.shape for result in results} == {(99,)}
    assert len({result.tobytes() for result in results}) == 4

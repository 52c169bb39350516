"""Lengths that overflow 32 bits, signed and unsigned. Data is made and checked on the device."""

import pytest

from harness import refused

pytestmark = [pytest.mark.gpu, pytest.mark.large]

NEEDED_BYTES = 70 << 30


@pytest.fixture
def big_client(start_daemon):
    """A daemon of its own, so that the card's memory is free again afterwards."""
    client = start_daemon().connect()
    if client.stats()["device"]["total_bytes"] < NEEDED_BYTES:
        pytest.skip("needs a card of 80 GB")
    return client


def check_sums(client, n):
    client.eval("x = (arange(n) % 3).astype('u8')", n=n)
    client.eval("x[-1] = 200")
    before_last = (n - 1) // 3 * 3 + ((n - 1) % 3 == 2)
    assert client.eval("sum(x)") == before_last + 200
    assert client.eval("sum(x.astype('f64'))") == before_last + 200
    assert client.eval("argmax(x)") == n - 1
    assert [part.tolist() for part in client.eval("topk(x, 3)")] == [[200, 2, 2], [n - 1, 2, 5]]
    assert client.eval("x[x > 2]").tolist() == [200]
    assert client.eval("bincount(x)")[:3].sum() == n - 1
    client.call("rm", name="x")


def check_cumsum(client, n, dtype, period):
    """Of ones that stand `period` apart."""
    client.eval(f"x = (arange(n) % p == 0).astype('{dtype}')", n=n, p=period)
    client.eval("c = cumsum(x)")
    assert client.eval("c[-1]") == (n - 1) // period + 1
    assert client.eval("all(c == arange(n) // p + 1)", n=n, p=period)
    client.call("rm", name="x")
    client.call("rm", name="c")


def check_sort(client, n):
    # n is odd, so stepping by a power of two visits each number below n once.
    client.eval("x = (arange(n) * 1048576 % n).astype('f32')", n=n)
    client.eval("s = sort(x)")
    assert client.eval("all(s == arange(n).astype('f32'))", n=n)
    assert client.eval("s[:3]").tolist() == [0, 1, 2]
    client.call("rm", name="x")
    client.call("rm", name="s")


def test_sum_cumsum_and_sort_past_32_bits(big_client):
    """One test, since its parts would not fit on the card side by side."""
    check_cumsum(big_client, 2**31 + 1, "i64", 1)
    for n in (2**31 + 1, 2**32 + 1):
        check_sums(big_client, n)
        check_cumsum(big_client, n, "f32", 1024)
        check_sort(big_client, n)


def test_a_vector_larger_than_the_card_is_refused_and_work_goes_on(client):
    with refused("NO_MEMORY"):
        client.call("create", name="x", dtype="u8", shape=[client.stats()["device"]["total_bytes"]])
    assert client.eval("sort(3 - arange(3))").tolist() == [1, 2, 3]

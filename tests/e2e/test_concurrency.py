"""Requests from many clients are serializable."""

import concurrent.futures
import contextlib
import threading

import numpy as np
import pytest

from harness import WRAPPER, DaemonError, assert_same, in_parallel, to_wire

pytestmark = pytest.mark.threads


def test_8_clients_adding_1_a_thousand_times_add_8000(daemon, client):
    client.put("x", np.zeros(100, "i8"))
    rounds = 50 if WRAPPER else 1000

    def add(adder):
        return [adder.call("eval", program="x = x + 1")["versions"]["x"] for _ in range(rounds)]

    versions = in_parallel(add, [daemon.connect() for _ in range(8)])
    assert_same(client.get("x"), np.full(100, 8 * rounds))
    assert len(np.unique(versions)) == 8 * rounds


def test_if_version_loses_no_update(daemon, client):
    client.put("x", np.int64(0))

    def add(adder):
        added = 0
        while added < 25:
            old = adder.call("get", name="x")
            try:
                adder.put("x", adder.fetch(old) + 1, if_version=old["version"])
                added += 1
            except DaemonError as error:
                assert error.name == "VERSION"

    in_parallel(add, [daemon.connect() for _ in range(4)])
    assert client.get("x") == 100


def test_programs_that_take_names_in_opposite_orders_neither_deadlock_nor_interleave(
    daemon, client
):
    for name in "abc":
        client.put(name, np.zeros(1000, "i8"))

    def move(pair):
        mover = daemon.connect()
        for _ in range(100):
            mover.eval("p = p - 1; q = q + 1", p=pair[0], q=pair[1])
            assert mover.eval("sum(a + b + c)") == 0

    in_parallel(move, ["ab", "ba", "bc", "cb", "ca", "ab"])
    assert [client.get(name)[0] for name in "abc"] == [0, 100, -100]


@contextlib.contextmanager
def checked_meanwhile(daemon, check):
    """Call `check` with a connection, over and over, while the block runs."""
    done = threading.Event()

    def keep_checking(checker):
        while not done.is_set():
            check(checker)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        checkers = [pool.submit(keep_checking, daemon.connect()) for _ in range(2)]
        try:
            yield
        finally:
            done.set()
        for checker in checkers:
            checker.result()


def test_a_reader_sees_one_whole_version_beside_every_kind_of_write(daemon, client):
    size = 50_000
    client.put("x", np.zeros(size, "i4"))

    def check(reader):
        assert len(np.unique(reader.get("x"))) == 1
        assert reader.eval("max(x) - min(x)") == 0

    with checked_meanwhile(daemon, check):
        for n in range(50):
            client.put("x", np.full(size, n, "i4"))
            client.call("write", name="x", data=np.full(size, -n, "i4").tobytes())
            client.eval("x = x + 1000")


def test_rows_and_ids_appended_atomically_never_part(daemon, client):
    client.put("rows", np.zeros((1, 64), "i8"))
    client.put("ids", np.zeros(1, "i8"))

    def check(reader):
        rows, ids = reader.eval("rows, ids")
        assert_same(rows, np.repeat(ids[:, None], 64, axis=1))

    def add(first):
        adder = daemon.connect()
        for n in range(first, first + 100):
            row = ("append", {"name": "rows", **to_wire(np.full(64, n))})
            adder.batch(row, ("append", {"name": "ids", **to_wire(np.int64(n))}), atomic=True)

    with checked_meanwhile(daemon, check):
        in_parallel(add, [1, 101, 201])
    assert sorted(client.get("ids")) == list(range(301))

"""Waiting for a name to go, and for a change under a prefix."""

import numpy as np
import pytest

from harness import User, eventually, in_parallel, refused, to_wire

ONE = np.int8([1])
ALICE, BOB = User(50001, 50001), User(50002, 50002)
CHANGES = {
    "made": ("put", {"name": "q/new", **to_wire(ONE)}),
    "appended to": ("append", {"name": "q/x", **to_wire(ONE)}),
    "written": ("write", {"name": "q/x", "data": b"\2"}),
    "assigned": ("eval", {"program": "x = x + 1", "bindings": {"x": "q/x"}}),
    "set": ("chmod", {"name": "q/x", "mode": 0o640}),
    "removed": ("rm", {"name": "q/x"}),
    "renamed out": ("mv", {"name": "q/x", "to": "out"}),
    "renamed in": ("mv", {"name": "other", "to": "q/y"}),
}


def await_waiting(client, n_waits):
    eventually(lambda: [r["state"] for r in client.ps()].count("waiting") == n_waits)


def version_of(client, prefix):
    return client.call("wait", prefix=prefix, version=0)["version"]


def test_a_wait_for_a_name_to_go_sees_it_go_for_an_instant(daemon, client):
    assert client.call("wait", name="x", gone=True) == {}
    client.put("x", ONE)
    with refused("TIMEOUT", "'x' did not go"):
        client.call("wait", name="x", gone=True, timeout_ms=1)

    waiter = daemon.connect()
    waiter.send("wait", name="x", gone=True)
    await_waiting(client, 1)
    client.put("x", ONE)
    client.put("xx", ONE)
    client.call("rm", name="xx")
    await_waiting(client, 1)
    client.batch(("mv", {"name": "x", "to": "y"}), ("mv", {"name": "y", "to": "x"}))
    assert waiter.receive() == {}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_ends_a_wait_for_its_prefix_during_it_or_before_it(daemon, client, change):
    client.put("q/x", ONE)
    client.put("other", ONE)
    version, waiter = version_of(client, "q/"), daemon.connect()
    waiter.send("wait", prefix="q/")
    await_waiting(client, 1)

    method, params = CHANGES[change]
    client.call(method, **params)
    assert waiter.receive()["version"] > version
    later = waiter.call("wait", prefix="q/", version=version)["version"]
    client.put("q", ONE)
    with refused("TIMEOUT", "nothing that starts with 'q/' changed"):
        waiter.call("wait", prefix="q/", version=later, timeout_ms=1)


def test_a_change_wakes_each_of_its_prefixes_and_no_other(daemon, client):
    name = "ab/cd"
    prefixes = ["", "a", "a", "aa", "ab", "ab.", "ab/c", "ab/ca", name, "ab/cde", "ac", "b"]
    waiters = [daemon.connect() for _ in prefixes]
    for waiter, prefix in zip(waiters, prefixes, strict=True):
        waiter.send("wait", prefix=prefix)
    await_waiting(client, len(prefixes))

    client.put(name, ONE)
    woken = [w for w, prefix in zip(waiters, prefixes, strict=True) if name.startswith(prefix)]
    assert len({waiter.receive()["version"] for waiter in woken}) == 1
    await_waiting(client, len(prefixes) - len(woken))


def test_a_removal_is_not_missed_behind_many_changes_or_a_restart(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    client.put("q/x", ONE)
    client.put("q/y", ONE)

    version = version_of(client, "q/")
    client.call("rm", name="q/x")
    client.batch(*[("create", {"name": str(i), "dtype": "u8", "shape": [0]}) for i in range(1500)])
    version = client.call("wait", prefix="q/", version=version, timeout_ms=0)["version"]

    client.call("rm", name="q/y")
    daemon.kill()
    assert daemon.connect().call("wait", prefix="q/", version=version, timeout_ms=0)


@pytest.mark.root
def test_another_users_private_vectors_end_no_wait(start_daemon):
    alice, bob = start_daemon().connect_as(ALICE, BOB)
    prefix = f"~{ALICE.uid}/"
    alice.put("shared", ONE, mode=0o644)
    version = version_of(bob, prefix)
    bob.send("wait", prefix=prefix, timeout_ms=300)
    alice.put("private", ONE)
    with refused("TIMEOUT"):
        bob.receive()
    with refused("TIMEOUT"):
        bob.call("wait", prefix=prefix, version=version, timeout_ms=0)
    with refused("DENIED"):
        bob.call("wait", name=prefix + "private", gone=True)

    alice.call("chmod", name="shared", mode=0o600)  # To him, that is a removal.
    assert bob.call("wait", prefix=prefix, version=version, timeout_ms=0)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"name": "x", "prefix": "x"},
        {"prefix": "x", "gone": True},
        {"name": "x", "gone": True, "version": 1},
        {"prefix": "~"},
    ],
)
def test_a_wait_for_nothing_or_for_two_things_is_refused(client, params):
    with refused("INVALID"):
        client.call("wait", **params)


def test_a_bounded_queue_needs_no_polling(daemon, client):
    n_items, bound, producers = 150, 3, "ab"

    def produce(me):
        gpu = daemon.connect()
        for i in range(n_items):
            if i >= bound:
                gpu.call("wait", name=f"q/{me}{i - bound:03}", gone=True)
            gpu.put(f"q/{me}{i:03}", np.int32(i))

    def consume():
        gpu, version, taken, n_waits = daemon.connect(), 0, [], 0
        while len(taken) < n_items * len(producers):
            version = gpu.call("wait", prefix="q/", version=version)["version"]
            n_waits += 1
            names = gpu.names("q/")
            assert len(names) <= bound * len(producers)
            for name in names:
                taken.append((name[2], int(gpu.get(name))))
                gpu.call("rm", name=name)
        return taken, n_waits

    *_, (taken, n_waits) = in_parallel(
        lambda me: produce(me) if me else consume(), [*producers, ""]
    )
    for me in producers:
        assert [i for who, i in taken if who == me] == list(range(n_items))
    assert n_waits <= 1 + 2 * len(taken)  # At most one for each put and each removal.

"""Writes in place: readers keep their version, and several writes commit together or not at all."""

import random

import numpy as np
import pytest

from harness import assert_same, eventually, refused, sample, to_wire
from harness.users import User

KIB, MIB = 1 << 10, 1 << 20
ALICE, BOB = User(61001, 61001), User(61002, 61002)


def open_reader(client, name, **params):
    return client.call("get", name=name, max_inline=0, **params)


def used_bytes(client):
    return client.stats()["device"]["used_bytes"]


def write(name, offset, array):
    return "write", {"name": name, "offset": offset, "data": array.tobytes()}


def resize(name, length):
    return "resize", {"name": name, "length": length}


def append(name, array):
    return "append", {"name": name, **to_wire(array)}


def program(text, **bindings):
    return "eval", {"program": text, "bindings": bindings}


FAILURE = ("rm", {"name": "absent"})
ONES = np.ones(100, "u1")

# Each overwrites some of x, which is u8[1000].
WRITES = {
    "write": [write("x", 7, ONES)],
    "the same bytes twice": [write("x", 7, ONES), write("x", 50, ONES + 1)],
    "a slice": [program("x[5::3] = 1")],
    "indices": [program("x[i] = 1", i=to_wire(np.array([9, 700, 9, -1])))],
    "a mask": [program("x[x > 100] = 1")],
    "several in one program": [program("x[3] += 1; x[:9] = 2; x[arange(4) * 2] -= 1")],
    "shrink, and grow": [resize("x", 10), resize("x", 900)],
    "shrink, and append": [resize("x", 10), append("x", ONES)],
    "a window that moves on": [
        write("x", 900, ONES),
        ("append", {**append("x", ONES)[1], "keep": 1000}),
        write("x", 750, ONES + 1),
        resize("x", 700),
        ("append", {**append("x", sample(900))[1], "keep": 1000}),
    ],
    "under another name": [("mv", {"name": "x", "to": "y"}), write("y", 0, ONES)],
    "and then removed": [write("x", 0, ONES), ("rm", {"name": "x"})],
    "and then moved": [write("x", 0, ONES), append("x", sample(5000)), write("x", 60, ONES)],
}


@pytest.mark.parametrize("atomic", [False, True], ids=["one by one", "atomic"])
@pytest.mark.parametrize("kind", WRITES)
def test_a_reader_keeps_its_version(client, kind, atomic):
    client.put("x", sample(1000))
    reader = open_reader(client, "x")
    client.batch(*WRITES[kind], atomic=atomic)
    assert_same(client.fetch(reader), sample(1000))


@pytest.mark.parametrize("kind", WRITES)
def test_an_atomic_batch_does_what_its_requests_do_or_nothing(client, kind):
    def contents():
        return {name: client.get(name).tobytes() for name in client.names()}

    info = client.put("x", sample(1000))
    reader, used = open_reader(client, "x"), used_bytes(client)
    with refused("NOT_FOUND", "absent") as caught:
        client.batch(*WRITES[kind], FAILURE, atomic=True)
    assert caught.value.reply["index"] == len(WRITES[kind])
    assert (client.ls(), used_bytes(client)) == ([info], used)
    assert_same(client.get("x"), sample(1000))
    assert_same(client.fetch(reader), sample(1000))

    client.batch(*WRITES[kind], atomic=True)
    together = contents()
    client.batch(*[("rm", {"name": name}) for name in together])
    client.put("x", sample(1000))
    client.batch(*WRITES[kind])
    assert together == contents() != {"x": sample(1000).tobytes()}


def test_a_program_in_an_atomic_batch_sees_what_came_before_it_and_its_value_stays(client):
    client.put("x", np.arange(8))
    results = client.batch(
        write("x", 0, np.array([100])),
        ("eval", {"program": "y = x * 2; x", "max_inline": 0}),
        program("x[:] = y + 1"),
        ("eval", {"program": "y", "max_inline": 0}),
        write("y", 8, np.array([-1])),
        atomic=True,
    )
    first = np.array([100, *range(1, 8)])
    assert_same(client.fetch(results[1]["values"][0]), first)
    assert_same(client.fetch(results[3]["values"][0]), first * 2)
    assert_same(client.get("x"), first * 2 + 1)
    assert client.get("y")[1] == -1
    assert results[2]["versions"] == {"x": client.call("stat", name="x")["version"]}


@pytest.mark.parametrize(("text", "error"), [("x[", "SYNTAX"), ("x[x + 99] = 0", "RANGE")])
def test_a_program_that_fails_takes_its_batch_with_it(client, text, error):
    client.put("x", np.arange(8))
    with refused(error) as caught:
        client.batch(write("x", 0, np.array([5])), program(text), atomic=True)
    assert caught.value.reply["index"] == 1
    assert_same(client.get("x"), np.arange(8))


def test_readers_of_many_versions_and_ranges_each_keep_their_own(client):
    choose, x, readers = random.Random(1), sample(50_000), []
    client.put("x", x)
    used = used_bytes(client)
    for step in range(300):
        start, end = sorted(choose.choices(range(x.size), k=2))
        if choose.random() < 0.2 and start < end:
            handle = open_reader(client, "x", offset=start, size=end - start)["handle"]
            readers.append((handle, x[start:end].tobytes()))
        elif choose.random() < 0.2:
            indices = np.array(choose.choices(range(x.size), k=50))
            client.eval("x[i] = k", i=indices, k=step % 256)
            x[indices] = step % 256
        else:
            part = sample(min(end - start, choose.choice([1, 30, 3000, x.size])), seed=step)
            client.call("write", **write("x", start, part)[1])
            x[start : start + part.size] = part
    for handle, expected in readers:
        start = choose.randrange(len(expected))
        part = client.call("read", handle=handle, offset=start, size=len(expected) - start)
        assert (client.read(handle, len(expected)), part["data"]) == (expected, expected[start:])
        client.call("release", lease=handle)
    assert_same(client.get("x"), x)
    assert used_bytes(client) == used


def test_a_reader_holds_only_the_bytes_that_it_lacks(client):
    client.put("x", sample(4 * MIB))
    used, whole = used_bytes(client), open_reader(client, "x")
    client.batch(*[write("x", 4096, sample(KIB, seed=n)) for n in range(1, 50)])
    assert used_bytes(client) == used + KIB
    assert_same(client.fetch(whole), sample(4 * MIB))

    first_row = open_reader(client, "x", size=256)["handle"]
    client.eval("x[:] = 0")
    assert used_bytes(client) == used + 256
    assert client.read(first_row, 256) == sample(4 * MIB)[:256].tobytes()


def test_a_reader_outlasts_more_changed_places_than_it_can_list(client):
    x = np.arange(200_000, dtype="u4")
    client.put("x", x)
    used, readers = used_bytes(client), [open_reader(client, "x")]
    for first in (0, 3):  # The second passes the limit.
        client.eval("x[arange(10000) * 20 + first] = 0", first=first)
    assert used_bytes(client) == 2 * used

    later = client.get("x")
    readers.append(open_reader(client, "x"))
    client.eval("x[arange(20000) * 10] = 7")  # This one does so alone.
    assert_same(client.fetch(readers[0]), x)
    assert_same(client.fetch(readers[1]), later)


def test_with_no_room_a_lone_write_goes_ahead_and_several_are_refused(start_daemon):
    client = start_daemon("--device-limit", "8M").connect()
    client.put("x", sample(8 * MIB))
    whole, tail = open_reader(client, "x"), open_reader(client, "x", offset=MIB, size=100)
    for requests in ([write("x", 0, ONES)], [program("x[0] = 1; x[1] = 2")]):
        with refused("NO_MEMORY", "need room for their old bytes"):
            client.batch(*requests, atomic=requests[0][0] == "write")
    assert client.read(whole["handle"], 100) == sample(8 * MIB)[:100].tobytes()

    client.call("write", name="x", data=ONES.tobytes())
    assert_same(client.get("x")[:100], ONES)
    with refused("CHANGED"):
        client.read(whole["handle"], 100)
    assert client.read(tail["handle"], 100) == sample(8 * MIB)[MIB:][:100].tobytes()


def test_a_commit_through_a_mapping_overtakes_readers(client):
    client.put("x", sample(100))
    allocation = client.call("map", name="x")["allocation"]
    reader = open_reader(client, "x")
    client.call("commit", name="x", allocation=allocation)
    with refused("CHANGED"):
        client.fetch(reader)


@pytest.mark.root
def test_the_reader_pays_for_old_bytes_and_is_overtaken_at_its_limit(start_daemon):
    def device_bytes():
        return {user["uid"]: user["device_bytes"] for user in alice.stats()["users"] if user["uid"]}

    alice, bob = start_daemon("--user-limit", "4M").connect_as(ALICE, BOB)
    alice.put("x", sample(2 * MIB), mode=0o644)
    bob.put("own", sample(3 * MIB))
    reader = open_reader(bob, ALICE.name("x"))
    alice.call("write", name="x", data=bytes(MIB))
    eventually(lambda: device_bytes() == {ALICE.uid: 2 * MIB, BOB.uid: 4 * MIB})
    assert bob.read(reader["handle"], 100) == sample(2 * MIB)[:100].tobytes()

    alice.call("write", name="x", offset=MIB, data=bytes(KIB))
    with refused("CHANGED"):
        bob.read(reader["handle"], 100)
    assert device_bytes() == {ALICE.uid: 2 * MIB, BOB.uid: 3 * MIB}


@pytest.mark.root
def test_a_batch_that_may_write_a_vector_but_not_read_it_changes_nothing(start_daemon):
    alice, bob = start_daemon().connect_as(ALICE, BOB)
    alice.put("x", sample(1000), mode=0o602)
    theirs = ALICE.name("x")
    with refused("DENIED"):
        bob.batch(write(theirs, 0, ONES), program("sum(x)", x=theirs), atomic=True)
    assert_same(alice.get("x"), sample(1000))


def test_a_read_may_come_while_an_answered_write_still_hands_over_old_bytes(client):
    buffer, memory = client.lend(4 * KIB)
    client.call("create", name="x", dtype="u8", shape=[96 * MIB])
    for n in range(5):
        handle = open_reader(client, "x", size=32 * MIB)["handle"]
        client.call("eval", program="x[:] = n", bindings={"n": n + 1})
        client.call("read", handle=handle, offset=0, size=4 * KIB, buffer=buffer)
        assert bytes(memory[: 4 * KIB]) == bytes([n]) * 4 * KIB
        client.call("release", lease=handle)

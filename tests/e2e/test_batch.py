"""Plain and atomic batches."""

import numpy as np
import pytest

from harness import assert_same, refused, sample, to_wire


def put(name, array, **params):
    return "put", {"name": name, **to_wire(array), **params}


def append(name, array):
    return "append", {"name": name, **to_wire(array)}


@pytest.mark.parametrize("atomic", [False, True])
def test_an_empty_batch_succeeds(client, atomic):
    assert client.batch(atomic=atomic) == []


def test_a_batch_gives_a_result_for_each_request(client):
    results = client.batch(
        put("x", np.arange(4)),
        ("eval", {"program": "y = x * 2; sum(y)"}),
        ("get", {"name": "y"}),
        ("rm", {"name": "x"}),
        ("ls", {}),
    )
    assert client.fetch(results[1]["values"][0]) == 12
    assert_same(client.fetch(results[2]), np.arange(4) * 2)
    assert [info["name"] for info in results[4]["vectors"]] == ["y"]


def test_a_plain_batch_stops_at_the_first_error_and_keeps_what_came_before(client):
    with refused("NOT_FOUND", "absent") as caught:
        client.batch(put("a", sample(1)), ("rm", {"name": "absent"}), put("b", sample(1)))
    assert caught.value.reply["index"] == 1
    assert caught.value.reply["results"] == client.ls()
    assert client.names() == ["a"]


def test_one_reply_never_holds_more_inline_data_than_the_limit(client):
    value = sample(3 << 20)
    client.put("x", value)
    gets = client.batch(*[("get", {"name": "x"})] * 3)
    values = client.call("eval", program="x, x + 0")["values"]
    for reply in (gets, values):
        assert sum(len(part.get("data", b"")) for part in reply) <= 4 << 20
        for part in reply:
            assert_same(client.fetch(part), value)


def test_each_request_of_an_atomic_batch_sees_those_before_it(client):
    client.put("a", sample(3, seed=1))
    client.put("b", sample(4, seed=2))
    client.put("gone", sample(1))
    client.batch(
        ("mv", {"name": "a", "to": "spare"}),
        ("mv", {"name": "b", "to": "a", "replace": False}),
        ("mv", {"name": "spare", "to": "b"}),
        ("rm", {"name": "gone"}),
        ("create", {"name": "gone", "dtype": "i32", "shape": [1]}),
        append("gone", np.array([1, 2], "i4")),
        append("gone", np.arange(3, 1000, dtype="i4")),
        ("chmod", {"name": "gone", "mode": 0o644}),
        ("mv", {"name": "gone", "to": "new"}),
        put("brief", sample(5), if_version=0),
        ("rm", {"name": "brief"}),
        atomic=True,
    )
    assert client.names() == ["a", "b", "new"]
    assert_same(client.get("a"), sample(4, seed=2))
    assert_same(client.get("b"), sample(3, seed=1))
    assert_same(client.get("new"), np.arange(1000, dtype="i4"))
    assert client.call("stat", name="new")["mode"] == 0o644


FAILURES = {
    "NOT_FOUND": ("rm", {"name": "c"}),
    "VERSION": put("a", sample(1), if_version=0),
    "TYPE": append("b", sample(1, "f32")),
    "EXISTS": ("create", {"name": "new", "dtype": "u8", "shape": [1]}),
    "INVALID": ("put", {"name": "a"}),
    "NO_MEMORY": ("create", {"name": "huge", "dtype": "u8", "shape": [1 << 50]}),
}


@pytest.mark.parametrize("error", FAILURES)
def test_an_atomic_batch_that_fails_changes_nothing(client, error):
    for name in "abc":
        client.put(name, sample(4))
    client.call("reserve", name="b", capacity=100)
    before = client.ls()
    changes = [
        put("a", sample(9)),
        append("b", np.full(9, 255, "u1")),
        ("chmod", {"name": "b", "mode": 0o666}),
        ("mv", {"name": "c", "to": "d"}),
        put("new", sample(9)),
    ]
    with refused(error) as caught:
        client.batch(*changes, FAILURES[error], atomic=True)
    assert caught.value.reply["index"] == len(changes)
    assert client.ls() == before
    client.call("resize", name="b", length=13)
    assert_same(client.get("b"), np.pad(sample(4), (0, 9)))


@pytest.mark.parametrize("change", ["eval", "renamed", "append", "window"])
def test_an_atomic_batch_that_runs_again_finds_its_upload_as_it_was(start_daemon, change):
    client = start_daemon("--device-limit", "256M", backend="cpu").connect()
    rows, more = np.arange(1_200_000), np.arange(-1000, 0)
    doubling = "eval", {"program": "x[:] *= 2"}
    slides = [("append", {"name": "x", "keep": len(rows), **to_wire(more)})] * 200
    name, changes, expected = {
        "eval": ("x", [doubling], rows * 2),
        "renamed": ("old", [("mv", {"name": "old", "to": "x"}), doubling], rows * 2),
        "append": ("x", [append("x", more)], np.append(rows, more)),
        "window": ("x", slides, np.append(rows, np.tile(more, 200))[-len(rows) :]),
    }[change]
    upload = client.upload(rows.tobytes())
    first = "put", {"name": name, "dtype": "i64", "shape": [len(rows)], "upload": upload}
    before = "eval", {"program": f"head = {name}[:2] + 0"}

    # The last request fits only once `log` has given up its spare capacity.
    client.call("create", name="log", dtype="u8", shape=[160 << 20])
    capacity = client.append("log", np.zeros(1, "u1"))["capacity"]
    last = "create", {"name": "large", "dtype": "u8", "shape": [38 << 20]}
    client.batch(first, before, *changes, last, atomic=True)
    assert client.call("stat", name="log")["capacity"] < capacity
    assert_same(client.get("x"), expected)
    assert client.get("head").tolist() == [0, 1]


def test_an_atomic_batch_takes_every_kind_of_source(client):
    buffer, memory = client.lend(4096)
    memory[:4096] = sample(4096)
    upload = client.upload(sample(100, seed=1).tobytes())
    row = {"dtype": "u8", "shape": [100]}
    client.batch(
        ("put", {"name": "x", **row, "buffer": buffer, "buffer_offset": 7}),
        ("append", {"name": "x", **row, "upload": upload}),
        append("x", sample(100, seed=2)),
        atomic=True,
    )
    parts = [sample(4096)[7:107], sample(100, seed=1), sample(100, seed=2)]
    assert_same(client.get("x"), np.concatenate(parts))


@pytest.mark.parametrize(
    ("method", "params", "atomic"),
    [
        ("batch", {"requests": []}, False),
        ("wait", {"name": "x"}, False),
        ("lend", {"size": 1}, False),
        ("map", {"name": "x"}, False),
        ("get", {"name": "x"}, True),
        ("reserve", {"name": "x", "capacity": 8}, True),
    ],
)
def test_a_method_that_a_batch_may_not_hold_is_refused_by_name(client, method, params, atomic):
    info = client.put("x", sample(4))
    with refused({"INVALID", "UNSUPPORTED"}, method):
        client.batch((method, params), atomic=atomic)
    assert client.ls() == [info]


@pytest.mark.parametrize("entry", [1, [], ["ls"], [1, {}], ["ls", []], ["ls", {}, {}]], ids=str)
def test_a_malformed_entry_is_refused(client, entry):
    with refused("INVALID"):
        client.batch(entry)


def test_a_batch_holds_as_many_requests_as_the_limit_and_no_more(client):
    client.put("x", sample(1))
    request = ("chmod", {"name": "x", "mode": 0o640})
    with refused("LIMIT"):
        client.batch(*[request] * 65_537, atomic=True)
    assert len(client.batch(*[request] * 65_536, atomic=True)) == 65_536

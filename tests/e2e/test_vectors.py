"""The methods on named vectors, over the inline road."""

import grp
import os
import pwd

import numpy as np
import pytest

from harness import BACKEND, SCALARS, assert_same, eventually, refused, sample, to_wire

PARTICLE = np.dtype([("pos", "f4", (3,)), ("fit", "f8"), ("alive", "?")], align=True)
HUGE = (1 << 64) - 1


@pytest.mark.parametrize("dtype", SCALARS)
def test_every_type_comes_back_bit_for_bit(client, dtype):
    value = sample((33, 7), dtype)
    info = client.put("x", value)
    assert (info["dtype"], info["shape"], info["bytes"]) == (dtype, [33, 7], value.nbytes)
    assert_same(client.get("x"), value)


@pytest.mark.parametrize(
    "shape", [(), (0,), (1,), (3, 0), (0, 3), (2,) * 8, (2, 0, 1 << 40), (1_500_001,)], ids=str
)
def test_every_shape_comes_back(client, shape):
    client.put("x", sample(shape, "f32"))
    assert_same(client.get("x"), sample(shape, "f32"))
    client.call("create", name="zeros", dtype="f32", shape=shape)
    assert_same(client.get("zeros"), np.zeros(shape, "f4"))


@pytest.mark.parametrize(
    "dtype",
    [
        PARTICLE,
        np.dtype([("a", "u1"), ("b", "f8")]),
        np.dtype([(f"f{n}", "u1") for n in range(256)]),
    ],
    ids=["padded", "packed", "256 fields"],
)
def test_records_come_back(client, dtype):
    client.put("p", sample(9, dtype))
    client.append("p", sample(2, dtype, seed=1))
    assert_same(client.get("p")[:9], sample(9, dtype))
    assert_same(client.get("p")[9:], sample(2, dtype, seed=1))


def field(name="a", dtype="u32", offset=0, **more):
    return {"name": name, "dtype": dtype, "offset": offset, **more}


BAD_TYPES = {
    "unknown": "f128",
    "a number": 4,
    "no fields": {"size": 4, "fields": []},
    "no size": {"fields": [field()]},
    "unknown key": {"size": 4, "fields": [field(colour="red")]},
    "past the end": {"size": 4, "fields": [field(offset=1)]},
    "offset that wraps": {"size": 4, "fields": [field(offset=HUGE - 1)]},
    "shape that overflows": {"size": 4, "fields": [field(shape=[1 << 32, 1 << 32])]},
    "overlap": {"size": 8, "fields": [field(), field("b", offset=3)]},
    "same name": {"size": 8, "fields": [field(), field(offset=4)]},
    "nested": {"size": 4, "fields": [field(dtype={"size": 4, "fields": [field()]})]},
    "too large": {"size": (1 << 20) + 1, "fields": [field()]},
    "257 fields": {"size": 257, "fields": [field(f"f{n}", "u8", n) for n in range(257)]},
}


@pytest.mark.parametrize("dtype", BAD_TYPES.values(), ids=BAD_TYPES)
def test_a_bad_type_is_refused(client, dtype):
    with refused({"INVALID", "RANGE", "LIMIT", "TYPE", "UNSUPPORTED"}):
        client.call("create", name="x", dtype=dtype, shape=[1])
    assert client.names() == []


@pytest.mark.parametrize("shape", [[1] * 9, [-1], [1.0], ["1"], 3], ids=str)
def test_a_bad_shape_is_refused(client, shape):
    with refused({"INVALID", "LIMIT", "RANGE"}, "shape|dimensions"):
        client.call("create", name="x", dtype="u8", shape=shape)


def test_a_size_that_overflows_is_a_range_error(client):
    client.put("x", sample((2, 4), "f32"))
    for method, params in [
        ("create", {"name": "y", "dtype": "u8", "shape": [1 << 32, 1 << 32]}),
        ("create", {"name": "y", "dtype": "f64", "shape": [1 << 61]}),
        ("create", {"name": "y", "dtype": "f64", "shape": [1], "capacity": 1 << 61}),
        ("put", {"name": "x", "dtype": "u8", "shape": [1 << 63, 2], "data": b""}),
        ("get", {"name": "x", "offset": HUGE - 3, "size": 8}),
        ("get", {"name": "x", "offset": 8, "size": HUGE - 3}),
        ("write", {"name": "x", "offset": HUGE - 3, "data": bytes(8)}),
        ("reserve", {"name": "x", "capacity": 1 << 60}),
        ("resize", {"name": "x", "length": 1 << 60}),
    ]:
        with refused("RANGE"):
            client.call(method, **params)
    assert_same(client.get("x"), sample((2, 4), "f32"))


@pytest.mark.parametrize(
    "name", ["a b", "a/b/../c", "é漢🐇", "x~", "-", "%s%n", "'\"\\", "n" * 255, "é" * 127 + "e"]
)
def test_a_name_is_kept_as_given(client, name):
    assert client.put(name, sample(1))["name"] == name
    assert client.names() == [name]
    assert client.call("stat", name=f"~{os.geteuid()}/{name}")["bytes"] == 1


@pytest.mark.parametrize(
    "name",
    [
        "",
        "a\0b",
        "a\nb",
        "\x1b[0m",
        "\x7f",
        "\x85",
        "n" * 256,
        "é" * 128,
        "~",
        "~0",
        "~0/",
        "~/x",
        "~0/~x",
    ],
)
def test_a_bad_name_is_refused(client, name):
    client.put("x", sample(1))
    with refused({"INVALID", "LIMIT"}):
        client.put(name, sample(1))
    with refused({"INVALID", "LIMIT"}):
        client.call("mv", name="x", to=name)
    assert client.names() == ["x"]


@pytest.mark.parametrize("name", [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xe6\xbc"])
def test_a_name_must_be_utf8(client, name):
    client.socket.sendall(
        b"\x94\x00\x01\xa4stat\x91\x81\xa4name" + bytes([0xA0 + len(name)]) + name
    )
    assert client.receive_message()[2]["name"] == "INVALID"


def test_info_describes_a_new_vector(client):
    info = client.call("create", name="x", dtype="i16", shape=[5, 2], capacity=9)
    assert client.ls() == [info] == [client.call("stat", name="x")]
    assert info.pop("version") > 0
    assert info.pop("capacity") >= 9
    assert info == {
        "name": "x",
        "dtype": "i16",
        "shape": [5, 2],
        "bytes": 20,
        "owner": pwd.getpwuid(os.geteuid()).pw_name,
        "uid": os.geteuid(),
        "group": grp.getgrgid(os.getegid()).gr_name,
        "gid": os.getegid(),
        "mode": 0o600,
        "state": "ok",
        "mappings": 0,
    }


@pytest.mark.parametrize("size", [100, 100_000, 10_000_000])
def test_new_memory_reads_as_zero_even_where_another_vector_was(client, size):
    client.put("old", np.full(size, 255, "u1"))
    client.call("rm", name="old")
    client.call("create", name="new", dtype="u8", shape=[size])
    assert not client.get("new").any()


def test_create_replaces_only_the_version_that_it_names(client):
    version = client.put("x", sample(4))["version"]
    with refused("EXISTS", "x"):
        client.call("create", name="x", dtype="f32", shape=[2])
    assert_same(client.get("x"), sample(4))
    client.call("create", name="x", dtype="f32", shape=[2], if_version=version)
    assert_same(client.get("x"), np.zeros(2, "f4"))


def test_a_refused_put_leaves_the_old_value(client):
    info = client.put("x", sample(4))
    upload = client.upload(bytes(8))
    for source in ({}, {"data": bytes(7)}, {"data": bytes(9)}, {"data": "12345678"}):
        with refused({"INVALID", "RANGE"}):
            client.call("put", name="x", dtype="f32", shape=[2], **source)
    with refused("INVALID"):
        client.call("put", name="x", dtype="f32", shape=[2], data=bytes(8), upload=upload)
    assert client.ls() == [info]
    assert_same(client.get("x"), sample(4))


def test_get_reads_a_range_of_bytes(client):
    data = sample(10, "f32").tobytes()
    client.put("x", sample(10, "f32"))
    for offset, size in [(0, 40), (3, 5), (39, 1), (40, 0), (7, None), (40, None)]:
        result = client.call("get", name="x", offset=offset, size=size)
        assert result["data"] == data[offset:][:size]
        assert (result["size"], result["bytes"]) == (len(result["data"]), 40)
    for offset, size in [(0, 41), (41, None), (41, 0), (40, 1)]:
        with refused("RANGE"):
            client.call("get", name="x", offset=offset, size=size)


def test_write_changes_its_range_and_nothing_else(client):
    expected = sample(100_000)
    client.put("x", expected)
    client.put("neighbour", sample(100))
    for seed, (offset, size) in enumerate([(0, 1), (99_999, 1), (3, 70_001), (100_000, 0)]):
        expected[offset : offset + size] = sample(size, seed=seed + 1)
        client.call("write", name="x", offset=offset, data=sample(size, seed=seed + 1).tobytes())
    with refused("RANGE"):
        client.call("write", name="x", offset=99_999, data=b"ab")
    assert_same(client.get("x"), expected)
    assert_same(client.get("neighbour"), sample(100))


def test_append_adds_rows_or_one_row_and_makes_the_vector(client):
    rows = sample((6, 3), "i32")
    client.append("x", rows[:2])
    client.append("x", rows[2])
    client.append("x", rows[:0])
    assert client.append("x", rows[3:])["shape"] == [6, 3]
    assert_same(client.get("x"), rows)


def test_append_grows_the_capacity_geometrically(client):
    rows = sample((1000, 1024))
    infos = client.pipeline(("append", {"name": "x", **to_wire(row[None])}) for row in rows)
    assert len({info["capacity"] for info in infos}) < 25
    assert_same(client.get("x"), rows)


def test_append_refuses_rows_that_do_not_fit(client):
    client.put("x", sample((2, 3), "f32"))
    client.put("scalar", np.float32(1))
    for rows in (sample((1, 3), "f64"), sample((1, 4), "f32"), sample(2, "f32"), np.float32(1)):
        with refused("TYPE"):
            client.append("x", rows)
    with refused("TYPE"):
        client.append("scalar", np.float32(1))
    assert_same(client.get("x"), sample((2, 3), "f32"))


def test_reserve_makes_room_and_keeps_the_value_and_version(client):
    version = client.put("x", sample(10, "f64"))["version"]
    info = client.call("reserve", name="x", capacity=100_000)
    assert (info["version"], info["shape"]) == (version, [10])
    assert info["capacity"] >= 100_000
    assert client.call("reserve", name="x", capacity=1)["capacity"] == info["capacity"]
    assert_same(client.get("x"), sample(10, "f64"))
    assert client.append("x", sample(99_990, "f64"))["capacity"] == info["capacity"]


@pytest.mark.parametrize("length", [10, 100_000])
def test_rows_that_resize_adds_are_zero_even_after_it_shrank(client, length):
    client.put("x", np.ones((10, 2), "i4"))
    assert client.call("resize", name="x", length=3)["shape"] == [3, 2]
    client.call("resize", name="x", length=length)
    assert_same(client.get("x"), np.pad(np.ones((3, 2), "i4"), [(0, length - 3), (0, 0)]))


def test_mv_renames_and_replaces_unless_told_not_to(client):
    client.put("a", sample(4, seed=1))
    client.put("b", sample(5, seed=2))
    with refused("EXISTS", "b"):
        client.call("mv", name="a", to="b", replace=False)
    assert client.call("mv", name="a", to="b")["name"] == "b"
    client.call("mv", name="b", to="c", replace=False)
    client.call("mv", name="c", to="c")
    assert client.names() == ["c"]
    assert_same(client.get("c"), sample(4, seed=1))


def test_chmod_and_chgrp_keep_the_version_and_replacing_keeps_the_mode(client):
    version = client.put("x", sample(4))["version"]
    assert client.call("chmod", name="x", mode=0o640)["version"] == version
    for group in (os.getegid(), grp.getgrgid(os.getegid()).gr_name):
        assert client.call("chgrp", name="x", group=group)["version"] == version
    assert client.put("x", sample(5))["mode"] == 0o640
    client.eval("x = x + 1")
    assert client.call("stat", name="x")["mode"] == 0o640
    with refused("INVALID", "mode"):
        client.call("chmod", name="x", mode=0o700)
    with refused("NOT_FOUND", "no-such-group"):
        client.call("chgrp", name="x", group="no-such-group")
    with refused("NOT_FOUND", "no-such-user"):
        client.call("stat", name="~no-such-user/x")


ON_A_NAME = {
    "stat": {},
    "get": {},
    "write": {"data": b"a"},
    "reserve": {"capacity": 9},
    "resize": {"length": 9},
    "rm": {},
    "mv": {"to": "y"},
    "chmod": {"mode": 0o644},
    "chgrp": {"group": os.getegid()},
    "map": {},
}
MAKING_A_NAME = {
    "create": {"dtype": "u8", "shape": [1]},
    "put": to_wire(sample(1)),
    "append": to_wire(sample(1)),
}


@pytest.mark.parametrize("method", ON_A_NAME)
def test_a_missing_vector_is_named(client, method):
    with refused("NOT_FOUND", "absent"):
        client.call(method, name="absent", **ON_A_NAME[method])


@pytest.mark.parametrize("method", ON_A_NAME | MAKING_A_NAME)
def test_if_version_guards_every_method(client, method):
    params = (ON_A_NAME | MAKING_A_NAME)[method]
    stale = client.put("x", sample(4))["version"]
    info = client.put("x", sample(4))
    for wrong in (0, stale, info["version"] + 1):
        with refused({"VERSION", "EXISTS"} if method == "create" else "VERSION"):
            client.call(method, name="x", if_version=wrong, **params)
    assert client.ls() == [info]
    client.call(method, name="x", if_version=info["version"], **params)


@pytest.mark.parametrize("method", MAKING_A_NAME)
def test_only_version_0_holds_for_an_absent_name(client, method):
    with refused("VERSION"):
        client.call(method, name="x", if_version=1, **MAKING_A_NAME[method])
    client.call(method, name="x", if_version=0, **MAKING_A_NAME[method])


def test_if_version_guards_what_a_program_reads_and_assigns(client):
    version = client.put("x", np.int32(1))["version"]
    for guard in ({"x": version + 1}, {"x": 0}, {"y": version}):
        with refused("VERSION"):
            client.call("eval", program="y = x + 1", if_version=guard)
    result = client.call("eval", program="y = x + 1", if_version={"x": version, "y": 0})
    assert result["versions"] == {"y": client.call("stat", name="y")["version"]}


def test_every_change_of_value_has_a_later_version(client):
    versions = [client.put("x", sample(4))["version"]]
    client.call("rm", name="x")
    versions += [
        client.put("x", sample(4))["version"],
        client.put("other", sample(4))["version"],
        client.append("x", sample(1))["version"],
        client.call("write", name="x", data=b"a")["version"],
        client.call("resize", name="x", length=2)["version"],
        client.call("eval", program="x = x + 1")["versions"]["x"],
    ]
    assert versions == sorted(set(versions))


def test_ls_pages_through_a_prefix_in_byte_order(client):
    names = ["a", "a/1", "a/10", "a/2", "aZ", "aa", "aé", "b", "B"]
    for name in names:
        client.put(name, sample(1))
    assert client.names() == sorted(names, key=str.encode)
    assert client.names("a/") == ["a/1", "a/10", "a/2"]
    assert client.names("c") == []

    def page(**params):
        result = client.call("ls", prefix="a/", limit=2, **params)
        return [info["name"] for info in result["vectors"]], result["more"]

    assert page() == page(after="B") == (["a/1", "a/10"], True)
    assert page(after="a/1") == (["a/10", "a/2"], False)
    assert page(after="a/11") == (["a/2"], False)
    with refused({"INVALID", "LIMIT"}, "limit"):
        client.call("ls", limit=10_001)


def start_waiting(daemon, **params):
    """A connection whose `wait` the daemon has read."""
    waiter = daemon.connect()
    waiter.send("wait", **params)
    eventually(lambda: waiter.is_read)
    return waiter


WAKERS = {
    "put": ("put", {"name": "x", **to_wire(sample(1))}),
    "append": ("append", {"name": "x", **to_wire(sample(1))}),
    "write": ("write", {"name": "x", "data": b"a"}),
    "resize": ("resize", {"name": "x", "length": 9}),
    "eval": ("eval", {"program": "x = x + 1"}),
    "mv": ("mv", {"name": "older", "to": "x"}),
}


@pytest.mark.parametrize(("method", "params"), WAKERS.values(), ids=WAKERS)
def test_wait_answers_every_waiter_at_the_next_version(daemon, client, method, params):
    client.put("older", sample(4))
    version = client.put("x", sample(4))["version"]
    waiters = [start_waiting(daemon, name="x"), start_waiting(daemon, name="x", version=version)]
    client.call("chmod", name="x", mode=0o640)
    client.put("other", sample(1))
    client.call(method, **params)
    assert [waiter.receive() for waiter in waiters] == [client.call("stat", name="x")] * 2


def test_wait_answers_at_once_for_a_version_that_has_passed(client):
    info = client.put("x", sample(4))
    assert client.call("wait", name="x", version=info["version"] - 1, timeout_ms=0) == info


def test_wait_outlasts_a_removal_and_holds_up_later_requests(daemon, client):
    client.put("x", sample(4))
    waiter = start_waiting(daemon, name="x", timeout_ms=HUGE)
    waiter.send("get", name="x")
    client.call("rm", name="x")
    client.put("x", sample(5))
    assert waiter.receive()["shape"] == [5]
    assert_same(waiter.fetch(waiter.receive()), sample(5))


def test_wait_times_out_and_a_waiter_may_leave(daemon, client):
    with refused("TIMEOUT"):
        client.call("wait", name="x", timeout_ms=20)
    start_waiting(daemon, name="x").close()
    eventually(lambda: client.stats()["clients"] == 1)
    client.put("x", sample(1))


def test_a_vector_larger_than_the_card_is_refused_and_the_next_request_works(client):
    size = client.stats()["device"]["total_bytes"] + 1
    with refused("NO_MEMORY"):
        client.call("create", name="x", dtype="u8", shape=[size])
    with refused("NO_MEMORY"):
        client.call("upload", size=size)
    assert client.eval("sort(a)", a=np.array([3, 1, 2])).tolist() == [1, 2, 3]


def test_a_full_device_evicts_nothing_and_removal_makes_room(start_daemon):
    client = start_daemon("--device-limit", "32M").connect()
    client.put("a", sample(20 << 20))
    for method, params in [
        ("create", {"name": "b", "dtype": "u8", "shape": [20 << 20]}),
        ("eval", {"program": "a = a + 1"}),
        ("reserve", {"name": "a", "capacity": 40 << 20}),
    ]:
        with refused("NO_MEMORY"):
            client.call(method, **params)
    assert_same(client.get("a"), sample(20 << 20))
    client.call("rm", name="a")
    client.call("create", name="b", dtype="u8", shape=[30 << 20])
    assert client.stats()["device"]["reserved_bytes"] <= 32 << 20


def test_freed_memory_goes_back_to_the_driver_when_idle(start_daemon):
    client = start_daemon().connect()
    client.call("create", name="x", dtype="u8", shape=[256 << 20])
    assert client.stats()["device"]["reserved_bytes"] >= 256 << 20
    client.call("rm", name="x")
    eventually(lambda: client.stats()["device"]["reserved_bytes"] < 256 << 20)


@pytest.mark.skipif(BACKEND != "cpu", reason="only the cpu backend maps without the driver")
def test_writes_through_a_mapping_show_after_commit(client):
    client.put("x", sample(100))
    client.call("reserve", name="x", capacity=200)
    mapped = client.call("map", name="x")
    memory = client.take_memory(mapped["allocation_bytes"])
    assert_same(memory[:100], sample(100))
    assert not memory[100:].any()
    assert client.call("stat", name="x")["mappings"] == 1

    memory[:150] = sample(150, seed=1)
    info = client.call("commit", name="x", allocation=mapped["allocation"], length=150)
    assert info["version"] > mapped["version"]
    assert_same(client.get("x"), sample(150, seed=1))
    with refused("RANGE"):
        client.call("commit", name="x", allocation=mapped["allocation"], length=1 << 40)

    client.put("x", sample(100, seed=2))
    with refused("CHANGED"):
        client.call("commit", name="x", allocation=mapped["allocation"])
    client.call("release", lease=mapped["mapping"])
    client.put("y", sample(100, seed=3))
    assert_same(memory[:150], sample(150, seed=1))

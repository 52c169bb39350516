"""map_prefix on the wire: what a pack holds, who may map it, and what becomes of its members."""

import contextlib
import itertools
import os

import numpy as np
import pytest

from harness import (
    BACKEND,
    DaemonError,
    User,
    assert_same,
    eventually,
    refused,
    sample,
    scenarios,
    to_wire,
)
from harness.hooks import Hook

MIB = 1 << 20
ALICE, BOB = User(61001, 61001), User(61002, 61002)
MODEL = {
    "m/bias": sample(7, "f32"),
    "m/empty": np.zeros((0, 3), "f4"),
    "m/large": sample(75_000, "u64"),
    "m/records": sample(3, [("pos", "f4", (3,)), ("fit", "f8")]),
    "m/scalar": np.array(2.5),
}
LIMIT = ("--device-limit", "16M")  # Then a vector of over 512 KiB is large.


class Pack:
    """A reply to `map_prefix`. It has the `memory` only where that needs no driver."""

    def __init__(self, client, prefix="m/", **params):
        self.client, self.reply = client, client.call("map_prefix", prefix=prefix, **params)
        self.infos = {info["name"]: info for info in self.reply["vectors"]}
        self.allocation = self.reply.get("allocation")
        self.memory = None
        if self.allocation and BACKEND == "cpu":
            self.memory = client.take_memory(self.reply["allocation_bytes"])
        elif self.allocation:
            os.close(client.fds.pop())

    def bytes_of(self, name):
        return self.memory[self.infos[name]["offset"] :][: self.infos[name]["bytes"]]

    def check(self, values):
        """It holds just these, and zeros."""
        packed = [name for name, info in self.infos.items() if "offset" in info]
        assert packed == sorted(values)
        assert all(self.infos[name]["offset"] % 256 == 0 for name in packed)
        if self.memory is not None:
            expected = np.zeros_like(self.memory)
            for name, value in values.items():
                data = np.frombuffer(value.tobytes(), "u1")
                expected[self.infos[name]["offset"] :][: data.size] = data
            assert np.array_equal(self.memory, expected)

    def commit(self, name, **params):
        offset = self.infos[name]["offset"]
        return self.client.call(
            "commit", name=name, allocation=self.allocation, offset=offset, **params
        )

    def unmap(self):
        self.client.call("release", lease=self.reply["mapping"])


def put_all(client, values=MODEL, **params):
    for name, value in values.items():
        client.put(name, value, **params)


def check_all(client, values=MODEL):
    for name, value in values.items():
        assert_same(client.get(name), value)


def use_of(client, uid=None):
    uid = os.geteuid() if uid is None else uid
    return next(user for user in client.stats()["users"] if user["uid"] == uid)


def without(name):
    return {key: value for key, value in MODEL.items() if key != name}


def test_a_pack_holds_the_prefix_and_zeros_and_is_made_once(start_daemon):
    daemon = start_daemon(*LIMIT)
    client = daemon.connect()
    put_all(client)
    client.put("m", sample(10))
    client.put("n/other", sample(10))
    first = Pack(client)
    first.unmap()
    put_all(client)
    # The next pack is made of the very memory that this leaves.
    size = first.reply["allocation_bytes"]
    client.put("secret", np.full(size, 0xFF, "u1"))
    client.call("rm", name="secret")
    versions = {info["name"]: info["version"] for info in client.ls()}

    pack = Pack(client)
    pack.check(MODEL)
    check_all(client)
    assert {info["name"]: info["version"] for info in client.ls()} == versions
    assert Pack(daemon.connect()).allocation == pack.allocation
    assert [info["mappings"] for info in client.ls("m/")] == [2] * len(MODEL)

    daemon.kill()
    client = daemon.connect()
    check_all(client)
    assert Pack(client).allocation == pack.allocation


def test_a_prefix_that_cannot_be_mapped_says_why(client):
    put_all(client)
    with refused("NOT_FOUND", "starts with 'x/'"):
        Pack(client, "x/")
    with refused("INVALID", "one name space"):
        Pack(client, "~")
    with refused("INVALID", "may not hold"):
        client.batch(("map_prefix", {"prefix": "m/"}))


@pytest.mark.skipif(BACKEND != "cpu", reason="only the cpu backend maps without the driver")
def test_writes_show_on_both_sides_and_a_commit_finds_only_its_own_memory(client):
    put_all(client)
    client.call("create", name="m/room", dtype="u64", shape=[1], capacity=1000)
    pack = Pack(client, writable=True)

    client.eval("x[:] = 3", x="m/bias")
    assert pack.bytes_of("m/bias").view("f4").tolist() == [3] * 7
    pack.memory[pack.infos["m/room"]["offset"] :][:8000].view("u8")[:] = range(1000)
    assert pack.commit("m/room", length=1000)["version"] > pack.infos["m/room"]["version"]
    assert_same(client.get("m/room"), np.arange(1000, dtype="u8"))
    assert_same(client.get("m/scalar"), MODEL["m/scalar"])

    client.call("mv", name="m/room", to="m/bias")
    with refused("CHANGED"):
        pack.commit("m/bias")


CHANGES = {
    "replaced": (lambda c: c.put("m/bias", sample(9, "f32")), {"m/bias": sample(9, "f32")}),
    "removed": (lambda c: c.call("rm", name="m/bias"), {}),
    "renamed": (lambda c: c.call("mv", name="m/bias", to="elsewhere"), {}),
    "grown": (
        lambda c: c.append("m/bias", sample(100, "f32")),
        {"m/bias": np.append(MODEL["m/bias"], sample(100, "f32"))},
    ),
    "slid": (
        lambda c: c.append("m/bias", sample(2, "f32"), keep=7),
        {"m/bias": np.append(MODEL["m/bias"][2:], sample(2, "f32"))},
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("restarts", [False, True], ids=["", "restarted"])
def test_a_member_that_leaves_stays_for_old_mappers_and_no_new_one_sees_it(
    start_daemon, change, restarts
):
    daemon = start_daemon(*LIMIT)
    client = daemon.connect()
    put_all(client)
    old, (run, now) = Pack(client), CHANGES[change]
    run(client)
    if restarts:
        daemon.kill()
        client = daemon.connect()
    client.put("neighbour", sample(7, "f32", seed=5))

    new = Pack(client)
    assert new.allocation != old.allocation
    new.check(without("m/bias") | now)
    old.check(MODEL)
    check_all(client, without("m/bias") | now)


def test_a_member_that_is_mapped_alone_is_copied_and_then_stays_apart(client):
    put_all(client)
    old = Pack(client)
    alone = client.call("map", name="m/bias")
    assert alone["allocation"] != old.allocation
    if BACKEND == "cpu":
        memory = client.take_memory(alone["allocation_bytes"])
        assert memory[:28].tobytes() == MODEL["m/bias"].tobytes() and not memory[28:].any()

    new = Pack(client)
    new.check(without("m/bias"))
    assert list(new.infos) == sorted(MODEL) and Pack(client).allocation == new.allocation
    client.call("commit", name="m/bias", allocation=alone["allocation"])
    assert "mapping" not in client.call("map_prefix", prefix="m/bias")

    client.call("release", lease=alone["mapping"])
    Pack(client).check(MODEL)


@pytest.mark.parametrize("end", ["unmap", "close", "restart"])
def test_nothing_is_copied_out_from_under_a_writer(start_daemon, end):
    daemon = start_daemon(*LIMIT)
    client, writer = daemon.connect(), daemon.connect()
    put_all(client)
    pack, reader = Pack(writer, writable=True), Pack(client)

    def check_refusals():
        for method, params in [("map", {"name": "m/bias"}), ("map_prefix", {"prefix": "m/b"})]:
            with refused("INVALID", "'m/bias' lies in a pack that is mapped for writing"):
                client.call(method, **params)

    check_refusals()
    assert reader.allocation == pack.allocation
    if end == "unmap":
        pack.unmap()
    elif end == "close":
        writer.close()
        eventually(lambda: client.stats()["mappings"] == 1)
        check_refusals()
    daemon.kill()
    client = pack.client = daemon.connect()
    if end != "unmap":
        check_refusals()
        pack.commit("m/large")
        client.eval("x = x", x="m/bias")
    assert client.call("map", name="m/bias")["allocation"] != pack.allocation


@pytest.mark.root
def test_mapping_needs_permission_on_every_vector(start_daemon):
    alice, bob = start_daemon().connect_as(ALICE, BOB)
    put_all(alice, mode=0o666)
    shared = Pack(bob, ALICE.name("m/"))
    assert list(shared.infos) == [ALICE.name(name) for name in sorted(MODEL)]
    assert (use_of(bob, ALICE.uid)["mapped"], use_of(bob, BOB.uid)["device_bytes"]) == (1, 0)

    alice.call("chmod", name="m/bias", mode=0o644)
    with refused("DENIED", "write 'm/bias'"):
        Pack(bob, ALICE.name("m/"))
    alice.call("chmod", name="m/bias", mode=0o600)
    with refused("NOT_FOUND"):  # Otherwise a private name could be guessed letter by letter.
        Pack(bob, ALICE.name("m/bi"))
    Pack(bob, ALICE.name("m/")).check({ALICE.name(n): v for n, v in without("m/bias").items()})


@pytest.mark.root
def test_the_map_group_holds_for_a_prefix(start_daemon):
    (alice,) = start_daemon("--map-group", BOB.gid).connect_as(ALICE)
    put_all(alice)
    with refused("DENIED", "only group"):
        Pack(alice)


def test_a_model_of_most_of_a_users_limit_is_packed_and_its_gaps_are_paid_for(start_daemon):
    daemon = start_daemon("--user-limit", "10M")
    client, mapper = daemon.connect(), daemon.connect()
    parts = {f"m/{n}": sample(2 * MIB, seed=n) for n in range(4)}
    put_all(client, parts)
    Pack(mapper).check(parts)
    assert use_of(client)["device_bytes"] == 8 * MIB
    client.call("mv", name="m/3", to="last")
    with refused("QUOTA", "needs room to copy"):  # The mapper would keep the old pack too.
        Pack(client)

    mapper.close()
    eventually(lambda: client.stats()["mappings"] == 0)
    for name in ("m/0", "m/1", "m/2"):
        client.call("rm", name=name)
    assert use_of(client)["device_bytes"] == 8 * MIB
    daemon.kill()
    client = daemon.connect()
    assert use_of(client)["device_bytes"] == 8 * MIB
    client.call("rm", name="last")
    assert use_of(client)["device_bytes"] == 0


def test_a_pack_that_a_lost_mapper_holds_makes_room_only_if_all_of_it_moves(start_daemon):
    daemon = start_daemon("--user-limit", "12M")
    client = daemon.connect()
    parts = {"m/bias": sample(16), **{f"m/w{n}": sample(2 * MIB, seed=n) for n in range(4)}}

    def map_and_vanish(prefix):
        with daemon.connect() as mapper:
            mapper.call("map_prefix", prefix=prefix)
        eventually(lambda: client.stats()["mappings"] == 0)

    put_all(client, parts)
    map_and_vanish("m/")
    with refused("QUOTA", "needs room to copy"):
        map_and_vanish("m/w")
    client.put("m/more", sample(16))
    map_and_vanish("m/")
    assert use_of(client)["device_bytes"] <= 10 * MIB


def test_with_no_room_for_a_copy_the_large_vectors_stay_apart(start_daemon):
    client = start_daemon("--device-limit", "64M").connect()
    small = {"m/a": sample(100), "m/b": sample(1000)}
    put_all(client, small | {"m/huge": sample(40 * MIB)})
    pack = Pack(client)
    pack.check(small)
    assert "m/huge" in pack.infos and Pack(client).allocation == pack.allocation

    put_all(client, {f"s/{n:02}": sample(MIB, seed=n) for n in range(14)})
    with refused("NO_MEMORY", "mapping 's/' needs room to copy 14.0 MiB"):
        Pack(client, "s/")
    assert_same(client.get("s/13"), sample(MIB, seed=13))


def test_a_commit_that_makes_names_is_mapped_whole_or_not_at_all(start_hooked):
    daemon, hooks = start_hooked()
    writer, mapper, watcher = daemon.connect(), daemon.connect(), daemon.connect()
    writer.put("m/a", sample(4))
    requests = [("put", {"name": name, **to_wire(sample(8))}) for name in ("m/a", "m/b")]
    with hooks.armed(Hook.HANG_JOB):
        writer.send("batch", requests=requests, atomic=True)
        eventually(lambda: hooks.site)
        mapper.send("map_prefix", prefix="m/")
        eventually(lambda: any(request["state"] == "lock" for request in watcher.ps()))
    writer.receive()
    assert [info["shape"] for info in mapper.receive()["vectors"]] == [[8], [8]]


@pytest.mark.parametrize("alone", ["m/a", "m/z"])
def test_a_vector_that_is_unmapped_meanwhile_stays_apart(start_hooked, alone):
    daemon, hooks = start_hooked()
    mapper, other = daemon.connect(), daemon.connect()
    model = {**MODEL, alone: sample(MIB // 2)}
    for name, value in model.items():
        mapper.put(name, value)
    lease = other.call("map", name=alone)["mapping"]
    os.close(other.fds.pop())

    with hooks.armed(Hook.HANG_JOB):
        mapper.send("map_prefix", prefix="m/")
        eventually(lambda: hooks.site)
        other.call("release", lease=lease)
    infos = mapper.receive()["vectors"]
    os.close(mapper.fds.pop())
    assert [info["name"] for info in infos if "offset" not in info] == [alone]
    for name, value in model.items():
        assert_same(mapper.get(name), value)


def test_a_kill_at_any_step_loses_nothing(start_hooked):
    daemon, hooks = start_hooked(*scenarios.OPTIONS, backend="cpu")
    daemon.restarts, sites = None, set()
    for step in itertools.count(1):
        client = daemon.connect()
        put_all(client)
        scenarios.settle(client)
        pid = client.stats()["pid"]
        with hooks.armed(Hook.KILL, step), contextlib.suppress(ConnectionError):
            Pack(client)
        if not hooks.site:
            break
        sites.add(hooks.site)
        daemon.await_restart(pid)
        client = daemon.connect()
        check_all(client)
        Pack(client).check(MODEL)
    assert sites >= {"allocated", "stored", "work done", "commit half written", "committed"}


@pytest.mark.parametrize("hook", [Hook.NO_MEMORY, Hook.REFUSE], ids=lambda hook: hook.name)
def test_a_failure_at_any_step_changes_nothing(start_hooked, hook):
    daemon, hooks = start_hooked(*scenarios.OPTIONS, backend="cpu")
    for step in itertools.count(1):
        with daemon.connect() as client:
            put_all(client)
            scenarios.settle(client)
            with hooks.armed(hook, step), contextlib.suppress(DaemonError, ConnectionError):
                Pack(client).unmap()
        with daemon.connect() as client:
            check_all(client)
            Pack(client).check(MODEL)
        if not hooks.site:
            break
    assert step > 5

"""Vectors grow by pieces, without a copy, and give up their spare capacity."""

import contextlib
import itertools
import json
import os

import numpy as np
import pytest

from harness import BACKEND, DaemonError, assert_same, refused, scenarios, to_wire
from harness.hooks import Hook
from harness.users import User

ALICE, BOB = User(61001, 61001), User(61002, 61002)

# The cpu backend's pages are 512 times smaller than a GPU's, so its vectors can be smaller too.
UNIT = 1 << 20 if BACKEND == "cuda" else 32 << 10
LIMIT = ("--device-limit", 1024 * UNIT)


def rows(first, end):
    """Rows of one unit, in which no two words are equal."""
    return np.arange(first * UNIT // 4, end * UNIT // 4, dtype="u4").reshape(-1, UNIT // 4)


def create(client, name, n_rows, **params):
    return client.call("create", name=name, dtype="u32", shape=[n_rows, UNIT // 4], **params)


def append(client, first, end, name="x"):
    return client.append(name, rows(first, end))


def used(client):
    return client.stats()["device"]["used_bytes"] / UNIT


def assert_counts_up(client, n_rows, name="x"):
    assert client.call("stat", name=name)["shape"][0] == n_rows
    assert not client.eval(f"any(x.reshape(-1) != arange({n_rows * UNIT // 4}))", x=name)


@pytest.mark.parametrize("limit", ["--device-limit", "--user-limit"])
def test_appends_fill_the_limit_and_survive_a_kill(start_daemon, limit):
    daemon = start_daemon(limit, 1024 * UNIT)
    client = daemon.connect()
    capacities = {append(client, n, n + 4)["capacity"] for n in range(0, 1024, 4)}
    assert len(capacities) < 45
    with refused({"NO_MEMORY", "QUOTA"}):
        append(client, 0, 1)
    client.call("resize", name="x", length=1024)
    listing = client.ls()

    daemon.kill()
    client = daemon.connect()
    assert client.ls() == listing
    for first in range(0, 1024, 256):
        found = client.call("get", name="x", offset=first * UNIT, size=256 * UNIT)
        assert client.read(found["handle"], 256 * UNIT) == rows(first, first + 256).tobytes()
        client.call("release", lease=found["handle"])
    client.call("rm", name="x")
    create(client, "y", 1024)


def test_growth_runs_no_job_but_that_of_the_new_rows_and_keeps_an_eighth_spare(start_hooked):
    daemon, hooks = start_hooked(*LIMIT)
    client = daemon.connect()
    client.put("x", rows(0, 320))
    with hooks.armed(Hook.FAIL_LATE, 2):
        assert append(client, 320, 321)["capacity"] == 360
    assert not hooks.site
    assert used(client) == 360
    assert_counts_up(client, 321)


def test_a_reader_keeps_its_version_while_the_vector_grows(start_daemon):
    client = start_daemon(*LIMIT).connect()
    client.put("x", rows(0, 40))
    reader = client.call("get", name="x", max_inline=0)
    append(client, 40, 100)
    client.call("write", name="x", offset=39 * UNIT, data=bytes(2 * UNIT))
    client.call("rm", name="x")
    assert_same(client.fetch(reader), rows(0, 40))
    assert used(client) == 0


@pytest.mark.root
def test_spare_capacity_goes_to_another_user_who_needs_it(start_daemon):
    daemon = start_daemon(*LIMIT)
    alice, bob = daemon.connect_as(ALICE, BOB)
    alice.put("x", rows(0, 320))
    version = append(alice, 320, 322)["version"]
    daemon.kill()  # The catalog must say what is spare.
    alice, bob = daemon.connect_as(ALICE, BOB)
    reader = alice.call("get", name="x", max_inline=0)

    with refused("NO_MEMORY"):
        create(bob, "y", 704)
    assert alice.call("stat", name="x")["capacity"] == 360, "it was given up for nothing"
    create(bob, "y", 702)
    info = alice.call("stat", name="x")
    assert (info["capacity"], info["version"]) == (322, version)
    assert_same(alice.fetch(reader), rows(0, 322))
    bob.call("rm", name="y")
    daemon.kill()
    assert_counts_up(daemon.connect_as(ALICE)[0], 322)


@pytest.mark.parametrize("limit", ["--device-limit", "--user-limit"])
def test_spare_capacity_goes_to_many_small_vectors(start_daemon, limit):
    client = start_daemon(limit, 1024 * UNIT).connect()
    client.put("x", rows(0, 320))
    append(client, 320, 336)
    for n in range((1024 - 336) // 4):
        create(client, f"small{n}", 4)
    assert client.call("stat", name="x")["capacity"] == 336


@pytest.mark.parametrize("kind", ["batch", "eval"])
def test_spare_capacity_goes_to_a_request_whose_second_block_needs_it(start_daemon, kind):
    client = start_daemon(*LIMIT).connect()
    client.put("x", rows(0, 640))
    append(client, 640, 641)
    append(client, 641, 676)
    sizes = {"a": 240 * UNIT, "b": 36 * UNIT}
    if kind == "batch":
        creates = [("create", {"name": n, "dtype": "u8", "shape": [s]}) for n, s in sizes.items()]
        client.batch(*creates, atomic=True)
    else:
        client.eval("; ".join(f"{name} = zeros({size}, u8)" for name, size in sizes.items()))
    assert client.names() == ["a", "b", "x"]
    assert client.call("stat", name="x")["capacity"] == 676


def test_giving_up_spare_capacity_changes_nothing_else(start_daemon, tmp_path):
    daemon = start_daemon(*LIMIT)
    client = daemon.connect()
    client.put("x", rows(0, 40))
    append(client, 40, 41)
    client.call("write", name="x", data=bytes(4))
    (before,) = json.loads(daemon.gpuctl("ls", "--json").stdout)
    client.call("release", lease=client.call("upload", size=982 * UNIT)["upload"])
    (after,) = json.loads(daemon.gpuctl("ls", "--json").stdout)
    assert after == before | {"capacity": after["capacity"]} != before
    daemon.gpuctl("save", tmp_path / "store.safetensors")


def test_capacity_that_was_asked_for_is_not_given_up(start_daemon):
    client = start_daemon(*LIMIT).connect()
    client.put("x", rows(0, 320))
    append(client, 320, 322)
    client.call("reserve", name="x", capacity=350)
    with refused("NO_MEMORY"):
        create(client, "y", 676)
    create(client, "y", 674)
    assert client.call("stat", name="x")["capacity"] == 350


@pytest.mark.parametrize("n_bytes", [0, 1000, 4 * UNIT, 100 * UNIT + 1000])
@pytest.mark.parametrize("n_reserved", [0, 80 * UNIT])
def test_an_upload_needs_no_room_for_its_rows_twice(start_daemon, n_bytes, n_reserved):
    daemon = start_daemon(*LIMIT)
    client = daemon.connect()
    value = rows(0, 701).view("u1").ravel()[: n_bytes + 600 * UNIT]
    client.put("x", value[:n_bytes])
    client.call("reserve", name="x", capacity=n_bytes + n_reserved)
    client.append("x", value[n_bytes:])
    assert_same(client.get("x"), value)
    daemon.kill()
    assert_same(daemon.connect().get("x"), value)


def test_an_upload_that_a_handle_reads_does_not_join_the_vector(start_daemon):
    client = start_daemon(*LIMIT).connect()
    value = rows(0, 600).view("u1").ravel()
    client.put("x", np.zeros(100 * UNIT + 1000, "u1"))
    upload = {"dtype": "u8", "shape": [value.size], "upload": client.upload(value.tobytes())}
    (held,) = client.call("eval", program="u", bindings={"u": upload})["values"]
    with refused("NO_MEMORY"):
        client.call("append", name="x", **upload)
    assert client.read(held["handle"], value.size) == value.tobytes()


@pytest.mark.once
@pytest.mark.skipif(BACKEND != "cpu", reason="a CUDA context for each restart is slow")
@pytest.mark.parametrize("hook", [Hook.KILL, Hook.REFUSE], ids=lambda hook: hook.name)
def test_giving_up_spare_capacity_loses_nothing_at_any_step(start_hooked, hook):
    daemon, hooks = start_hooked(*LIMIT, "--pinned-limit", "64K")
    daemon.restarts, capacities = None, set()
    for step in itertools.count(1):
        client = daemon.connect()
        client.put("x", rows(0, 40))
        append(client, 40, 41)
        scenarios.settle(client)
        pid = daemon.pid
        with hooks.armed(hook, step), contextlib.suppress(ConnectionError, DaemonError):
            client.call("upload", size=983 * UNIT)
        if hook == Hook.KILL and hooks.site:
            daemon.await_restart(pid)
        else:
            assert_same(daemon.connect().get("x"), rows(0, 41))
            daemon.kill()
        assert_same(daemon.connect().get("x"), rows(0, 41))
        capacities.add(daemon.connect().call("stat", name="x")["capacity"])
        if not hooks.site:
            break
    assert capacities == {45, 41}


def test_a_batch_that_fails_takes_its_growth_back(start_daemon):
    daemon = start_daemon(*LIMIT)
    client = daemon.connect()
    client.put("x", rows(0, 40))
    grow = [("resize", {"name": "x", "length": n}) for n in (50, 200)]
    with refused("NOT_FOUND"):
        client.batch(*grow, ("rm", {"name": "absent"}), atomic=True)
    assert used(client) == 40
    client.batch(
        *[("append", {"name": "x", **to_wire(rows(n, n + 1))}) for n in (40, 41)], atomic=True
    )
    daemon.kill()
    assert_counts_up(daemon.connect(), 42)


@pytest.mark.skipif(BACKEND != "cpu", reason="only the cpu backend maps without the driver")
def test_a_grown_vector_maps_as_one_allocation_and_leaves_it_when_it_outgrows_it(start_daemon):
    client = start_daemon(*LIMIT).connect()
    client.put("x", rows(0, 80))
    capacity = append(client, 80, 81)["capacity"]
    mapped = client.call("map", name="x")
    assert mapped["capacity"] == capacity
    memory = client.take_memory(mapped["allocation_bytes"])
    assert memory[: 81 * UNIT].tobytes() == rows(0, 81).tobytes()
    assert not memory[81 * UNIT :].any()

    append(client, 81, capacity)
    client.call("commit", name="x", allocation=mapped["allocation"])
    append(client, capacity, capacity + 1)
    with refused("CHANGED"):
        client.call("commit", name="x", allocation=mapped["allocation"])
    memory[:] = 0
    assert_counts_up(client, capacity + 1)


@pytest.mark.skipif(BACKEND != "cpu", reason="a CUDA context for each restart is slow")
def test_a_piece_that_cannot_be_imported_or_mapped_is_lost_only_for_that_daemon(start_hooked):
    daemon, hooks = start_hooked(*LIMIT, "--pinned-limit", "64K")
    client = daemon.connect()
    client.put("x", rows(0, 40))
    append(client, 40, 50)
    lost_at = set()
    for step in range(2, 7):
        with hooks.armed(Hook.REFUSE, step):
            daemon.kill()
        client = daemon.connect()
        if client.call("stat", name="x")["state"] == "lost":
            lost_at.add(hooks.site)
            client.call("chmod", name="x", mode=0o640)
        daemon.kill()
        assert_counts_up(daemon.connect(), 50)
    assert lost_at == {"import", "reserve", "map"}


@pytest.mark.skipif(BACKEND != "cpu", reason="the driver keeps descriptors of its own")
def test_a_thousand_appends_take_few_descriptors(start_daemon):
    daemon = start_daemon(*LIMIT)
    client = daemon.connect()
    create(client, "x", 0)
    before = len(os.listdir(f"/proc/{daemon.pid}/fd"))
    for _ in client.pipeline(("resize", {"name": "x", "length": n}) for n in range(1025)):
        pass
    assert client.call("stat", name="x")["shape"][0] == 1024
    assert len(os.listdir(f"/proc/{daemon.pid}/fd")) - before < 45

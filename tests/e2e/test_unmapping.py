"""What a vector costs once its mappers have gone, and how it leaves the memory that they had."""

import contextlib
import itertools
import os

import numpy as np
import pytest

from harness import (
    BACKEND,
    DaemonError,
    assert_same,
    eventually,
    program,
    refused,
    sample,
    scenarios,
    to_wire,
)
from harness.hooks import Hook

MIB = 1 << 20


def map_one(client, name):
    reply = client.call("map", name=name)
    os.close(client.fds.pop())
    return reply


def map_and_unmap(client, name):
    reply = map_one(client, name)
    client.call("release", lease=reply["mapping"])
    return reply["allocation"]


def own_use(client):
    return next(user for user in client.stats()["users"] if user["uid"] == os.geteuid())


@pytest.mark.parametrize("end", ["unmap", "abandon", "close", "restart"])
def test_a_vector_stops_counting_only_when_every_mapper_has_said_so(start_daemon, end):
    daemon = start_daemon()
    first, second = daemon.connect(), daemon.connect()
    first.put("x", sample(10))
    leases = [map_one(client, "x")["mapping"] for client in (first, second)]
    first.call("release", lease=leases[0])
    assert own_use(first)["mapped"] == 1

    if end == "close":
        second.close()
        eventually(lambda: first.stats()["mappings"] == 0)
    elif end != "restart":
        second.call("release", lease=leases[1], reuse=end == "unmap")
    assert own_use(first)["mapped"] == (end != "unmap")
    daemon.kill()
    client = daemon.connect()
    map_and_unmap(client, "x")
    assert own_use(client)["mapped"] == (end != "unmap")


@pytest.fixture
def cramped_daemon(start_daemon, tmp_path):
    """With few descriptors, the limit on mapped vectors is low."""
    script = tmp_path / "gpustaged"
    script.write_text(f'#!/bin/sh\nexec prlimit --nofile=256 "{program("gpustaged")}" "$@"\n')
    script.chmod(0o755)
    return start_daemon(executable=script)


def test_a_batch_that_fails_beside_a_leftover_does_not_run_twice(cramped_daemon):
    client = cramped_daemon.connect()
    for n in range(client.stats()["user_limits"]["mapped"]):
        client.put(f"v{n}", np.int32(n))
        lease = map_one(client, f"v{n}")["mapping"]
    client.call("release", lease=lease)

    with refused("LIMIT"):
        client.batch(
            ("append", {"name": "log", **to_wire(np.int32([7]))}),
            ("put", {"name": "large", **to_wire(np.zeros(4 * MIB + 1, "u1"))}),
        )
    assert client.get("log").tolist() == [7]


def test_any_number_can_be_mapped_in_turn_and_one_that_is_still_mapped_stays(cramped_daemon):
    daemon = cramped_daemon
    client = daemon.connect()
    client.put("kept", sample(10))
    kept, limit = map_one(client, "kept"), client.stats()["user_limits"]["mapped"]
    versions = [client.put(f"v{n:03}", np.int32(n))["version"] for n in range(3 * limit)]
    stamp = client.call("wait", prefix="v", version=0)["version"]

    allocations = [map_and_unmap(client, f"v{n:03}") for n in range(3 * limit)]
    assert len(set(allocations)) == len(allocations)
    assert map_and_unmap(client, f"v{3 * limit - 1:03}") == allocations[-1]
    assert own_use(client)["mapped"] == 1
    with refused("TIMEOUT"):  # Neither a mapping nor a move is a change.
        client.call("wait", prefix="v", version=stamp, timeout_ms=0)

    daemon.kill()
    client = daemon.connect()
    client.call("commit", name="kept", allocation=kept["allocation"])
    assert [info["version"] for info in client.ls("v")] == versions
    assert [client.get(f"v{n:03}") for n in range(3 * limit)] == list(range(3 * limit))


def fill_a_pack_and_remove_most(client):
    """It takes 12 MiB, of which two small vectors are left."""
    for n in range(6):
        client.call("create", name=f"m/large{n}", dtype="u8", shape=[2 * MIB - 1024])
    for name in ("m/a", "m/z"):
        client.put(name, sample(1000, seed=ord(name[-1])))
    reply = client.call("map_prefix", prefix="m/")
    client.call("purge", prefix="m/large")
    return reply


def check_what_is_left(client):
    for name in ("m/a", "m/z"):
        assert_same(client.get(name), sample(1000, seed=ord(name[-1])))


def create_large(client):
    client.call("create", name="large", dtype="u8", shape=[24 * MIB])


def test_the_gaps_of_a_pack_come_back_once_it_is_unmapped(start_daemon):
    client = start_daemon("--device-limit", "32M").connect()
    reply = fill_a_pack_and_remove_most(client)
    with refused("NO_MEMORY"):
        create_large(client)
    client.call("release", lease=reply["mapping"])
    create_large(client)
    check_what_is_left(client)


def test_what_mapping_rounded_up_comes_back_to_its_user(start_daemon):
    client = start_daemon("--user-limit", "16M").connect()
    client.put("x", sample(10))
    map_and_unmap(client, "x")
    assert own_use(client)["device_bytes"] >= (4096 if BACKEND == "cpu" else 2 * MIB)
    client.call("create", name="rest", dtype="u8", shape=[16 * MIB - 256])
    assert_same(client.get("x"), sample(10))


@pytest.mark.parametrize("hook", [Hook.KILL, Hook.NO_MEMORY, Hook.REFUSE], ids=lambda h: h.name)
def test_a_kill_or_a_failure_at_any_step_of_unpacking_loses_nothing(start_hooked, hook):
    daemon, hooks = start_hooked("--device-limit", "32M", backend="cpu")
    daemon.restarts, sites = None, set()
    for step in itertools.count(1):
        with daemon.connect() as client:
            client.call("purge", prefix="")
            lease, pid = fill_a_pack_and_remove_most(client)["mapping"], client.stats()["pid"]
            scenarios.settle(client)
            with hooks.armed(hook, step), contextlib.suppress(DaemonError, ConnectionError):
                client.call("release", lease=lease)
                create_large(client)
        if hook == Hook.KILL and hooks.site:
            daemon.await_restart(pid)
        with daemon.connect() as client:
            check_what_is_left(client)
        if not hooks.site:
            break
        sites.add(hooks.site)
    assert step > 5 and (hook != Hook.KILL or sites >= {"work done", "committed"})
    assert "large" in daemon.connect().names()

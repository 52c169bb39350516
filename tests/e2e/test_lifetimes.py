"""ttl, temporary vectors, their history, and purge, over the raw wire."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from harness import WRAPPER, User, eventually, refused, sample, to_wire

ONE = np.int8([1])
HOUR_MS = 3_600_000
ALICE, BOB = User(50001, 50001), User(50002, 50002)


def details(client, name):
    return client.call("stat", name=name, details=True)


def await_gone(client, name):
    client.call("wait", name=name, gone=True, timeout_ms=60_000)


def create_many(client, names, **attributes):
    for at in range(0, len(names), 50_000):
        shape = {"dtype": "u8", "shape": [0], **attributes}
        client.batch(*(("create", {"name": n, **shape}) for n in names[at:][:50_000]), atomic=True)


def outlast_a_removal(client):
    """Whatever was due before this has gone when it returns."""
    client.put("canary", ONE, ttl_ms=30)
    await_gone(client, "canary")


def test_a_vector_knows_when_and_by_whom_it_was_made_changed_and_used(client):
    client.call("hello", command="train.py --lr 3\n\x1b[2J" + "é" * 100)
    before = time.time_ns() // 1000
    client.put("x", ONE)
    made = details(client, "x")
    assert before <= made["created_us"] == made["modified_us"] <= made["used_us"]
    assert made["used_us"] <= time.time_ns() // 1000
    command = "train.py --lr 3\\x0a\\x1b[2J" + "é" * 47
    assert made["creator"] == {"pid": os.getpid(), "command": command}

    def moved(name="x"):
        nonlocal made
        last, made = made, details(client, name)
        keys = "created_us", "modified_us", "used_us", "creator"
        return [key for key in keys if made[key] != last[key]]

    client.ls()
    client.call("wait", name="x", version=0)
    assert moved() == []
    for read in (lambda: client.get("x"), lambda: client.eval("sum(x)")):
        read()
        assert moved() == ["used_us"]
    client.call("hello", command="another")
    for write in (client.put, client.append):
        write("x", ONE)
        assert moved() == ["modified_us", "used_us"]
    client.call("mv", name="x", to="y")
    assert moved("y") == ["modified_us", "used_us"]
    client.put("x", ONE)
    assert details(client, "x")["creator"]["command"] == "another"


def test_a_client_that_gives_no_command_is_known_by_its_programs_name(client):
    client.put("x", ONE)
    assert details(client, "x")["creator"]["command"] == Path("/proc/self/comm").read_text()[:-1]


def test_each_way_to_make_a_vector_takes_a_lifetime_which_then_stays(client):
    life = {"ttl_ms": HOUR_MS, "temporary": True}
    client.put("put", ONE, **life)
    client.append("append", ONE, **life)
    client.call("create", name="create", dtype="i8", shape=[1], **life)
    client.call("eval", program="eval = put + 1", **life)
    client.put("set", ONE)
    version = client.call("stat", name="set")["version"]
    assert client.call("set", name="set", **life)["version"] == version

    client.put("put", ONE)
    client.append("append", ONE)
    client.eval("eval = eval * 2")
    client.call("mv", name="create", to="moved")
    assert [{key: info[key] for key in life} for info in client.ls()] == [life] * 5
    assert not life.keys() & client.call("set", name="put", ttl_ms=0, temporary=False).keys()
    with refused("RANGE", "100 years"):
        client.put("put", ONE, ttl_ms=2**63)


def test_a_ttl_runs_from_the_last_use_and_frees_the_memory(client):
    client.put("kept", ONE, ttl_ms=50)
    client.call("set", name="kept", ttl_ms=0)
    client.put("x", sample(100_000), ttl_ms=HOUR_MS)
    client.call("set", name="x", ttl_ms=500)
    time.sleep(0.2)
    last_use = time.monotonic()
    client.get("x")

    await_gone(client, "x")
    assert time.monotonic() - last_use >= 0.5
    assert client.names() == ["kept"]
    assert client.stats()["device"]["used_bytes"] < 100_000


def test_a_mapped_vector_is_in_use_until_it_is_unmapped(client):
    client.put("x", ONE)
    mapping = client.call("map", name="x")["mapping"]
    client.call("set", name="x", ttl_ms=1)
    outlast_a_removal(client)
    assert client.call("purge", prefix="", unused_ms=1) == {"count": 0}

    client.call("set", name="x", ttl_ms=300)
    time.sleep(0.2)
    unmapped = time.monotonic()
    client.call("release", lease=mapping)
    await_gone(client, "x")
    assert time.monotonic() - unmapped >= 0.3


def test_a_restart_keeps_the_history_and_counts_a_ttl_afresh(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    client.put("x", ONE, ttl_ms=HOUR_MS)
    before = details(client, "x")
    client.put("brief", ONE, ttl_ms=500)
    killed_us = time.time_ns() // 1000
    daemon.kill()

    client = daemon.connect()
    after = details(client, "x")
    assert after.pop("used_us") > killed_us > before.pop("used_us")
    assert after == before
    await_gone(client, "brief")
    daemon.kill()
    assert daemon.connect().names() == ["x"]


@pytest.mark.once
@pytest.mark.skipif(bool(WRAPPER), reason="the wrapper is in the way")
def test_a_daemon_whose_last_ttl_has_gone_sleeps(start_daemon):
    daemon = start_daemon("--no-keeper")
    client = daemon.connect()
    status = Path(f"/proc/{daemon.pid}/status")
    client.call("create", name="x", dtype="u8", shape=[0], ttl_ms=700)
    client.call("create", name="t", dtype="u8", shape=[0], temporary=True)
    client.call("set", name="x", ttl_ms=0)

    def wakings():
        return [line for line in status.read_text().splitlines() if "ctxt_switches" in line]

    def sleeps_for_a_second():
        before = wakings()
        time.sleep(1)
        return wakings() == before

    assert eventually(sleeps_for_a_second, timeout=10)


def test_many_vectors_expire_in_small_commits_while_requests_are_served(daemon, client):
    n_names = int(os.environ.get("GPUSTAGE_TEST_NAMES", "10000"))
    owner = daemon.connect()
    create_many(owner, [f"{i:07}" for i in range(n_names)], temporary=True)

    # The daemon has the second request already when the first removal ends the wait.
    client.send("wait", prefix="", version=client.call("wait", prefix="", version=0)["version"])
    client.send("stats")
    eventually(owner.ps)
    owner.close()
    client.receive()
    assert 0 < client.receive()["vectors"] < n_names
    eventually(lambda: not client.stats()["vectors"])


def test_temporary_vectors_go_with_a_connection_that_has_no_lifeline(daemon, client):
    owner = daemon.connect()
    for name in ("mine", "taken over", "made permanent", "rewritten"):
        owner.put(name, ONE, temporary=True)
    client.call("set", name="taken over", temporary=True)
    client.put("made permanent", ONE, temporary=False)
    client.put("rewritten", ONE)

    owner.close()
    eventually(lambda: client.names() == ["made permanent", "taken over"])


def test_a_temporary_vector_goes_even_while_others_keep_writing_it(daemon, client):
    owner, writers = daemon.connect(), [daemon.connect() for _ in range(3)]
    owner.put("x", sample(250_000, "f32"), temporary=True)
    for writer in writers:
        for _ in range(60):
            writer.send("eval", program="x = sort(x)")
    owner.close()
    await_gone(client, "x")
    assert any(not isinstance(outcome, dict) for w in writers for outcome in w.pipeline([]))


def test_a_pipe_keeps_temporary_vectors_with_no_connection_and_through_restarts(start_daemon):
    daemon = start_daemon()
    pipes = []
    for token in (1, 2, 2**64 - 1):
        with daemon.connect() as owner:
            assert owner.call("lifeline", token=token) == {"pipe": True, "fds": 1}
            pipes.append(owner.fds.pop())
            owner.put(f"t{len(pipes)}", ONE, temporary=True)
    os.write(pipes[1], b"bytes are no hang-up")

    pid = daemon.pid
    os.kill(pid, signal.SIGSTOP)
    os.close(pipes[0])  # This client dies while no daemon is looking.
    os.kill(pid, signal.SIGKILL)
    daemon.await_restart(pid)
    client = daemon.connect()
    client.call("wait", name="t1", gone=True, timeout_ms=5000)
    daemon.kill(signal.SIGTERM)

    client = daemon.connect()
    with daemon.connect() as owner:
        assert owner.call("lifeline", token=2) == {"pipe": True}
        owner.put("t2 again", ONE, temporary=True)
        with refused("INVALID", "another lifeline"):
            owner.call("lifeline", token=3)
    outlast_a_removal(client)
    assert client.names() == ["t2", "t2 again", "t3"]
    os.close(pipes[1])
    eventually(lambda: client.names() == ["t3"], timeout=5)
    os.close(pipes[2])
    await_gone(client, "t3")


@pytest.mark.root
def test_lifetimes_are_the_owners_and_a_command_is_private(start_daemon):
    daemon = start_daemon()
    alice, bob = daemon.connect_as(ALICE, BOB)
    alice.call("hello", command="train --key secret")
    alice.call("lifeline", token=7, pipe=False)
    alice.put("shared", ONE, mode=0o666, temporary=True)
    alice.put("private", ONE)
    shared, used = f"~{ALICE.uid}/shared", details(alice, "private")["used_us"]

    for attribute in ({"ttl_ms": 1}, {"temporary": False}):
        for method, more in (("set", {}), ("put", to_wire(ONE)), ("append", to_wire(ONE))):
            with refused("DENIED", "only the owner"):
                bob.call(method, name=shared, **attribute, **more)
    for prefix in ("~", f"~{ALICE.uid}/"):
        with refused("DENIED", "only the owner"):
            bob.call("purge", prefix=prefix)
    with refused("DENIED"):
        bob.get(f"~{ALICE.uid}/private")
    assert details(alice, "private")["used_us"] == used
    assert details(bob, shared)["creator"]["command"] is None
    assert details(daemon.connect(), shared)["creator"]["command"] == "train --key secret"

    bob.call("lifeline", token=7)  # The same number is another lifeline for another user.
    bob.put("his", ONE, temporary=True)
    bob.close()
    eventually(lambda: len(daemon.connect().names("~")) == 2)


def test_pipes_and_mapped_vectors_share_a_users_descriptors(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    limit = client.stats()["user_limits"]["descriptors"]
    client.put("mapped", ONE)
    client.put("one more", ONE)
    client.call("map", name="mapped")

    pipes = []
    for token in range(limit):
        with daemon.connect() as owner:
            if owner.call("lifeline", token=token)["pipe"]:
                pipes.append(owner.fds.pop())
    assert len(pipes) == limit - 1
    with refused("QUOTA", "descriptors"):
        client.call("map", name="one more")
    for pipe in pipes:
        os.close(pipe)
    eventually(lambda: client.stats()["users"][0]["descriptors"] == 1)
    client.call("map", name="one more")


def test_purge_takes_a_prefix_or_what_is_unused_in_it(client):
    create_many(client, ["p", "q", *(f"p/{i}" for i in range(1000))])
    time.sleep(0.5)
    client.get("p/7")
    client.put("p/new", ONE)

    assert client.call("purge", prefix="p/", unused_ms=HOUR_MS) == {"count": 0}
    assert client.call("purge", prefix="p/", unused_ms=490) == {"count": 999}
    assert client.names() == ["p", "p/7", "p/new", "q"]
    assert client.call("purge", prefix="p" * 300) == {"count": 0}
    assert client.call("purge", prefix="p") == {"count": 3}
    assert client.names() == ["q"]

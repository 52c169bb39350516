"""A request waits for the memory that running work holds. Only what cannot fit is refused."""

import os
import random

import numpy as np
import pytest

from harness import (
    SANITIZE,
    DaemonError,
    User,
    assert_same,
    eventually,
    in_parallel,
    refused,
    to_wire,
)
from harness.hooks import Hook
from harness.scenarios import SHORT, device_held

ALICE, BOB = User(61001, 61001), User(61002, 61002)
MIB = 1 << 20
N_MIXES = int(os.environ.get("GPUSTAGE_TEST_MIXES", 1 if SANITIZE else 3))


def holding(size_bytes):
    """A program that holds this much memory while it runs, and none afterwards."""
    return f"sum(cumsum(ones({size_bytes // 16}, i64))) + {SHORT}"


def n_waits(daemon):
    return daemon.stats()["work"]["memory_waits"]


@pytest.mark.once
@pytest.mark.parametrize("limit", ["--device-limit", "--user-limit"])
def test_eight_sorts_that_each_fit_alone_all_succeed(start_daemon, limit):
    daemon = start_daemon(limit, "64M")
    x = np.random.default_rng(1).random(1_000_000)
    clients = [daemon.connect() for _ in range(8)]
    clients[0].put("x", x)
    clients[0].eval("sort(x)[0]")
    assert in_parallel(lambda client: client.eval("sort(x)[0]"), clients) == [x.min()] * 8


def test_each_kind_of_request_waits_for_a_running_program(start_hooked):
    daemon, hooks = start_hooked("--device-limit", "64M")
    holder, client = daemon.connect(), daemon.connect()
    rows = np.arange(MIB // 8)
    client.put("grown", rows)
    for method, params in [
        ("create", {"name": "x", "dtype": "u8", "shape": [30 * MIB]}),
        ("upload", {"size": 30 * MIB}),
        ("reserve", {"name": "grown", "capacity": 30 * len(rows)}),
        ("eval", {"program": f"x = zeros({30 * MIB}, u8)"}),
    ]:
        before = n_waits(daemon)
        with device_held(hooks, holder, holding(40 * MIB)):
            client.send(method, **params)
            eventually(lambda before=before: n_waits(daemon) > before)
        holder.receive()
        result = client.receive()
        if method == "upload":
            client.call("release", lease=result["upload"])
        elif method == "reserve":
            assert_same(client.get("grown"), rows)
            client.put("grown", rows)
        else:
            client.call("rm", name="x")


@pytest.mark.parametrize("atomic", [False, True])
def test_a_batch_that_waits_keeps_its_uploads_and_runs_each_request_once(start_hooked, atomic):
    # On a GPU the hook would also hold up the append's copy.
    daemon, hooks = start_hooked("--device-limit", "64M", backend="cpu")
    holder, client = daemon.connect(), daemon.connect()
    upload = client.upload(bytes(range(8)))
    requests = [
        ("append", {"name": "log", **to_wire(np.arange(2))}),
        ("put", {"name": "up", "dtype": "u8", "shape": [8], "upload": upload}),
        ("create", {"name": "x", "dtype": "u8", "shape": [26 * MIB]}),
    ]
    with device_held(hooks, holder, holding(40 * MIB)):
        client.send("batch", requests=requests, atomic=atomic)
        eventually(lambda: n_waits(daemon))
    assert [info["name"] for info in client.receive()["results"]] == ["log", "up", "x"]
    assert client.get("log").tolist() == [0, 1]
    assert client.get("up").tolist() == list(range(8))


def test_what_could_never_fit_is_refused_at_once(start_hooked):
    daemon, hooks = start_hooked("--device-limit", "64M")
    holder, client = daemon.connect(), daemon.connect(timeout=30)
    client.call("create", name="named", dtype="u8", shape=[20 * MIB])
    in_parts = "; ".join(f"{name} = zeros({16 * MIB}, u8)" for name in "abc")
    with refused("NO_MEMORY"):
        client.eval(in_parts)  # It is compiled here.
    with device_held(hooks, holder, holding(20 * MIB)):
        with refused("NO_MEMORY"):
            client.call("create", name="x", dtype="u8", shape=[50 * MIB])
        with refused("NO_MEMORY"):
            client.eval(in_parts)
    assert n_waits(daemon) == 0


def test_memory_that_a_client_keeps_is_not_waited_for(start_hooked):
    daemon, hooks = start_hooked("--device-limit", "64M")
    holder, keeper, client = daemon.connect(), daemon.connect(), daemon.connect(timeout=30)
    keeper.call("upload", size=40 * MIB)
    with device_held(hooks, holder, holding(8 * MIB)), refused("NO_MEMORY"):
        client.call("upload", size=30 * MIB)


@pytest.mark.parametrize("how", ["release", "close"])
def test_a_waiter_takes_memory_that_a_client_gives_back(start_hooked, how):
    daemon, hooks = start_hooked("--device-limit", "64M")
    holder, keeper, client = daemon.connect(), daemon.connect(), daemon.connect(timeout=30)
    upload = keeper.call("upload", size=24 * MIB)["upload"]
    with device_held(hooks, holder, holding(24 * MIB)):
        client.send("upload", size=24 * MIB)
        eventually(lambda: n_waits(daemon))
        keeper.call("release", lease=upload) if how == "release" else keeper.close()
        assert "upload" in client.receive()


def test_a_waiter_that_fits_passes_one_that_does_not(start_hooked):
    daemon, hooks = start_hooked("--device-limit", "64M")
    holder, keeper, large, small = (daemon.connect(timeout=30) for _ in range(4))
    upload = keeper.call("upload", size=12 * MIB)["upload"]
    with device_held(hooks, holder, holding(36 * MIB)):
        large.send("upload", size=40 * MIB)
        eventually(lambda: n_waits(daemon) == 1)
        small.send("upload", size=18 * MIB)
        eventually(lambda: n_waits(daemon) == 2)
        keeper.call("release", lease=upload)
        small.call("release", lease=small.receive()["upload"])
    assert "upload" in large.receive()


def test_an_old_version_that_a_program_still_reads_is_waited_for(start_hooked):
    daemon, hooks = start_hooked("--device-limit", "64M")
    reader, client = daemon.connect(), daemon.connect()
    client.call("create", name="x", dtype="u8", shape=[40 * MIB])
    with device_held(hooks, reader, "max(x)"):
        client.call("rm", name="x")
        client.send("upload", size=40 * MIB)
        eventually(lambda: n_waits(daemon))
    assert "upload" in client.receive()


def test_a_request_that_waits_for_memory_holds_no_lock_and_goes_with_its_client(start_hooked):
    daemon, hooks = start_hooked("--device-limit", "64M")
    holder, leaver, other = daemon.connect(), daemon.connect(), daemon.connect(timeout=30)
    with device_held(hooks, holder, holding(40 * MIB)):
        leaver.send("create", name="x", dtype="u8", shape=[30 * MIB])
        eventually(lambda: n_waits(daemon))
        other.call("create", name="x", dtype="u8", shape=[0])
        leaver.close()
        eventually(lambda: other.stats()["clients"] == 2)
    assert other.call("stat", name="x")["shape"] == [0]


@pytest.mark.root
def test_a_user_at_their_limit_does_not_wait_for_another_users_work(start_hooked):
    daemon, hooks = start_hooked("--user-limit", "32M")
    alice, bob = daemon.connect_as(ALICE, BOB, timeout=30)
    bob.call("upload", size=20 * MIB)
    with device_held(hooks, alice, holding(8 * MIB)), refused("QUOTA"):
        bob.call("upload", size=20 * MIB)


def test_a_request_waits_for_a_block_that_was_granted_just_as_it_was_refused(start_hooked):
    daemon, hooks = start_hooked("--device-limit", "40M", backend="cpu")
    watcher, *clients = (daemon.connect() for _ in range(4))

    # All three queue behind the making of one slab, and are then answered in one go.
    with hooks.armed(Hook.HANG):
        for n, (client, size) in enumerate(zip(clients, [1000, 40 * MIB, 1000], strict=True)):
            create = "create", {"name": str(n), "dtype": "u8", "shape": [size]}
            client.send("batch", requests=[create, ("rm", {"name": str(n)})], atomic=True)
            eventually(lambda n=n: [r["state"] for r in watcher.ps()] == ["memory"] * (n + 1))
    for client in clients:
        client.receive()
    assert n_waits(daemon)


@pytest.mark.once
def test_a_large_request_gets_in_among_endless_small_ones(start_daemon):
    daemon = start_daemon("--device-limit", "40M")
    large, *small = [daemon.connect() for _ in range(5)]
    done = []

    def work(client):
        while client is not large and not done:
            assert client.eval("cumsum(ones(600000, i64))[-1]") == 600_000
        if client is large:
            try:
                for _ in range(5):
                    assert client.eval(holding(31 * MIB)) > 0
            finally:
                done.append(True)

    in_parallel(work, [large, *small])


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(N_MIXES))
def test_random_mixes_under_a_tight_limit_refuse_nothing_that_fits_alone(start_daemon, seed):
    limits = ["--device-limit", "32M"] + ["--user-limit", "28M"] * (seed % 2)
    daemon = start_daemon(*limits)
    clients = [daemon.connect() for _ in range(6)]
    x = np.random.default_rng(seed).permutation(300_000)
    clients[0].put("x", x)
    clients[0].put("count", np.zeros(1, "i8"))

    def cases(n):
        """Programs of one stage and of several, that read, assign and write in place."""
        yield f"sort(x[:{n}])[-1]", x[:n].max()
        yield f"sum(sort(x[x < {n}]))", n * (n - 1) // 2
        yield f"_a = cumsum(x); _b = _a[x < {n}]; len(sort(_b[_b >= 0])) + _a[0]", n + x[0]
        yield f"cumsum(ones({3 * n}, i64))[-1]", 3 * n
        yield f"count = count + sort(x[:{n}])[0] * 0 + 1", None
        yield f"count[0] = count[0] + cumsum(x[:{n}])[0] * 0 + 1", None

    for program, _ in cases(len(x)):
        clients[0].eval(program)  # The largest of each fits alone.

    def work(client):
        rng = random.Random(seed * 100 + clients.index(client))
        n_adds = 0
        for _ in range(4 if SANITIZE else 15):
            program, expected = rng.choice(list(cases(rng.randint(2, len(x)))))
            if rng.random() < 0.1:
                with daemon.connect() as leaver:
                    leaver.send("eval", program="sort(x)[0]")
            try:
                assert client.eval(program) == expected
            except DaemonError as error:
                raise AssertionError(program) from error
            n_adds += expected is None
        return n_adds

    n_adds = sum(in_parallel(work, clients))
    assert clients[0].get("count")[0] == 2 + n_adds

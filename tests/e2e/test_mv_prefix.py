"""Renaming all the vectors of a prefix in one commit."""

import concurrent.futures
import contextlib
import itertools
import threading

import numpy as np
import pytest

from harness import DaemonError, User, refused, to_wire
from harness.hooks import Hook

ALICE, BOB = User(61001, 61001), User(61002, 61002)
EMPTY = {"dtype": "u8", "shape": [0]}


def fill(client, names):
    """Each vector holds its first name."""
    puts = [("put", {"name": n, **to_wire(np.frombuffer(n.encode(), "u1"))}) for n in names]
    client.batch(*puts, atomic=True)


def create_many(client, prefix, n_names):
    creates = [("create", {"name": f"{prefix}{n}", **EMPTY}) for n in range(n_names)]
    client.batch(*creates, atomic=True)


def contents(client):
    return {name: client.get(name).tobytes().decode() for name in client.names()}


@pytest.mark.parametrize(
    ("old", "new", "moved"),
    [
        ("a/", "b/", {"a": "a", "b/x": "a/x", "b/a/x": "a/a/x", "b/y": "b/y"}),
        ("a/", "a/a/", {"a": "a", "a/a/x": "a/x", "a/a/a/x": "a/a/x", "b/x": "b/x", "b/y": "b/y"}),
        ("a/", "", {"a": "a", "x": "a/x", "a/x": "a/a/x", "b/x": "b/x", "b/y": "b/y"}),
        ("a/", "a/", {name: name for name in ("a", "a/x", "a/a/x", "b/x", "b/y")}),
    ],
)
def test_the_names_move_all_at_once_even_where_the_prefixes_overlap(client, old, new, moved):
    fill(client, ["a", "a/x", "a/a/x", "b/x", "b/y"])
    assert client.call("mv_prefix", prefix=old, to=new, replace=new == "b/") == {"count": 2}
    assert contents(client) == moved


def test_a_refusal_changes_nothing(client):
    names = ["a/", "a/w", "a/x", "a/~y", "b/x"]
    fill(client, names)
    for error, match, params in [
        ("EXISTS", "'b/x'", {"to": "b/", "replace": False}),
        ("NOT_FOUND", "starts with 'c/'", {"prefix": "c/", "to": "d/"}),
        ("INVALID", "cannot rename 'a/w'.* 255 bytes", {"to": "z" * 255}),
        ("INVALID", "cannot rename 'a/'", {"to": ""}),
        ("INVALID", "control character", {"to": "\n"}),
        ("INVALID", "one name space", {"to": ALICE.name("b/")}),
        ("INVALID", "one name space", {"prefix": "~", "to": "b/"}),
    ]:
        with refused(error, match):
            client.call("mv_prefix", **{"prefix": "a/"} | params)
    assert contents(client) == {name: name for name in names}


@pytest.mark.root
def test_only_the_owner_may_rename_and_attributes_stay(start_daemon):
    alice, bob = start_daemon().connect_as(ALICE, BOB)
    alice.put("a/x", np.ones(3), mode=0o666, ttl_ms=10**7)
    with refused("DENIED"):
        bob.call("mv_prefix", prefix=ALICE.name("a/"), to=ALICE.name("b/"))
    alice.call("mv_prefix", prefix="a/", to="b/")
    info = bob.call("stat", name=ALICE.name("b/x"))
    assert (info["mode"], info["ttl_ms"]) == (0o666, 10**7)


def test_a_pack_keeps_its_memory(client):
    fill(client, ["new/x", "new/y"])
    allocation = client.call("map_prefix", prefix="new/")["allocation"]
    client.call("mv_prefix", prefix="new/", to="model/")
    assert client.call("map_prefix", prefix="model/")["allocation"] == allocation


def test_a_kill_leaves_all_the_old_names_or_all_the_new(start_hooked):
    daemon, hooks = start_hooked(backend="cpu")
    daemon.restarts, outcomes = None, []
    old, new = ([f"{prefix}/{n:04}" for n in range(1100)] for prefix in "ab")
    fill(daemon.connect(), old)
    for step in itertools.count(1):
        client = daemon.connect()
        pid = client.stats()["pid"]
        with hooks.armed(Hook.KILL, step), contextlib.suppress(ConnectionError):
            client.call("mv_prefix", prefix="a/", to="b/")
        assert hooks.site
        daemon.await_restart(pid)
        outcomes.append(daemon.connect().names())
        if outcomes[-1] != old:
            break
    assert outcomes[-1] == new and len(outcomes) > 4


def test_it_takes_each_batch_of_a_steady_writer_whole_or_not_at_all(start_daemon):
    daemon, stop = start_daemon(), threading.Event()

    def produce(client, queue):
        def batches():
            for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                pair = [("create", {"name": f"{queue}/{part}/{n}", **EMPTY}) for part in "az"]
                yield "batch", {"atomic": True, "requests": pair}

        return [r for r in client.pipeline(batches(), window=16) if isinstance(r, DaemonError)]

    clients = {queue: daemon.connect() for queue in ("one", "two")}  # They share a gate.
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for queue, client in clients.items():
            create_many(client, f"{queue}/m/", 3000)
        producers = [pool.submit(produce, daemon.connect(), queue) for queue in clients]
        try:
            for queue, client in clients.items():
                client.call("wait", name=f"{queue}/z/0", version=0)
            for queue, client in clients.items():
                client.send("mv_prefix", prefix=f"{queue}/", to=f"taken {queue}/")
            for client in clients.values():
                client.receive()
        finally:
            stop.set()
        assert [producer.result() for producer in producers] == [[], []]
    for queue, client in clients.items():
        firsts, lasts = (client.names(f"taken {queue}/{part}/") for part in "az")
        assert firsts and [name.replace("/a/", "/z/") for name in firsts] == lasts


@pytest.mark.once
def test_a_temporary_vector_goes_if_its_client_does_while_the_names_move(start_daemon):
    daemon = start_daemon()
    client, mover, owner = (daemon.connect() for _ in range(3))
    create_many(client, "new/", 45_000)
    owner.call("create", name="new/z", temporary=True, **EMPTY)
    mover.send("mv_prefix", prefix="new/", to="live/")
    while not client.names("live/z"):
        pass
    owner.close()
    mover.receive()
    client.call("wait", name="live/z", gone=True, timeout_ms=30_000)


@pytest.mark.once
def test_it_takes_none_of_its_users_limit_on_names_meanwhile(start_daemon):
    daemon = start_daemon("--user-name-limit", 30_001)
    client, mover = daemon.connect(), daemon.connect()
    create_many(client, "a/", 30_000)
    mover.send("mv_prefix", prefix="a/", to="b/")
    while not client.names("b/29999"):
        client.call("create", name="x", **EMPTY)
        client.call("rm", name="x")
    assert mover.receive() == {"count": 30_000}


def test_gpuctl(client, gpuctl):
    fill(client, ["a/x", "a/y", "b/y"])
    assert "exists" in gpuctl("mv", "--prefix", "a/", "b/", "--no-replace", status=1).stderr
    for usage in (["a/x"], ["--prefix", "a/", "b/", "c/"], ["--prefix", "", "b/"]):
        gpuctl("mv", *usage, status=2)
    gpuctl("mv", "--prefix", "a/", "b/")
    assert contents(client) == {"b/x": "a/x", "b/y": "a/y"}

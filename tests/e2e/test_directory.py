"""A slow directory of users and groups delays only the requests that need its answer."""

import select

import pytest

from harness import User, assert_same, eventually, refused, sample, to_wire
from harness.hooks import Sabotage

SLOW = User(61999, 61999)  # The hooked daemon's directory calls them "slow" and "crowd".


def start_waiting(client, method, /, **params):
    client.send(method, **params)
    eventually(lambda: client.is_read)


def is_answered(client):
    return bool(select.select([client.socket], [], [], 0)[0])


def test_a_slow_name_delays_only_the_requests_that_spell_it(start_hooked):
    daemon, hooks = start_hooked()
    waiting = [daemon.connect() for _ in range(40)]
    other = daemon.connect(timeout=30)
    with hooks.sabotaged(Sabotage.SLOW_DIRECTORY):
        for client in waiting:
            start_waiting(client, "stat", name="~slow/x")
        other.put("x", sample(4))
        assert other.names("~nobody/") == []  # A lookup of its own.
        assert other.stats()["state"] == "ok"
        assert [request["state"] for request in other.ps()] == ["lookup"] * len(waiting)
        assert not any(map(is_answered, waiting))
    for client in waiting:
        with refused("NOT_FOUND", "no vector '~slow/x'"):
            client.receive()


@pytest.mark.root
def test_stats_shows_the_number_until_the_name_comes(start_hooked):
    daemon, hooks = start_hooked()

    def shown(client):
        return next(user["user"] for user in client.stats()["users"] if user["uid"] == SLOW.uid)

    with hooks.sabotaged(Sabotage.SLOW_DIRECTORY):
        (client,) = daemon.connect_as(SLOW, timeout=30)
        assert shown(client) == "61999"
    eventually(lambda: shown(client) == "slow")


@pytest.mark.root
@pytest.mark.parametrize("atomic", [False, True])
def test_a_write_waits_for_its_group_under_no_lock(start_hooked, atomic):
    daemon, hooks = start_hooked()
    first, second = daemon.connect(), daemon.connect(timeout=30)
    put = ("put", {"name": "x", "group": SLOW.gid, **to_wire(sample(4))})
    with hooks.sabotaged(Sabotage.SLOW_DIRECTORY):
        start_waiting(first, "batch", requests=[put], atomic=atomic)
        second.put("x", sample(8))
        assert not is_answered(first)
    assert first.receive()["results"][0]["group"] == "crowd"
    assert_same(second.get("x"), sample(4))


@pytest.mark.root
def test_a_vector_may_go_while_a_listing_or_a_stat_waits_for_its_owner(start_hooked):
    daemon, hooks = start_hooked()
    lister, looker = daemon.connect(), daemon.connect()
    with hooks.sabotaged(Sabotage.SLOW_DIRECTORY):
        (owner,) = daemon.connect_as(SLOW, timeout=30)
        owner.eval("a = zeros(4); b = zeros(4)")  # Its reply has no owner or group.
        start_waiting(lister, "ls", prefix="~")
        start_waiting(looker, "stat", name=SLOW.name("a"))
        owner.call("rm", name="a")
        owner.eval("c = zeros(4)")
    assert [info["name"] for info in lister.receive()["vectors"]] == ["~slow/b", "~slow/c"]
    assert looker.receive()["name"] == "~slow/a"


def test_a_lookup_that_hangs_holds_up_no_close_and_no_stop(start_hooked):
    daemon, hooks = start_hooked()
    gone, staying = daemon.connect(), daemon.connect()
    with hooks.sabotaged(Sabotage.SLOW_DIRECTORY):
        for client in (gone, staying):
            start_waiting(client, "ls", prefix="~slow/")
        gone.close()
        eventually(lambda: daemon.stats()["clients"] == 2)
        daemon.stop()

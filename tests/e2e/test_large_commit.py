"""A commit of thousands of names takes many turns of the loop, and is atomic all the same."""

import itertools

import pytest

from harness import refused
from harness.hooks import Hook

N = 2100  # A rename changes two names, so that makes five parts.
EMPTY = {"dtype": "u8", "shape": [0]}


def create_all(client, prefix):
    client.batch(*[("create", {"name": f"{prefix}{n}", **EMPTY}) for n in range(N)], atomic=True)


def renames(old, new):
    return [("mv", {"name": f"{old}{n}", "to": f"{new}{n}"}) for n in range(N)]


def prefixes(client):
    """The first letters of the names, which must number N."""
    page = client.call("ls", limit=10_000)["vectors"]
    assert len(page) == N
    return {info["name"][0] for info in page}


@pytest.mark.once
def test_a_kill_between_its_parts_leaves_all_the_old_names_or_all_the_new(start_hooked):
    daemon, hooks = start_hooked(backend="cpu")
    daemon.restarts, client, sites = None, daemon.connect(), []
    create_all(client, "a")
    for step in itertools.count(1):
        with hooks.armed(Hook.KILL, step), pytest.raises(ConnectionError):
            client.batch(*renames("a", "b"), atomic=True)
        client = daemon.connect()
        if prefixes(client) != {"a"}:
            break
        sites.append(hooks.site)
    assert prefixes(client) == {"b"}
    assert "committed" in sites, "no kill came after a whole part"


def test_a_failure_in_a_later_part_changes_nothing(start_hooked):
    daemon, hooks = start_hooked("--user-name-limit", N + 10, backend="cpu")
    client = daemon.connect()
    create_all(client, "a")
    with refused("QUOTA", "names"):
        create_all(client, "b")
    with hooks.armed(Hook.REFUSE, 5), refused("NO_MEMORY", "catalog"):
        client.batch(*renames("a", "b"), atomic=True)
    assert prefixes(client) == {"a"}
    assert client.stats()["users"][0]["names"] == N

    client.batch(*renames("a", "c"), atomic=True)
    daemon.kill()
    assert prefixes(daemon.connect()) == {"c"}


@pytest.mark.once
def test_others_see_one_side_of_it_and_go_on_committing(start_daemon):
    daemon = start_daemon(backend="cpu")
    writer, other = daemon.connect(), daemon.connect()
    create_all(writer, "a")
    small = itertools.count()
    for old, new in itertools.pairwise("abcd"):
        writer.send("batch", requests=renames(old, new), atomic=True)
        seen = set()
        while seen != {new}:
            name = f"x{next(small)}"
            other.batch(("create", {"name": name, **EMPTY}), ("rm", {"name": name}))
            seen = prefixes(other)
            assert seen in ({old}, {new})
        writer.receive()
    daemon.kill()
    assert prefixes(daemon.connect()) == {"d"}

"""Many vectors, many connections and many writes. tests/bench measures what they cost."""

import resource

import numpy as np
import pytest

from harness import WRAPPER, assert_same, eventually, program, refused, sample, to_wire

pytestmark = pytest.mark.skipif(bool(WRAPPER), reason="too slow under the wrapper")


@pytest.mark.once
def test_100000_vectors_are_listed_and_survive(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    names = [f"v{n:06}" for n in range(100_000)]
    for first in range(0, len(names), 10_000):
        numbers = range(first, first + 10_000)
        puts = [("put", {"name": names[n], **to_wire(np.int32(n))}) for n in numbers]
        client.batch(*puts, atomic=True)
    assert len(client.call("ls")["vectors"]) == 1000

    daemon.kill()
    client = daemon.connect()
    assert client.names() == names
    assert [client.get(name) for name in names[::997]] == list(range(0, 100_000, 997))


def test_1000_connections_are_all_served(daemon):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    clients = [daemon.connect() for _ in range(1000)]
    for n, client in enumerate(clients):
        client.send("put", name=f"v{n}", **to_wire(np.int32(n)))
        client.send("get", name=f"v{n}")
    for n, client in enumerate(clients):
        client.receive()
        assert client.fetch(client.receive()) == n
    stats = clients[0].stats()
    assert (stats["clients"], len(stats["connections"])) == (1000, 256)


def test_the_catalog_does_not_grow_with_the_number_of_writes(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    name = "n" * 250
    writes = [
        ("put", {"name": name, **to_wire(sample(8))}),
        ("write", {"name": name, "data": b"a"}),
        ("mv", {"name": name, "to": name + "2"}),
        ("chmod", {"name": name + "2", "mode": 0o640}),
    ]

    def largest_size_over(rounds):
        sizes = []
        for _ in range(rounds):
            client.batch(*writes * 250)
            sizes.append(client.stats()["catalog_bytes"])
        return max(sizes)

    early = largest_size_over(10)
    assert largest_size_over(30) <= 1.1 * early < 10_000 * len(name)
    daemon.kill()
    assert_same(daemon.connect().get(name + "2")[1:], sample(8)[1:])


@pytest.fixture
def few_descriptors(start_daemon, tmp_path):
    """A daemon that may have only 256 files open."""
    script = tmp_path / "gpustaged"
    script.write_text(f'#!/bin/sh\nulimit -n 256\nexec "{program("gpustaged")}" "$@"\n')
    script.chmod(0o755)
    return start_daemon(executable=script)


def test_connections_past_the_limit_on_open_files_are_told_so(few_descriptors):
    first, *rest = (few_descriptors.connect() for _ in range(300))
    with refused("LIMIT", "connections|descriptors|files"):
        rest[-1].receive()
    first.put("x", sample(4))
    for client in rest:
        client.close()
    eventually(lambda: first.stats()["clients"] == 1)
    assert_same(few_descriptors.connect().get("x"), sample(4))


def test_mappings_past_their_share_of_the_store_are_refused_and_all_survive(few_descriptors):
    client = few_descriptors.connect()
    kept = []
    with refused("QUOTA", "mapped"):
        for n in range(256):
            client.put(f"v{n}", np.int32(n))
            kept.append(n)
            client.call("map", name=f"v{n}")
    device = client.stats()["device"]
    assert 10 < device["allocations"] <= device["allocation_limit"] <= 128
    client.call("create", name="large", dtype="u8", shape=[1 << 30])

    few_descriptors.kill()
    client = few_descriptors.connect()
    assert [client.get(f"v{n}") for n in kept] == kept

"""Small values move between slabs when a request would otherwise fail."""

import random

import numpy as np
import pytest

from harness import assert_same, in_parallel, refused, sample

MIB = 1 << 20


def fill_and_thin_out(client, size, kept_share):
    """Fills the device with vectors that each hold their number, and removes most at random."""
    n_vectors = client.stats()["device"]["limit_bytes"] // size
    fill = {"program": f"v = full({size // 4}, n, int32)"}
    names = [f"v{n}" for n in range(n_vectors)]
    client.batch(*[("eval", {**fill, "bindings": {"v": v, "n": n}}) for n, v in enumerate(names)])
    kept = random.Random(1).sample(names, int(n_vectors * kept_share))
    client.batch(*[("rm", {"name": name}) for name in set(names) - set(kept)], atomic=True)
    return {name: np.full(size // 4, int(name[1:]), "i4") for name in kept}


def check(client, values):
    for name, value in values.items():
        assert_same(client.get(name), value)


def test_a_few_scattered_vectors_do_not_keep_a_large_one_out(start_daemon):
    daemon = start_daemon("--device-limit", "128M")
    client = daemon.connect()
    values = fill_and_thin_out(client, 64 << 10, 0.04)
    listing = client.ls()
    device = client.stats()["device"]
    assert device["reserved_bytes"] == 128 * MIB and device["used_bytes"] < 6 * MIB

    for size in (9 * MIB, 110 * MIB):
        client.call("create", name="large", dtype="u8", shape=[size])
        client.call("rm", name="large")
    assert client.stats()["moves"]["compactions"]["count"] > 0
    assert client.ls() == listing
    check(client, values)
    daemon.kill()
    check(daemon.connect(), values)


def test_nothing_moves_for_a_request_that_could_never_fit(start_daemon):
    client = start_daemon("--device-limit", "32M").connect()
    fill_and_thin_out(client, 64 << 10, 0.5)
    with refused("NO_MEMORY", r"vectors and uploads hold 16.0 MiB.*--spill-limit"):
        client.call("create", name="large", dtype="u8", shape=[18 * MIB])
    assert client.stats()["moves"]["compactions"]["count"] == 0


def test_a_reader_follows_its_vector(start_daemon):
    client = start_daemon("--device-limit", "32M").connect()
    values = fill_and_thin_out(client, 64 << 10, 0.05)
    handles = {name: client.call("get", name=name, max_inline=0) for name in values}
    client.batch(*[("write", {"name": name, "data": bytes(8)}) for name in list(values)[:1]])
    client.call("create", name="large", dtype="u8", shape=[22 * MIB])
    assert client.stats()["moves"]["compactions"]["count"] > 0
    for name, handle in handles.items():
        assert_same(client.fetch(handle), values[name])


@pytest.mark.threads
def test_programs_go_on_beside_it(start_daemon):
    daemon = start_daemon("--device-limit", "32M")
    values = fill_and_thin_out(daemon.connect(), 64 << 10, 0.1)

    def work(number):
        client, own = daemon.connect(), list(values)[number::3]
        for name in own * 3:
            client.eval("v += 1", v=name)
            if number == 0:
                client.call("create", name="large", dtype="u8", shape=[20 * MIB])
                client.call("rm", name="large")
        check(client, {name: values[name] + 3 for name in own})

    in_parallel(work, range(3))


@pytest.mark.once
def test_what_fitted_and_was_saved_loads_back_under_the_same_limit(start_daemon, tmp_path):
    daemon = start_daemon("--device-limit", "512M")
    client, sizes = daemon.connect(), [13 * MIB // 2] * 60 + [14 * MIB // 10] * 60
    client.put("seed", sample(1000))
    for n, size in enumerate(sizes):
        client.eval(f"v = full({size}, n, uint8)", v=f"v{n:03}", n=n)
    daemon.gpuctl("save", tmp_path / "all.safetensors")
    client.call("purge", prefix="")

    daemon.gpuctl("load", tmp_path / "all.safetensors")
    for n, size in enumerate(sizes):
        assert client.eval("sum(v == n)", v=f"v{n:03}", n=n) == size

"""A connection's rings: they carry what the socket does, and a client can spoil only its own."""

import contextlib
import os
import socket
from pathlib import Path

import msgpack
import numpy as np
import pytest

from binding import gpuclient
from harness import assert_same, eventually, refused, sample, to_wire
from harness.rings import BELL, N_BUSY, READER_SLEEPS, REPLIES, REQUESTS, TAKEN, WRITTEN

POLLING = ("--poll-time", "200us")  # The default is none, on a machine with few cores.


@pytest.fixture(params=[("--poll-time", "0"), POLLING], ids=["sleeping", "polling"])
def own_daemon(start_daemon, request):
    return start_daemon(*request.param)


def on_rings(daemon):
    client = daemon.connect(rings=True)
    client.stats()
    return client


def is_closed(client):
    client.rings.hear_bells()
    return client.rings.is_closed


def mapped_rings(pid="self"):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line for line in lines if "gpustage-rings" in line}


def test_messages_of_every_size_wrap_around_both_rings(own_daemon):
    client = on_rings(own_daemon)
    size = client.rings.size
    for n in (0, 1, 4099, size - 60, size, 3 * size + 5, 4 << 20):
        value = sample(n, "u8")
        client.put("x", value)
        assert_same(client.get("x"), value)
    assert client.rings.written > 4 << 20 and client.rings.taken > 4 << 20


def test_a_pipeline_is_answered_in_order_with_its_descriptors(own_daemon):
    client = on_rings(own_daemon)
    client.put("x", sample(50_000, "u8"))
    requests = [("get", {"name": "x"}), ("lend", {"size": 4096}), ("stat", {"name": "no"})] * 6
    results = list(client.pipeline(requests))
    assert [result.name for result in results[2::3]] == ["NOT_FOUND"] * 6
    for n, loan in enumerate(results[1::3]):
        client.take_memory(loan["size"])[:] = n
        client.call("put", name="y", dtype="u8", shape=[2], buffer=loan["buffer"])
        assert client.get("y").tolist() == [n, n]


def test_a_cancel_in_the_ring_reaches_the_requests_ahead_of_it(own_daemon):
    client = on_rings(own_daemon)
    for waiting in reversed([client.send("wait", name="never") for _ in range(3)]):
        client.send("cancel", request=waiting)
    for _ in range(3):
        with refused("CANCELLED"):
            client.receive()


def test_a_client_that_has_shut_down_its_writing_gets_all_its_replies(own_daemon):
    client = on_rings(own_daemon)
    client.put("x", np.arange(9))
    for _ in range(100):
        client.send("stat", name="x")
    client.socket.shutdown(socket.SHUT_WR)
    assert all(client.receive()["shape"] == [9] for _ in range(100))
    eventually(lambda: is_closed(client))


def test_a_client_that_does_not_use_its_rings_goes_on_with_the_socket(client):
    assert client.call("rings")["fds"] == 1
    with refused("EXISTS"):
        client.call("rings")
    with refused("INVALID", "may not hold"):
        client.batch(("rings", {}))
    with pytest.raises(PermissionError):
        os.ftruncate(client.fds[0], 0)


def impossible_written(client):
    client.rings.words[REQUESTS + WRITTEN] = client.rings.written + client.rings.size + 1


def written_goes_back(client):
    client.rings.words[REQUESTS + WRITTEN] = client.rings.written - 1


def impossible_taken(client):
    client.rings.words[REPLIES + TAKEN] = 1 << 62
    client.send("get", name="x")


def no_msgpack(client):
    client.rings.send(BELL * 100)


def all_rubbish(client):
    client.rings.memory[:] = np.random.default_rng(1).integers(256, size=client.rings.memory.size)


@pytest.mark.parametrize(
    "spoil", [impossible_written, written_goes_back, impossible_taken, no_msgpack, all_rubbish]
)
def test_rubbish_ends_that_connection_and_no_other(daemon, spoil):
    good, bad = on_rings(daemon), on_rings(daemon)
    good.put("x", value := sample(1 << 20, "u8"))
    spoil(bad)
    with contextlib.suppress(ConnectionError):
        bad.socket.send(BELL)
    eventually(lambda: is_closed(bad))
    assert_same(good.get("x"), value)
    assert good.stats()["clients"] == 1


def test_half_a_message_and_unread_replies_hold_up_nobody_and_cost_no_cpu_time(start_daemon):
    daemon = start_daemon(*POLLING)
    good, half, deaf = (on_rings(daemon) for _ in range(3))
    good.put("x", sample(1 << 20, "u8"))
    put = msgpack.packb([0, 9, "put", [{"name": "y", **to_wire(np.arange(1000))}]])
    half.rings.send(put[:4000])
    for _ in range(8):
        deaf.send("get", name="x")
    assert good.names() == ["x"]
    for client in (good, half):
        eventually(lambda client=client: client.rings.words[REQUESTS + READER_SLEEPS])
    pid = good.stats()["pid"]
    eventually(lambda: ") S " in Path(f"/proc/{pid}/stat").read_text())

    half.rings.send(put[4000:])
    assert half.receive_message()[:3] == [1, 9, None]
    assert len(mapped_rings(pid)) == 3
    half.close(), deaf.close()
    eventually(lambda: len(mapped_rings(pid)) == 1)


def test_clients_are_told_how_many_are_busy(start_daemon):
    daemon = start_daemon("--poll-time", "50ms")
    clients = [on_rings(daemon) for _ in range(3)]

    def most_seen():
        for client in clients:
            client.send("eval", program="sum(arange(100000))")
        for client in clients:
            client.receive()
        return max(client.rings.words[N_BUSY] for client in clients)

    eventually(lambda: most_seen() == 3)


def test_the_library_uses_rings_unless_told_not_to_and_a_child_lets_go_of_them(daemon):
    others = mapped_rings()  # Of earlier tests' clients, until the garbage is collected.
    with gpuclient.connect(inline_only=True):
        assert mapped_rings() <= others
    with gpuclient.connect() as gpu:
        (own,) = mapped_rings() - others
        if not (child := os.fork()):
            os._exit(own in mapped_rings())
        assert os.waitpid(child, 0)[1] == 0
        assert gpu.eval("1 + 1") == 2
    assert mapped_rings() <= others


def test_a_write_after_the_death_of_a_polling_daemon_is_known_to_be_unsent(start_daemon):
    daemon = start_daemon("--poll-time", "1s")
    with gpuclient.connect(daemon.path) as gpu:
        pid = gpu.stats()["pid"]
        daemon.kill()
        eventually(lambda: not Path(f"/proc/{pid}").exists())
        assert gpu.append("x", np.arange(3)).shape == (3,)

"""Leases, the pinned pool, and the two roads."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

from harness import (
    SANITIZE,
    WRAPPER,
    DaemonError,
    assert_same,
    eventually,
    in_parallel,
    refused,
    sample,
    tool,
)

MIB = 1 << 20


def vector(name, size):
    return {"name": name, "dtype": "u8", "shape": [size]}


def put_through(client, name, value, staging):
    """Upload `value` through `staging`, a buffer's id and memory, reusing it at each reply."""
    buffer, memory = staging
    upload = client.call("upload", size=value.size)["upload"]
    for at in range(0, value.size, memory.size):
        piece = value[at : at + memory.size]
        memory[: piece.size] = piece
        client.call("piece", upload=upload, offset=at, buffer=buffer, size=piece.size)
        memory[: piece.size] = 0
    client.call("put", **vector(name, value.size), upload=upload)


def get_through(client, name, staging):
    buffer, memory = staging
    opened = client.call("get", name=name, max_inline=0)
    value = np.empty(opened["size"], "u1")
    for at in range(0, value.size, memory.size):
        size = min(memory.size, value.size - at)
        client.call("read", handle=opened["handle"], offset=at, size=size, buffer=buffer)
        value[at : at + size] = memory[:size]
    client.call("release", lease=opened["handle"])
    return value


@pytest.mark.parametrize("size", [1, 4097, 9 * MIB + 3])
def test_a_pinned_buffer_carries_a_value_up_and_down_at_any_offset(client, size):
    buffer, memory = client.lend(2 * size + 8)
    memory[:] = 0xEE
    memory[3 : 3 + size] = sample(size)
    client.call("put", **vector("x", size), buffer=buffer, buffer_offset=3)
    assert_same(client.get("x"), sample(size))

    expected = memory.copy()
    expected[size + 5 :][:size] = sample(size)
    assert client.call("get", name="x", buffer=buffer, buffer_offset=size + 5)["size"] == size
    assert_same(memory, expected)


def test_write_and_append_take_buffers_and_uploads(client):
    buffer, memory = client.lend(100)
    memory[:4] = list(b"abcd")
    client.call("put", **vector("x", 4), data=b"....")
    client.call("append", **vector("x", 2), buffer=buffer, buffer_offset=2)
    client.call("append", **vector("x", 2), upload=client.upload(b"ef"))
    client.call("write", name="x", offset=1, buffer=buffer, size=2)
    client.call("write", name="x", offset=3, upload=client.upload(b"!"))
    with refused("INVALID", "size"):
        client.call("write", name="x", buffer=buffer)
    assert client.get("x").tobytes() == b".ab!cdef"


def test_stats_counts_the_bytes_on_each_road(client):
    buffer, _ = client.lend(MIB)
    before = client.stats()["roads"]
    client.put("x", sample(1000))
    client.call("get", name="x", size=300)
    client.call("put", **vector("y", 70_000), buffer=buffer)
    client.call("get", name="y", size=50_000, buffer=buffer)
    after = client.stats()["roads"]
    moved = {road: [n - before[road][way] for way, n in after[road].items()] for road in after}
    assert moved == {"inline": [1000, 300], "pinned": [70_000, 50_000]}


def test_a_range_outside_a_buffer_is_refused(client):
    buffer, memory = client.lend(4096)
    client.put("x", sample(8))
    handle = client.call("get", name="x", max_inline=0)["handle"]
    for offset in (memory.size - 7, memory.size + 1, (1 << 64) - 4):
        upload = client.call("upload", size=8)["upload"]
        for method, params in [
            ("put", vector("x", 8)),
            ("append", vector("x", 8)),
            ("write", {"name": "x", "size": 8}),
            ("piece", {"upload": upload, "offset": 0, "size": 8}),
            ("get", {"name": "x"}),
            ("read", {"handle": handle, "offset": 0, "size": 8}),
        ]:
            with refused("RANGE"):
                client.call(method, buffer=buffer, buffer_offset=offset, **params)
    assert_same(client.get("x"), sample(8))


def test_a_buffer_cannot_be_resized_under_the_daemon(client):
    loan = client.call("lend", size=MIB)
    assert loan["fds"] == len(client.fds) == 1
    for size in (0, 2 * loan["size"]):
        with pytest.raises(PermissionError):
            os.ftruncate(client.fds[0], size)


def test_a_segment_is_the_same_memory_at_each_loan(start_daemon):
    client = start_daemon("--pinned-limit", "1M").connect()
    first = client.call("lend", size=MIB)
    memory = client.take_memory(MIB)
    assert not memory.any()
    client.call("release", lease=first["buffer"])
    second = client.call("lend", size=MIB)
    assert second["segment"] == first["segment"]
    memory[:] = sample(MIB)
    client.call("put", **vector("x", MIB), buffer=second["buffer"])
    assert_same(client.get("x"), sample(MIB))


def test_a_buffer_that_was_not_released_is_never_lent_again(start_daemon):
    daemon = start_daemon("--pinned-limit", "1M")
    with daemon.connect() as first:
        _, kept = first.lend(MIB)
        kept[:] = 1
    second = daemon.connect()
    eventually(lambda: second.stats()["pinned"]["used_bytes"] == 0)
    _, memory = second.lend(MIB)
    assert not memory.any()
    memory[:] = 2
    assert (kept == 1).all()


def test_a_lease_belongs_to_one_connection_and_one_kind(daemon, client):
    other = daemon.connect()
    client.put("x", sample(8))
    buffer, _ = client.lend(8)
    upload = client.upload(bytes(8))
    handle = client.call("get", name="x", max_inline=0)["handle"]
    for lease in (buffer, upload, handle):
        with refused("NOT_FOUND"):
            other.call("release", lease=lease)
    for method, params in [
        ("put", {**vector("y", 8), "buffer": handle}),
        ("put", {**vector("y", 8), "upload": buffer}),
        ("read", {"handle": upload, "offset": 0, "size": 8}),
    ]:
        with refused({"NOT_FOUND", "INVALID"}):
            client.call(method, **params)
    for lease in (buffer, upload, handle):
        assert client.call("release", lease=lease) == {}
        with refused("NOT_FOUND"):
            client.call("release", lease=lease)


@pytest.mark.once
def test_a_connection_holds_as_many_leases_as_the_limit_and_no_more(client):
    client.put("x", sample(8))
    request = ("get", {"name": "x", "max_inline": 0})
    handles = [result["handle"] for result in client.batch(*[request] * 65_536)]
    assert len(set(handles) - {0}) == 65_536
    for method, params in [request, ("upload", {"size": 1}), ("lend", {"size": 1})]:
        with refused("LIMIT"):
            client.call(method, **params)
    client.call("release", lease=handles[0])
    client.call("upload", size=1)


def test_pipelined_pieces_and_a_release_behind_them_land_in_order(client):
    value = sample(8 * MIB + 5)
    buffer, memory = client.lend(value.size)
    memory[: value.size] = value
    upload = client.call("upload", size=value.size)["upload"]
    for n, at in enumerate(range(0, value.size, MIB)):
        piece = value[at : at + MIB]
        pinned = {"buffer": buffer, "buffer_offset": at, "size": piece.size}
        client.send("piece", upload=upload, offset=at, **pinned if n % 4 else {"data": piece.data})
    client.send("release", lease=buffer)
    client.send("put", **vector("x", value.size), upload=upload)
    for _ in range(11):
        client.receive()
    assert_same(client.get("x"), value)


def test_a_failed_piece_fails_those_after_it_and_the_write(client):
    client.put("x", sample(4))
    upload = client.call("upload", size=6)["upload"]
    outcomes = client.pipeline(
        [
            ("piece", {"upload": upload, "offset": 0, "data": b"ab"}),
            ("piece", {"upload": upload, "offset": 2, "buffer": 1 << 40, "size": 2}),
            ("piece", {"upload": upload, "offset": 4, "data": b"ef"}),
            ("put", {**vector("x", 6), "upload": upload}),
        ]
    )
    assert [isinstance(outcome, DaemonError) for outcome in outcomes] == [False, True, True, True]
    assert_same(client.get("x"), sample(4))


def test_an_upload_must_fit_its_pieces_and_its_vector(client):
    upload = client.call("upload", size=4)["upload"]
    with refused("RANGE"):
        client.call("piece", upload=upload, offset=0, data=b"abcde")
    with refused({"INVALID", "RANGE"}):
        client.call("put", **vector("x", 5), upload=client.upload(b"abcd"))
    client.call("put", **vector("empty", 0), upload=client.upload(b""))
    assert client.names() == ["empty"]


@pytest.mark.parametrize("params", [{}, {"if_version": 1}, {"dtype": "f128"}], ids=str)
def test_a_write_uses_up_its_upload_whether_it_succeeds_or_not(client, params):
    upload = client.upload(b"abcd")
    (outcome,) = client.pipeline([("put", {**vector("x", 4), "upload": upload, **params})])
    assert isinstance(outcome, DaemonError) == bool(params)
    with refused("NOT_FOUND"):
        client.call("release", lease=upload)


def test_the_offsets_of_a_handle_count_from_the_start_of_its_range(client):
    client.put("x", np.arange(100, dtype="u1"))
    assert "handle" not in client.call("get", name="x", offset=10, size=20, max_inline=20)
    handle = client.call("get", name="x", offset=10, size=20, max_inline=19)["handle"]
    assert client.call("read", handle=handle, offset=18, size=2)["data"] == bytes([28, 29])
    for offset, size in [(18, 3), (21, 0), ((1 << 64) - 4, 8)]:
        with refused("RANGE"):
            client.call("read", handle=handle, offset=offset, size=size)


def test_a_reader_gets_all_the_old_bytes_of_a_name_that_is_removed_and_made_anew(daemon, client):
    old = sample(3 * MIB)
    writer = daemon.connect()
    writer.put("a", old)
    handle = client.call("get", name="a", max_inline=0)["handle"]
    pieces = []
    for n in range(3):
        writer.append("a", sample(MIB))
        writer.call("rm", name="a")
        writer.put("a", sample(3 * MIB, seed=n + 1))
        writer.call("write", name="a", data=b"another value")
        pieces.append(client.call("read", handle=handle, offset=n * MIB, size=MIB)["data"])
    assert b"".join(pieces) == old.tobytes()


CLIENT_PRELUDE = """
import mmap, msgpack, os, socket, sys
sock = socket.socket(socket.AF_UNIX)
sock.connect(os.environ["GPUSTAGE_SOCKET"])
def call(method, **params):
    sock.sendall(msgpack.packb([0, 1, method, [params]]))
    data, fds, _, _ = socket.recv_fds(sock, 4096, 1)
    _, _, error, result = msgpack.unpackb(data)
    assert not error, error
    return result, fds
loan, (fd,) = call("lend", size=1 << 20)
memory = mmap.mmap(fd, loan["size"])
"""


def test_a_client_killed_halfway_leaves_old_values_and_gives_its_memory_back(daemon, client):
    client.put("a", sample(2 * MIB))
    used_bytes = client.stats()["device"]["used_bytes"]
    script = """
for name in "ab":
    upload = call("upload", size=2 << 20)[0]["upload"]
    call("piece", upload=upload, offset=0, buffer=loan["buffer"], size=1 << 20)
print(flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CLIENT_PRELUDE + script], **pipes) as writer:
        assert writer.stdout.readline()
        assert client.stats()["device"]["used_bytes"] >= used_bytes + 4 * MIB
        writer.kill()
    eventually(lambda: client.stats()["device"]["used_bytes"] == used_bytes)
    assert client.names() == ["a"]
    assert_same(client.get("a"), sample(2 * MIB))


def test_the_pinned_road_needs_nothing_but_the_socket(client):
    unshare = [tool("unshare"), "--pid", "--ipc", "--mount", "--net", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    script = """
memory[:5] = b"hello"
call("put", name="x", dtype="u8", shape=[5], buffer=loan["buffer"])
call("get", name="x", buffer=loan["buffer"], buffer_offset=5)
assert (os.getpid(), memory[:10]) == (1, b"hellohello")
"""
    subprocess.run([*unshare, sys.executable, "-c", CLIENT_PRELUDE + script], check=True)
    assert client.get("x").tobytes() == b"hello"


def test_a_full_pool_refuses_at_once_and_the_inline_road_still_works(start_daemon):
    daemon = start_daemon("--pinned-limit", "4M")
    first, second = daemon.connect(), daemon.connect()
    buffer, _ = first.lend(3 * MIB)
    with refused("NO_MEMORY"):
        second.lend(2 * MIB)
    assert second.lend(2 * MIB, min_size=4096)[1].size == MIB
    with refused("NO_MEMORY"):
        second.lend(1)
    second.put("x", sample(9 * MIB))
    assert_same(second.get("x"), sample(9 * MIB))
    first.call("release", lease=buffer)
    second.lend(2 * MIB)


def test_a_pinned_limit_of_65_mib_pins_that_and_200_mib_still_goes_through(start_daemon):
    client = start_daemon("--pinned-limit", "65M").connect()
    staging = client.lend(200 * MIB, min_size=MIB)
    pinned = client.stats()["pinned"]
    assert staging[1].size == pinned["pool_bytes"] == pinned["limit_bytes"] == 65 * MIB
    value = np.arange(50 * MIB, dtype="u4").view("u1")
    put_through(client, "x", value, staging)
    assert_same(get_through(client, "x", staging), value)


def test_10000_good_refused_and_abandoned_transfers_leave_nothing_behind(start_daemon):
    daemon = start_daemon("--pinned-limit", "256K")
    value = sample(8192)
    for _ in range(10 if WRAPPER else 200):
        with daemon.connect() as client:
            buffer, memory = client.lend(65536)
            memory[:8192] = value
            good = ("put", {**vector("x", 8192), "buffer": buffer})
            back = ("get", {"name": "x", "buffer": buffer, "buffer_offset": 8192})
            stale = ("put", {**good[1], "if_version": 0})
            greedy = ("lend", {"size": MIB})
            outcomes = client.pipeline([good, back, stale, greedy] * 10)
            errors = [getattr(outcome, "name", None) for outcome in outcomes]
            assert errors == [None, None, "VERSION", "NO_MEMORY"] * 10
            assert_same(memory[8192:16384], value)

            upload = client.call("upload", size=8 * 8192)["upload"]
            for n in range(8):
                client.send("piece", upload=upload, offset=n * 8192, buffer=buffer, size=8192)
            client.send("lend", size=4096)
            client.send("get", name="x", buffer=buffer)
        eventually(lambda: daemon.stats()["pinned"]["used_bytes"] == 0)
    daemon.check_idle(empty=True)


@pytest.mark.threads
def test_8_clients_share_a_tiny_pool_with_exact_results(start_daemon):
    daemon = start_daemon("--pinned-limit", "256K")

    def borrow(client):
        with contextlib.suppress(DaemonError):
            return client.lend(128 << 10, min_size=16 << 10)

    def work(n):
        client = daemon.connect()
        for round_ in range(10):
            value = sample(300_001, seed=100 * n + round_)
            staging = eventually(lambda: borrow(client))
            put_through(client, f"x{n}", value, staging)
            assert_same(get_through(client, f"x{n}", staging), value)
            client.call("release", lease=staging[0])

    in_parallel(work, range(8))


@pytest.mark.threads
@pytest.mark.parametrize("round_", range(0, 20, 5 if SANITIZE else 1))
def test_sigterm_during_transfers_is_a_clean_exit(start_daemon, round_):
    daemon = start_daemon()
    for n in range(3):
        client = daemon.connect()
        buffer, _ = client.lend(4 * MIB)
        client.call("put", **vector(f"x{n}", 4 * MIB), buffer=buffer)
        client.call("upload", size=MIB)
        for _ in range(15):
            client.send("put", **vector(f"x{n}", 4 * MIB), buffer=buffer)
            client.send("write", name=f"x{n}", buffer=buffer, size=MIB)
            client.send("eval", program="a = sum(x0 + 1)")
            client.send("get", name=f"x{n}", buffer=buffer)
    for _ in range(round_):
        client.receive()
    daemon.stop()
    assert "error:" not in daemon.log


def test_a_buffer_released_without_reuse_stays_as_it_is(start_daemon):
    client = start_daemon("--pinned-limit", "64K").connect()
    buffer, kept = client.lend(64 << 10)
    kept[:] = 7
    client.call("release", lease=buffer, reuse=False)
    _, next_loan = client.lend(64 << 10)
    next_loan[:] = 9
    assert (kept == 7).all()


@pytest.mark.once
def test_a_long_copy_of_an_odd_size_is_exact_both_ways(start_daemon):
    client = start_daemon().connect()
    size = 256 * MIB + 12345
    buffer, memory = client.lend(size + 7)
    expected = np.resize(sample(1_000_003, "u8"), size)
    memory[7 : size + 7] = expected
    client.call("put", **vector("x", size), buffer=buffer, buffer_offset=7)
    memory[:] = 0
    client.call("get", name="x", buffer=buffer)
    assert np.array_equal(memory[:size], expected)
    assert not memory[size:].any()

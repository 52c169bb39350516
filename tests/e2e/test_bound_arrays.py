"""Arrays that are bound to a program, and its values, by each road."""

import numpy as np
import pytest

from binding import gpuclient
from harness import assert_same, eventually, refused

KIB, MIB = 1 << 10, 1 << 20

# One pass in order works on pinned memory itself. Each of the others needs a copy.
PROGRAMS = {
    "x * 2": lambda x: x * 2,
    "sum(x > 9)": lambda x: np.sum(x > 9),
    "x": lambda x: x,
    "x[::-1] + x": lambda x: x[::-1] + x,
    "sort(x)": np.sort,
    "x[x % 7]": lambda x: x[x % 7],
    "x[x > 9]": lambda x: x[x > 9],
}


def numbers(size_bytes):
    return np.random.default_rng(size_bytes).integers(1000, size=size_bytes // 4, dtype=np.int32)


def bound(array, **place):
    return {"dtype": "i32", "shape": array.shape, **place}


def pinned_traffic(gpu):
    roads = gpu.stats()["roads"]["pinned"]
    return np.array([roads["up_bytes"], roads["down_bytes"]])


@pytest.mark.parametrize("offset", [0, 4, 256])
@pytest.mark.parametrize("program", PROGRAMS)
def test_an_array_and_its_value_may_lie_in_a_buffer(client, program, offset):
    x, (buffer, memory) = numbers(100 * KIB), client.lend(MIB)
    memory[:] = 0xAB
    memory[offset : offset + x.nbytes] = x.view(np.uint8)
    before, start = memory.copy(), MIB // 2 + offset
    bindings = {"x": bound(x, buffer=buffer, buffer_offset=offset)}
    room = {"buffer": buffer, "buffer_offset": start, "size": 101 * KIB}
    (value,) = client.call("eval", program=program, bindings=bindings, **room)["values"]

    expected = PROGRAMS[program](x)
    if expected.ndim:
        at = value["buffer_offset"]
        assert start <= at <= start + room["size"] - expected.nbytes and "data" not in value
        before[at : at + expected.nbytes] = expected.view(np.uint8)
    else:
        assert client.fetch(value) == expected
    assert_same(memory, before)


def test_values_that_the_buffer_has_no_room_for_go_as_usual(client):
    buffer, memory = client.lend(4096)
    program = "arange(500); arange(500) + 1; arange(5000)"
    room = {"buffer": buffer, "size": 4096, "max_inline": 4000}
    first, second, third = client.call("eval", program=program, **room)["values"]
    assert_same(memory[first["buffer_offset"] :][:4000].view(np.int64), np.arange(500))
    assert "data" in second and "handle" in third
    assert_same(client.fetch(second), np.arange(500) + 1)
    assert_same(client.fetch(third), np.arange(5000))


def test_a_bound_upload_has_no_limit_and_is_not_used_up(client):
    x = numbers(5 * MIB)
    bindings = {"x": bound(x, upload=client.upload(x.tobytes()))}
    client.call("eval", program="y = x; y[0] = -1", bindings=bindings)
    (value,) = client.call("eval", program="x", bindings=bindings)["values"]
    client.call("release", lease=bindings["x"]["upload"])
    assert_same(client.fetch(value), x)
    assert client.eval("y[:2]").tolist() == [-1, x[1]]


def test_a_place_that_does_not_hold_the_array_is_refused(client):
    x, (buffer, _) = numbers(4096), client.lend(4096)
    half = client.call("upload", size=4096)["upload"]
    client.call("piece", upload=half, offset=0, data=bytes(2048))
    for error, match, place, room in [
        ("RANGE", "the buffer", {"buffer": buffer, "buffer_offset": 4}, {}),
        ("RANGE", "the buffer", {"buffer": buffer, "buffer_offset": 2**64 - 4}, {}),
        ("NOT_FOUND", "no buffer", {"buffer": half}, {}),
        ("INVALID", "incomplete", {"upload": half}, {}),
        ("INVALID", "are needed", {"upload": client.upload(bytes(8))}, {}),
        ("INVALID", "exactly one", {"buffer": buffer, "upload": half}, {}),
        ("INVALID", "exactly one", {"buffer": buffer, "data": x.tobytes()}, {}),
        ("INVALID", "needs 'buffer'", {"upload": half, "buffer_offset": 0}, {}),
        ("INVALID", "go together", {"buffer": buffer}, {"buffer": buffer}),
        ("RANGE", "the buffer", {"buffer": buffer}, {"buffer": buffer, "size": 4097}),
    ]:
        with refused(error, match):
            client.call("eval", program="y = x; x", bindings={"x": bound(x, **place)}, **room)
    assert client.names() == []


@pytest.mark.parametrize("size", [16 * KIB, 300 * KIB + 4, 4 * MIB, 5 * MIB])
def test_the_library_moves_all_but_small_arrays_through_pinned_memory(daemon, size):
    x, few = numbers(size), np.arange(3)
    with gpuclient.connect() as gpu:
        before = pinned_traffic(gpu)
        assert_same(gpu.eval("x * 2", x=x), x * 2)
        assert (pinned_traffic(gpu) - before).tolist() == [size, size]

        results = gpu.eval("x + 1; x - y; x + 3; few", x=x, y=x[::-1], few=few)
        for result, expected in zip(results, (x + 1, x - x[::-1], x + 3, few), strict=True):
            assert_same(result, expected)
        with pytest.raises(gpuclient.Error):
            gpu.eval("x[len(x)]", x=x)
        eventually(lambda: not any(c["leases"] for c in gpu.stats()["connections"]))


def test_an_array_in_a_pinned_buffer_and_large_arrays_in_a_batch(daemon):
    with gpuclient.connect() as gpu:
        x = gpu.pinned(5 * MIB // 4, np.int32)
        x[:] = numbers(5 * MIB)
        assert_same(gpu.eval("x + 1", x=x[1:9000]), x[1:9000] + 1)
        requests = [gpuclient.request.eval("sum(x)", x=each) for each in (x, x + 1, x[:9000])]
        assert gpu.batch(requests) == [x.sum(), (x + 1).sum(), x[:9000].sum()]


def test_with_no_pinned_memory_to_borrow_the_arrays_go_in_messages(start_daemon):
    with gpuclient.connect(start_daemon("--pinned-limit", "64K").path) as gpu:
        for x in (numbers(MIB), numbers(5 * MIB)):
            assert_same(gpu.eval("x * 2", x=x), x * 2)
        assert not pinned_traffic(gpu).any()


def test_a_loan_of_a_segment_that_is_mapped_already_brings_no_descriptor(client):
    loans = [client.call("lend", size=8192) for _ in range(2)]
    for loan in loans:
        client.call("release", lease=loan["buffer"])
    again = client.call("lend", size=8192, segment=loans[0]["segment"])
    assert again["segment"] == loans[0]["segment"] and "fds" not in again
    other = client.call("lend", size=8192, segment=loans[0]["segment"])
    assert other["segment"] != loans[0]["segment"] and other["fds"] == 1

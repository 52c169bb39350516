"""Typed reads and writes by row, and the state of a vector whose mapper has left."""

import json

import numpy as np
import pytest

from binding import gpuclient
from harness import assert_same, eventually, refused, sample, to_wire

MATRIX = sample((10, 3), "f32")
SLICES = [(2, 5), (None, 4), (7, None), (-3, -1), (0, 0), (5, 2), (8, 99), (-99, 2), (99, None)]


def test_a_get_takes_rows_as_a_slice_does(client, gpu, gpuctl):
    client.put("m", MATRIX)
    for start, stop in SLICES:
        expected = MATRIX[start:stop]
        result = client.call("get", name="m", row=start, end_row=stop)
        assert (result["data"], result["rows"]) == (expected.tobytes(), len(expected))
        assert (result["row"], result["shape"]) == (slice(start, stop).indices(10)[0], [10, 3])
        assert_same(gpu.get("m", rows=slice(start, stop)), expected)
        spelled = f"{start}:{stop}".replace("None", "")
        printed = gpuctl("get", "m", "--rows", spelled, "--format", "raw", text=False).stdout
        assert printed == expected.tobytes()
    for row in (0, 4, -1):
        printed = gpuctl("get", "m", "--rows", row, "--format", "raw", text=False).stdout
        assert printed == MATRIX[row].tobytes()
    part = client.call("get", name="m", row=2, end_row=4, offset=12, size=4)
    assert part["data"] == MATRIX[3, 0].tobytes()


def test_many_rows_come_in_pieces_and_again_after_a_restart(start_daemon):
    daemon, x = start_daemon(), sample((3000, 100), "f32")
    with gpuclient.connect(daemon.path) as gpu:
        gpu.put("x", x)
        assert_same(gpu.get("x", np.empty((2000, 100), "f4"), rows=slice(7, 2007)), x[7:2007])
        value = gpu.open("x", rows=slice(-1000, None))
        daemon.kill()
        assert_same(value.read(np.empty((999, 100), "f4"), 400), x[-999:])


def test_a_write_puts_rows_where_it_is_told(client, gpu, gpuctl):
    client.put("m", MATRIX)
    client.call("write", name="m", row=1, **to_wire(np.ones((2, 3), "f4")))
    client.call("write", name="m", **to_wire(np.zeros(3, "f4")))
    gpu.write("m", np.float32([4, 5, 6]), row=-1)
    gpu.write("m", np.zeros((0, 3), "f4"), row=10)
    gpuctl("write", "m", "-", "--row", 5, input="7 8 9\n1 2 3\n")
    expected = MATRIX.copy()
    expected[[0, 1, 2, 9, 5, 6]] = [[0] * 3, [1] * 3, [1] * 3, [4, 5, 6], [7, 8, 9], [1, 2, 3]]
    assert_same(client.get("m"), expected)


@pytest.mark.parametrize("pinned", [False, True], ids=["staged", "pinned"])
def test_a_large_write_by_row_takes_any_road(gpu, pinned):
    x, rows = sample((3000, 100), "f32"), sample((2000, 100), "f32", seed=1)
    gpu.put("x", x)
    source = gpu.pinned(rows.shape, "f4") if pinned else np.empty_like(rows)
    source[:] = x[500:2500] = rows
    gpu.write("x", source, row=500)
    assert_same(gpu.get("x"), x)


ROW = to_wire(MATRIX[0])


@pytest.mark.parametrize(
    ("method", "params", "error", "cause"),
    [
        ("write", to_wire(np.ones(3, "f8")), "TYPE", r"f64.*rows of 'm', which is f32"),
        ("write", to_wire(np.ones(4, "f4")), "TYPE", "cannot write"),
        ("write", {**ROW, "row": 10}, "RANGE", "1 row at row 10 of 'm', which has 10"),
        ("write", {**ROW, "row": -11}, "RANGE", "at row -11"),
        ("write", {**ROW, "row": 2**64 - 1}, "RANGE", "at row"),
        ("write", {**to_wire(MATRIX[:2]), "row": -1}, "RANGE", "2 rows"),
        ("write", {**ROW, "offset": 0}, "INVALID", "not 'offset'"),
        ("write", {**ROW, "size": 4}, "INVALID", "'size'"),
        ("write", {**ROW, "data": b"a"}, "INVALID", "'data' has 1 bytes"),
        ("write", {"data": b"a", "row": 1}, "INVALID", "needs 'dtype'"),
        ("write", {"data": b"a", "shape": [1]}, "INVALID", "needs 'dtype'"),
        ("write", {**ROW, "name": "scalar"}, "TYPE", "cannot write"),
        ("get", {"name": "scalar", "row": 0}, "TYPE", "no rows"),
        ("get", {"row": 1.5}, "INVALID", "whole number"),
        ("get", {"row": 9, "size": 13}, "RANGE", "those rows"),
    ],
)
def test_rows_that_do_not_fit_are_refused(client, method, params, error, cause):
    infos = [client.put("m", MATRIX), client.put("scalar", np.float32(1))]
    with refused(error, cause):
        client.call(method, **{"name": "m", **params})
    assert client.ls() == infos


def test_the_clients_refuse_rows_that_mean_nothing(gpu, gpuctl):
    gpu.put("m", MATRIX)
    for rows in (slice(0, 4, 2), 3):
        with pytest.raises(gpuclient.InvalidError, match="slice"):
            gpu.get("m", rows=rows)
    with pytest.raises(gpuclient.InvalidError, match="not both"):
        gpu.write("m", MATRIX[0], 4, row=1)
    for rows in ("", "a", "1:2:3", "1-2", "1:b"):
        assert "--rows cannot be" in gpuctl("get", "m", "--rows", rows, status=2).stderr
    assert "absent" in gpuctl("write", "absent", "-", input="1", status=None).stderr


def test_a_vector_says_that_its_writing_mapper_left_with_no_commit(start_daemon):
    def uncommitted():
        return [info["name"] for info in client.ls() if info.get("uncommitted")]

    daemon = start_daemon()
    client, mapper = daemon.connect(), daemon.connect()
    allocations = {}
    for name, writable in {"left": True, "committed": True, "only read": False}.items():
        client.put(name, MATRIX)
        allocations[name] = mapper.call("map", name=name, writable=writable)["allocation"]
    mapper.call("commit", name="committed", allocation=allocations["committed"])
    assert uncommitted() == []

    mapper.close()
    assert eventually(uncommitted) == ["left"]
    daemon.kill()
    client = daemon.connect()
    assert uncommitted() == ["left"]
    assert_same(client.get("left"), MATRIX)
    assert "ok, uncommitted" in daemon.gpuctl("ls", "left").stdout
    assert json.loads(daemon.gpuctl("ls", "left", "--json").stdout)[0]["uncommitted"] is True

    client.call("commit", name="left", allocation=allocations["left"])
    assert uncommitted() == []


def test_the_library_says_what_a_mapping_is_for(gpu):
    gpu.put("m", MATRIX)
    for writable in (False, True):
        gpu.map("m", write=writable).close()
        assert gpu.stat("m").uncommitted == writable
    assert not gpu.put("m", MATRIX).uncommitted

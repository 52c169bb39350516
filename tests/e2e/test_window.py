"""Appends with `keep`: the last rows as one array."""

import json
import os
import random

import numpy as np
import pytest

from harness import BACKEND, DaemonError, assert_same, refused, sample, to_wire

UNIT = 1 << 20 if BACKEND == "cuda" else 16 << 10  # As a page is larger on a GPU.
LIMIT = ("--device-limit", 512 * UNIT)
HISTORIES = int(os.environ.get("GPUSTAGE_TEST_HISTORIES", 2))


def frames(first, end, width=UNIT // 4 - 1):
    """Rows in which no two words are equal, of a size that divides no page."""
    return np.arange(first * width, end * width, dtype="u4").reshape(-1, width)


def used(client):
    return client.stats()["device"]["used_bytes"] / UNIT


def test_only_the_last_rows_stay_and_first_row_counts_the_rest(client):
    def append(first, end, **params):
        info = client.append("x", np.arange(first, end), **params)
        assert info == client.call("stat", name="x")
        assert_same(client.get("x"), np.arange(info.get("first_row", 0), end))
        return info.get("first_row", 0)

    assert append(0, 7, keep=5) == 2
    assert append(7, 8, keep=5) == 3
    assert append(8, 10) == 3
    assert append(10, 11, keep=100) == 3
    assert append(11, 11, keep=2) == 9
    assert append(11, 5000, keep=3) == 4997
    assert append(5000, 5001, keep=(1 << 64) - 1) == 4997
    assert client.call("mv", name="x", to="y")["first_row"] == 4997
    assert client.call("resize", name="y", length=1)["first_row"] == 4997
    assert "first_row" not in client.put("y", np.arange(3))
    with refused("INVALID", "at least 1"):
        client.append("y", np.arange(3), keep=0)


def test_rows_of_no_bytes_are_counted_until_the_count_would_overflow(client):
    many = {"name": "x", "dtype": "u8", "shape": [1 << 61, 0], "data": b"", "keep": 5}
    for _ in range(7):
        info = client.call("append", **many)
    assert (info["shape"], info["first_row"]) == ([5, 0], 7 * (1 << 61) - 5)
    with refused("RANGE", "too many rows"):
        client.call("append", **many)


@pytest.mark.parametrize("dtype", ["u8", "f16", "f32", "i64"])
@pytest.mark.parametrize("row", [(), (3,), (8,)])
def test_programs_see_a_window_at_any_alignment(client, dtype, row):
    values = (sample((1203, *row), "u8") % 8).astype(sample(1, dtype).dtype)
    programs = ["x", "x[:4]", "x + x", "sum(x)", "sort(x)", "cumsum(x)", "x[x > 3]"]
    programs += ["topk(x, 2)", "y = x; y", *["x @ x[0]", "topk(x @ x[1], 3)"] * len(row)]
    client.append("x", values[:1200], keep=1200)
    for n in (1, 2, 3):
        client.append("x", values[1199 + n], keep=1200)
        client.put("plain", values[n : 1200 + n])
        for program in programs:
            plain = client.eval_all(program, x="plain")
            for found, expected in zip(client.eval_all(program), plain, strict=True):
                assert_same(found, expected)


def test_a_large_window_goes_round_its_memory_and_survives_a_kill(start_daemon):
    daemon = start_daemon(*LIMIT)
    client = daemon.connect()
    for n in range(420):
        info = client.append("x", frames(n, n + 1), keep=128)
        if n > 150:
            device = client.stats()["device"]
            assert device["used_bytes"] < 1.2 * 128 * UNIT
        if n in (200, 310):
            daemon.kill()
            client = daemon.connect()
            assert client.call("stat", name="x") == info
            assert_same(client.get("x"), frames(n - 127, n + 1))
    assert client.stats()["device"]["reserved_bytes"] < 1.2 * 128 * UNIT  # It has never moved.
    assert_same(client.eval("x[:, 0]"), frames(292, 420)[:, 0])


def test_a_reader_that_falls_behind_keeps_its_version(start_daemon):
    client = start_daemon(*LIMIT).connect()
    client.put("x", frames(0, 64))
    readers = {}
    for n in range(64, 150):
        client.append("x", frames(n, n + 1), keep=64)
        if n in (80, 81, 120):
            readers[n + 1] = client.call("get", name="x", max_inline=0)
    for end, reader in readers.items():
        assert_same(client.fetch(reader), frames(end - 64, end))
    assert_same(client.get("x"), frames(86, 150))
    assert used(client) < 1.3 * 64


def test_with_no_room_to_move_only_the_reader_in_the_way_is_overtaken(start_daemon):
    client = start_daemon(*LIMIT).connect()
    client.put("x", frames(0, 300))
    readers = []
    for n in range(300, 360):
        if n in (300, 350):
            readers.append(client.call("get", name="x", max_inline=0))
        client.append("x", frames(n, n + 1), keep=300)
    with refused("CHANGED"):
        client.fetch(readers[0])
    assert_same(client.fetch(readers[1]), frames(50, 350))
    assert_same(client.get("x"), frames(60, 360))


def test_a_batch_that_also_reads_the_window_overtakes_a_reader_too(start_daemon):
    client = start_daemon(*LIMIT).connect()
    client.put("x", frames(0, 300))
    client.append("x", frames(300, 301), keep=300)
    reader = client.call("get", name="x", max_inline=0)
    for n in range(301, 360):
        append = "append", {"name": "x", "keep": 300, **to_wire(frames(n, n + 1))}
        client.batch(append, ("eval", {"program": "last = x[-1:] + 0"}), atomic=True)
    with refused("CHANGED"):
        client.fetch(reader)
    assert_same(client.get("last"), frames(359, 360))


def test_a_long_vector_that_becomes_a_short_window_gives_its_memory_back(start_daemon):
    client = start_daemon(*LIMIT).connect()
    client.put("x", frames(0, 100))
    client.append("x", frames(100, 101), keep=2)
    assert used(client) < 5
    assert_same(client.get("x"), frames(99, 101))


@pytest.mark.skipif(BACKEND != "cpu", reason="only the cpu backend maps without the driver")
def test_a_mapper_finds_the_first_row_at_the_start_until_the_window_moves_on(client):
    client.call("create", name="x", dtype="u8", shape=[0], capacity=100)
    client.append("x", sample(9), keep=9)
    client.append("x", np.zeros(1, "u1"), keep=9)
    mapped = client.call("map", name="x")
    assert_same(client.take_memory(mapped["allocation_bytes"])[:8], sample(9)[1:])
    client.append("x", sample(1), keep=10)
    assert client.call("commit", name="x", allocation=mapped["allocation"])["first_row"] == 1
    client.append("x", sample(1), keep=10)
    with refused("CHANGED"):
        client.call("commit", name="x", allocation=mapped["allocation"])


def test_gpuctl_and_python_take_keep(daemon, gpuctl, tmp_path):
    from binding import gpuclient  # Under a sanitizer this skips the test.

    gpuctl("append", "x", "-", "--keep", "2", input="1\n2\n3\n")
    assert json.loads(gpuctl("ls", "--json").stdout)[0]["first_row"] == 1
    assert "--keep" in gpuctl("append", "x", "-", "--keep", "0", input="4", status=2).stderr
    with gpuclient.connect() as gpu:
        assert gpu.append("x", np.arange(4, 6), keep=3).first_row == 2
        np.save(tmp_path / "more.npy", np.arange(6, 8))
        gpu.append_file("x", tmp_path / "more.npy", keep=3)
        assert (gpu.stat("x").first_row, gpu.get("x").tolist()) == (4, [5, 6, 7])
        assert gpu.append("x", np.arange(1 << 20), keep=1).first_row == 6 + (1 << 20)
        with pytest.raises(gpuclient.InvalidError, match="at least 1"):
            gpu.append("x", np.arange(1), keep=0)


class History:
    """Random growth, windows and writes on a crowded device. A model is (first_row, rows)."""

    def __init__(self, daemon, seed):
        self.daemon, self.client = daemon, daemon.connect()
        self.random = random.Random(seed)
        self.models, self.readers = {}, []
        self.keeps = {"a": UNIT // 4, "b": 6 * UNIT, "c": 16 * UNIT}

    def items(self, most):
        length = int(most * self.random.random() ** 2)
        return sample(length, "u32", seed=self.random.getrandbits(32))

    def append(self, name, first, old):
        if self.random.random() < 0.05:
            self.keeps[name] = int(24 * UNIT * self.random.random() ** 2) + 1
        keep = self.keeps[name] if self.random.random() < 0.9 else None
        new = self.items(min(2 * UNIT, 3 << 17))
        both = np.concatenate([old, new])
        kept = both[-keep:] if keep else both
        return "append", {"keep": keep, **to_wire(new)}, first + both.size - kept.size, kept

    def write(self, name, first, old):
        at, changed = self.random.randint(0, old.size), old.copy()
        new = self.items(min(old.size - at, 1 << 17))
        changed[at : at + new.size] = new
        return "write", {"offset": 4 * at, "data": new.tobytes()}, first, changed

    def resize(self, name, first, old):
        length = max(old.size + self.random.randint(-UNIT, 3 * UNIT), 0)
        return "resize", {"length": length}, first, np.pad(old, (0, length))[:length]

    def change(self):
        models, requests = dict(self.models), []
        for _ in range(self.random.choice([1, 1, 1, 4])):
            name = self.random.choice("abc")
            kinds = [self.append] * 5 + [self.write, self.resize] * (name in models)
            model = models.get(name, (0, sample(0, "u32")))
            method, params, *models[name] = self.random.choice(kinds)(name, *model)
            requests.append((method, {"name": name, **params}))
        requests += [("rm", {"name": "absent"})] * (self.random.random() < 0.1)
        try:
            self.client.batch(*requests, atomic=len(requests) > 1)
            self.models = models
        except DaemonError as error:
            assert error.name in ("NO_MEMORY", "LIMIT") or "'absent'" in error.message

    def crowd(self):
        """Ask for a little more than is free, which only spare capacity can give."""
        size = int((1024 - used(self.client) + 2) * UNIT)
        try:
            self.client.call("release", lease=self.client.call("upload", size=size)["upload"])
        except DaemonError as error:
            assert error.name == "NO_MEMORY"

    def check(self, name):
        first, items = self.models[name]
        found = self.client.call("get", name=name, max_inline=0)
        assert found.get("first_row", 0) == first
        self.readers.append((found, items))
        self.random.shuffle(self.readers)
        while len(self.readers) > self.random.randint(0, 2):
            found, items = self.readers.pop()
            try:
                assert_same(self.client.fetch(found), items)
            except DaemonError as error:
                assert error.name == "CHANGED"
                self.client.call("release", lease=found["handle"])

    def restart(self):
        listing = self.client.ls()
        self.daemon.kill()
        self.client, self.readers = self.daemon.connect(), []
        assert self.client.ls() == listing


@pytest.mark.skipif(BACKEND != "cpu", reason="it needs small pages to be quick")
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_random_history_of_windows_agrees_with_numpy(start_daemon, seed):
    history = History(start_daemon("--device-limit", 1024 * UNIT), seed)
    for step in range(1, 501):
        history.change()
        if step % 10 == 0:
            history.crowd()
        if step % 100 == 0:
            history.restart()
        if history.models:
            history.check(history.random.choice(list(history.models)))

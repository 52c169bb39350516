"""gpuctl load and save."""

import json
import os
import struct
import urllib.request

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from harness import BUILD, SCALARS, assert_same, sample

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TENSORS = {
    **{dtype: sample((3, 5), dtype) for dtype in SCALARS},
    "scalar": sample((), "f32"),
    "empty": sample((0, 4), "f16"),
    'odd "name"/é': sample(1_300_000, "f32"),
}


def by_hand(header, data=b"", padding=0):
    text = (header if isinstance(header, str) else json.dumps(header)).encode() + b" " * padding
    return struct.pack("<Q", len(text)) + text + data


def entry(begin, end, dtype="U8", shape=None):
    shape = [abs(end - begin)] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def assert_tensors(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        assert_same(actual[name], tensor)


def store(client):
    return {name: client.get(name) for name in client.names()}


def test_tensors_load_under_a_prefix_and_save_without_it(gpuctl, client, tmp_path):
    save_file(TENSORS, tmp_path / "in.safetensors", {"format": "pt"})
    gpuctl("load", tmp_path / "in.safetensors", "--prefix", "m/")
    assert_tensors(store(client), {f"m/{name}": value for name, value in TENSORS.items()})

    client.put("other", np.int8(1))
    gpuctl("save", tmp_path / "out.safetensors", "--prefix", "m/")
    assert_tensors(load_file(tmp_path / "out.safetensors"), TENSORS)
    gpuctl("save", tmp_path / "out.safetensors", "other", "m/f32")
    assert sorted(load_file(tmp_path / "out.safetensors")) == ["m/f32", "other"]


def test_a_store_comes_back_whole_through_a_pipe(gpuctl, client):
    record = np.dtype([("flag", "u1"), ("pos", "f4", (2, 3)), ("fit", "f8")], align=True)
    client.put("records", sample((2, 1, 1, 1, 1, 1, 1, 3), record), mode=0o640)
    client.put("one", sample((), record), mode=0o400)
    client.put("big", sample(1_300_000, "f32"), group=54321 if os.geteuid() == 0 else os.getgid())
    values, infos = store(client), client.ls()

    saved = gpuctl("save", "-", text=False).stdout
    gpuctl("rm", *values)
    gpuctl("load", "-", input=saved)
    assert_tensors(store(client), values)
    assert [{**info, "version": 0} for info in client.ls()] == [{**i, "version": 0} for i in infos]

    gpuctl("load", "-", "--mode", "600", input=saved)
    assert {info["mode"] for info in client.ls()} == {0o600}


@pytest.mark.root
def test_root_carries_every_users_vectors_only_when_asked(gpuctl, client):
    client.put("~54321/x", np.int8(1), mode=0o644)
    client.put("x", np.int8(2))
    names = client.names("~")
    saved = gpuctl("save", "-", "--all-users", text=False).stdout
    gpuctl("rm", *names)

    assert b"--all-users" in gpuctl("load", "-", input=saved, status=1).stderr
    assert client.names("~") == []
    gpuctl("load", "-", "--all-users", input=saved)
    assert (client.names("~"), client.get("~54321/x"), client.get("x")) == (names, 1, 2)


def test_a_prefix_may_spell_its_user_in_any_way(gpuctl, client, tmp_path):
    owner = client.put("m/x", np.int8(1))["owner"]

    for user in (owner, os.geteuid()):
        gpuctl("save", tmp_path / "out", "--prefix", f"~{user}/m/")
        assert_tensors(load_file(tmp_path / "out"), {"x": np.int8(1)})


@pytest.mark.parametrize("padding", [0, 1])
def test_data_at_an_odd_offset_is_exact(gpuctl, client, padding):
    values = sample(300_001, "f64")
    header = {"b": entry(1, 1 + values.nbytes, "F64", [len(values)]), "a": entry(0, 1)}
    gpuctl("load", "-", input=by_hand(header, b"\7" + values.tobytes(), padding))
    assert_tensors(store(client), {"a": np.uint8([7]), "b": values})


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"b": entry(8, 4)}, "tensor 'b': its offsets, 8 and 4, are out of order"),
        ({"b": entry(4, 9)}, "past the end"),
        ({"b": entry(2, 6)}, "tensors 'a' and 'b' overlap"),
        ({"b": entry(4, 8, "F32", [2])}, "f32[2] takes 8 bytes, but its offsets span 4"),
        ({"b": entry(4, 8, "F8_E8M0")}, "cannot hold its type, F8_E8M0"),
        ({"b": entry(4, 4, "F32", [2**32, 2**32])}, "overflows"),
        ({"b": entry(4, 8, "U8", [-4])}, "not a length"),
        ({"b": {"dtype": "U8"}}, "shape"),
        ({"b\n": entry(4, 8)}, "control character"),
        ({"b" * 256: entry(4, 8)}, "255"),
        ({"__metadata__": {"gpustage": '{"version": 2}'}}, "later release"),
    ],
)
def test_one_bad_tensor_creates_nothing(gpuctl, client, bad, cause):
    contents = by_hand({"a": entry(0, 4), **bad}, bytes(8))
    assert cause in gpuctl("load", "-", input=contents, status=1).stderr.decode()
    assert client.names() == []


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "ends early"),
        (b"<!DOCTYPE html>", "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (by_hand("[]"), "not one JSON object"),
        (by_hand("{},{}"), "not one JSON object"),
        (by_hand('{"a": {'), "not one JSON object"),
        (by_hand("{}]\0"), "malformed"),
        (by_hand(""), "malformed"),
        (by_hand('{"a": 1, "a": 2}'), "duplicate"),
        (by_hand("[" * 100_000), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_safetensors_file_is_refused(gpuctl, contents, cause):
    assert cause in gpuctl("load", "-", input=contents, status=1).stderr.decode()


def test_a_model_too_large_for_the_device_changes_nothing(start_daemon, tmp_path):
    daemon = start_daemon("--user-limit", "16M")
    client = daemon.connect()
    client.put("t0", np.int8(7))
    save_file({f"t{i}": sample(6 << 20) for i in range(3)}, tmp_path / "m.safetensors")

    daemon.gpuctl("load", tmp_path / "m.safetensors", status=1)
    assert_tensors(store(client), {"t0": np.int8(7)})


def test_a_sharded_model_loads_whole_or_not_at_all(gpuctl, client, tmp_path):
    places = {name: f"part-{i % 3}.safetensors" for i, name in enumerate(TENSORS)}
    for part in set(places.values()):
        save_file({n: t for n, t in TENSORS.items() if places[n] == part}, tmp_path / part)

    def load(status, **more):
        index = tmp_path / "model.safetensors.index.json"
        index.write_text(json.dumps({"metadata": {}, "weight_map": {**places, **more}}))
        return gpuctl("load", index, status=status).stderr

    assert "part-9.safetensors: cannot open" in load(1, z="part-9.safetensors")
    assert "part-0.safetensors: it lacks tensor 'z'" in load(1, z="part-0.safetensors")
    assert "beside the index" in load(1, z="../part-0.safetensors")
    assert client.names() == []
    load(0)
    assert_tensors(store(client), TENSORS)


@pytest.mark.parametrize(
    ("names", "cause"), [("", "no vector to save"), ("a b", "'b'"), ("a a", "named twice")]
)
def test_a_failed_save_leaves_the_old_file(gpuctl, client, tmp_path, names, cause):
    if names:
        client.put("a", np.int8(1))
    (tmp_path / "old").write_text("old")
    assert cause in gpuctl("save", tmp_path / "old", *names.split(), status=1).stderr
    assert (tmp_path / "old").read_text() == "old"


@pytest.fixture
def real_model():
    path = BUILD / "all-MiniLM-L6-v2.safetensors"
    if not path.exists():
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        url = f"{hub}/{MODEL}/resolve/main/model.safetensors"
        try:
            with urllib.request.urlopen(url, timeout=20) as download:
                path.with_suffix(".part").write_bytes(download.read())
        except OSError as error:
            pytest.skip(f"cannot download {MODEL}: {error}")
        path.with_suffix(".part").rename(path)
    return path


@pytest.mark.once
def test_a_real_model_saves_back_with_every_tensor_equal(gpuctl, real_model, tmp_path):
    gpuctl("load", real_model)
    gpuctl("save", tmp_path / "back.safetensors")

    original = load_file(real_model)
    assert len(original) > 100
    assert_tensors(load_file(tmp_path / "back.safetensors"), original)

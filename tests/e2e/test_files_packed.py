"""gzip, zip and .npz files, against NumPy's and Python's own readers and writers."""

import gzip
import io
import json
import resource
import subprocess
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from harness import assert_same, program

pytestmark = pytest.mark.once

TABLE = np.array([[1.5, 2], [3, 4]])
TEXT = b"x,y\n1.5,2\n3,4\n"
ARRAYS = {
    "plain": np.arange(100_000, dtype="f4"),
    "fortran": np.asfortranarray(np.arange(6).reshape(2, 3)),
    "big-endian": np.arange(3, dtype=">i2"),
    "a/scalar": np.array(2.5),
    "empty": np.zeros((0, 2), "u1"),
    "records": np.array([(1, 2.5)], [("id", "i4"), ("v", "f4")]),
}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.csv.gz", gzip.compress(TEXT)),
        ("a.npy.gz", gzip.compress(npy(TABLE))),
        ("joined.gz", gzip.compress(TEXT[:7]) + gzip.compress(TEXT[7:])),
        ("misnamed.csv", gzip.compress(TEXT)),
        ("a.zip", zipped({"folder/": b"", "folder/a.csv": TEXT})),
        ("a.npz", zipped({"arr_0.npy": npy(TABLE)})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_put_unpacks_a_file_or_a_pipe(gpuctl, client, tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    assert gpuctl("put", "file", tmp_path / name).stderr == ""
    gpuctl("put", "pipe", "-", input=contents)
    assert_same(client.get("file"), TABLE)
    assert_same(client.get("pipe"), TABLE)


def test_raw_elements_that_look_compressed_are_left_alone(gpuctl, client, tmp_path):
    for contents in (gzip.compress(TEXT), zipped({"a": TEXT})):
        (tmp_path / "a.raw").write_bytes(contents)
        gpuctl("put", "file", tmp_path / "a.raw", "--dtype", "u8")
        gpuctl("put", "pipe", "-", "--format", "raw", "--dtype", "u8", input=contents)
        assert client.get("file").tobytes() == client.get("pipe").tobytes() == contents


def flipped(contents, at):
    return contents[:at] + bytes([contents[at] ^ 1]) + contents[at:][1:]


@pytest.mark.parametrize(
    ("command", "contents", "cause"),
    [
        ("put x", gzip.compress(TEXT)[:-3], "ends early"),
        ("put x", flipped(gzip.compress(TEXT), -6), "damaged"),
        ("put x", zipped({"a.npy": npy(TABLE), "b.npy": npy(TABLE)}), "load"),
        ("load", zipped({"a.npy": npy(TABLE)})[:-30], "cut short"),
        ("load", flipped(zipped({"a.npy": npy(TABLE)}), 60), "damaged"),
        ("load", zipped({"a.npy": npy(TABLE), "b.npy": npy(["word"])}), "--only"),
        ("load", zipped({"a.npy": npy(TABLE)[:-1], "b.npy": npy(TABLE)}), "'a'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_and_changes_nothing(gpuctl, client, command, contents, cause):
    assert cause.encode() in gpuctl(*command.split(), "-", input=contents, status=1).stderr
    assert client.names() == []


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_loads_and_saves_as_numpy_has_it(gpuctl, client, tmp_path, save):
    save(tmp_path / "in.npz", **ARRAYS)
    gpuctl("load", tmp_path / "in.npz", "--prefix", "p/")
    assert gpuctl("save", tmp_path / "out.npz", "--prefix", "p/", "--format", "npz").stderr == ""

    with np.load(tmp_path / "out.npz") as saved:
        assert sorted(saved) == sorted(ARRAYS)
        for name, array in ARRAYS.items():
            assert_same(saved[name], array.astype(array.dtype.newbyteorder("="), order="C"))
    assert_same(client.get("p/plain"), ARRAYS["plain"])


def test_save_under_the_name_npz_writes_safetensors_and_says_so(gpuctl, client, tmp_path):
    client.put("x", TABLE)
    assert "--format npz" in gpuctl("save", tmp_path / "a.npz").stderr
    assert_same(safetensors.numpy.load_file(tmp_path / "a.npz")["x"], TABLE)
    gpuctl("load", tmp_path / "a.npz", "--prefix", "again/")
    assert_same(client.get("again/x"), TABLE)


def test_more_vectors_than_a_zip_can_count_are_refused(gpuctl, client, tmp_path):
    creates = [("create", {"name": str(n), "dtype": "u8", "shape": [0]}) for n in range(1 << 16)]
    client.batch(*creates, atomic=True)
    refusal = gpuctl("save", tmp_path / "all.npz", "--format", "npz", status=1).stderr
    assert "at most 65535 vectors, not 65536" in refusal and not list(tmp_path.iterdir())
    client.call("purge", prefix="")


def test_save_under_the_name_json_says_that_it_is_no_index(gpuctl, client, tmp_path):
    client.put("x", TABLE)
    assert "written as safetensors" in gpuctl("save", tmp_path / "all.json").stderr
    assert not gpuctl("save", tmp_path / "all.index.json").stderr


def test_a_tensor_that_is_not_picked_may_be_of_any_type(gpuctl, client, tmp_path):
    header = json.dumps(
        {
            "wanted": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
            "complex": {"dtype": "C64", "shape": [1], "data_offsets": [1, 9]},
        }
    ).encode()
    (tmp_path / "mixed").write_bytes(len(header).to_bytes(8, "little") + header + bytes(9))
    gpuctl("load", tmp_path / "mixed", "--only", "wanted")
    assert client.names() == ["wanted"]


def test_get_compresses_what_the_rest_of_the_name_asks_for(gpuctl, client, tmp_path):
    client.put("x", TABLE)
    for name in ("a.csv.gz", "a.npy.gz", "a.npz"):
        gpuctl("get", "x", tmp_path / name)
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == b"1.5, 2\n3, 4\n"
    assert_same(np.load(io.BytesIO(gzip.decompress((tmp_path / "a.npy.gz").read_bytes()))), TABLE)
    assert_same(np.load(tmp_path / "a.npz")["arr_0"], TABLE)

    assert "not compressed" in gpuctl("get", "x", tmp_path / "b.gz", "--format", "text").stderr
    assert (tmp_path / "b.gz").read_text() == "1.5 2\n3 4\n"


@pytest.mark.parametrize("name", ["m.npz", "m.safetensors"])
def test_load_picks_tensors_by_pattern(gpuctl, client, tmp_path, name):
    tensors = {"0.weight": TABLE, "0.bias": TABLE[0], "1.weight": TABLE}
    np.savez(tmp_path / "m.npz", **tensors)
    safetensors.numpy.save_file(tensors, tmp_path / "m.safetensors")

    assert "'*.nothing'" in gpuctl("load", tmp_path / name, "--only", "*.nothing", status=1).stderr
    gpuctl("load", tmp_path / name, "--only", "*.weight")
    assert client.names() == ["0.weight", "1.weight"]


def test_a_folder_stands_for_its_one_file_or_its_index(gpuctl, client, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    assert "safetensors" in gpuctl("load", folder, status=1).stderr

    safetensors.numpy.save_file({"a": TABLE}, folder / "1.safetensors")
    gpuctl("load", folder, "--prefix", "one/")
    safetensors.numpy.save_file({"b": TABLE}, folder / "2.safetensors")
    assert "safetensors" in gpuctl("load", folder, status=1).stderr

    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    gpuctl("load", folder, "--prefix", "two/")
    assert client.names() == ["one/a", "two/a", "two/b"]


def test_a_file_that_expands_without_end_is_refused(daemon, client):
    """The pipe never ends, and neither memory nor the spool may pass 512 MiB."""
    is_sanitized = b"san_" in program("gpuctl").read_bytes()

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (512 << 20,) * 2)
        if not is_sanitized:  # A sanitizer reserves terabytes of addresses.
            resource.setrlimit(resource.RLIMIT_AS, (512 << 20,) * 2)

    piece = gzip.compress(b"0\n" * (8 << 20))
    command = [program("gpuctl"), "put", "x", "-"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=daemon.env, preexec_fn=cap, **pipes) as put:
        with pytest.raises(BrokenPipeError):
            while True:
                put.stdin.write(piece)
        assert b"expands to over 256 MiB" in put.stderr.read()
    assert (put.returncode, client.names()) == (1, [])


def test_a_zip_that_expands_too_far_is_refused(gpuctl, client):
    contents = zipped({"a.npy": npy(np.zeros(320 << 20, "u1"))})
    assert b"expands to over 256 MiB" in gpuctl("load", "-", input=contents, status=1).stderr
    assert client.names() == []

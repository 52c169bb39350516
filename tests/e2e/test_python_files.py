"""The Python package with files: paths, open files, and what is no file."""

import gzip
import io
import lzma
import warnings

import numpy as np
import pytest

from binding import gpuclient
from harness import assert_same

pytestmark = pytest.mark.once


@pytest.mark.parametrize("mode", ["wb", "wt"])
@pytest.mark.parametrize("codec", [gzip, lzma])
def test_a_compressed_file_is_refused_and_left_whole(gpu, tmp_path, codec, mode):
    gpu.put("x", [1, 2])
    with codec.open(tmp_path / "x", mode) as file, pytest.raises(gpuclient.InvalidError):
        gpu.get_file("x", file)
    assert codec.decompress((tmp_path / "x").read_bytes()) == b""


@pytest.mark.parametrize("file", [io.BytesIO(b"1"), io.StringIO("1"), b"1", None])
def test_what_has_no_descriptor_is_no_file(gpu, file):
    with pytest.raises(gpuclient.InvalidError, match="plain open file"):
        gpu.put_file("x", file)


@pytest.mark.parametrize("mode", ["r", "rb"])
@pytest.mark.parametrize("skip", [next, lambda file: file.readline()])
def test_what_python_has_buffered_is_not_left_out_in_silence(gpu, tmp_path, mode, skip):
    (tmp_path / "x").write_text("7\n" * 100_000)
    with open(tmp_path / "x", mode) as file:
        skip(file)
        with pytest.warns(RuntimeWarning, match="read ahead"):
            gpu.put_file("x", file, format="text")
    with open(tmp_path / "x", "rb", buffering=0) as file, warnings.catch_warnings():
        warnings.simplefilter("error")
        skip(file)
        gpu.put_file("x", file, format="text")
    assert gpu.stat("x").shape == (99_999,)


def test_a_files_dtype_is_one_number_in_this_machines_byte_order(gpu, tmp_path):
    (tmp_path / "x.raw").write_bytes(bytes(8))
    with pytest.warns(RuntimeWarning, match="little-endian"):
        gpu.put_file("x", tmp_path / "x.raw", dtype=">f4")
    with pytest.raises(gpuclient.TypeMismatchError, match="one number"):
        gpu.put_file("x", tmp_path / "x.raw", dtype=[("a", "f4")])


def test_files_go_both_ways(gpu, tmp_path):
    (tmp_path / "in.csv").write_text("a;b;c\n1,5;2;3\n4;5;6\n")
    gpu.put_file("m/x", tmp_path / "in.csv", dtype="f4", columns="a,c", decimal=",", mode=0o640)
    with open(tmp_path / "more.bin", "w+b") as file:
        file.write(np.float32([7, 8]).tobytes())
        file.seek(0)
        gpu.append_file("m/x", file, format="raw", dtype="f4", shape=(-1, 2))
    expected = np.float32([[1.5, 3], [4, 6], [7, 8]])
    gpu.get_file("m/x", tmp_path / "x.npy")
    assert_same(np.load(tmp_path / "x.npy"), expected)

    gpu.save(tmp_path / "all.safetensors", prefix="m/")
    gpu.save(tmp_path / "one.safetensors", ["m/x"])
    gpu.load(tmp_path / "all.safetensors", prefix="n/")
    gpu.load(tmp_path / "one.safetensors", prefix="o/")
    assert [info.name for info in gpu.ls()] == ["m/x", "n/x", "o/m/x"]
    assert_same(gpu.get("n/x"), expected)

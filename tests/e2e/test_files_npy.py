""".npy and raw files, and what holds for every file that is written."""

import io
import os
import resource
import stat
import struct
import subprocess

import numpy as np
import pytest

from harness import SANITIZE, SCALARS, assert_same, program, sample, tool

PADDED = np.dtype([("flag", "u1"), ("pos", "f4", (2, 3)), ("it's \\ é", "f8")], align=True)


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def by_hand(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode("latin1") + data


@pytest.fixture(params=["file", "pipe"])
def put(request, gpuctl, tmp_path):
    """Puts bytes as the vector x."""

    def put(contents, *options, suffix=".npy", status=0):
        if request.param == "pipe":
            form = ["--format", "raw"] if suffix == ".raw" else []
            return gpuctl("put", "x", "-", *form, *options, input=contents, status=status)
        (tmp_path / f"in{suffix}").write_bytes(contents)
        return gpuctl("put", "x", tmp_path / f"in{suffix}", *options, status=status, text=False)

    return put


@pytest.mark.parametrize("dtype", SCALARS)
def test_each_type_goes_up_and_comes_back(gpuctl, client, dtype):
    array = sample((5, 3), dtype)
    gpuctl("put", "x", "-", input=npy(array))

    assert_same(client.get("x"), array)
    back = np.load(io.BytesIO(gpuctl("get", "x", "--format", "npy", text=False).stdout))
    assert_same(back.view(array.dtype) if dtype == "bf16" else back, array)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 8, (1_500_000,)])
def test_each_shape_goes_up_and_comes_back(put, gpuctl, tmp_path, shape):
    array = sample(shape, "f32")
    put(npy(array))
    gpuctl("get", "x", tmp_path / "out.npy")
    assert_same(np.load(tmp_path / "out.npy"), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_version_is_read(put, client, version):
    array = sample(7, PADDED)
    put(npy(array, version))
    assert_same(client.get("x"), array)


@pytest.mark.parametrize(
    ("shape", "dtype", "order"),
    [
        ((700_001,), ">f8", "C"),
        ((3, 5), ">i2", "C"),
        ((3, 5), ">u4", "F"),
        ((2, 3, 1, 4, 5), "<i2", "F"),
        ((1100, 1030), "<f4", "F"),
        ((300_000, 3), "<f8", "F"),
        ((3, 100_003, 2), ">f8", "F"),
        ((130, 70, 131), "<u4", "F"),
        ((0, 4), "<f4", "F"),
        ((301, 300), [("a", ">f4", 3), ("b", "u1"), ("c", "<i2"), ("d", ">f8")], "F"),
    ],
)
def test_any_order_of_bytes_and_axes_gives_numpys_values(put, client, shape, dtype, order):
    native = sample(shape, np.dtype(dtype).newbyteorder("<"))
    put(npy(native.astype(dtype, order=order)))
    assert_same(client.get("x"), native)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 1L), }\n",
        '{"shape":(2,1),"fortran_order":True,"descr":u"=i2"}',
        "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 1)}" + " " * 60_000,
    ],
    ids=["longs", "reordered", "long"],
)
def test_old_and_odd_headers_are_read(put, client, header):
    put(by_hand(header, b"\1\0\2\0"))
    assert_same(client.get("x"), np.int16([[1], [2]]))


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "dtype",
    [
        PADDED,
        np.dtype([("π", "f2"), ("nb\xa0sp", "?")]),
        np.dtype({"names": ["a"], "formats": ["i2"], "offsets": [6], "itemsize": 32}),
        np.dtype([(f"{i:0255}", "u1") for i in range(256)]),
    ],
    ids=["padded", "unicode", "sparse", "wide"],
)
def test_records_come_back_as_numpy_wrote_them(gpuctl, tmp_path, dtype):
    array = sample((2, 3), dtype)
    gpuctl("put", "x", "-", input=npy(array))
    gpuctl("get", "x", tmp_path / "out.npy")
    assert_same(np.load(tmp_path / "out.npy", max_header_size=1 << 20), array)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (npy(np.array([{}])), "pickled Python objects"),
        (npy(np.zeros(2, "c8")), "complex numbers ('<c8')"),
        (npy(np.array(["ab"])), "strings"),
        (npy(np.zeros(2, "M8[s]")), "datetime64"),
        (npy(np.zeros(2, np.longdouble)), "'<f16'"),
        (npy(np.zeros(2, [("a", "f4"), ("name", "S4")])), "field 'name'"),
        (npy(np.zeros(2, [("in", [("a", "f4")])])), "field 'in' has a nested type"),
        (npy(np.zeros((1,) * 9)), "at most 8 dimensions"),
        (npy(np.zeros(100))[:-1], "cut short"),
        (npy(np.zeros(700_000))[:-1], "cut short"),
        (npy(np.zeros(100, ">f8"))[:-1], "cut short"),
        (npy(np.zeros((9, 9), order="F"))[:-1], "cut short"),
        (npy(np.zeros(100))[:40], "ends within its .npy header"),
        (b"\x93NUMPY\4\0\0\0", "version 4.0"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "at most"),
        (by_hand("{'descr': '<f4', 'shape': (1,)}"), "one each of"),
        (by_hand("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"), "a length"),
        (
            by_hand(f"{{'descr':'<f4','fortran_order':False,'shape':({2**32},{2**32})}}"),
            "overflows",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_changes_nothing(put, client, contents, cause):
    client.put("x", np.int8(7))
    assert cause in put(contents, status=1).stderr.decode()
    assert client.get("x") == 7


def test_an_npy_file_is_reshaped_but_never_cast(put, client):
    put(npy(np.arange(6.0)), "--shape", "-1,2", "--dtype", "float64")
    assert_same(client.get("x"), np.arange(6.0).reshape(3, 2))
    assert b"f64[6], not f32" in put(npy(np.arange(6.0)), "--dtype", "f32", status=1).stderr


def test_raw_bytes_take_the_type_and_shape_given(put, gpuctl, client, tmp_path):
    array = sample((400_000, 3), "f32")
    for shape, expected in ((["--shape", "-1,3"], array), ([], array.ravel())):
        put(array.tobytes(), "--dtype", "f32", *shape, suffix=".raw")
        assert_same(client.get("x"), expected)
    gpuctl("get", "x", tmp_path / "out.bin")
    assert (tmp_path / "out.bin").read_bytes() == array.tobytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "give --dtype"),
        ("--dtype f64", "12 bytes do not make whole elements of 8"),
        ("--dtype f32 --shape 4", "3 elements, but f32[4] takes 4"),
        ("--dtype f32 --shape -1,2", "whole rows of 2"),
        ("--dtype f32 --shape 4294967296,4294967296", "overflows"),
    ],
)
def test_raw_bytes_that_do_not_fit_are_refused(put, options, cause):
    assert cause in put(bytes(12), *options.split(), suffix=".raw", status=1).stderr.decode()


def test_no_raw_bytes_empty_a_vector_only_with_a_shape(put, client):
    client.put("x", np.int8(7))
    assert b"no numbers" in put(b"", "--dtype", "f32", suffix=".raw", status=1).stderr
    assert client.get("x") == 7
    put(b"", "--dtype", "f32", "--shape", "0", suffix=".raw")
    assert_same(client.get("x"), np.float32([]))


@pytest.mark.parametrize(("shape", "rows"), [((2,), "-1"), ((2, 3), "-1,3")])
def test_append_takes_empty_text_only_with_a_shape(gpuctl, client, shape, rows):
    version = client.put("x", np.ones(shape))["version"]

    assert "no numbers" in gpuctl("append", "x", "-", input="", status=1).stderr
    assert client.call("stat", name="x")["version"] == version
    gpuctl("append", "x", "-", "--shape", rows, input="")
    assert client.get("x").shape == shape


def test_append_reads_a_file_as_the_vectors_rows(gpuctl, client):
    gpuctl("append", "x", "-", input=npy(np.float32([[1, 2]])))
    gpuctl("append", "x", "-", input="3 4")
    gpuctl("append", "x", "-", input="5,6\n7,8\n")
    gpuctl("append", "x", "-", "--format", "raw", input=np.float32([9, 10, 11, 12]).tobytes())
    assert "3 columns" in gpuctl("append", "x", "-", input="1 2 3\n4 5 6\n", status=1).stderr
    assert_same(client.get("x"), np.arange(1, 13, dtype="f4").reshape(6, 2))


def test_a_descriptor_is_used_from_where_it_stands(gpuctl, tmp_path):
    path = tmp_path / "both"
    path.write_bytes(b"junk" + npy(np.int8([1, 2])))
    with open(path, "rb", buffering=0) as source:
        source.seek(4)
        gpuctl("put", "x", "-", stdin=source)
    path.write_text("0\n")
    (tmp_path / "link.txt").symlink_to("/dev/stdout")
    for target in ("-", "/dev/stdout", "/dev/./fd/1", tmp_path / "link.txt"):
        with open(path, "a") as log:
            gpuctl("get", "x", target, stdout=log)
    assert path.read_text() == "0\n" + "1\n2\n" * 4


def test_a_replaced_file_keeps_its_mode_and_its_link(gpuctl, client, tmp_path):
    client.put("x", np.int8(7))
    real, link = tmp_path / "real.txt", tmp_path / "link.txt"
    real.write_text("old")
    real.chmod(0o600)
    link.symlink_to("real.txt")

    gpuctl("get", "x", link)
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("7\n", 0o600)


@pytest.mark.parametrize("name", ["out.npy", "out.txt", "out.safetensors"])
def test_a_file_that_cannot_grow_leaves_the_old_one(gpuctl, client, tmp_path, name):
    client.put("x", sample(100_000, "i32"))
    (tmp_path / name).write_text("old")
    words = ["save", tmp_path / name] if "safe" in name else ["get", "x", tmp_path / name]

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert (
        f"{name}: cannot write: File too large" in gpuctl(*words, preexec_fn=limit, status=1).stderr
    )
    assert os.listdir(tmp_path) == [name]
    assert (tmp_path / name).read_text() == "old"


@pytest.mark.root
@pytest.mark.parametrize("words", ["get x old.npy", "get x old.txt", "save old.safetensors"])
def test_a_full_disk_leaves_the_old_file(client, tmp_path, words):
    client.put("x", sample(100_000, "i32"))
    name = words.split()[-1]
    script = f"""mount -t tmpfs -o size=64k none "$1" || exit 77
        cd "$1"; echo old >{name}; "$0" {words}; echo $? $(ls -A) $(cat {name})"""
    command = [tool("unshare"), "--mount", "sh", "-c", script, program("gpuctl"), tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"cannot mount a small disk: {done.stderr}")

    assert done.stdout == f"1 {name} old\n"
    assert "No space left on device" in done.stderr


@pytest.mark.skipif(bool(SANITIZE), reason="a sanitizer's own memory would pass the limit")
@pytest.mark.parametrize("form", ["plain", "swapped", "fortran", "text"])
def test_memory_does_not_grow_with_the_file(gpuctl, client, tmp_path, form):
    path = tmp_path / "big"
    if form == "text":
        path.write_bytes(b"1.5             " * (2 << 20))
    else:
        dtype, order = ">f8" if form == "swapped" else "<f8", "F" if form == "fortran" else "C"
        path.write_bytes(npy(np.zeros((2048, 2048), dtype, order)))

    def limit():  # Half the file. Staging threads' stacks would count, so there is one core.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        resource.setrlimit(resource.RLIMIT_DATA, (16 << 20, 16 << 20))

    gpuctl("put", "x", path, preexec_fn=limit)
    gpuctl("get", "x", tmp_path / "back.raw", preexec_fn=limit)
    assert (tmp_path / "back.raw").stat().st_size == (16 if form == "text" else 32) << 20

"""The 8-bit floats on the wire, in files, in gpuctl and in Python."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors
from safetensors.numpy import save_file

from binding import LIBRARY, gpuclient, python_env
from harness import BUILD, FP8, ROOT, SCALARS, assert_same, refused, sample, tool

each_type = pytest.mark.parametrize("name", FP8)


@pytest.fixture
def knowing(daemon):
    """Beside `client`, which has named no type."""
    client = daemon.connect()
    client.call("hello", dtypes=list(FP8))
    return client


def every_code(name):
    return np.arange(256, dtype="u1").view(FP8[name])


def record(dtype):
    return np.dtype([("scale", "f4"), ("w", dtype, 3)])


@each_type
def test_a_client_sees_bytes_until_it_names_the_type(client, name):
    x, p = every_code(name), sample(5, record(FP8[name]))
    assert client.put("x", x)["dtype"] == "u8"
    client.put("p", p)
    other = next(other for other in FP8 if other != name)

    for dtypes, seen in [(None, "u8"), (["x9", name], name), (None, name), ([other], "u8")]:
        assert client.call("hello", dtypes=dtypes)["dtypes"] == [*SCALARS, *FP8]
        dtype = (SCALARS | FP8)[seen]
        of_p, of_x = (info["dtype"] for info in client.ls())
        assert (of_p["fields"][1]["dtype"], of_x) == (seen, seen)
        assert_same(client.get("x"), x.view(dtype))
        assert_same(client.get("p"), p.view(record(dtype)))
        assert_same(client.eval("x[::2]"), x[::2].view(dtype))


@pytest.mark.parametrize("dtypes", ["f8_e5m2", [16], [["f8_e5m2"]], {"f8_e5m2": True}])
def test_hello_takes_only_an_array_of_names(client, dtypes):
    with refused("INVALID", "'dtypes' must be an array"):
        client.call("hello", dtypes=dtypes)


@each_type
def test_a_client_that_sees_bytes_cannot_append_them_as_numbers(client, knowing, name):
    x = every_code(name)
    knowing.put("x", x)
    with refused("TYPE", rf"cannot append u8\[3\] to 'x', which is {name}\[256\]"):
        client.append("x", sample(3))
    knowing.append("x", x[:3])
    client.call("write", name="x", data=b"\x38")
    assert_same(knowing.get("x"), np.concatenate([x[0x38:0x39], x[1:], x[:3]]))

    client.put("x", client.get("x"))
    assert knowing.call("stat", name="x")["dtype"] == "u8"


def test_the_types_survive_a_crash(start_daemon):
    daemon = start_daemon()
    values = {name: every_code(name) for name in FP8} | {"p": sample(5, record(FP8["f8_e5m2"]))}
    for name, value in values.items():
        daemon.connect().put(name, value)
    with gpuclient.connect(daemon.path) as gpu:
        daemon.kill()
        for name, value in values.items():
            assert_same(gpu.get(name), value)


def test_safetensors_load_and_save_back_equal(gpuctl, knowing, tmp_path):
    tensors = {name: every_code(name).reshape(8, 32) for name in FP8}
    save_file(tensors, tmp_path / "in.safetensors")
    gpuctl("load", tmp_path / "in.safetensors")
    for name, tensor in tensors.items():
        assert_same(knowing.get(name), tensor)

    gpuctl("save", tmp_path / "out.safetensors")
    given, saved = (
        dict(safetensors.deserialize((tmp_path / f"{stem}.safetensors").read_bytes()))
        for stem in ("in", "out")
    )
    assert saved == given
    assert {tensor["dtype"] for tensor in saved.values()} == {"F8_E4M3", "F8_E5M2"}


@each_type
def test_a_record_goes_through_each_format(gpuctl, knowing, tmp_path, name):
    p = sample(5, record(FP8[name]))
    knowing.put("p", p)
    gpuctl("save", tmp_path / "p.safetensors")
    gpuctl("load", tmp_path / "p.safetensors", "--prefix", "saved/")
    gpuctl("get", "p", tmp_path / "p.npy")
    gpuctl("put", "saved/npy", tmp_path / "p.npy")
    assert_same(knowing.get("saved/p"), p)
    assert_same(knowing.get("saved/npy"), p)


@each_type
def test_npy_is_as_numpy_saves_it(gpuctl, knowing, name):
    x, file = every_code(name), io.BytesIO()
    np.save(file, x)
    gpuctl("put", "x", "-", input=file.getvalue())
    assert_same(knowing.get("x"), x)

    back = gpuctl("get", "x", "--format", "npy", text=False).stdout
    assert f"'descr': '{x.dtype.str}'".encode() in back and back.endswith(x.tobytes())


@each_type
def test_text_reads_back_exactly(gpuctl, knowing, name):
    x = every_code(name)
    x = x[~np.isnan(x.astype("f4"))]
    knowing.put("x", x)
    text = gpuctl("get", "x").stdout
    assert_same(np.array(list(map(float, text.split())), x.dtype), x)

    for spelling in (name, x.dtype.name):
        gpuctl("put", "y", "-", "--dtype", spelling, input=text)
        assert_same(knowing.get("y"), x)
    assert name in gpuctl("ls").stdout
    assert [info["dtype"] for info in json.loads(gpuctl("ls", "--json").stdout)] == [name] * 2
    gpuctl("put", "y", "-", "--dtype", name, input="nan")
    assert gpuctl("eval", "y[0]").stdout == "nan\n"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("f8_e4m3fn", "465", "is out of range for f8_e4m3fn"),
        ("f8_e4m3fn", "-inf", "is no value of f8_e4m3fn"),
        ("f8_e5m2", "61440", "is out of range for f8_e5m2"),
    ],
)
def test_text_that_the_type_cannot_hold_is_refused(gpuctl, client, name, text, cause):
    assert cause in gpuctl("put", "x", "-", "--dtype", name, input=text, status=1).stderr
    assert client.names() == []


@each_type
def test_python_takes_and_gives_the_types_of_ml_dtypes(daemon, knowing, name):
    with gpuclient.connect() as gpu:
        for value in (sample((), name), sample((70_000, 3), name), sample(5, record(FP8[name]))):
            assert gpu.put("x", value).dtype == value.dtype
            assert_same(knowing.get("x"), value)
            assert_same(gpu.get("x"), value)
        assert_same(gpu.eval("y[::-1]", y=every_code(name)), every_code(name)[::-1])


def test_the_library_shows_types_only_up_to_the_programs_last(daemon, client, tmp_path):
    for name in FP8:
        client.put(name, every_code(name))
    (tmp_path / "main.c").write_text("""
        #include <gpuclient.h>
        int main(void)
        {
            gpuc_conn *conn;
            gpuc_result *ls;
            return gpuc_connect_with_dtypes(GPUC_F8_E4M3FN, NULL, &conn) ||
                   gpuc_call(conn, &GPUC_REQUEST(GPUC_LS), &ls) ||
                   ls->vectors[0]->type.dtype != GPUC_F8_E4M3FN ||
                   ls->vectors[1]->type.dtype != GPUC_U8;
        }
    """)
    command = [
        tool("cc"),
        f"-I{ROOT / 'include'}",
        "main.c",
        LIBRARY,
        f"-Wl,-rpath,{BUILD / 'lib'}",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def test_python_without_ml_dtypes_keeps_the_types_apart(daemon, knowing):
    values = {name: every_code(name) for name in FP8} | {"p": sample(5, record(FP8["f8_e5m2"]))}
    for name, value in values.items():
        knowing.put(name, value)
    script = """
import sys
sys.modules["ml_dtypes"] = None
import gpuclient, numpy as np, pytest
gpu = gpuclient.connect()
assert gpu.get("f8_e5m2").dtype == np.dtype("V1")
for info in gpu.ls():
    gpu.put(f"back/{info.name}", gpu.get(info.name)[::-1])
pytest.raises(gpuclient.TypeMismatchError, gpu.put, "plain", np.zeros(3, "V1"))
"""
    subprocess.run([sys.executable, "-c", script], env=python_env(daemon), check=True)
    for name, value in values.items():
        assert_same(knowing.get(f"back/{name}"), value[::-1])


@pytest.mark.parametrize(("name", "code"), [("f8_e4m3fn", 10), ("f8_e5m2", 12)])
def test_a_mapping_has_dlpacks_type(daemon, client, name, code):
    """NumPy cannot import these types, so the test reads the DLTensor as dlpack.h lays it out."""
    client.put("x", every_code(name).reshape(8, 32))
    script = f"""
import ctypes, struct, gpuclient
mapping = gpuclient.connect().map("x")
capsule = mapping.__dlpack__(max_version=(1, 0))
get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
managed = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
data, _, _, ndim, *dtype = struct.unpack("PiiiBBH", ctypes.string_at(managed + 32, 24))
assert (data, ndim, dtype) == (mapping.pointer, 2, [{code}, 8, 1])
assert mapping.dtype.name == "{FP8[name].name}"
assert mapping.device is not None or ctypes.string_at(data, 256) == bytes(range(256))
"""
    subprocess.run([sys.executable, "-c", script], env=python_env(daemon), check=True)

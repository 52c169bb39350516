"""Element types that a release lacks, in each mix of its programs with today's."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from binding import gpuclient
from harness import BUILD, FP8, assert_same, program, refused, sample
from releases import TODAY, run

RECORD = np.dtype([("scale", "f4"), ("w", FP8["f8_e5m2"], 3)])
VALUES = {name: sample((4, 3), name) for name in FP8} | {
    "p": sample(5, RECORD),
    "x": np.arange(3.0),
}


@pytest.fixture(params=["0.1.0"], scope="session")
def version(request):
    """The releases that lack fp8."""
    return request.param


def fill(client):
    for name, value in VALUES.items():
        client.put(name, value)


def test_a_released_gpuctl_lists_and_reads_them_as_bytes(release, daemon, client):
    def released_gpuctl(*arguments):
        return run(release.program("gpuctl"), *arguments, env=daemon.env)

    fill(client)
    types = {info["name"]: info["dtype"] for info in json.loads(released_gpuctl("ls", "--json"))}
    assert [field["dtype"] for field in types.pop("p")["fields"]] == ["f32", "u8"]
    assert types == {"f8_e4m3fn": "u8", "f8_e5m2": "u8", "x": "f64"}
    for name, value in VALUES.items():
        assert released_gpuctl("get", name, "--format", "raw") == value.tobytes()
    assert int(released_gpuctl("eval", "f8_e5m2[0, 0]")) == VALUES["f8_e5m2"].view("u1")[0, 0]


@pytest.mark.parametrize("library", ["released", "today's"])
def test_a_released_python_package_lists_and_reads_them_as_bytes(release, daemon, client, library):
    fill(client)
    script = """
import gpuclient
gpu = gpuclient.connect()
assert gpu.stat("p").dtype["w"].base == "u1"
assert [gpu.stat("f8_e4m3fn").dtype, gpu.eval("f8_e5m2[1:]").dtype] == ["u1", "u1"]
for info in gpu.ls():
    print(info.name, gpu.get(info.name).tobytes().hex())
"""
    build = release.build if library == "released" else BUILD
    env = {
        **daemon.env,
        "PYTHONPATH": str(release.source / "client/python"),
        "GPUCLIENT_LIBRARY": str(build / "lib/libgpuclient.so.1"),
    }
    lines = run(sys.executable, "-c", script, env=env).decode().splitlines()
    assert lines == [f"{name} {value.tobytes().hex()}" for name, value in VALUES.items()]


def test_a_released_c_program_sees_bytes_through_todays_library(release, daemon, client, tmp_path):
    fill(client)
    (tmp_path / "main.c").write_text("""
        #include <gpuclient.h>
        int main(void)
        {
            gpuc_conn *conn;
            gpuc_result *result;
            if (gpuc_connect(NULL, &conn) || gpuc_stat(conn, "f8_e5m2", &result))
                return 100;
            return result->info->type.dtype;
        }""")
    env = {**daemon.env, "LD_LIBRARY_PATH": str(BUILD / "lib")}
    for tree, u8_or_f8 in [(release, 6), (TODAY, 16)]:
        folders = [f"-I{tree.source / 'include'}", f"-L{tree.build / 'lib'}"]
        run("cc", *folders, "main.c", "-lgpuclient", cwd=tmp_path)
        assert subprocess.run(tmp_path / "a.out", env=env).returncode == u8_or_f8


def test_a_released_daemon_gives_unsupported(release, start_daemon, tmp_path):
    old = start_daemon(executable=release.program("gpustaged"), backend="cpu")
    x, request = VALUES["f8_e5m2"], gpuclient.request
    with gpuclient.connect(old.path) as gpu:
        for attempt in [
            lambda: gpu.put("x", x),
            lambda: gpu.put("x", sample(8 << 20, "f8_e5m2")),
            lambda: gpu.append("x", x),
            lambda: gpu.create("x", 3, RECORD),
            lambda: gpu.eval("x = y", y=x),
            lambda: gpu.batch([request.put("first", np.arange(3)), request.put("x", x)]),
        ]:
            with pytest.raises(
                gpuclient.UnsupportedError, match=r"0\.1\.0\) lacks the type f8_e5m2"
            ):
                attempt()
        with pytest.raises(gpuclient.UnsupportedError, match="f8_e5m2"):
            gpu.eval("x = ones(3).astype(f8_e5m2)")
        assert gpu.ls() == []

    done = old.gpuctl("put", "x", "-", "--dtype", "f8_e5m2", input="1 2", status=None)
    assert done.returncode and "lacks the type f8_e5m2" in done.stderr
    stats = old.stats()
    assert stats["methods"]["hello"]["errors"] == 0
    assert [road["up_bytes"] for road in stats["roads"].values()] == [0, 0]


def test_a_released_daemon_refuses_their_store_and_loses_nothing(release, start_daemon, tmp_path):
    link = tmp_path / "gpustaged"
    link.symlink_to(program("gpustaged"))
    daemon = start_daemon(executable=link, backend="cpu")
    fill(daemon.connect())

    def install(executable):
        pid = daemon.pid
        link.unlink()
        link.symlink_to(executable)
        os.kill(daemon.main_pid, signal.SIGHUP)
        daemon.await_restart(pid)

    install(release.program("gpustaged"))
    for method, params in [("ls", {}), ("rm", {"name": "x"})]:
        with refused("UNAVAILABLE", "has format 2"):
            daemon.connect().call(method, **params)

    daemon.restarts -= 1  # A daemon that refuses the catalog does not count itself in it.
    install(program("gpustaged"))
    with gpuclient.connect(daemon.path) as gpu:
        for name, value in VALUES.items():
            assert_same(gpu.get(name), value)

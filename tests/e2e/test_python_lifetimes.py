"""Lifetimes and waits in Python, and so the library's end of a lifeline."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from binding import gpuclient, python_env
from harness import refused
from harness.forwarding import forwarded
from harness.hooks import Hook

ONE = np.int8([1])
GRACE_S = 10
# It makes a temporary vector and a child, loses its socket to a timeout, and is then idle.
OWNER = """
import os, signal, sys, time, gpuclient
name, daemon_pid, path = sys.argv[1:]
gpu = gpuclient.connect(path)
gpu.put(name, [1], temporary=True)
if not os.fork():
    sys.stdin.read()
    os._exit(0)
os.kill(int(daemon_pid), signal.SIGSTOP)
try:
    gpu.call(gpuclient.request.stat(name), timeout=0.05)
except gpuclient.errors.TimedOutError:
    print("timed out", flush=True)
finally:
    os.kill(int(daemon_pid), signal.SIGCONT)
sys.stdin.read()
"""


@pytest.mark.once
def test_an_idle_clients_temporary_vectors_stay_until_it_is_killed(start_daemon):
    daemon = start_daemon()
    far = daemon.folder / "forwarded.sock"
    with forwarded(far, daemon.path), contextlib.ExitStack() as stack:
        owners = {}
        for name, path in {"pipe": daemon.path, "token": far, "killed token": far}.items():
            command = [sys.executable, "-c", OWNER, name, str(daemon.pid), path]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            owners[name] = stack.enter_context(
                subprocess.Popen(command, env=python_env(daemon), **pipes)
            )
            assert owners[name].stdout.readline() == b"timed out\n"
        with daemon.connect() as client:
            client.call("lifeline", token=1, pipe=False)
            client.put("never back", ONE, temporary=True)
        killed = time.monotonic()
        daemon.kill()
        daemon.kill(signal.SIGTERM)
        owners["killed token"].kill()

        client = daemon.connect()
        for name in ("never back", "killed token"):
            client.call("wait", name=name, gone=True, timeout_ms=60_000)
        assert time.monotonic() - killed > GRACE_S
        assert client.names() == ["pipe", "token"]
        owners["pipe"].kill()  # Its child lives on.
        client.call("wait", name="pipe", gone=True, timeout_ms=GRACE_S * 500)


def test_a_temporary_vector_outlasts_a_socket_that_is_cut_just_after_its_reply(start_daemon):
    daemon = start_daemon()
    far = daemon.folder / "forwarded.sock"
    with forwarded(far, daemon.path, last_word=b"scratch"), gpuclient.connect(far) as gpu:
        gpu.put("scratch", ONE, temporary=True)
        with daemon.connect() as client, refused("TIMEOUT"):
            client.call("wait", name="scratch", gone=True, timeout_ms=1000)


def test_a_request_gives_up_if_the_socket_closes_at_every_lifeline(start_daemon):
    daemon = start_daemon()
    far = daemon.folder / "forwarded.sock"
    with forwarded(far, daemon.path, lost_word=b"token"), gpuclient.connect(far, timeout=30) as gpu:
        with pytest.raises(gpuclient.DisconnectedError):
            gpu.put("x", ONE, temporary=True)
        assert "x" not in gpu


def test_temporary_vectors_of_two_sockets_go_with_close(start_daemon):
    daemon = start_daemon()
    with gpuclient.connect(daemon.path) as gpu:
        gpu.put("before", ONE, temporary=True)
        daemon.kill()
        gpu.stats()
        gpu.run("after = before + 1", temporary=True)
        gpu.create("kept", 1, temporary=True)
        assert not gpu.set("kept", temporary=False).temporary
        assert len(gpu.ls()) == 3
    with gpuclient.connect(daemon.path) as gpu:
        gpu.wait_gone("before", timeout=5)
        gpu.wait_gone("after", timeout=5)
        assert "kept" in gpu


def test_ttl_and_the_history(daemon, tmp_path):
    with gpuclient.connect() as gpu:
        before = time.time()
        assert gpu.append("x", ONE, ttl=3600).ttl == gpu.set("x", mode=0o640).ttl == 3600
        info = gpu.stat("x")
        assert before <= info.created == info.modified <= info.used <= time.time()
        assert info.creator.pid == os.getpid() and info.creator.command
        assert gpu.set("x", ttl=None).ttl is None
        for wrong in (0, -1, float("nan"), 1e30):
            with pytest.raises(gpuclient.errors.RangeError):
                gpu.put("x", ONE, ttl=wrong)

        gpu.save(tmp_path / "all")
        gpu.load(tmp_path / "all", ttl=0.01)
        gpu.wait_gone("x", timeout=60)


def test_rm_takes_a_prefix_and_missing_ok_and_a_wait_sees_it(daemon):
    with gpuclient.connect() as gpu:
        for name in ("p/a", "p/b", "q"):
            gpu.put(name, ONE)
        version = gpu.wait_prefix("p/", 0)
        with pytest.raises(gpuclient.errors.TimedOutError):
            gpu.wait_prefix("p/", timeout=0.01)
        assert (gpu.rm(unused_for=3600), gpu.rm(prefix="p/")) == (0, 2)
        assert gpu.wait_prefix("p/", version, timeout=60) > version

        assert "q" in gpu
        with pytest.raises(gpuclient.errors.VersionError):
            gpu.rm("q", missing_ok=True, if_version=1)
        gpu.rm("q", missing_ok=True)
        assert "q" not in gpu
        for absent in ({"name": "q"}, {"prefix": "p/"}):
            assert not gpu.rm(**absent, missing_ok=True)
            with pytest.raises(gpuclient.errors.NotFoundError):
                gpu.rm(**absent)
        for wrong in ({}, {"name": "q", "prefix": "q"}):
            with pytest.raises(gpuclient.errors.InvalidError):
                gpu.rm(**wrong)


def test_save_warns_of_what_it_leaves_out(start_hooked, tmp_path):
    daemon, hooks = start_hooked("--user-limit", 512, backend="cpu")
    client = daemon.connect()
    client.put("good", ONE)
    client.put("torn", np.zeros(256, "u1"))
    with hooks.armed(Hook.FAIL_LATE), refused("DEVICE"):
        client.call("write", name="torn", data=bytes(256))
    with (
        gpuclient.connect(daemon.path) as gpu,
        pytest.warns(RuntimeWarning, match="'torn' is torn"),
    ):
        gpu.save(tmp_path / "all")
    assert (tmp_path / "all").exists()

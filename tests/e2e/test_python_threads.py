"""The Python package among threads, signals, finalizers and pickles."""

import concurrent.futures
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from binding import gpuclient, python_env
from harness import assert_same, eventually, sample, settings

pytestmark = pytest.mark.once
request = gpuclient.request
MIB = 1 << 20


@pytest.fixture
def waiting(gpu, client):
    """The future of another thread's wait for "awaited", on the same connection."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        future = pool.submit(gpu.wait, "awaited")
        eventually(lambda: [each for each in client.ps() if each["method"] == "wait"])
        yield future
        client.put("awaited", np.int8(1))


@pytest.mark.parametrize("ending", ["cancel", "close", "__exit__"])
def test_cancel_and_close_end_another_threads_wait(gpu, waiting, ending):
    getattr(gpu, ending)()
    assert isinstance(waiting.exception(30), gpuclient.CancelledError)
    if ending == "cancel":
        assert gpu.ls() == []


def test_a_timeout_runs_out_behind_another_threads_wait(gpu, client, waiting):
    for attempt in [
        lambda: gpu.call(request.put("x", 1), timeout=0.01),
        lambda: gpu.submit(request.put("x", 1), timeout=0.01),
        lambda: gpu.wait("x", timeout=0.01),
        lambda: gpu.wait("x", 0, timeout=0.01),
    ]:
        with pytest.raises(gpuclient.TimedOutError):
            attempt()
    assert gpu.poll(0.01) == gpu.poll() == 0 and not waiting.done()
    client.put("awaited", np.int8(1))
    assert waiting.result().name == "awaited" and len(gpu.ls()) == 1


def test_a_timeout_runs_out_behind_a_submitted_wait(gpu, client):
    future = gpu.submit(request.wait("awaited"))
    with pytest.raises(gpuclient.TimedOutError):
        gpu.call(request.put("x", 1), timeout=0.01)
    with pytest.raises(gpuclient.TimedOutError):
        gpu.wait("x", timeout=0.01)
    client.put("awaited", np.int8(1))
    assert future.result().name == "awaited" and len(gpu.ls()) == 1


@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_cancel_and_close_end_a_call_that_has_not_been_sent(gpu, client, ending):
    client.put("x", np.int8(1))
    gpu.submit(request.wait("never"))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        removal = pool.submit(gpu.call, request.rm("x"), timeout=60)
        eventually(lambda: is_taken(gpu))
        getattr(gpu, ending)()
        assert isinstance(removal.exception(30), gpuclient.CancelledError)
    assert client.names() == ["x"]


def is_taken(gpu):
    with pytest.raises(gpuclient.TimedOutError) as late:
        gpu.call(request.stats(), timeout=0.01)
    return "another thread" in str(late.value)


def test_values_that_came_with_their_reply_are_not_stuck_behind_a_later_wait(gpu):
    future = gpu.submit(request.eval("a * 2, sum(a)", a=np.ones(100_000, np.float32)))
    gpu.submit(request.wait("never"))
    assert future.result()[1] == 100_000
    gpu.cancel()

    gpu.put("x", [1, 2])
    future = gpu.submit(request.get("x"), progress=lambda *_: None)
    gpu.submit(request.wait("never"))
    assert future.result().tolist() == [1, 2]


def test_the_connections_own_timeout_covers_the_wait_for_another_thread(daemon, client):
    with gpuclient.connect(timeout=0.5) as gpu, concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(gpu.wait, "awaited", 0, timeout=60)
        eventually(client.ps)
        for attempt in (gpu.stats, lambda: gpu.pinned(1)):
            with pytest.raises(gpuclient.TimedOutError, match="another thread"):
                attempt()
        gpu.cancel()


def test_an_answer_can_be_had_while_another_thread_waits(gpu, client):
    client.put("x", sample(MIB))
    future = gpu.submit(request.get("x"))
    thread = threading.Thread(target=gpu.wait, args=("awaited", 0))
    thread.start()
    eventually(lambda: [each for each in client.ps() if each["method"] == "wait"])
    assert_same(future.result(), sample(MIB))
    client.put("awaited", np.int8(1))
    thread.join()


def test_threads_that_share_a_connection_free_what_others_were_given(gpu, client):
    gpu.put("x", np.arange(40_000))
    handed = []

    def work(i):
        handed.append((gpu.open("x"), gpu.pinned(1), gpu.eval("x[:10000] + i", i=i)))
        future = gpu.submit(request.get("x"))
        value, _, array = handed.pop(0)
        return value.numpy()[-1] + future.result()[1] + array[9] - array[0]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(100))) == [39_999 + 1 + 9] * 100
    eventually(lambda: [each["leases"] for each in client.stats()["connections"]] == [0, 0])


def test_a_finalizer_and_a_signals_handler_may_use_the_connection(gpu):
    class Owner:
        def __init__(self, name):
            self.name, self.cycle = gpu.put(name, 1).name, self

        def __del__(self):
            gpu.rm(self.name)

    records = sample(20_000, np.dtype([("a", "f8"), ("b", "i8")]))
    gpu.put("x", records)
    thresholds = gc.get_threshold()
    try:
        for n in range(1, 40):  # The collection falls on each allocation of a call in turn.
            gc.collect(0)
            gc.disable()
            Owner("owned")
            gc.set_threshold(gc.get_count()[0] + n)
            gc.enable()
            assert_same(gpu.get("x"), records)
    finally:
        gc.set_threshold(*thresholds)
        gc.enable()
    gc.collect()
    assert [info.name for info in gpu.ls()] == ["x"]

    before = signal.signal(signal.SIGUSR1, lambda *_: gpu.close())
    try:
        killer = threading.Thread(
            target=lambda: (
                eventually(lambda: gpu._link._pending) and os.kill(os.getpid(), signal.SIGUSR1)
            )
        )
        killer.start()
        with pytest.raises(gpuclient.CancelledError):
            gpu.wait("never", 0)
        killer.join()
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_random_ctrl_cs_are_all_raised_and_leave_nothing_behind(daemon):
    script = Path(__file__).with_name("ctrl_c.py")
    command = [sys.executable, script, str(settings.CTRL_CS)]
    subprocess.run(command, env=python_env(daemon), check=True)


def total(gpu):
    return gpu.eval("sum(x)"), gpu._options["timeout"]


def test_a_connection_pickles_as_its_socket_and_options(daemon, monkeypatch, tmp_path):
    monkeypatch.chdir(daemon.path.parent)
    with gpuclient.connect(daemon.path.name, timeout=50) as gpu:
        gpu.put("x", [1, 2])
        monkeypatch.chdir(tmp_path)
        monkeypatch.delenv("GPUSTAGE_SOCKET")
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            assert pool.submit(total, gpu).result() == (3, 50)
    with pickle.loads(pickle.dumps(gpu)) as twin:
        assert twin.path == str(daemon.path) and twin.get("x").tolist() == [1, 2]
        info = twin.stat("x")
        assert pickle.loads(pickle.dumps(info)) == info


def test_a_relative_path_leads_to_the_same_daemon_after_chdir(start_daemon, monkeypatch, tmp_path):
    daemon = start_daemon()
    monkeypatch.chdir(daemon.path.parent)
    with gpuclient.connect(daemon.path.name) as gpu:
        gpu.put("x", 1)
        monkeypatch.chdir(tmp_path)
        daemon.kill()
        assert gpu.get("x") == 1 and gpu.path == daemon.path.name


def test_an_array_does_not_keep_a_forgotten_connection_open(daemon, client):
    array = gpuclient.connect().eval("arange(10000)")  # It lies in the library's own result.
    eventually(lambda: client.stats()["clients"] == 1)
    array += 1
    assert_same(array, np.arange(1, 10001))

"""The Python package."""

import ast
import asyncio
import concurrent.futures
import contextlib
import gc
import importlib.util
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from binding import PACKAGE, gpuclient, python_env
from harness import BACKEND, ROOT, SCALARS, assert_same, eventually, sample

pytestmark = pytest.mark.once
request = gpuclient.request
PARTICLE = np.dtype([("pos", "f4", 3), ("fit", "f8"), ("alive", "?")], align=True)
MIB = 1 << 20


@pytest.mark.parametrize("dtype", [*SCALARS, PARTICLE], ids=[*SCALARS, "record"])
def test_each_type_and_shape_goes_up_and_comes_back(gpu, client, dtype):
    for shape in [(), (0,), (3, 0), (5,), (2,) * 8, (70_000, 3)]:
        array = sample(shape, dtype)
        info = gpu.put("x", array)
        assert (info.dtype, info.shape, info.nbytes) == (array.dtype, shape, array.nbytes)
        assert_same(client.get("x"), array)
        assert_same(gpu.get("x"), array)


def test_arrays_are_taken_as_they_come(gpu):
    base = np.arange(240_000, dtype="f4").reshape(400, 600)
    records = sample(10, PARTICLE)
    swapped = records.astype(PARTICLE.newbyteorder(">"))
    for given, expected in [
        (base[::-3, 1::2], base[::-3, 1::2].copy()),
        (np.asfortranarray(base), base),
        (base.astype(">f4"), base),
        (np.broadcast_to(np.int8(7), (3, 4)), np.full((3, 4), 7, np.int8)),
        (swapped[::2], records[::2]),
        (np.ones(2, [("only", ">i4", 3)]), np.ones(2, [("only", "<i4", 3)])),
        (records["fit"], records["fit"].copy()),
        (np.frombuffer(b"\0" + base.tobytes(), "f4", offset=1), base.ravel()),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])),
        (2.5, np.array(2.5)),
    ]:
        gpu.put("x", given)
        assert_same(gpu.get("x"), expected)


@pytest.mark.parametrize(
    "array",
    [
        np.zeros(2, complex),
        np.array(["text"]),
        np.array([None]),
        np.zeros(2, "M8[s]"),
        np.zeros(2, [("outer", [("inner", "f4")])]),
        np.ma.array([1, 2], mask=[0, 1]),
        np.ma.array(np.zeros(1, "i4,f4"), mask=[(0, 1)]),
    ],
    ids=["complex", "str", "object", "datetime", "nested", "masked", "masked field"],
)
def test_what_a_vector_cannot_hold_is_refused(gpu, array):
    gpu.put("x", np.zeros(64, np.uint8))
    for attempt in (gpu.put, gpu.append, gpu.write, lambda _, a: gpu.eval("a", a=a)):
        with pytest.raises(gpuclient.TypeMismatchError):
            attempt("x", array)
    assert_same(gpu.get("x"), np.zeros(64, np.uint8))


def test_get_fills_any_out_of_the_right_type_and_shape_and_no_other(gpu):
    array = np.arange(100_000, dtype="f4").reshape(-1, 4)
    gpu.put("x", array)
    for out in (np.zeros_like(array), np.zeros_like(array, ">f4"), np.zeros_like(array, order="F")):
        assert gpu.get("x", out=out) is out and np.array_equal(out, array)
    for out in (np.zeros_like(array, "i4"), np.zeros(array.size, "f4")):
        with pytest.raises(gpuclient.TypeMismatchError, match=r"float32\[25000, 4\]"):
            gpu.get("x", out)
        assert not out.any()
    with pytest.raises(gpuclient.InvalidError, match="writeable"):
        gpu.get("x", np.broadcast_to(array, array.shape))


def test_eval_binds_names_numbers_and_arrays(gpu):
    x = np.arange(100_000, dtype="f4")
    gpu.put("a name", x)
    assert gpu.eval("y = x * k", x="a name", k=2.0) is None
    assert_same(gpu.eval("y + program", program=1), x * 2 + 1)
    assert_same(gpu.eval("y + k", k=np.float64(1)), x * 2 + np.float64(1))
    total, flags = gpu.eval("sum(a + n), a > self", a=np.uint64([1]), n=2**63, self=True)
    assert total == 2**63 + 1 and type(total) is np.uint64 and flags.tolist() == [False]

    version = gpu.stat("y").version
    done = gpu.run("z = y; z", mode=0o640, if_version={"y": version, "z": 0})
    assert done.versions == {"z": gpu.stat("z").version} and gpu.stat("z").mode == 0o640
    assert_same(done.values[0].read(np.empty(2, "f4"), offset_bytes=8), np.float32([4, 6]))
    with pytest.raises(gpuclient.VersionError):
        gpu.run("z = y", if_version={"z": 0})


def test_each_method_does_what_its_name_says(gpu):
    assert gpu.create("a", (1, 2), "i2", capacity=4, mode=0).mode == 0
    assert gpu.chmod("a", 0o660).mode == 0o660
    assert gpu.chgrp("a", os.getegid()).gid == os.getegid()
    assert gpu.append("a", np.int16([1, 2])).shape == (2, 2)
    assert gpu.reserve("a", 50).capacity >= 50
    gpu.resize("a", 3)
    gpu.write("a", np.int16([9]), offset_bytes=2)
    held = gpu.open("a")
    assert gpu.mv("a", "b").name == "b"
    assert gpu.read("b", out := np.empty(2, "i2"), 2).shape == (3, 2) and out.tolist() == [9, 1]
    gpu.rm("b")
    assert held.numpy().tolist() == [[0, 9], [1, 2], [0, 0]] and held.info.name == "a"
    assert gpu.hello()["protocol"] == 1 and gpu.stats()["vectors"] == 0

    names = [f"v{i:04}" for i in range(1001)]
    gpu.batch(request.create(name, 0) for name in [*names, "w"])
    assert [info.name for info in gpu.ls("v")] == names


def test_each_error_has_a_class_of_its_own(gpu, tmp_path):
    header = (ROOT / "include/gpuclient.h").read_text()
    codes = sorted(map(int, re.findall(r"GPUC_E_(?!PENDING)\w+ = (\d+)", header)))
    assert sorted(kind.code for kind in gpuclient.Error.__subclasses__()) == codes

    gpu.put("x", [1.0])
    for kind, attempt in [
        (gpuclient.NotFoundError, lambda: gpu.get("absent")),
        (gpuclient.ExistsError, lambda: gpu.create("x", 1)),
        (gpuclient.VersionError, lambda: gpu.put("x", 1, if_version=0)),
        (gpuclient.ProgramSyntaxError, lambda: gpu.eval("x +")),
        (gpuclient.TimedOutError, lambda: gpu.wait("x", timeout=0)),
        (gpuclient.InvalidError, lambda: gpu.rm("x\0y")),
        (gpuclient.InvalidError, lambda: gpu.rm("x\udcff")),
        (gpuclient.InvalidError, lambda: gpu.eval("x = x + 1", if_version=9)),
        (gpuclient.InvalidError, lambda: gpu.eval("x = x + 1", timeout=1)),
        (gpuclient.RangeError, lambda: gpu.resize("x", -1)),
        (gpuclient.RangeError, lambda: gpu.resize("x", 2**64)),
        (gpuclient.RangeError, lambda: gpu.eval("k", k=2**64)),
        (gpuclient.LimitError, lambda: gpu.put("x", np.zeros((1,) * 9))),
        (gpuclient.DisconnectedError, lambda: gpuclient.connect(tmp_path / "none")),
        (gpuclient.FileError, lambda: gpu.put_file("x", tmp_path / "none.npy")),
    ]:
        with pytest.raises(kind):
            attempt()
    assert gpu.get("x").tolist() == [1.0]
    gpu.close()
    with pytest.raises(gpuclient.DisconnectedError, match="closed"):
        gpu.stats()


def test_a_batch_says_how_far_it_got(gpu):
    big = sample(MIB)
    requests = [request.put("a", big), request.get("a"), request.rm("absent"), request.put("b", 1)]
    with pytest.raises(gpuclient.NotFoundError) as caught:
        gpu.batch(requests)
    assert caught.value.index == 2 and caught.value.results[0].name == "a"
    assert_same(caught.value.results[1], big)

    with pytest.raises(gpuclient.NotFoundError) as caught:
        gpu.batch([request.put("c", big), request.rm("absent")], atomic=True)
    assert (caught.value.index, list(caught.value.results)) == (1, [])
    assert [info.name for info in gpu.ls()] == ["a"] and gpu.batch([]) == []


def test_a_write_that_stands_is_never_reported_as_nothing_changed(gpu, client):
    gpu.put("x", np.zeros(MIB, "u1"))
    alone = gpu.submit(request.eval("x = x + 1; x * 2"))
    batch = gpu.submit(request.batch([request.eval("x * 2"), request.put("y", 1)]))
    eventually(lambda: client.call("ls", prefix="y")["vectors"])
    waiting = gpu.submit(request.wait("never"))
    gpu.cancel()  # Both have been answered, and their values have not been fetched.
    with pytest.raises(gpuclient.CancelledError):
        waiting.result()
    with pytest.raises(gpuclient.OutcomeUnknownError) as caught:
        alone.result()
    assert caught.value.versions == {"x": gpu.stat("x").version}
    with pytest.raises(gpuclient.OutcomeUnknownError) as caught:
        batch.result()
    assert caught.value.index == 0 and caught.value.results[1].name == "y"


def test_a_batch_whose_get_is_overtaken_still_reports_its_write(start_daemon):
    no_room_for_old_bytes = start_daemon("--user-limit", "1M")
    with gpuclient.connect(no_room_for_old_bytes.path) as gpu:
        gpu.put("x", np.zeros(MIB, "u1"))
        with pytest.raises(gpuclient.ChangedError) as caught:
            gpu.batch([request.get("x"), request.write("x", np.uint8([9]))])
        failure, written = caught.value.results
        assert caught.value.index == 0 and isinstance(failure, gpuclient.ChangedError)
        assert written == gpu.stat("x")


def test_a_signal_just_as_the_answer_comes_does_not_lose_it(gpu, monkeypatch):
    def interrupted(_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    future = gpu.submit(request.hello())
    monkeypatch.setattr(json, "loads", interrupted)
    with pytest.raises(KeyboardInterrupt):
        future.result()
    assert future.result() == gpu.hello()


def test_time_away_from_a_connection_is_not_held_against_the_daemon(start_daemon):
    first = start_daemon()
    with gpuclient.connect(first.path, reconnect=1) as gpu:
        first.stop()
        future = gpu.submit(request.put("x", 1))
        gpu.poll()
        start_daemon(path=first.path)
        time.sleep(1.1)
        gpu.poll()  # Dials and greets.
        time.sleep(1.1)
        assert future.result().name == "x"


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_childs_pinned_array_is_left_alone_when_the_parent_frees_its_own(gpu):
    array = gpu.pinned(MIB, "u1")
    array[:] = 1
    go, send = os.pipe()
    if (child := os.fork()) == 0:
        os.close(send)
        os.read(go, 1)
        os._exit(int((array != 1).any()))
    del array
    gpu.pinned(MIB, "u1")[:] = 2
    os.close(send)
    os.close(go)
    assert os.waitpid(child, 0)[1] == 0


def test_submitted_requests_keep_their_order_and_their_arrays(gpu):
    futures = [gpu.submit(request.append("x", np.full(20_000, i))) for i in range(63)]
    futures.append(gpu.submit(request.stat("absent")))
    with pytest.raises(gpuclient.LimitError):
        gpu.submit(request.stats())
    assert_same(gpu.get("x"), np.arange(63).repeat(20_000))
    assert all(future.done() for future in futures)
    assert futures[1].result().shape == futures[1].result().shape == (40_000,)
    with pytest.raises(gpuclient.NotFoundError):
        futures[-1].result()


def test_a_submitted_get_is_read_before_a_later_write_and_a_later_wait(start_daemon):
    no_room_for_old_bytes = start_daemon("--user-limit", "4M")
    with gpuclient.connect(no_room_for_old_bytes.path) as gpu:
        gpu.put("x", np.zeros(4 * MIB, "u1"))
        pair = request.batch([request.get("x"), request.get("x")])
        gets = [request.get("x"), request.get("x", gpu.pinned(4 * MIB, "u1")), pair]
        futures = []
        for i, get in enumerate(gets):
            futures.append(gpu.submit(get))
            written = gpu.submit(request.write("x", np.uint8([i + 1]), 4 * MIB - 1))
        value = gpu.submit(request.eval("x"))
        gpu.submit(request.wait("never"))
        written.result()
        first, second, (third, fourth) = (future.result() for future in futures)
        assert [each[-1] for each in (first, second, third, fourth)] == [0, 1, 2, 2]
        assert value.result()[-1] == 3


def test_a_write_behind_a_get_is_sent_by_the_time_that_the_get_is_done(gpu, client):
    for n_bytes in (1, MIB):
        version = gpu.put("x", np.zeros(n_bytes, "u1")).version
        future = gpu.submit(request.get("x"))
        gpu.submit(request.write("x", np.uint8([1])))
        assert not future.result().any()
        client.call("wait", name="x", version=version)


def test_leaving_with_finishes_submitted_writes_or_says_why_not(daemon, client):
    big = sample(8 * MIB)
    with gpuclient.connect() as gpu:
        gpu.submit(request.put("x", big))
        gpu.submit(request.batch([request.append("x", big)]))
        waiting = gpu.submit(request.wait("never"))
    assert_same(client.get("x"), np.concatenate([big, big]))
    with pytest.raises(gpuclient.CancelledError):
        waiting.result()

    with pytest.raises(gpuclient.VersionError), gpuclient.connect() as gpu:
        gpu.submit(request.put("x", big, if_version=0))
    with pytest.raises(gpuclient.CancelledError), gpuclient.connect() as gpu:
        gpu.submit(request.wait("never"))
        gpu.submit(request.put("behind a wait", big))
    with pytest.raises(ZeroDivisionError), gpuclient.connect() as gpu:
        gpu.submit(request.put("in a block that fails", big))
        raise ZeroDivisionError
    assert [each["name"] for each in client.call("ls")["vectors"]] == ["x"]


def test_no_message_speaks_of_c(gpu, tmp_path):
    gpu.put("x", [1])
    value = gpu.open("x")

    def overfill():
        while True:
            gpu.submit(request.stats())

    for attempt in [
        overfill,
        lambda: gpu.put_file("x", tmp_path, prefix="p/"),
        lambda: gpu.append_file("x", tmp_path, all_users=True),
        lambda: gpu.save(tmp_path / "all", prefix="p/", all_users=True),
        lambda: gpu.save(tmp_path / "all", [None]),
        lambda: gpu.put_file(None, tmp_path),
        lambda: gpu.map(None),
        lambda: gpu.put(None, 1),
        lambda: gpu.eval(None),
        lambda: gpu.run("a", {None: 1}),
        lambda: gpu.batch([request.wait("x")]),
        lambda: value.read(np.empty(9)),
        lambda: gpu.call(request.get("x"), progress=lambda *_: gpu.close()),
    ]:
        with pytest.raises(gpuclient.Error) as caught:
            attempt()
        assert not re.search("gpuc_|GPUC_|NULL|'io'", str(caught.value))


def test_none_is_never_taken_for_0(gpu):
    before = gpu.put("x", [1])
    for method in (gpu.resize, gpu.reserve, gpu.chmod):
        with pytest.raises(TypeError):
            method("x", None)
    assert gpu.stat("x").version == before.version


def test_pytorchs_tensors_are_taken_in_every_type(gpu):
    torch = pytest.importorskip("torch")
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float16"):
        whole = torch.arange(6.0, requires_grad=True).reshape(2, 3).to(getattr(torch, name))
        for tensor in (whole, whole.T, whole[1, 2]):
            assert gpu.put("x", tensor).dtype.name == name
            total = gpu.eval("x.astype(f32) + y.astype(f32)", y=tensor)
            assert total.tolist() == (tensor.float() * 2).tolist()


def test_the_stub_lists_what_the_modules_types_have():
    stub = ast.parse((PACKAGE / "gpuclient/_native.pyi").read_text())
    for kind in (node for node in stub.body if isinstance(node, ast.ClassDef)):
        declared = {node.name for node in kind.body if isinstance(node, ast.FunctionDef)}
        real = set(vars(getattr(gpuclient._native, kind.name)))
        assert not [name for name in declared ^ real if not name.startswith("__")]


def test_an_event_loop_drives_a_connection(gpu, client):
    async def main():
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(gpu.fileno(), lambda: gpu.poll() and changed.set())
        future = gpu.submit(request.wait("x"))
        assert not gpu.poll(0.01)
        loop.call_soon(client.put, "x", np.zeros(3))
        await changed.wait()
        loop.remove_reader(gpu.fileno())
        assert future.done() and future.result().shape == (3,)

    asyncio.run(main())


def test_progress_is_reported_and_may_not_reenter(gpu):
    seen = []
    gpu.call(request.put("x", sample(8 * MIB)), progress=lambda *both: seen.append(both))
    assert len(seen) > 1 and seen == sorted(seen) and seen[-1] == (8 * MIB, 8 * MIB)
    with pytest.raises(gpuclient.InvalidError, match="progress callback"):
        gpu.call(request.get("x"), progress=lambda *_: gpu.stats())
    assert_same(gpu.get("x"), sample(8 * MIB))


def test_a_pinned_array_is_valid_while_any_view_lives(daemon, client):
    def lent():
        return client.stats()["pinned"]["used_bytes"]

    with gpuclient.connect() as gpu:
        before = client.stats()["roads"]["pinned"]["up_bytes"]
        view = gpu.pinned((100, 3), PARTICLE)[10:20]
        view["fit"] = 7
        gc.collect()
        gpu.put("x", view)
        assert lent() and client.stats()["roads"]["pinned"]["up_bytes"] == before + view.nbytes
        del view
        eventually(lambda: not lent())
        assert gpu.pinned(0).shape == (0,) and gpu.pinned((), "i1").shape == ()

        survivor = gpu.pinned(MIB, "u1")[::2]
        survivor[:] = 3
    eventually(lambda: not lent())
    assert (survivor == 3).all()


def test_a_connection_that_is_dropped_closes_once_nothing_needs_it(daemon, client):
    big = sample(MIB)
    client.put("x", big)
    value = gpuclient.connect().open("x")
    assert_same(value.numpy(), big)
    del value
    eventually(lambda: client.stats()["clients"] == 1)

    cycle = [gpuclient.connect()]
    cycle += [cycle, cycle[0].pinned(MIB, "u1"), cycle[0].submit(request.wait("never"))]
    cycle[0].submit(request.read("x", cycle[2]))
    del cycle
    gc.collect()
    eventually(lambda: client.stats()["clients"] == 1)


def test_a_call_lets_other_threads_run_and_they_may_share_a_connection(gpu, client):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        waiting = pool.submit(gpu.wait, "x", 0)
        eventually(lambda: gpu._link._pending)
        client.put("x", np.int64(0))
        assert waiting.result().name == "x"

        def work(_):
            gpu.pinned(10)
            gpu.eval("x = x + 1")

        list(pool.map(work, range(200)))
    assert gpu.get("x") == 200


def test_ctrl_c_ends_a_call_and_the_connection_goes_on(daemon):
    script = """if True:
        import gpuclient, signal
        gpu = gpuclient.connect()
        gpu.put("x", 1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            gpu.wait("never", 0)
        except KeyboardInterrupt:
            print(gpu.get("x"))
    """
    assert subprocess.check_output([sys.executable, "-c", script], env=python_env(daemon)) == b"1\n"


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_child_of_fork_works_even_while_a_thread_of_the_parent_is_in_a_call(gpu, client):
    gpu.put("warm", sample(4 * MIB))
    waiter = threading.Thread(target=gpu.wait, args=("child", 0))
    waiter.start()
    eventually(lambda: gpu._link._pending)
    if (child := os.fork()) == 0:
        status = 1
        try:
            gpu.put("child", sample(4 * MIB))
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    waiter.join()
    assert_same(gpu.get("child"), sample(4 * MIB))


def test_a_child_does_not_keep_its_dead_parents_leases(daemon):
    script = """if True:
        import gpuclient, os, sys
        gpu = gpuclient.connect()
        buffer = gpu.pinned(1000)
        if os.fork():
            os._exit(0)
        sys.stdin.read()
    """
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=python_env(daemon), stdin=subprocess.PIPE) as parent:
        assert parent.wait() == 0
        eventually(lambda: daemon.stats()["clients"] == 1)


def test_a_daemon_that_stays_away_is_given_up_on(start_daemon):
    first = start_daemon()
    with gpuclient.connect(first.path, reconnect=0.05) as gpu:
        first.stop()
        with pytest.raises(gpuclient.DisconnectedError, match=str(first.path)):
            gpu.put("x", 1)
        start_daemon(path=first.path)
        eventually(lambda: gpu.ls() == [])


@pytest.mark.parametrize(
    "answer",
    [
        b"SSH-2.0\r\n",
        b"\xc1",
        b"\xdd\xff\xff\xff\xff",
        b"\x94\x01\x01\xc0\x80",
        b"\x94\x01\x03\xc0\x80",
    ],
    ids=["text", "not msgpack", "huge array", "empty greeting", "out of turn"],
)
def test_a_peer_that_is_no_daemon_is_a_protocol_error(daemon, answer):
    path = daemon.folder / "other.sock"
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:

        def serve():
            with listener.accept()[0] as peer:
                peer.recv(100)
                peer.sendall(answer)

        thread = threading.Thread(target=serve)
        thread.start()
        with pytest.raises(gpuclient.ProtocolError):
            gpuclient.connect(path)
        thread.join()
    path.unlink()


def test_a_socket_that_only_hangs_up_is_given_up_on(daemon):
    """As one does that is forwarded to a machine with no daemon."""
    path = daemon.folder / "other.sock"
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:

        def serve():
            with contextlib.suppress(OSError):
                while True:
                    listener.accept()[0].close()

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            with pytest.raises(gpuclient.DisconnectedError, match="no daemon answers"):
                gpuclient.connect(path, reconnect=0.05, timeout=50)
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
    path.unlink()


def test_a_get_into_some_fields_leaves_the_others(gpu):
    records = np.array([(1, 2, 3)], "i4,i4,i4")
    gpu.put("all", np.ma.array(records))
    gpu.put("ends", records[["f0", "f2"]])
    records[0] = 7, 8, 9
    gpu.get("ends", records[["f0", "f2"]])
    assert (records.tolist(), gpu.get("all").tolist()) == ([(1, 8, 3)], [(1, 2, 3)])


def test_a_result_in_place_of_a_request_is_refused(gpu):
    for misuse in (gpu.call, gpu.submit, lambda info: gpu.batch([info])):
        with pytest.raises(gpuclient.InvalidError, match="run at once"):
            misuse(gpu.put("x", [1]))


def test_the_manuals_examples_run(daemon, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    assert len(blocks) >= 5
    if BACKEND == "cuda" and not importlib.util.find_spec("cupy"):
        pytest.skip("CuPy is not installed")
    for package in ("pandas", "pyarrow"):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    command = [sys.executable, "-c", "\n".join(blocks)]
    subprocess.run(command, env=python_env(daemon), cwd=tmp_path, check=True)

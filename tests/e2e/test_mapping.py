"""Raw pointers, through the Python package: host memory on cpu, and CuPy and PyTorch on a GPU."""

import contextlib
import importlib.util
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from binding import gpuclient, python_env
from harness import BACKEND, assert_same, eventually

pytestmark = pytest.mark.once

# Each mapper is a process of its own, so that its context and its faults end with it.
PRELUDE = f"""
import gpuclient, numpy as np
import {"cupy" if BACKEND == "cuda" else "numpy"} as xp
gpu = gpuclient.connect()
def pause():
    print("paused", flush=True)
    input()
"""


class Mapper:
    def __init__(self, process):
        self.process = process

    def await_pause(self):
        assert self.process.stdout.readline() == "paused\n"

    def resume(self):
        print(file=self.process.stdin, flush=True)

    def finish(self):
        assert self.process.wait() == 0


@contextlib.contextmanager
def mapper(daemon, script, **env):
    if BACKEND == "cuda" and not importlib.util.find_spec("cupy"):
        pytest.skip("CuPy is not installed")
    command = [sys.executable, "-c", PRELUDE + "if True:" + script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**python_env(daemon), **env}, **pipes) as process:
        try:
            yield Mapper(process)
        finally:
            process.kill()


def run(daemon, script, **env):
    with mapper(daemon, script, **env) as one:
        one.finish()


def test_writes_and_a_new_length_show_after_commit(daemon, client):
    client.call("create", name="x", dtype="i32", shape=[2, 3], capacity=4)
    run(
        daemon,
        """
        with gpu.map("x", write=True) as mapping:
            assert mapping.shape == (2, 3) and gpu.stat("x").mappings == 1
            room = xp.from_dlpack(mapping.view(4))
            room[...] = xp.arange(12).reshape(4, 3)
            assert int(xp.asarray(mapping).sum()) == 15
            assert mapping.commit().shape == (2, 3) and mapping.commit(0).shape == (0, 3)
            assert mapping.commit(3).version > mapping.info.version
            for refused in (lambda: mapping.view(10**9), lambda: mapping.commit(10**9)):
                try:
                    refused()
                except gpuclient.RangeError:
                    continue
                raise AssertionError
        assert int(room.sum()) == 66 and gpu.stats()["mappings"] == 1
        del room
        assert gpu.stats()["mappings"] == 0
        """,
    )
    assert_same(client.get("x"), np.arange(9, dtype="i4").reshape(3, 3))


def test_a_field_of_records_an_empty_vector_and_hundreds_at_once(daemon, client):
    records = np.zeros(5, np.dtype([("pos", "f4", 3), ("fit", "f8")], align=True))
    records["fit"] = range(5)
    client.put("p", records)
    client.put("empty", np.zeros((0, 3), "f4"))
    for i in range(200):
        client.put(f"w{i}", np.full(10, i))
    run(
        daemon,
        """
        import os
        assert xp.from_dlpack(gpu.map("p").view(field="fit")).tolist() == [0, 1, 2, 3, 4]
        assert xp.from_dlpack(gpu.map("empty")).shape == (0, 3)
        before = len(os.listdir("/proc/self/fd"))
        weights = [xp.from_dlpack(gpu.map(f"w{i}")) for i in range(200)]
        assert [int(w[9]) for w in weights] == list(range(200))
        assert gpu.stats()["mappings"] == 200
        assert xp is not np or len(os.listdir("/proc/self/fd")) == before
        """,
    )


def test_a_prefix_maps_as_one_and_lasts_as_long_as_any_of_its_arrays(daemon, client):
    for i in range(300):
        client.put(f"m/w{i:03}", np.full((2, i), i, "i4"))
    client.put("m/alone", np.arange(3))
    run(
        daemon,
        """
        import asyncio, os
        alone = gpu.map("m/alone", write=True)
        mappings = gpu.map_prefix(f"~{os.geteuid()}/m/", write=True)
        assert list(mappings) == ["alone", *(f"w{i:03}" for i in range(300))]
        assert gpu.stats()["mappings"] == 3 and mappings["w007"].info.name == "m/w007"
        arrays = {name: xp.from_dlpack(mapping) for name, mapping in mappings.items()}
        assert all(arrays[f"w{i:03}"].tolist() == [[i] * i] * 2 for i in range(300))

        arrays["w002"][1] = arrays["alone"][0] = -1
        mappings["w002"].commit(), mappings["alone"].commit()
        assert gpu.get("m/w002").tolist() == [[2, 2], [-1, -1]]
        assert xp.from_dlpack(alone).tolist() == [-1, 1, 2]

        kept = arrays["w299"]
        del alone, arrays, mappings
        assert int(kept.sum()) == 2 * 299 * 299 and gpu.stats()["mappings"] == 1
        del kept
        assert gpu.stats()["mappings"] == 0

        async def awaited():
            async with await gpuclient.aio.connect() as other:
                assert await other.mv(prefix="m/", to="n/") == 301
                mappings = await other.map_prefix("n/w00", write=True)
                assert len(mappings) == 10 and (await mappings["3"].commit(1)).shape == (1, 3)
        asyncio.run(awaited())
        try:
            gpu.map_prefix("m/")
        except gpuclient.NotFoundError:
            pass
        else:
            raise AssertionError
        """,
    )


def test_a_mapper_outlives_the_daemon_and_the_name_and_then_the_memory_comes_back(start_daemon):
    daemon = start_daemon()
    daemon.connect().put("x", np.zeros(1 << 20, "i4"))
    script = """
        import select, sys
        mapping = gpu.map("x", write=True)
        x, rounds = xp.from_dlpack(mapping), 0
        def compute_until_told():
            global x, rounds
            x += 1
            rounds += 1
            print("paused", flush=True)
            while not select.select([sys.stdin], [], [], 0.001)[0]:
                x += 1
                rounds += 1
                assert int(x.min()) == int(x.max()) == rounds
            input()

        compute_until_told()
        mapping.commit()
        assert (gpu.get("x") == rounds).all()
        compute_until_told()
        assert int(x.min()) == int(x.max()) == rounds
        try:
            mapping.commit()
        except gpuclient.ChangedError:
            pause()
    """
    with mapper(daemon, script) as one:
        one.await_pause()
        daemon.kill()
        one.resume()
        one.await_pause()
        client = daemon.connect()
        client.call("rm", name="x")
        client.put("x", np.full(1 << 20, -1, "i4"))
        one.resume()
        one.await_pause()
        assert (client.get("x") == -1).all()
        one.resume()
        one.finish()
    client.call("rm", name="x")
    eventually(lambda: client.stats()["device"]["used_bytes"] == 0)


@pytest.mark.skipif(BACKEND != "cpu", reason="needs host memory")
def test_a_mapping_is_read_only_unless_asked(daemon):
    with gpuclient.connect() as gpu:
        gpu.put("x", np.ones(3, ml_dtypes.bfloat16))
        mapping = gpu.map("x")
        array = np.asarray(mapping)
        assert array.dtype == ml_dtypes.bfloat16 and array.tolist() == [1, 1, 1]
        assert not array.flags.writeable and not hasattr(mapping, "__cuda_array_interface__")
        with open("/proc/self/maps") as maps:
            assert any(
                line.startswith(f"{mapping.pointer:x}-") and " r--s " in line for line in maps
            )
    assert array.sum() == 3


@pytest.mark.gpu
def test_pytorch_and_cupy_share_the_daemons_memory(daemon, client):
    if not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    client.put("x", np.arange(1000, dtype="f4"))
    client.put("half", np.ones(4, ml_dtypes.bfloat16))
    for name in ("float8_e4m3fn", "float8_e5m2"):
        client.put(name, np.array([1.5, -3], getattr(ml_dtypes, name)))
    run(
        daemon,
        """
        import torch
        writer, reader = gpu.map("x", write=True), gpu.map("x")
        tensor, array = torch.from_dlpack(writer), xp.from_dlpack(reader)
        assert (tensor.data_ptr(), array.data.ptr) == (writer.pointer, reader.pointer)
        assert torch.as_tensor(reader, device="cuda").data_ptr() == reader.pointer
        assert xp.asarray(writer).data.ptr == writer.pointer
        tensor *= 2
        writer.commit()
        assert float(array.sum()) == 999000
        half = torch.from_dlpack(gpu.map("half"))
        assert half.dtype == torch.bfloat16 and half.sum().item() == 4
        for name in ("float8_e4m3fn", "float8_e5m2"):
            narrow = torch.from_dlpack(gpu.map(name))
            assert narrow.dtype == getattr(torch, name) and narrow.float().tolist() == [1.5, -3]
        """,
    )
    assert_same(client.get("x"), np.arange(1000, dtype="f4") * 2)


@pytest.mark.gpu
@pytest.mark.large
def test_the_card_gets_its_memory_back_when_the_last_mapper_exits(start_daemon):
    """It watches the whole card, so it needs that to itself."""
    daemon, size = start_daemon(), 2 << 30
    client = daemon.connect()
    client.call("create", name="x", dtype="u8", shape=[size])
    watch = f"""
        free = xp.cuda.runtime.memGetInfo()[0]
        pause()
        import time
        deadline = time.monotonic() + 30
        while xp.cuda.runtime.memGetInfo()[0] < free + {size}:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    """
    with mapper(daemon, "\n  x = gpu.map('x'); pause()") as holder:
        holder.await_pause()
        client.call("rm", name="x")
        with mapper(daemon, watch) as watcher:
            watcher.await_pause()
            holder.process.kill()
            watcher.resume()
            watcher.finish()


@pytest.mark.gpu
def test_a_trap_in_a_mappers_kernel_disturbs_no_one_else(daemon, client):
    client.put("x", np.ones(1000, "f4"))
    bystander = """
        x = xp.from_dlpack(gpu.map("x"))
        pause()
        assert float(x.sum()) == 1000
    """
    culprit = """
        import os
        mapping = gpu.map("x", write=True)
        source = 'extern "C" __global__ void k(float *x) { if (*x) __trap(); }'
        xp.RawKernel(source, "k")((1,), (1,), (xp.from_dlpack(mapping),))
        try:
            mapping.commit()
        except gpuclient.DeviceError:
            os._exit(0)
        raise AssertionError
    """
    with mapper(daemon, bystander) as other:
        other.await_pause()
        run(daemon, culprit)
        other.resume()
        other.finish()
    assert client.eval("sum(x)") == 1000


@pytest.mark.gpu
def test_the_card_is_found_by_uuid_and_its_absence_is_named(daemon, client):
    client.put("x", np.ones(3))
    uuid = client.call("hello")["device"]["uuid"]
    run(daemon, "\n  assert gpu.map('x').device == 0", CUDA_VISIBLE_DEVICES=uuid)
    hidden = """
        try:
            gpu.map("x")
        except gpuclient.DeviceError as error:
            assert "the daemon's card" in str(error) and gpu.stats()["mappings"] == 0
        else:
            raise AssertionError
    """
    run(daemon, hidden, CUDA_VISIBLE_DEVICES="")

"""The tiers and whole models, from Python."""

import asyncio

import numpy as np
import pytest

from binding import gpuclient
from harness import BACKEND, assert_same, eventually, sample

MODEL = {"bias": sample(7, "f32"), "empty": np.zeros((0, 3), "f4"), "w": sample((30, 5), "bf16")}


@pytest.fixture
def gpu(start_daemon, tmp_path, monkeypatch):
    daemon = start_daemon("--spill-limit", "64M", "--state-dir", tmp_path, "--flush-delay", "60min")
    monkeypatch.setenv("GPUSTAGE_SOCKET", str(daemon.path))
    with gpuclient.connect() as connection:
        for name, value in MODEL.items():
            connection.put(f"m/{name}", value)
        yield connection


def test_evict_prefetch_and_resident(gpu):
    assert gpu.set("m/bias", resident=True).resident
    assert gpu.evict(prefix="m/") == 1
    assert [info.tier for info in gpu.ls()] == ["device", "device", "host"]
    assert gpu.prefetch("m/w") == 1
    assert not gpu.set("m/bias", resident=False).resident
    assert gpu.evict("m/bias") == 1
    with pytest.raises(gpuclient.InvalidError):
        gpu.evict()


def test_durable_and_sync(gpu, tmp_path_factory):
    saved = tmp_path_factory.mktemp("saved") / "m.safetensors"
    gpu.save(saved, prefix="m/")
    gpu.put("a", sample(3), durable=True)
    gpu.create("b", 3, durable=True)
    gpu.append("c", sample(3), durable=True)
    gpu.run("d = a", durable=True)
    gpu.load(saved, prefix="e/", durable=True)
    assert [info.name[0] for info in gpu.ls() if info.unsynced] == list("abcdeee")
    gpu.sync()
    assert [(info.durable, info.unsynced) for info in gpu.ls()[:7]] == [(True, False)] * 7
    assert not gpu.set("a", durable=False).durable


def test_mv_by_prefix(gpu):
    assert gpu.mv(prefix="m/", to="n.") == 3
    assert [info.name for info in gpu.ls()] == [f"n.{name}" for name in MODEL]


@pytest.mark.skipif(BACKEND != "cpu", reason="NumPy reads only the cpu backend's memory")
def test_map_prefix_gives_arrays_that_hold_the_pack_until_the_last_has_gone(gpu):
    gpu.evict("m/w")
    arrays = {name: np.asarray(mapping) for name, mapping in gpu.map_prefix("m/").items()}
    assert list(arrays) == list(MODEL)
    bias = arrays.pop("bias")
    assert_same(arrays["w"], MODEL["w"])
    del arrays
    assert not bias.flags.writeable and gpu.stats()["mappings"] == 1
    assert_same(bias, MODEL["bias"])
    del bias
    eventually(lambda: gpu.stats()["mappings"] == 0)
    assert gpu.evict(prefix="m/") == 3

    mapping = gpu.map_prefix("m/", write=True)["bias"]
    np.asarray(mapping)[:] = 1
    mapping.commit()
    assert gpu.eval("sum(b)", b="m/bias") == 7


def test_they_can_all_be_awaited(gpu):
    async def use():
        async with await gpuclient.aio.connect() as awaited:
            await awaited.sync()
            counts = await awaited.evict("m/w"), await awaited.prefetch("m/w")
            return counts, list(await awaited.map_prefix("m/"))

    assert asyncio.run(use()) == ((1, 1), list(MODEL))

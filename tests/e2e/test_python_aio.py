"""gpuclient.aio."""

import asyncio
import functools
import gc
import inspect
import os
import pickle
import signal

import numpy as np
import pytest

from binding import gpuclient
from harness import assert_same, eventually, sample
from harness.scenarios import BUSY, device_held

pytestmark = pytest.mark.once
aio, request = gpuclient.aio, gpuclient.request
MIB = 1 << 20


def in_a_loop(test):
    """Runs the test in a loop of its own, and fails it if the loop has to report an exception."""

    @functools.wraps(test)
    def run(*arguments, **keywords):
        reports = []

        async def main():
            asyncio.get_running_loop().set_exception_handler(lambda _, what: reports.append(what))
            await asyncio.wait_for(test(*arguments, **keywords), 120)

        asyncio.run(main())
        assert reports == []

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)


def states(client):
    return [each["state"] for each in client.ps()]


def test_it_has_every_method_of_the_blocking_api_with_the_same_parameters():
    def methods(kind):
        return {
            name: list(inspect.signature(function).parameters)
            for name, function in inspect.getmembers(kind, callable)
            if not name.startswith("_") and name not in ("poll", "fileno", "contains")
        }

    for name in ("Connection", "Value", "Mapping"):
        assert methods(getattr(aio, name)) == methods(getattr(gpuclient, name)) != {}


@in_a_loop
async def test_each_kind_of_method_is_awaited(daemon, tmp_path):
    big = sample(MIB)
    async with await aio.connect() as gpu:
        assert (await gpu.put("x", big)).shape == big.shape
        assert_same(await gpu.get("x"), big)
        assert await gpu.eval("sum(a) * k", a=np.arange(4), k=2) == 12
        assert_same(await (await gpu.open("x")).numpy(), big)
        (value,) = (await gpu.run("x[:3]")).values
        assert_same(await value.read(np.empty(3, big.dtype)), big[:3])
        assert await gpu.query("v[2]", v=value) == big[2]
        with pytest.raises(gpuclient.NotFoundError) as caught:
            await gpu.batch([request.open("x"), request.rm("absent")])
        assert_same(await caught.value.results[0].numpy(), big)

        await gpu.get_file("x", tmp_path / "x.npy")
        await gpu.put_file("y", tmp_path / "x.npy")
        assert [info.name for info in await gpu.ls()] == ["x", "y"]
        assert await gpu.contains("y") and not await gpu.contains("z")
        with pytest.raises(TypeError, match="contains"):
            assert "y" in gpu
        assert_same(await gpu.get("y", await gpu.pinned(big.shape, big.dtype)), big)
        with await gpu.map("y", write=True) as mapping:
            assert (await mapping.commit(5)).shape == (5,)
        with pytest.raises(gpuclient.InvalidError, match="expected a request"):
            await gpu.call("stats")
    with pytest.raises(gpuclient.DisconnectedError, match="closed"):
        await gpu.stats()
    for closed in (gpu.ls(), gpu.wait("x", 0)):
        with pytest.raises(gpuclient.DisconnectedError, match="closed"):
            await closed


@in_a_loop
async def test_any_number_of_tasks_keep_their_order(daemon):
    async with await aio.connect() as gpu:
        jobs = [gpu.append("x", [i]) if i % 100 else gpu.ls() for i in range(1, 1001)]
        results = await asyncio.gather(*jobs)
        assert [each[0].shape for each in results[99::100]] == [(99 * n,) for n in range(1, 11)]
        assert (await gpu.get("x")).tolist() == [i for i in range(1, 1001) if i % 100]


@in_a_loop
async def test_past_64_requests_a_caller_waits_and_can_time_out_or_be_cancelled(start_hooked):
    daemon, hooks = start_hooked()
    async with await aio.connect(daemon.path) as gpu:
        await gpu.put("x", np.int64(0))
        with device_held(hooks, writer := daemon.connect(), f"x = {BUSY}"):
            futures = [await gpu.submit(request.put("x", i)) for i in range(64)]
            cancelled = asyncio.create_task(gpu.submit(request.put("cancelled", 1)))
            last = asyncio.create_task(gpu.submit(request.put("x", 64)))
            with pytest.raises(gpuclient.TimedOutError):
                await gpu.call(request.put("late", 1), timeout=0.05)
            assert not last.done() and cancelled.cancel()
        writer.receive()
        await asyncio.gather(*futures, await last)
        assert await gpu.get("x") == 64 and len(await gpu.ls()) == 1


@in_a_loop
async def test_cancelling_a_task_ends_its_request_and_no_other(start_hooked):
    daemon, hooks = start_hooked()
    watcher = daemon.connect()
    async with await aio.connect(daemon.path) as gpu:
        await gpu.put("x", np.int64(0))
        (value,) = (await gpu.run(f"arange({MIB})")).values  # It lasts only as long as the socket.
        with device_held(hooks, writer := daemon.connect(), f"x = {BUSY}"):
            jobs = gpu.rm("x"), gpu.put("x", 5), gpu.put("behind", 1), gpu.put("kept", 1)
            first, second, behind, kept = map(asyncio.create_task, jobs)
            await until(lambda: "lock" in states(watcher))
            behind.cancel()
            await asyncio.sleep(0.3)  # A blocking cancel would have closed the socket by now.
            assert behind.cancelled()
            first.cancel()
            await until(lambda: "rm" not in [each["method"] for each in watcher.ps()])
        writer.receive()
        await asyncio.gather(second, kept)
        assert [info.name for info in await gpu.ls()] == ["kept", "x"]
        assert_same(await value.numpy(), np.arange(MIB))


@in_a_loop
async def test_a_request_is_called_off_though_a_thread_takes_the_connection_at_once(start_hooked):
    daemon, hooks = start_hooked()
    async with await aio.connect(daemon.path) as gpu:
        await gpu.put("x", np.int64(0))
        with device_held(hooks, writer := daemon.connect(), f"x = {BUSY}"):
            (await gpu.submit(request.rm("x"))).cancel()
            assert len(await gpu.ls()) == 1
        writer.receive()


@in_a_loop
async def test_a_timeout_comes_in_time_behind_another_request_and_leaves_that_alone(start_hooked):
    daemon, hooks = start_hooked()
    async with await aio.connect(daemon.path) as gpu:
        await gpu.put("x", np.int64(0))
        with device_held(hooks, writer := daemon.connect(), f"x = {BUSY}"):
            with pytest.raises((gpuclient.TimedOutError, gpuclient.OutcomeUnknownError)):
                await gpu.call(request.rm("x"), timeout=0.01)
            ahead = await gpu.submit(request.chmod("x", 0o640))
            with pytest.raises(gpuclient.TimedOutError):
                await gpu.call(request.stat("x"), timeout=0.01)
            with pytest.raises(gpuclient.OutcomeUnknownError):
                await gpu.call(request.rm("x"), timeout=0.01)
        writer.receive()
        assert (await ahead).mode == (await gpu.stat("x")).mode == 0o640


@pytest.mark.parametrize("inline_only", [False, True])
@in_a_loop
async def test_a_large_transfer_is_cancelled_midway(daemon, client, inline_only):
    big = np.ones(96 * MIB, "u1")
    async with await aio.connect(inline_only=inline_only) as gpu:
        (value,) = (await gpu.run(f"arange({MIB})")).values
        await gpu.create("zeros", big.shape, "u1")
        for each in (request.put("x", big), request.get("zeros", big)):
            task = asyncio.create_task(gpu.call(each, progress=lambda *_: task.cancel()))  # noqa: B023
            with pytest.raises(asyncio.CancelledError):
                await task
        assert [info.name for info in await gpu.ls()] == ["zeros"]
        assert (big[0], big[-1]) == (0, 1)
        assert_same(await value.numpy(), np.arange(MIB))
        await gpu.rm("zeros")
        del value
        await until(lambda: client.stats()["device"]["used_bytes"] == 0)


@in_a_loop
async def test_an_exception_of_a_progress_callback_is_its_own_requests(daemon):
    async with await aio.connect() as gpu:
        failing = gpu.call(request.put("x", sample(8 * MIB)), progress=lambda *_: 1 / 0)
        error, info = await asyncio.gather(failing, gpu.put("y", 1), return_exceptions=True)
        assert isinstance(error, ZeroDivisionError) and info.name == "y"


@in_a_loop
async def test_waits_hold_up_nothing_and_give_their_connections_back(daemon, client):
    async with await aio.connect() as gpu:
        waits = [asyncio.create_task(gpu.wait(f"v{i}")) for i in range(20)]
        await until(lambda: states(client) == ["waiting"] * 20)
        for i in reversed(range(1, 20)):
            info = await gpu.put(f"v{i}", i)
            assert await waits[i] == info
        with pytest.raises(gpuclient.TimedOutError):
            await gpu.wait("v1", timeout=0.01)
        waits[0].cancel()
        await until(lambda: not client.ps() and client.stats()["clients"] <= 1 + 1 + 8)
    eventually(lambda: client.stats()["clients"] == 1)


@in_a_loop
async def test_a_waits_timeout_covers_the_making_of_its_connection(start_daemon):
    daemon = start_daemon()
    pid = daemon.pid
    async with await aio.connect(daemon.path, reconnect=600) as gpu:
        os.kill(pid, signal.SIGSTOP)
        try:
            with pytest.raises(gpuclient.TimedOutError):
                await gpu.wait("x", 0, timeout=0.01)
        finally:
            os.kill(pid, signal.SIGCONT)
        daemon.stop()
        with pytest.raises(gpuclient.TimedOutError):
            await gpu.wait("x", 0, timeout=0.01)
        await gpu.close()


@in_a_loop
async def test_a_dropped_connection_does_not_call_a_sent_write_cancelled(start_hooked):
    daemon, hooks = start_hooked()
    gpu = await aio.connect(daemon.path)
    with device_held(hooks, daemon.connect(), f"x = {BUSY}"):
        write = await gpu.submit(request.rm("x"))
        del gpu
        with pytest.raises(gpuclient.OutcomeUnknownError, match="dropped"):
            await write


@pytest.mark.parametrize("ending", ["cancel", "close"])
@in_a_loop
async def test_cancel_and_close_end_all_that_is_pending(start_hooked, ending):
    daemon, hooks = start_hooked()
    watcher = daemon.connect()
    async with await aio.connect(daemon.path) as gpu:
        await gpu.put("x", np.int64(0))
        with device_held(hooks, writer := daemon.connect(), f"x = {BUSY}"):
            jobs = [gpu.wait("never", 0), *(gpu.rm("x") for _ in range(70)), gpu.ls()]
            tasks = [asyncio.create_task(job) for job in jobs]
            await until(lambda: {"lock", "waiting"} <= set(states(watcher)))
            tasks.append(await gpu.submit(request.wait("never")))
            await getattr(gpu, ending)()
            errors = await asyncio.gather(*tasks, return_exceptions=True)
            assert {type(error) for error in errors} == {gpuclient.CancelledError}
        writer.receive()
        assert ending == "close" or (await gpu.stat("x")).name == "x"


@in_a_loop
async def test_leaving_with_finishes_what_was_submitted(daemon, client):
    async with await aio.connect() as gpu:
        await gpu.submit(request.put("x", sample(4 * MIB)))
    assert_same(client.get("x"), sample(4 * MIB))


@in_a_loop
async def test_requests_and_waits_go_on_through_a_restart(start_daemon):
    daemon = start_daemon()
    async with await aio.connect(daemon.path) as gpu:
        await gpu.put("x", 1)
        waiting = asyncio.create_task(gpu.wait("x"))
        await until(functools.partial(states, daemon.connect()))
        daemon.kill()
        assert await gpu.get("x") == 1 and not waiting.done()
        assert (await gpu.put("x", 2)).version == (await waiting).version


def test_it_moves_to_another_loop_a_child_or_a_pickle_and_closes_when_dropped(daemon, client):
    gpu = asyncio.run(aio.connect())
    assert asyncio.run(gpu.put("x", 1)).name == "x"
    if (child := os.fork()) == 0:
        try:
            os._exit(int(asyncio.run(gpu.eval("x + 6"))))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert asyncio.run(pickle.loads(pickle.dumps(gpu)).get("x")) == asyncio.run(gpu.get("x")) == 1
    del gpu

    async def forget():
        forgotten = await aio.connect()
        await forgotten.wait("x", 0)
        await forgotten.stats()
        del forgotten
        await until(lambda: gc.collect() >= 0 and client.stats()["clients"] == 1)

    asyncio.run(asyncio.wait_for(forget(), 30))

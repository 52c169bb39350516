"""What a cancel or a timeout in the library leaves of a connection. Python drives the C calls."""

import contextlib

import numpy as np
import pytest

from binding import ctrl_c_once, gpuclient
from harness import BACKEND, assert_same, eventually
from harness.hooks import Hook
from harness.scenarios import BUSY, device_held

request = gpuclient.request
LARGE = 1 << 18


@pytest.fixture
def hooked(start_hooked):
    daemon, hooks = start_hooked()
    with gpuclient.connect(daemon.path) as gpu:
        gpu.put("x", np.int64(1))
        yield daemon, hooks, gpu


@contextlib.contextmanager
def socket_survives(gpu):
    """A program's value and a pinned buffer last only as long as their socket."""
    value, buffer = gpu.run(f"arange({LARGE})").values[0], gpu.pinned(LARGE, np.int64)
    yield
    assert gpu.stats()["pinned"]["used_bytes"] >= buffer.nbytes
    assert_same(value.numpy(buffer), np.arange(LARGE))


@contextlib.contextmanager
def x_locked(daemon, hooks):
    with device_held(hooks, writer := daemon.connect(), f"x = {BUSY}"):
        yield
    writer.receive()


def test_cancel_ends_a_program_whose_loan_of_a_buffer_has_just_been_answered(hooked):
    daemon, _, gpu = hooked
    with socket_survives(gpu):
        n_loans = daemon.stats()["methods"]["lend"]["count"]
        future = gpu.submit(request.eval("sum(a)", a=np.ones(20_000, np.float32)))
        eventually(lambda: daemon.stats()["methods"]["lend"]["count"] > n_loans)
        gpu.cancel()
        with pytest.raises(gpuclient.CancelledError):
            future.result()


def test_cancel_ends_a_full_pipeline_of_writes_that_were_sent(hooked):
    _, _, gpu = hooked
    with socket_survives(gpu):
        for _ in range(5):  # The messages' serial numbers wrap around.
            futures = [gpu.submit(request.wait("never"))]
            futures += [gpu.submit(request.put(f"v{n}", n)) for n in range(63)]
            gpu.cancel()
            for future in futures:
                assert future.done()
                with pytest.raises(gpuclient.CancelledError):
                    future.result()
    assert [info.name for info in gpu.ls()] == ["x"]


def test_a_timeout_ends_only_its_own_request_and_a_write_changes_nothing(hooked):
    daemon, hooks, gpu = hooked
    with socket_survives(gpu), x_locked(daemon, hooks):
        late, behind = gpu.submit(request.rm("x"), timeout=0.05), gpu.submit(request.stat("x"))
        with pytest.raises(gpuclient.TimedOutError):
            late.result()
        assert behind.result().name == "x"
    assert gpu.get("x") == np.sum(np.arange(5000000) % 7)


def test_a_staged_read_can_be_cancelled_before_its_pieces_move(hooked):
    _, _, gpu = hooked
    gpu.put("large", np.ones(LARGE))
    out = np.zeros(LARGE)
    with socket_survives(gpu):
        gpu.submit(request.wait("never"))
        future = gpu.submit(request.read("large", out))
        gpu.cancel()
        with pytest.raises(gpuclient.CancelledError):
            future.result()
    assert not out.any()


@pytest.mark.skipif(BACKEND == "cuda", reason="there a job that hangs holds up the pieces too")
def test_a_staged_write_can_be_cancelled_once_its_pieces_are_up(hooked):
    daemon, hooks, gpu = hooked
    watcher = daemon.connect()
    with socket_survives(gpu):
        used_bytes = watcher.stats()["device"]["used_bytes"]
        with x_locked(daemon, hooks):
            future = gpu.submit(request.put("x", np.zeros(LARGE)))
            eventually(lambda: gpu.poll() or "lock" in [r["state"] for r in watcher.ps()])
            gpu.cancel()
            with pytest.raises(gpuclient.CancelledError):
                future.result()
        eventually(lambda: watcher.stats()["device"]["used_bytes"] == used_bytes)
    assert gpu.stat("x").shape == ()


def test_ctrl_c_keeps_the_socket(hooked):
    daemon, _, gpu = hooked
    with socket_survives(gpu), ctrl_c_once(daemon.connect().ps):
        gpu.wait("never", 0)


@pytest.mark.parametrize("by_timeout", [False, True])
@pytest.mark.parametrize("writes", [False, True])
def test_the_socket_closes_when_the_device_does_not_let_go(hooked, by_timeout, writes):
    _, hooks, gpu = hooked
    program = f"y = {BUSY}" if writes else BUSY
    gpu.eval(program)  # So that it is compiled.
    value = gpu.run(f"arange({LARGE})").values[0]
    with hooks.armed(Hook.HANG_JOB):
        future = gpu.submit(request.eval(program), timeout=1 if by_timeout else None)
        eventually(lambda: hooks.site)
        if not by_timeout:
            gpu.cancel()
        unchanged = gpuclient.TimedOutError if by_timeout else gpuclient.CancelledError
        with pytest.raises(gpuclient.OutcomeUnknownError if writes else unchanged):
            future.result()
        assert gpu.stat("x").shape == ()
    with pytest.raises(gpuclient.DisconnectedError):
        value.numpy()


def test_a_batch_cut_short_after_a_write_does_not_say_that_nothing_changed(hooked):
    daemon, hooks, gpu = hooked
    gpu.put("y", 1)
    with socket_survives(gpu), x_locked(daemon, hooks):
        with pytest.raises(gpuclient.TimedOutError):
            gpu.call(request.batch([request.stat("y"), request.rm("x")]), timeout=0.5)
        with pytest.raises(
            gpuclient.OutcomeUnknownError, match="batch timed out after 1"
        ) as caught:
            gpu.call(request.batch([request.rm("y"), request.rm("x")]), timeout=0.5)
    assert (caught.value.index, len(caught.value.results)) == (1, 1)
    assert [info.name for info in gpu.ls()] == ["x"]


def test_one_connection_lists_and_cancels_anothers_request(hooked):
    daemon, _, gpu = hooked
    with socket_survives(gpu), gpuclient.connect(daemon.path) as other:
        future = gpu.submit(request.wait("never"))
        (listed,) = eventually(lambda: other.ps()["requests"])
        assert (listed["method"], listed["name"]) == ("wait", "never")
        assert other.cancel_request(listed["id"]) is None
        with pytest.raises(gpuclient.CancelledError):
            future.result()
        with pytest.raises(gpuclient.NotFoundError):
            other.cancel_request(listed["id"])

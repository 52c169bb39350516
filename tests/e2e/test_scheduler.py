"""Who gets the device next, and what becomes of work that nobody wants any more."""

import os
import signal
import threading

import numpy as np
import pytest

from harness import BACKEND, User, assert_same, eventually, in_parallel, refused, sample, to_wire
from harness.hooks import Hook
from harness.scenarios import BUSY, SHORT, device_held

ALICE, BOB = User(61001, 61001), User(61002, 61002)
BUSY_SUM = int((np.arange(5_000_000) % 7).sum())

# Programs of one step, for the lane of long work. No cpu would finish the second within a test.
LONG = "sum(arange(300000000) % 7)" if BACKEND == "cuda" else BUSY
ENDLESS = "sum(sin(arange(3000000000)))"


def n_compute(client):
    return client.stats()["work"]["compute"]


def has_reached_the_device(daemon, method):
    """For the first request of its method. On a GPU a held job keeps all others from finishing."""
    stats = daemon.stats()
    return stats["methods"][method]["count"] or stats["work"]["express"] or stats["work"]["upload"]


def test_short_work_passes_long_work_that_is_running(start_daemon):
    daemon = start_daemon(backend="cpu")
    slow, quick = daemon.connect(), daemon.connect(timeout=30)
    slow.send("eval", program=ENDLESS)
    eventually(lambda: n_compute(quick))
    for _ in range(3):
        assert quick.eval(SHORT) == 5_000_000 * 5_000_001 // 2
    assert n_compute(quick) == 1


@pytest.mark.gpu
def test_a_query_passes_another_clients_sorts_on_the_gpu(start_daemon):
    daemon = start_daemon()
    slow, quick = daemon.connect(), daemon.connect()
    quick.eval("m = ones((2**16, 384), f16); q = m[0]; x = sin(arange(2**26)).astype(f32)")
    quick.eval("_t = sort(-x); _t[0], topk(m @ q, 10)")
    quick.eval("topk(m @ q, 10)")
    slow.send("eval", program="_t = x;" + "_t = sort(-_t);" * 250 + "_t[0]")
    eventually(lambda: any(request["device_us"] for request in quick.ps()))
    for _ in range(3):
        assert quick.eval("topk(m @ q, 10)")[0].tolist() == [384] * 10
    assert n_compute(quick) == 1
    slow.receive()


def test_short_work_does_not_pay_for_the_long_work_that_another_has_waited_for(start_daemon):
    daemon = start_daemon(backend="cpu")
    first, second, quick = daemon.connect(), daemon.connect(), daemon.connect()
    first.send("eval", program=ENDLESS)
    eventually(lambda: n_compute(quick) == 1)
    second.send("eval", program=ENDLESS)
    eventually(lambda: quick.stats()["work"]["queued_us"] > 500_000)
    first.close()
    eventually(lambda: n_compute(quick) == 1)
    quick.eval(SHORT)
    connections = quick.stats()["connections"]
    assert max(connections, key=lambda each: each["requests"])["queued_us"] == 0


@pytest.mark.root
@pytest.mark.once
@pytest.mark.parametrize(
    "program",
    ["sum(arange(200000000) + 1)" if BACKEND == "cuda" else SHORT, LONG],
    ids=["short", "long"],
)
def test_a_user_with_one_connection_gets_as_many_turns_as_one_with_many(start_daemon, program):
    bob, *alices = start_daemon().connect_as(BOB, *[ALICE] * 6)
    bob.eval(program)
    done, n_alices = threading.Event(), []

    def work(client):
        if client is not bob:
            while not done.is_set():
                client.eval(program)
                n_alices.append(1)
            return None
        try:
            eventually(lambda: n_alices)
            before = len(n_alices)
            for _ in bob.pipeline([("eval", {"program": program})] * 12):
                pass
            return len(n_alices) - before
        finally:
            done.set()

    # In the order of arrival, Alice would get 72.
    assert in_parallel(work, [bob, *alices])[0] <= 30


def test_queued_work_goes_when_its_client_does(start_hooked):
    daemon, hooks = start_hooked()
    first, watcher = daemon.connect(), daemon.connect()
    first.eval(f"y = {LONG}")
    first.call("rm", name="y")
    leavers = [daemon.connect() for _ in range(6)]
    with device_held(hooks, first, f"y = {LONG}"):
        for n, client in enumerate(leavers):
            client.send("eval", program=f"y = {LONG}", bindings={"y": f"y{n}"})
        eventually(lambda: n_compute(watcher) == 7)
        for client in leavers:
            client.close()
        eventually(lambda: n_compute(watcher) == 1 and watcher.stats()["clients"] == 2)
    first.receive()
    assert watcher.names() == ["y"]


def test_a_request_that_waits_for_a_lock_goes_when_its_client_does(start_hooked):
    daemon, hooks = start_hooked()
    first, leaver, behind = daemon.connect(), daemon.connect(), daemon.connect()
    with device_held(hooks, first, f"x = {BUSY}"):
        leaver.send("put", name="x", **to_wire(np.arange(3)))
        eventually(lambda: daemon.stats()["work"]["queued"] == 1)
        behind.send("chmod", name="x", mode=0o644)
        eventually(lambda: daemon.stats()["work"]["queued"] == 2)
        leaver.close()
        eventually(lambda: daemon.stats()["work"]["queued"] == 1)
    assert behind.receive()["mode"] == 0o644
    assert behind.get("x") == BUSY_SUM


def test_a_running_program_stops_at_its_next_step(start_hooked):
    daemon, hooks = start_hooked()
    leaver, watcher = daemon.connect(), daemon.connect()
    with device_held(hooks, leaver, f"y = {LONG}; z = {LONG.replace('% 7', '% 5')}"):
        leaver.close()
        watcher.stats()  # The daemon has seen the close by the time that this is answered.
    eventually(lambda: watcher.stats()["clients"] == 1)
    assert watcher.names() == []


@pytest.mark.threads
def test_the_cpu_backend_stops_in_the_middle_of_a_step(start_daemon):
    daemon = start_daemon(backend="cpu")
    leaver, watcher = daemon.connect(), daemon.connect()
    leaver.send("eval", program=ENDLESS)
    eventually(lambda: watcher.stats()["work"]["device_us"] > 50_000)
    leaver.close()
    eventually(lambda: watcher.stats()["clients"] == 1, timeout=10)


@pytest.mark.threads
def test_long_steps_take_turns_on_the_cpu_backend_and_stop_while_they_wait(start_daemon):
    daemon = start_daemon(backend="cpu")
    *leavers, client = (daemon.connect(timeout=60) for _ in range(3))
    for leaver in leavers:
        leaver.send("eval", program=ENDLESS)
    eventually(lambda: sum(request["device_us"] > 100_000 for request in client.ps()) == 2)

    # Its cost puts it on the long lane, and it takes more than one turn there.
    total = client.eval("sum(arange(5000000) ** 3 % 7)")
    assert total == (np.arange(5_000_000) ** 3 % 7).sum()
    for request in client.ps():
        client.call("cancel", id=request["id"])
    for leaver in leavers:
        with refused("CANCELLED", "changed nothing"):
            leaver.receive()


@pytest.mark.parametrize(
    ("program", "job", "outcome"),
    [("x[:] = 7", 1, 0), ("x[:] = 7", 2, 7), (f"x[:] = 7; x[0] = sum(x[x > 0]) + {BUSY}", 2, 0)],
    ids=["copying its old bytes", "writing", "the first of several"],
)
def test_only_a_lone_write_that_has_begun_outlasts_its_client(start_hooked, program, job, outcome):
    daemon, hooks = start_hooked()
    leaver, watcher = daemon.connect(), daemon.connect()
    watcher.put("x", np.zeros(5_000_000, "i4"))
    with hooks.armed(Hook.HANG_JOB, job):
        leaver.send("eval", program=program)
        eventually(lambda: hooks.site)
        leaver.close()
        watcher.stats()
    eventually(lambda: watcher.stats()["clients"] == 1)
    assert_same(watcher.get("x"), np.full(5_000_000, outcome, "i4"))


def test_readers_pass_a_writer_that_waits_for_a_long_reader(start_hooked):
    daemon, hooks = start_hooked()
    slow, writer, reader = daemon.connect(), daemon.connect(), daemon.connect(timeout=30)
    slow.put("m", np.arange(4, dtype="u1"))
    with device_held(hooks, slow, f"{BUSY} + m"):
        writer.send("write", name="m", data=bytes(4))
        eventually(lambda: daemon.stats()["work"]["queued"] == 1)
        reader.send("get", name="m")
        eventually(lambda: has_reached_the_device(daemon, "get"))
    assert reader.fetch(reader.receive()).tolist() == [0, 1, 2, 3]
    assert (slow.fetch(slow.receive()["values"][0]) - BUSY_SUM).tolist() == [0, 1, 2, 3]
    writer.receive()
    assert reader.get("m").tolist() == [0, 0, 0, 0]


def test_a_compile_holds_no_lock(start_hooked):
    daemon, hooks = start_hooked()
    compiling, other = daemon.connect(), daemon.connect(timeout=30)
    other.put("m", np.arange(4))
    bound = np.arange(100)
    with hooks.armed(Hook.HANG):
        compiling.send("eval", program="m = m + sum(b)", bindings={"b": to_wire(bound)})
        eventually(lambda: hooks.site == "compile")
        other.call("write", name="m", data=np.int64(100).tobytes())
    compiling.receive()
    assert (other.get("m") - bound.sum()).tolist() == [100, 1, 2, 3]
    assert other.stats()["roads"]["inline"]["up_bytes"] == 32 + bound.nbytes + 8


def test_an_atomic_batch_holds_no_handle_through_a_compile(start_hooked):
    daemon, hooks = start_hooked()
    client = daemon.connect()
    client.put("x", np.arange(4))
    requests = [("eval", {"program": program, "max_inline": 0}) for program in ("x", "x + 1")]
    with hooks.armed(Hook.HANG):
        client.send("batch", requests=requests, atomic=True)
        eventually(lambda: hooks.site == "compile")
        assert not any(each["leases"] for each in daemon.stats()["connections"])
    values = [client.fetch(result["values"][0]) for result in client.receive()["results"]]
    assert [value.tolist() for value in values] == [[0, 1, 2, 3], [1, 2, 3, 4]]


def test_a_programs_steps_are_compiled_side_by_side(start_hooked):
    daemon, hooks = start_hooked()
    client = daemon.connect()
    client.put("x", np.arange(4))
    with hooks.armed(Hook.HANG):
        client.send("eval", program="sum(x), max(x)")
        eventually(lambda: hooks.site == "compile" and hooks.n_sites_since == 1)
    assert [client.fetch(value) for value in client.receive()["values"]] == [6, 3]


def test_appends_that_wait_for_the_device_leave_the_inline_road_open(start_hooked):
    daemon, hooks = start_hooked()
    slow, other = daemon.connect(), daemon.connect(timeout=30)
    appenders = [daemon.connect() for _ in range(6)]
    rows = sample(4 << 20)
    for n in range(6):
        other.put(f"v{n}", rows)
    other.put("small", np.int32(7))
    with device_held(hooks, slow, SHORT):
        for n, client in enumerate(appenders):
            client.send("append", name=f"v{n}", **to_wire(rows))
        eventually(lambda: n_compute(other) == 7)
        other.send("get", name="small")
        eventually(lambda: has_reached_the_device(daemon, "get"))
    assert other.fetch(other.receive()) == 7
    for n, client in enumerate(appenders):
        client.receive()
        assert_same(client.get(f"v{n}"), np.concatenate([rows, rows]))


@pytest.mark.once
def test_queued_evals_leave_the_inline_road_open(start_hooked):
    daemon, hooks = start_hooked(backend="cpu")
    slow, other = daemon.connect(), daemon.connect(timeout=30)
    askers = [daemon.connect() for _ in range(140)]
    bound = np.arange(8000)
    request = {"program": f"b + 0 * {SHORT}", "bindings": {"b": to_wire(bound)}}
    other.call("eval", **request)
    with device_held(hooks, slow, SHORT):
        for client in askers:
            client.send("eval", **request)
        eventually(lambda: n_compute(other) == 1 + len(askers))
        other.put("x", sample(4 << 20))
        for client in askers[1:]:
            client.close()
    assert_same(askers[0].fetch(askers[0].receive()["values"][0]), bound)


def test_a_restart_does_not_wait_for_a_program_that_only_reads(start_hooked):
    daemon, hooks = start_hooked()
    client = daemon.connect()
    client.put("x", np.arange(4))
    pid = daemon.pid
    with device_held(hooks, client):  # As a kernel that goes on and on.
        os.kill(daemon.main_pid, signal.SIGHUP)
        daemon.await_restart(pid)
        assert daemon.stats()["last_restart"] == "asked to stop or restart"
        assert "too slow to stop" not in daemon.log
    with pytest.raises(ConnectionError):
        client.receive()
    assert daemon.connect().get("x").tolist() == [0, 1, 2, 3]


def test_a_restart_waits_for_a_program_that_writes_and_reports_a_kill(start_hooked):
    daemon, hooks = start_hooked()
    client = daemon.connect()
    pid = daemon.pid
    with device_held(hooks, client, f"y = {BUSY}"):
        os.kill(daemon.main_pid, signal.SIGHUP)
        with pytest.raises(AssertionError):
            eventually(lambda: "exiting" in daemon.log, timeout=1.5)
    assert "y" in client.receive()["versions"]
    daemon.await_restart(pid)

    pid = daemon.pid
    with device_held(hooks, daemon.connect(), f"z = {BUSY}"):
        os.kill(daemon.main_pid, signal.SIGHUP)
        eventually(lambda: daemon.log.count("stopping on SIGTERM") == 2)
        eventually(lambda: b"and then killed" in catalog_header(pid))
        os.kill(pid, signal.SIGKILL)
        daemon.await_restart(pid)
    assert "and then killed" in daemon.stats()["last_restart"]


def test_no_later_reply_takes_the_place_of_a_read_that_a_stop_cuts_short(start_hooked):
    daemon, hooks = start_hooked()
    writer, client = daemon.connect(), daemon.connect()
    buffer, _ = client.lend(1 << 16)
    reads = []
    for name in "ab":
        client.put(name, np.arange(1000))
        handle = client.call("get", name=name, max_inline=0)["handle"]
        reads.append({"handle": handle, "offset": 0, "size": 8000, "buffer": buffer})
    with device_held(hooks, writer, f"a[0] = {SHORT}"):
        for read in reads:
            client.send("read", **read)
        eventually(lambda: "read" in daemon.stats()["methods"])  # The second has been answered.
        os.kill(daemon.main_pid, signal.SIGTERM)
        with pytest.raises(ConnectionError):
            client.receive_message()
    daemon.process.wait(60)


def test_a_restart_does_not_drop_a_write_that_is_compiling(start_hooked):
    daemon, hooks = start_hooked()
    writer, reader = daemon.connect(), daemon.connect()
    writer.put("x", np.arange(4))
    pid = daemon.pid
    with hooks.armed(Hook.HANG):
        writer.send("eval", program=f"x = x + {BUSY}")
        eventually(lambda: hooks.site == "compile")
        os.kill(daemon.main_pid, signal.SIGHUP)
        with pytest.raises(ConnectionError):
            reader.receive()  # The stop has begun.
    assert "x" in writer.receive()["versions"]
    daemon.await_restart(pid)
    assert_same(daemon.connect().get("x"), np.arange(4) + BUSY_SUM)


def catalog_header(pid):
    for fd in os.scandir(f"/proc/{pid}/fd"):
        if "gpustage-catalog" in os.readlink(fd):
            with open(fd, "rb") as catalog:
                return catalog.read(4096)
    return b""

"""The daemon is stopped at each step of a commit and of a recovery, and meets a broken device."""

import contextlib
import dataclasses
import itertools
import os
import signal
import struct
import time
from pathlib import Path

import numpy as np
import pytest

from harness import BACKEND, WRAPPER, assert_same, eventually, refused, sample, scenarios
from harness.hooks import Hook, Sabotage
from harness.scenarios import MOVES, OPTIONS, SCENARIOS, SPILLING

pytestmark = pytest.mark.rings

JOBS_OF_ROW_EDITS = 8  # Three writes, a copy before each, the value of one, and the dropped row.
COMMIT_STEPS = {"before commit", "commit half written", "commit written", "committed"}


def all_versions(client):
    return {info["name"]: info["version"] for info in client.ls()}


def in_turn(outcomes):
    return [key for key, _ in itertools.groupby(outcome for _, outcome in outcomes)]


def kill_at_each_step(daemon, hooks, scenario, sabotage=None):
    """Gives the outcome of a kill at each site. An acknowledged request must survive one too."""
    outcomes = []
    daemon.restarts = None
    for step in itertools.count(1):
        with daemon.connect() as client:
            scenarios.reset(client, scenario)
            pid, versions = client.stats()["pid"], all_versions(client)
            with (
                hooks.sabotaged(sabotage),
                hooks.armed(Hook.KILL, step),
                contextlib.suppress(ConnectionError),
            ):
                acknowledged = False
                scenario.run(client)
                acknowledged = True
        site = hooks.site
        if site:
            daemon.await_restart(pid)
        else:
            daemon.kill()
        with daemon.connect() as client:
            outcome = scenarios.outcome(client, scenario)
            assert (all_versions(client) != versions) == (outcome == "after"), "a version is wrong"
        assert not acknowledged or outcome in ("after", "same"), "an acknowledged write is gone"
        if not site:
            return outcomes
        outcomes.append((site, outcome))


# A CUDA context for each of some hundred restarts takes minutes.
QUICK_ON_A_GPU = {"put inline", "eval in place"}
WRITES = [
    pytest.param(
        name, marks=[pytest.mark.large] * (BACKEND == "cuda" and name not in QUICK_ON_A_GPU)
    )
    for name in SCENARIOS
    if name not in ("lend", "reads")
]


@pytest.mark.parametrize("name", WRITES)
def test_a_kill_at_any_step_leaves_the_old_state_or_the_new(start_hooked, name):
    scenario = SCENARIOS[name]
    outcomes = kill_at_each_step(*start_hooked(*OPTIONS), scenario)
    assert {site for site, _ in outcomes} >= COMMIT_STEPS | {"work done", "before reply"}
    if name == "put inline":
        assert {site for site, _ in outcomes} >= {"allocated", "stored"}
    if scenario.changes:
        assert in_turn(outcomes) == ["before", "after"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.large] * (BACKEND == "cuda" and name != "evict"))
        for name in MOVES
        if name != "read the host"
    ],
)
def test_a_kill_at_any_step_of_a_move_loses_nothing(start_hooked, name):
    outcomes = kill_at_each_step(*start_hooked(*SPILLING), MOVES[name])
    assert {site for site, _ in outcomes} >= COMMIT_STEPS | {"before work", "work done"}
    assert in_turn(outcomes) == (["before", "after"] if MOVES[name].changes else ["same"])


def start_with_no_room(start_hooked):
    """A daemon whose user is at the limit with the usual vectors, and a write that may tear."""
    limit = sum(-(-value.nbytes // 256) * 256 for value in scenarios.START.values())
    scenario = dataclasses.replace(SCENARIOS["write"], may_tear="small")
    return *start_hooked(*OPTIONS, "--user-limit", limit, backend="cpu"), scenario


def test_a_kill_tears_a_write_that_had_no_room_for_its_old_bytes(start_hooked):
    outcomes = kill_at_each_step(*start_with_no_room(start_hooked))
    assert in_turn(outcomes) == ["before", "torn", "after"]


@pytest.mark.parametrize(("hook", "state"), [(Hook.REFUSE, "ok"), (Hook.FAIL_LATE, "torn")])
def test_a_failure_tears_such_a_write_only_if_it_has_begun(start_hooked, hook, state):
    daemon, hooks, scenario = start_with_no_room(start_hooked)
    client = daemon.connect()
    scenarios.reset(client)
    # The mark's two writes to the catalog can be refused too, and come first.
    with hooks.armed(hook, 3 if hook == Hook.REFUSE else 1), refused("DEVICE"):
        scenario.run(client)
    assert client.call("stat", name="small")["state"] == state
    daemon.kill()
    client = daemon.connect()
    assert scenarios.outcome(client, scenario) == ("torn" if state == "torn" else "before")
    if state == "torn":
        assert client.stats()["torn"] == 1
        for use in (lambda: client.get("small"), lambda: client.eval("sum(small)")):
            with refused("TORN"):
                use()


def test_a_kill_while_old_bytes_are_put_back_loses_nothing(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS, backend="cpu")
    daemon.restarts, scenario, sites = None, SCENARIOS["atomic rows"], []
    for step in itertools.count(1):
        client = daemon.connect()
        scenarios.reset(client)
        pid = client.stats()["pid"]
        requests = [*scenarios.ROW_EDITS, ("eval", {"program": scenarios.BUSY})]
        with hooks.armed(Hook.HANG_JOB, JOBS_OF_ROW_EDITS + 1):
            client.send("batch", requests=requests, atomic=True)
            eventually(lambda: hooks.site)
            os.kill(pid, signal.SIGSTOP)
        with hooks.armed(Hook.KILL, step):
            os.kill(pid, signal.SIGKILL)
            daemon.await_restart(pid)
        sites.append(hooks.site)
        assert scenarios.outcome(daemon.connect(), scenario) == "before"
        if hooks.site == "before reply":
            break
    assert sites.count("work done") == 3


@pytest.mark.parametrize(
    ("sabotage", "name", "finding"),
    [
        (Sabotage.COMMIT_BEFORE_WORK, "put inline", "neither before nor after"),
        (Sabotage.COMMIT_BEFORE_STORE, "put inline", "neither before nor after"),
        (Sabotage.REPLY_BEFORE_COMMIT, "put inline", "an acknowledged write is gone"),
        (Sabotage.NO_DIRTY_MARK, "write", "a version is wrong"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_check_fails_when_the_commit_order_is_broken(start_hooked, sabotage, name, finding):
    daemon, hooks = start_hooked(*OPTIONS, backend="cpu")
    with pytest.raises(AssertionError, match=finding):
        kill_at_each_step(daemon, hooks, SCENARIOS[name], sabotage)


@pytest.mark.parametrize("puts_before", [1, 4], ids=["behind the log", "in front of it"])
def test_a_kill_while_the_catalog_is_rewritten_loses_nothing(start_hooked, puts_before):
    # With entries this large, the second commit and the fifth each bring on a rewrite.
    bulky = sample(1, [(f"{n:0250}", "u1") for n in range(256)])
    sites = []
    for step in itertools.count(1):
        daemon, hooks = start_hooked(*OPTIONS, backend="cpu")
        client = daemon.connect()
        client.put("kept", sample(100))
        for _ in range(puts_before):
            client.put("bulky", bulky)
        pid = client.stats()["pid"]
        with hooks.armed(Hook.KILL, step), contextlib.suppress(ConnectionError):
            client.call("mv", name="bulky", to="moved")
        if not hooks.site:
            break
        sites.append(hooks.site)
        daemon.await_restart(pid)
        client = daemon.connect()
        assert client.names() in (["bulky", "kept"], ["kept", "moved"])
        assert_same(client.get("kept"), sample(100))
        daemon.stop()
    assert sites.count("committed") == 2
    assert "truncated" in sites


def test_a_kill_during_recovery_loses_nothing(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS, backend="cpu")
    daemon.restarts = None
    scenarios.reset(daemon.connect())
    sites = []
    for step in (1, 2, 3):
        pid = daemon.pid
        with hooks.armed(Hook.KILL, step):
            os.kill(pid, signal.SIGKILL)
            eventually(lambda: hooks.site)
        sites.append(hooks.site)
        assert scenarios.outcome(daemon.connect(), SCENARIOS["reads"]) == "same"
    assert sites.count("importing") == 2


def test_a_vector_that_cannot_be_imported_is_lost_until_it_can(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS)
    client = daemon.connect()
    client.put("first", scenarios.NEW)
    client.put("second", scenarios.NEW)
    with hooks.armed(Hook.REFUSE, 2):
        daemon.kill()
    assert hooks.site == "import"

    client = daemon.connect()
    assert [info["state"] for info in client.ls()] == ["lost", "ok"]
    assert client.stats()["lost"] == 1
    for use in (lambda: client.get("first"), lambda: client.eval("sum(first)")):
        with refused("LOST", "first"):
            use()
    client.call("mv", name="first", to="renamed")

    daemon.kill()
    assert_same(daemon.connect().get("renamed"), scenarios.NEW)


def test_a_lost_vector_can_be_replaced(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS)
    daemon.connect().put("x", sample(10))
    with hooks.armed(Hook.REFUSE, 2):
        daemon.kill()
    client = daemon.connect()
    client.put("neighbour", sample(10))
    client.put("x", sample(20))
    assert client.stats()["lost"] == 0
    assert_same(client.get("neighbour"), sample(10))
    assert_same(client.get("x"), sample(20))


def check_refuses_work_and_keeps_the_store(daemon, fault, reason):
    scenarios.reset(daemon.connect())
    with fault:
        daemon.kill()
        client = daemon.connect()
        assert client.stats()["state"] == "unavailable"
        assert reason in client.stats()["reason"]
        for method, params in (("ls", {}), ("rm", {"name": "small"})):
            with refused("UNAVAILABLE", reason):
                client.call(method, **params)
    daemon.kill()
    daemon.restarts = None
    assert scenarios.outcome(daemon.connect(), SCENARIOS["reads"]) == "same"


def test_a_store_of_another_device_is_left_alone(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS)
    fault = hooks.sabotaged(Sabotage.OTHER_DEVICE)
    check_refuses_work_and_keeps_the_store(daemon, fault, "on another")


@contextlib.contextmanager
def catalog_altered(daemon, offset, data):
    links = Path(f"/proc/{daemon.pid}/fd").iterdir()
    catalog = next(link for link in links if "gpustage-catalog" in os.path.realpath(link))
    with open(catalog, "r+b") as file:
        former = os.pread(file.fileno(), len(data), offset)
        os.pwrite(file.fileno(), data, offset)
        yield
        os.pwrite(file.fileno(), former, offset)


@pytest.mark.parametrize(
    ("offset", "data", "reason"),
    [
        (8, struct.pack("<Q", 3), "format 3"),
        (20, b"x", "header fails its checksum"),
        (136, struct.pack("<Q", 1 << 40), "commits lie outside"),
        (4096 + 40, b"\xff\xff", "commit fails its checksum"),
    ],
    ids=["later format", "header", "range", "commit"],
)
def test_a_catalog_that_cannot_be_read_is_left_alone(start_daemon, offset, data, reason):
    daemon = start_daemon(*OPTIONS, backend="cpu")
    check_refuses_work_and_keeps_the_store(daemon, catalog_altered(daemon, offset, data), reason)


def trap(daemon, hooks, client):
    """Gives a connection to the next daemon, which may not be serving yet."""
    with hooks.armed(Hook.TRAP), pytest.raises(ConnectionError):
        client.put("during", sample(10))
    daemon.restarts += 1
    return daemon.connect()


@pytest.mark.skipif(bool(WRAPPER), reason="compute-sanitizer rightly reports the trap")
def test_a_sticky_device_error_ends_in_a_restart_with_its_cause(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS)
    client = daemon.connect()
    scenarios.reset(client)
    client = trap(daemon, hooks, client)
    assert scenarios.outcome(client, SCENARIOS["reads"]) == "same"
    assert ("launch" if BACKEND == "cuda" else "faulted") in client.stats()["last_restart"].lower()
    scenarios.read_many(client)


@pytest.mark.gpu
@pytest.mark.large
def test_32_gib_in_1000_vectors_is_served_again_after_a_trap(start_hooked):
    daemon, hooks = start_hooked()
    client = daemon.connect()
    base = scenarios.fill_32_gib(client)
    with hooks.armed(Hook.TRAP, 2):
        client.put("dry run", sample(10))
    start = time.perf_counter()
    client = trap(daemon, hooks, client)
    served = client.call("get", name="v999", size=4096)["data"]
    print(f"32 GiB in 1,000 vectors served {time.perf_counter() - start:.3f} s after a trap")
    assert served == (base + 999).tobytes()[:4096]
    scenarios.check_32_gib(client, base)


@pytest.mark.threads
@pytest.mark.parametrize(("step", "site"), [(1, "compile"), (2, "job")])
def test_stats_answers_and_shows_it_while_the_backend_is_stuck(start_hooked, step, site):
    daemon, hooks = start_hooked(*OPTIONS)
    client = daemon.connect()
    client.put("x", np.arange(4))
    with hooks.armed(Hook.HANG, step):
        client.send("eval", program="sum(x)")
        eventually(lambda: daemon.stats()["state"] == "stalled")
        assert hooks.site == site
        assert daemon.stats()["work"]["requests"] == 1
        assert "stalled" in daemon.gpuctl("stats").stdout
    assert client.fetch(client.receive()["values"][0]) == 6
    assert client.stats()["state"] == "ok"


def test_a_stop_while_a_program_compiles_is_clean(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS, backend="cpu")
    client = daemon.connect()
    client.put("x", np.arange(4))
    with hooks.armed(Hook.HANG):
        client.send("eval", program="sum(x)")
        eventually(lambda: hooks.site == "compile")
        os.kill(daemon.pid, signal.SIGTERM)
        eventually(lambda: "stopping on SIGTERM" in daemon.log)
    assert client.fetch(client.receive()["values"][0]) == 6
    daemon.restarts += 1
    assert daemon.connect().stats()["last_restart"] == "asked to stop or restart"


def test_a_device_that_makes_no_progress_ends_in_a_restart(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS, "--stall-timeout", "2s")
    client = daemon.connect()
    client.put("x", sample(10))
    with hooks.armed(Hook.HANG), pytest.raises(ConnectionError):
        client.put("x", sample(20))
    daemon.restarts += 1
    client = daemon.connect()
    assert "progress" in client.stats()["last_restart"]
    assert_same(client.get("x"), sample(10))

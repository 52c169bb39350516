"""Each allocation and each call out of the daemon is failed in turn, and must leave no trace."""

import itertools
import os
import signal

import pytest

from harness import BACKEND, DaemonError, eventually, refused, sample, scenarios
from harness.hooks import Hook
from harness.scenarios import MOVES, OPTIONS, SCENARIOS, SPILLING


def footprint(client):
    stats = client.stats()
    assert stats["clients"] == 1
    return client.ls(), stats["device"]["used_bytes"], stats["pinned"]["used_bytes"], stats["users"]


def fail_each_step(daemon, hooks, kind, scenario):
    """Gives the sites at which the hook fired."""
    sites = set()
    with daemon.connect() as watcher:
        scenarios.reset(watcher, scenario)
        for step in itertools.count(1):
            before, failure = eventually(lambda: footprint(watcher)), None
            scenarios.settle(watcher)
            with hooks.armed(kind, step), daemon.connect() as client:
                try:
                    scenario.run(client)
                except (DaemonError, ConnectionError) as error:
                    failure = error
            site, outcome = hooks.site, scenarios.outcome(watcher, scenario)

            if not failure:
                assert outcome in ("after", "same"), (step, site)
                scenarios.reset(watcher, scenario)
            else:
                assert site, failure
                assert getattr(failure, "name", "DEVICE") in ("DEVICE", "NO_MEMORY"), failure
                assert outcome in ("before", "same"), (step, site)
                assert eventually(lambda: footprint(watcher)) == before, (step, site)
            if not site:
                return sites
            sites.add(site)


EXPECTED_SITES = {
    Hook.NO_MEMORY: {"malloc", "calloc", "realloc", "zone", "unpack"},
    Hook.REFUSE: {"alloc", "reserve", "map", "store", "pin", "compile", "submit", "catalog"},
    Hook.FAIL_LATE: {"job"},
}


@pytest.mark.threads
@pytest.mark.parametrize("kind", EXPECTED_SITES, ids=lambda kind: kind.name)
def test_a_failure_at_any_step_leaves_no_trace(start_hooked, kind):
    # On a GPU this would fail the allocations of the CUDA runtime too, which is linked in.
    daemon, hooks = start_hooked(*OPTIONS, **({"backend": "cpu"} if kind == Hook.NO_MEMORY else {}))
    sites = set()
    for scenario in SCENARIOS.values():
        # What one try leaves in a cache shortens the next, so go through it cold and then warm.
        for _ in range(2):
            sites |= fail_each_step(daemon, hooks, kind, scenario)
    # A GPU's smallest allocation has room for all the growth here, so no piece is added.
    assert sites >= EXPECTED_SITES[kind] - ({"reserve", "map"} if BACKEND == "cuda" else set())

    left = scenarios.contents(daemon.connect())
    daemon.kill()
    assert scenarios.contents(daemon.connect()) == left


@pytest.mark.threads
@pytest.mark.parametrize("kind", EXPECTED_SITES, ids=lambda kind: kind.name)
def test_a_failure_at_any_step_of_a_move_loses_nothing(start_hooked, kind):
    daemon, hooks = start_hooked(
        *SPILLING, **({"backend": "cpu"} if kind == Hook.NO_MEMORY else {})
    )
    watcher = daemon.connect()
    for name, scenario in MOVES.items():
        for step in itertools.count(1):
            scenarios.reset(watcher, scenario)
            with hooks.armed(kind, step), daemon.connect() as client:
                try:
                    scenario.run(client)
                    expected = "after"
                except (DaemonError, ConnectionError) as error:
                    assert hooks.site, (name, error)
                    expected = "before"
            assert scenarios.outcome(watcher, scenario) in (expected, "same"), (name, step)
            if not hooks.site:
                break
        assert step > 1 or name == "read the host", name


@pytest.mark.parametrize("kind", [Hook.REFUSE, Hook.FAIL_LATE], ids=lambda kind: kind.name)
def test_a_failure_while_old_bytes_are_put_back_tears_nothing(start_hooked, kind):
    daemon, hooks = start_hooked(*OPTIONS)
    client = daemon.connect()
    scenarios.reset(client)
    for step in itertools.count(1):
        with hooks.armed(kind, step), pytest.raises(DaemonError):
            client.batch(*scenarios.ROW_EDITS, ("rm", {"name": "absent"}), atomic=True)
        assert scenarios.outcome(client, SCENARIOS["atomic rows"]) == "before", step
        if not hooks.site:
            break
    assert step > 10


def test_a_recovery_that_runs_out_of_memory_is_tried_again(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS, backend="cpu")
    scenarios.reset(daemon.connect())
    daemon.restarts = None
    for step in itertools.count(1):
        pid, n_starts = daemon.pid, daemon.log.count("serving")
        daemon.check_idle()
        with hooks.armed(Hook.NO_MEMORY, step):
            os.kill(pid, signal.SIGKILL)
            eventually(lambda n=n_starts: daemon.log.count("serving") > n)
        if not hooks.site:
            break
        assert scenarios.outcome(daemon.connect(), SCENARIOS["reads"]) == "same"
    assert step > 10


def test_a_piece_that_fails_spoils_its_upload(start_hooked):
    daemon, hooks = start_hooked(*OPTIONS)
    client = daemon.connect()
    client.put("x", sample(4))
    upload = client.call("upload", size=8)["upload"]
    with hooks.armed(Hook.REFUSE), refused("DEVICE"):
        client.call("piece", upload=upload, offset=0, data=bytes(8))
    with refused("INVALID", "lost a piece"):
        client.call("put", name="x", dtype="u8", shape=[8], upload=upload)

"""Seeded random histories of requests and restarts, beside a dictionary of NumPy arrays.

GPUSTAGE_TEST_HISTORIES sets how many, and GPUSTAGE_TEST_HISTORY_KILLS how often the daemon is
killed in the middle of a request.
"""

import collections
import contextlib
import os

import pytest

from harness import BACKEND, Client
from harness.hooks import Hook
from random_histories import LENGTHS, History, TieredHistory

pytestmark = pytest.mark.rings

HISTORIES = int(os.environ.get("GPUSTAGE_TEST_HISTORIES", 2))
KILLS = int(os.environ.get("GPUSTAGE_TEST_HISTORY_KILLS", 60 if BACKEND == "cpu" else 5))
STEPS, STEPS_PER_RESTART = 600, 200


def live_through(history):
    for step in range(1, STEPS + 1):
        history.change()
        if step % STEPS_PER_RESTART == 0:
            history.restart()
        assert history.client.names() == sorted(history.model)
        history.check(history.name())
    for name in history.model:
        history.check(name)


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_random_history_agrees_with_numpy(start_daemon, seed):
    history = History(start_daemon("--device-limit", "14M" if seed % 2 else "1G"), seed)
    history.may_lack_room = seed % 2
    live_through(history)


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_so_does_one_that_moves_between_the_tiers_and_ends_in_a_stop(start_daemon, tmp_path, seed):
    limits = ("--device-limit", "6M" if BACKEND == "cpu" else "12M")
    limits += ("--spill-limit", "2M" if seed % 2 else "64M")
    options = (*limits, "--state-dir", tmp_path, "--flush-delay", "5ms")
    history = TieredHistory(start_daemon(*options), seed)
    history.may_lack_room = True
    live_through(history)

    durable = [info["name"] for info in history.client.ls() if info.get("durable")]
    history.daemon.stop()
    client = start_daemon(*options).connect()
    found = {name: client.get(name).tobytes() for name in client.names()}
    assert found == {name: history.model[name].tobytes() for name in durable}


def contents(client):
    """A torn vector makes this fail."""
    gets = [("get", {"name": name}) for name in client.names()]
    return {result["name"]: result["data"] for result in client.batch(*gets)}


@pytest.mark.once
@pytest.mark.timeout(300 + 3 * KILLS)
@pytest.mark.parametrize("kind", [History, TieredHistory], ids=["on the device", "in all tiers"])
def test_a_kill_in_any_request_loses_nothing_acknowledged_and_leaves_nothing_half_done(
    start_hooked, tmp_path, kind
):
    tiers = ("--spill-limit", "4M", "--state-dir", tmp_path) if kind is TieredHistory else ()
    daemon, hooks = start_hooked("--pinned-limit", "64K", "--log-level", "error", *tiers)
    daemon.restarts = None
    history, outcomes = kind(daemon, 1, lengths=LENGTHS[:-2]), collections.Counter()
    for _ in range(KILLS):
        step = history.random.randint(1, 60)
        with hooks.armed(Hook.KILL, step), contextlib.suppress(ConnectionError), history.client:
            while True:
                history.change()
        history.client = Client(daemon.path)

        (change, after), found = history.under_way, contents(history.client)
        if found != {name: value.tobytes() for name, value in history.model.items()}:
            assert found == {name: value.tobytes() for name, value in after.items()}, hooks.site
            history.model = after
        outcomes[change, "after" if history.model is after else "before"] += 1
    history.client.close()
    assert daemon.stats()["restarts"] == KILLS
    print(
        f"{KILLS} kills:", *(f"{n} {when} {what};" for (what, when), n in sorted(outcomes.items()))
    )

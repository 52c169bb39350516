"""gpuclient.dask when workers, the scheduler, daemons and writers die, and when shards change."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from binding import python_env
from harness import Daemon, assert_same, eventually, in_parallel, program, tool
from harness.cluster import Dask, Network
from harness.hooks import Hook, Hooks
from sharding import da, dask, gpuclient, label, open_rig, sharded, with_ties

M = with_ties((4000, 64))
QUERY = with_ties(64, seed=1)
BEST = np.argsort(-M @ QUERY, stable=True)[:10]


@pytest.fixture
def own_rig(tmp_path):
    with open_rig(tmp_path, lambda index: ("--state-dir", tmp_path / f"state-{index}")) as rig:
        sharded.ls(rig.client)  # A worker is slow at its first task, which an impatient test minds.
        yield rig


def impatient():
    return dask.config.set({"gpustage.patience": "2s"})


def check_answers(m):
    assert_same(m.topk("m @ q", 10, q=QUERY)[1], BEST)
    assert_same(m.sum(axis=0), M.sum(axis=0))


def stop_and_start(rig, index, *options):
    """As a reboot of its machine does. Whatever is not on disk is gone."""
    old = rig.daemons[index]
    old.kill_with_keeper()
    rig.daemons[index] = Daemon(*options, path=old.path)
    rig.retired.append(old)


# Dask's processes


def test_new_workers_and_a_new_scheduler_find_the_shards_where_they_are(own_rig):
    rig = own_rig
    shards = sharded.store(rig.client, "m", M).shards
    before = rig.uploaded_bytes()

    rig.kill_dask()
    rig.dask.start_scheduler()
    rig.start_workers()
    m = sharded.open(rig.client, "m")
    check_answers(m)
    assert m.shards == shards
    assert before >= M.nbytes and rig.uploaded_bytes() - before < M.nbytes / 50


def test_a_handle_outlives_its_workers_and_names_a_daemon_that_has_none(own_rig):
    rig = own_rig
    m = sharded.store(rig.client, "m", M)
    with impatient():
        hasty = sharded.open(rig.client, "m")
    array = hasty.to_dask_array()
    first, second = rig.dask.workers[:2]

    rig.dask.kill_worker(first)  # Its daemon has another.
    check_answers(m)

    rig.dask.kill_worker(second)
    missing = f"is on {label(rig.daemons[1])}, which no worker reaches"
    with impatient():
        for call in (hasty.sum, lambda: array.sum().compute(scheduler=rig.client)):
            with pytest.raises(gpuclient.UnavailableError, match=missing):
                call()
        assert missing in sharded.ls(rig.client)[0].problem

    rig.dask.add_worker(rig.daemons[1])
    check_answers(m)  # It waits for that.


def test_a_store_goes_on_when_its_daemons_only_worker_is_replaced(own_rig, tmp_path):
    rig, gate = own_rig, tmp_path / "gate"

    def when_open(block):
        while not gate.exists():
            time.sleep(0.01)
        return block

    rows = da.from_array(M, chunks=(300, -1)).map_blocks(when_open, meta=M[:0])
    with dask.config.set({"gpustage.patience": "60s"}), ThreadPoolExecutor() as threads:
        storing = threads.submit(sharded.store, rig.client, "m", rows)
        try:
            eventually(lambda: any(name.endswith(".draft") for name in rig.names()[1]))
            rig.dask.kill_worker(rig.dask.workers[1])
            rig.dask.add_worker(rig.daemons[1])
        finally:
            gate.touch()
    check_answers(storing.result())


def test_a_call_ends_when_the_scheduler_has_died(own_rig):
    m = sharded.store(own_rig.client, "m", M)
    own_rig.dask.scheduler.kill()
    with pytest.raises(Exception, match=r"(?i)scheduler|connect|closed"):
        m.sum()


@pytest.mark.root
def test_workers_in_network_namespaces_of_their_own(start_daemon, tmp_path):
    if subprocess.run([tool("unshare"), "--net", "--mount", "true"]).returncode:
        pytest.skip("this machine does not allow network namespaces")
    daemons = [start_daemon() for _ in range(3)]
    np.savez(tmp_path / "given.npz", m=M, query=QUERY)
    code = """
import sys, dask.array, distributed, gpuclient.dask, numpy as np
client, given = distributed.Client(sys.argv[1]), np.load("given.npz")
client.wait_for_workers(3)
m = gpuclient.dask.store(client, "m", dask.array.from_array(given["m"], chunks=(300, -1)))
_, best = m.topk("m @ q", 10, q=given["query"])
np.savez("found.npz", best=best, rows=m.to_dask_array().compute(), workers=list(client.nthreads()))
"""
    with contextlib.ExitStack() as stack:
        network = Network()
        stack.callback(network.remove)
        cluster = Dask(tmp_path, python_env(daemons[0]), network)
        stack.callback(cluster.kill_all)
        workers = [cluster.add_worker(daemon) for daemon in daemons]
        command = [*network.entering(network.hub), sys.executable, "-c", code, cluster.address]
        env = {**python_env(daemons[0]), "GPUSTAGE_SOCKET": "/dev/null/none.sock"}
        subprocess.run(command, env=env, cwd=tmp_path, check=True, timeout=120)
        pids = [os.getpid(), cluster.scheduler.pid, *(worker.pid for worker in workers)]
        assert len({os.readlink(f"/proc/{pid}/ns/net") for pid in pids}) == 5

    with np.load(tmp_path / "found.npz") as found:
        assert_same(found["best"], BEST)
        assert_same(found["rows"], M)
        assert len({address.rpartition(":")[0] for address in found["workers"]}) == 3
    assert all(daemon.stats()["vectors"] == 2 for daemon in daemons)


# Daemons


def test_a_daemon_that_is_killed_during_a_query_changes_no_answer(tmp_path):
    hooks = Hooks(tmp_path / "control")
    hooked = {"executable": program("gpustaged-hooked"), "env": {"GPUSTAGE_HOOKS": str(hooks.path)}}
    with open_rig(tmp_path, keywords=lambda index: hooked if index == 1 else {}) as rig:
        m, victim = sharded.store(rig.client, "m", M), rig.daemons[1]
        check_answers(m)
        shards = m.shards

        def kill_in_the_query():
            eventually(lambda: hooks.site)
            victim.kill()

        with hooks.armed(Hook.HANG_JOB):
            in_parallel(lambda job: job(), [lambda: check_answers(m), kill_in_the_query])
        assert sharded.open(rig.client, "m").shards == shards
        assert victim.stats()["restarts"] == 1
        assert sum(road["up_bytes"] for road in victim.stats()["roads"].values()) < M.nbytes / 50


def test_writes_and_queries_go_on_through_many_kills(rig):
    done, outages = threading.Event(), []

    def kill():
        """All the daemons are up for half of the time, however long one takes to restart."""
        while not done.wait(max([0.05, *outages[-1:]])):
            start = time.monotonic()
            rig.daemons[len(outages) % 3].kill()
            outages.append(time.monotonic() - start)

    def work():
        for turn in itertools.count():
            n = 100 + turn % 3 * 300
            x = sharded.store(rig.client, "x", da.from_array(M[:n], chunks=(40, -1)))
            sharded.append(rig.client, "x", M[n : n + 50])
            x.transform("x * 2", to="x")
            assert_same(x.sum(axis=0), 2 * M[: n + 50].sum(axis=0))
            if done.is_set() or (turn >= 2 and len(outages) >= 3):
                return

    def end_both_with(job):
        try:
            job()
        finally:
            done.set()

    with dask.config.set({"gpustage.patience": "60s"}):
        in_parallel(end_both_with, [kill, work])
    assert len(outages) >= 3


def test_a_daemon_that_hangs_is_named(rig):
    sharded.store(rig.client, "m", M)
    with impatient():
        m = sharded.open(rig.client, "m")
    check_answers(m)

    pid = rig.daemons[2].pid
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(gpuclient.UnavailableError, match=f"{label(rig.daemons[2])}, which no"):
            m.sum(axis=0)
    finally:
        os.kill(pid, signal.SIGCONT)
    check_answers(m)


def test_durable_shards_outlive_every_machine_and_others_are_reported_lost(own_rig, tmp_path):
    rig = own_rig
    sharded.store(rig.client, "m", M[:10], durable=True)
    sharded.store(rig.client, "m", M[:3000])  # It stays durable.
    m = sharded.append(rig.client, "m", M[3000:])
    m.transform("m[:, 0]", to="first", durable=True)
    sharded.store(rig.client, "gone", M, durable=True)
    sharded.rm(rig.client, "gone")
    passing = sharded.store(rig.client, "passing", M)

    stop_and_start(rig, 1, "--state-dir", tmp_path / "state-1")
    check_answers(m)
    with pytest.raises(gpuclient.LostError, match=f"no longer on {label(rig.daemons[1])}"):
        passing.sum()

    rig.kill_dask()
    for index in range(3):
        stop_and_start(rig, index, "--state-dir", tmp_path / f"state-{index}")
    rig.dask.start_scheduler()
    rig.start_workers()
    assert [(found.name, found.problem) for found in sharded.ls(rig.client)] == [
        ("first", None),
        ("m", None),
    ]
    m = sharded.open(rig.client, "m")
    check_answers(m)
    assert m.sum("m[:, 0] - first") == 0 and rig.uploaded_bytes() < M.nbytes / 50


@pytest.mark.parametrize("work", ["transform", "append"])
def test_no_thread_of_a_worker_holds_on_to_a_stopped_daemons_store(own_rig, tmp_path, work):
    rig, n_threads = own_rig, 8
    rig.dask.kill_worker(rig.dask.workers[1])
    eventually(lambda: len(rig.client.nthreads()) == len(rig.dask.workers))
    rig.dask.add_worker(rig.daemons[1], n_threads)
    rig.dask.await_workers(rig.client)
    for _ in range(n_threads):  # So that each thread has written and read.
        m = sharded.store(rig.client, "m", M, durable=True)
        check_answers(m)

    stop_and_start(rig, 1, "--state-dir", tmp_path / "state-1")
    if work == "transform":
        assert m.transform("m * 2", to="twice").sum() == 2 * M.sum()
    else:
        m = sharded.append(rig.client, "m", np.zeros_like(M))
    assert_same(m.to_dask_array()[: len(M)].compute(scheduler=rig.client), M)


def test_a_vector_is_replaced_or_removed_while_a_daemon_is_out_of_reach(own_rig):
    rig = own_rig
    for name in ("m", "other"):
        sharded.store(rig.client, name, M[:100] + 1)
    rig.dask.kill_worker(rig.dask.workers[1])
    rig.dask.await_workers(rig.client)
    assert len(sharded.store(rig.client, "m", M).shards) == 2
    with pytest.warns(RuntimeWarning, match=f"no worker reaches {label(rig.daemons[1])}"):
        sharded.rm(rig.client, "other")

    rig.dask.add_worker(rig.daemons[1])
    rig.dask.await_workers(rig.client)
    check_answers(sharded.open(rig.client, "m"))
    with pytest.raises(gpuclient.LostError):
        sharded.open(rig.client, "other")
    sharded.rm(rig.client, "other")
    sharded.store(rig.client, "m", M)
    assert [len(names) for names in rig.names()] == [2, 2, 2]


def test_a_vector_whose_only_daemon_is_away_still_exists(own_rig):
    rig = own_rig
    with impatient():
        x = sharded.store(rig.client, "x", np.int64([7]), durable=True)
        assert [shard.daemon for shard in x.shards] == [label(rig.daemons[1])] and x.sum() == 7
        rig.dask.kill_worker(rig.dask.workers[1])
        rig.dask.await_workers(rig.client)
        with pytest.raises(gpuclient.UnavailableError, match=label(rig.daemons[1])):
            sharded.open(rig.client, "x")
    assert sharded.store(rig.client, "x", np.int64([8, 9])).durable

    rig.dask.add_worker(rig.daemons[1])
    rig.dask.await_workers(rig.client)
    assert x.sum() == 17  # Its old shard is there still.


# Shards


def test_a_shard_of_another_version_is_named(rig):
    m = sharded.store(rig.client, "m", M)
    array = m.to_dask_array()
    check_answers(m)
    (shard,) = (shard for shard in m.shards if shard.daemon == label(rig.daemons[2]))
    rig.daemons[2].gpuctl("eval", "x[0, 0] = 9", "-b", f"x=@{shard.vector}")

    words = f"rows {shard.rows.start}:{shard.rows.stop} has been changed: .* on {shard.daemon} has"
    for call in (
        lambda: m.topk("m @ q", 10, q=QUERY),
        lambda: m.transform("m", to="copy"),
        lambda: array.compute(scheduler=rig.client),
        lambda: sharded.open(rig.client, "m"),
        lambda: sharded.append(rig.client, "m", M),
    ):
        with pytest.raises(gpuclient.VersionError, match=words):
            call()
    sharded.store(rig.client, "m", M)
    check_answers(m)


def test_the_layout_is_as_the_manual_says_and_a_later_one_is_left_alone(rig):
    m = sharded.store(rig.client, "m", M)
    client = rig.daemons[0].connect()
    record = json.loads(client.get("sharded/m/layout").tobytes())
    (own,) = (shard for shard in record["shards"] if shard["home"] == label(rig.daemons[0]))
    info = client.call("stat", name=f"sharded/m/{own['key']}")
    assert (info["version"], info["shape"]) == (own["version"], [own["rows"], 64])
    assert own["key"].startswith(f"{record['generation']}.")
    assert {key: record[key] for key in record.keys() - {"shards"}} == {
        "format": 1,
        "generation": record["origin"],
        "origin": record["generation"],
        "dtype": 12,
        "row_shape": [64],
        "durable": False,
    }

    client.put("sharded/m/layout", np.frombuffer(json.dumps(record | {"format": 2}).encode(), "u1"))
    before = rig.names()
    for call in (m.sum, lambda: sharded.store(rig.client, "m", M)):
        with pytest.raises(gpuclient.FormatError, match="its format is 2"):
            call()
    with pytest.warns(RuntimeWarning, match="its format is 2"):
        assert sharded.ls(rig.client) == []
    assert rig.names() == before
    sharded.rm(rig.client, "m")
    assert rig.names() == [[], [], []]


# Writers


def test_a_store_that_fails_halfway_leaves_the_old_vector_and_nothing_else(rig):
    def fail_at_the_end(block, block_id):
        if block_id[0] == 9:
            raise ZeroDivisionError("the user's own")
        return block + 1

    m = sharded.store(rig.client, "m", M)
    before = rig.names()
    rows = da.from_array(M, chunks=(400, -1)).map_blocks(fail_at_the_end, meta=M[:0])
    for call in (sharded.store, sharded.append):
        with pytest.raises(ZeroDivisionError, match="the user's own"):
            call(rig.client, "m", rows)
    check_answers(m)
    eventually(lambda: rig.names() == before)


class Death(BaseException):
    pass


@contextlib.contextmanager
def interrupted(monkeypatch, n_tasks, then):
    """The next write runs its tasks one at a time, and after so many of them calls `then`."""
    real, left = sharded.Cluster.run, [n_tasks]

    def run(self, jobs, **options):
        results = []
        for job in jobs:
            if not left[0]:
                with monkeypatch.context() as meanwhile:
                    meanwhile.setattr(sharded.Cluster, "run", real)
                    then()
            left[0] -= 1
            results += real(self, [job], **options)
        return results

    with monkeypatch.context() as patch:
        patch.setattr(sharded.Cluster, "run", run)
        patch.setattr(sharded.Cluster, "locked", lambda *_: contextlib.nullcontext())
        yield left


def sums(rig):
    a = sharded.open(rig.client, "a")
    return a.sum(), a.sum("b")


@pytest.mark.parametrize("write", ["store", "append"])
def test_a_writer_that_dies_after_any_task_leaves_the_old_or_the_new(rig, monkeypatch, write):
    def die():
        raise Death

    seen = []
    for n_tasks in range(100):
        sharded.store(rig.client, {"a": np.full(40, 1), "b": np.full(40, 2)})
        assert [len(names) for names in rig.names()] == [4, 4, 4]  # It has swept.
        with interrupted(monkeypatch, n_tasks, die) as left, contextlib.suppress(Death):
            getattr(sharded, write)(rig.client, {"a": np.full(60, 3), "b": np.full(60, 4)})
        seen.append(sums(rig))
        if left[0]:
            break
    old, new = (40, 80), (180, 240) if write == "store" else (220, 320)
    assert seen == [old] * seen.count(old) + [new] * seen.count(new)
    assert seen.count(old) > 8 and seen.count(new) > 3


def test_a_writer_of_another_scheduler_overtakes_one_at_any_task(rig, monkeypatch):
    """No lock keeps them apart. An append that is acknowledged stays, and none is torn."""

    def append(value):
        sharded.append(rig.client, {"a": np.full(10, value), "b": np.full(10, -value)})

    outcomes = set()
    for n_tasks in range(100):
        sharded.store(rig.client, {"a": np.zeros(40, int), "b": np.zeros(40, int)})
        with interrupted(monkeypatch, n_tasks, lambda: append(100)) as left:
            try:
                append(1)
                possible = [1010]
            except gpuclient.OutcomeUnknownError:
                possible = [1000, 1010]
            except (gpuclient.ChangedError, gpuclient.NotFoundError):
                possible = [1000]
        if left[0] >= 0:
            break
        assert sums(rig) in [(total, -total) for total in possible]
        outcomes.add(tuple(possible))
    assert len(outcomes) == 3

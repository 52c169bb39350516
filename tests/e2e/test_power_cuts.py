"""Power cuts, simulated under the daemon: harness/power.py says what one may do to the disk.

After each, a new daemon must have the durable vectors of one commit, no older than the last `sync`.
GPUSTAGE_TEST_POWER_CUTS sets the number of random histories.
"""

import contextlib
import itertools
import os
import random
import shutil

import pytest

from harness import Daemon, DaemonError, assert_same, program, sample, to_wire
from harness.hooks import Hook, Hooks, Sabotage
from harness.power import Disk, drop_all, keep_all, lay_out
from random_histories import TieredHistory

HISTORIES = int(os.environ.get("GPUSTAGE_TEST_POWER_CUTS", 30))
CUTS_IN_A_LIFE = 10  # Each history goes on from what the last cut has left.
CHUNK = 1 << 16  # In u32.
KEPT = ("version", "shape", "uid", "gid", "mode", "ttl_ms", "first_row")


def durable_state(client, model=None):
    return {
        info["name"]: (
            (model[info["name"]] if model else client.get(info["name"])).tobytes(),
            *(info.get(key) for key in KEPT),
        )
        for info in client.ls()
        if info.get("durable")
    }


def state_of(files, folder):
    """What a new daemon makes of those files."""
    options = ("--no-keeper", "--pinned-limit", "64K", "--state-dir", lay_out(files, folder))
    daemon = Daemon(*options, backend="cpu")
    try:
        client = daemon.connect()
        assert client.stats()["disk"]["state"] == "ok", "the folder is refused"
        assert not client.stats()["lost"], "a vector is lost"
        return durable_state(client)
    finally:
        daemon.discard()
        shutil.rmtree(folder)


class Machine:
    """A daemon on a simulated disk, from a boot until the power goes, and the commits it made."""

    def __init__(self, folder, files, flush_delay="60min"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.disk, self.hooks = Disk(lay_out(files, folder / "state")), Hooks(folder / "control")
        self.daemon = Daemon(
            *("--state-dir", self.disk.folder, "--flush-delay", flush_delay),
            *("--pinned-limit", "64K", "--log-level", "error"),
            env={"GPUSTAGE_HOOKS": str(self.hooks.path)},
            executable=program("gpustaged-hooked"),
            backend="cpu",
        )
        self.client = self.daemon.connect()
        self.commits = [(0, durable_state(self.client))]  # Each with the position before it.
        self.syncs = [(0, 0)]  # The position after each, and the commit that it promised.

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.daemon.discard()

    @property
    def position(self):
        return self.hooks.disk_trace.stat().st_size

    @contextlib.contextmanager
    def committing(self, model=lambda: None):
        position = self.position
        yield
        self.commits.append((position, durable_state(self.client, model())))

    def call(self, method, /, **params):
        with self.committing():
            self.client.call(method, **params)

    def sync(self):
        self.client.call("sync")
        self.syncs.append((self.position, len(self.commits) - 1))

    def sync_through(self, hook, step):
        """A sync that meets a fault. Gives where, or None if it had ended before that step.

        The steps are its own calls and those of its clean-up, and none of an earlier sync's.
        """
        pid = self.client.stats()["pid"]
        self.hooks.await_tidy_disk()
        with self.hooks.armed(hook, step), contextlib.suppress(ConnectionError):
            try:
                self.sync()
            except DaemonError as error:
                assert error.name == "IO" and "Input/output error" in error.message, str(error)
            self.hooks.await_tidy_disk()
        if hook == Hook.KILL_AT_DISK and self.hooks.site:
            self.daemon.await_restart(pid)
            self.client = self.daemon.connect()
        return self.hooks.site

    def check(self, position, state):
        oldest = max(commit for at, commit in self.syncs if at <= position)
        possible = [found for at, found in self.commits if at <= position]
        assert state in possible, "the store is that of no commit"
        assert state in possible[oldest:], "the store is older than the last sync"


def rows(length, seed):
    return to_wire(sample(length, "u32", seed))


def write_in_every_way(machine):
    machine.call("put", name="a", durable=True, **rows(2 * CHUNK + 9, 1))
    machine.sync()
    machine.call("append", name="a", **rows(CHUNK, 2))
    machine.call("put", name="b", durable=True, **rows(100, 3))
    machine.sync()
    writes = [("write", {"name": name, "row": 5, **rows(3, 4)}) for name in "ab"]
    machine.call("batch", requests=writes, atomic=True)
    machine.sync()
    machine.call("append", name="a", keep=CHUNK + 50, **rows(7, 5))
    machine.call("put", name="b", **rows(200, 6))
    machine.sync()
    machine.call("mv", name="a", to="b")
    machine.sync()


def shorten_the_index(machine):
    """Each sync adds a page to it, and at 256 KiB a new one is begun."""
    machine.call("put", name="a", durable=True, **rows(10, 1))
    for mode in itertools.cycle([0o600, 0o644]):
        start = machine.position
        machine.call("chmod", name="a", mode=mode)
        machine.sync()
        if (machine.disk.folder / "index-1").exists():
            machine.call("rm", name="a")
            machine.sync()
            return min(start, machine.syncs[-4][0])


def cuts_at(disk, position):
    """All that is in doubt is kept, or is dropped; or one change fares otherwise than the rest."""
    yield from (keep_all, drop_all)
    for odd in disk.in_doubt(position):
        for its, others in (("drop", "keep"), ("tear", "keep"), ("keep", "drop")):
            yield lambda change, fates=(odd, its, others): fates[1 if change is fates[0] else 2]


def named_part(files):
    """Cuts that differ only in files that no daemon would read need not both be tried."""
    return hash(frozenset((name, data) for name, data in files.items() if name != "manifest.new"))


def cut_at_every_step(tmp_path, history, **reading):
    with Machine(tmp_path / "machine", {}) as machine:
        start = history(machine) or 0
    machine.disk.read_trace(machine.hooks.disk_trace, **reading)

    states = {}
    for position in (at for at in machine.disk.positions if at >= start):
        for fate in cuts_at(machine.disk, position):
            files = machine.disk.cut(position, fate, random.Random(0))
            if named_part(files) not in states:
                states[named_part(files)] = state_of(files, tmp_path / "after")
            machine.check(position, states[named_part(files)])
    return len(states)


@pytest.mark.once
@pytest.mark.parametrize("history", [write_in_every_way, shorten_the_index])
def test_a_cut_at_every_write_and_sync_leaves_one_commit(tmp_path, history):
    assert cut_at_every_step(tmp_path, history) > 10


SYNCS = {
    "a vector's file": lambda name, before: name.startswith("vector"),
    "the index": lambda name, before: name.startswith("index"),
    "the new manifest": lambda name, before: name == "manifest.new",
    "the folder, before the rename": lambda name, before: name == "." and before.kind != "unlink",
    "the folder, after the rename": lambda name, before: name == "." and before.kind == "unlink",
}


@pytest.mark.once
@pytest.mark.parametrize("which", SYNCS)
def test_the_check_fails_without_the_sync_of(tmp_path, which):
    with pytest.raises((AssertionError, DaemonError), match=r"lost|refused|the store is"):
        cut_at_every_step(tmp_path, write_in_every_way, ignores_sync=SYNCS[which])


@pytest.mark.threads
@pytest.mark.parametrize("hook", [Hook.DISK_FAILS, Hook.KILL_AT_DISK], ids=lambda hook: hook.name)
def test_a_failure_or_a_kill_at_any_call_and_then_a_cut_loses_nothing(tmp_path, hook):
    sites, cuts = set(), []
    with Machine(tmp_path / "machine", {}) as machine:
        machine.daemon.restarts = None
        machine.call("put", name="a", durable=True, **rows(2 * CHUNK, 0))
        for step in itertools.count(1):
            machine.sync()
            machine.call("write", name="a", row=step, **rows(3, step))
            machine.call("put", name="b", durable=True, **rows(2 * CHUNK, step))
            site = machine.sync_through(hook, step)
            cuts.append(machine.position)
            machine.sync()
            cuts.append(machine.position)
            if not site:
                break
            sites.add(site)
    assert sites >= {"open", "reserve", "write", "sync", "rename"}

    machine.disk.read_trace(machine.hooks.disk_trace)
    for position in cuts:
        files = machine.disk.cut(position, drop_all, random.Random(0))
        machine.check(position, state_of(files, tmp_path / "after"))


def test_a_new_manifest_that_cannot_be_removed_is_reported_with_its_cause(tmp_path):
    with Machine(tmp_path / "machine", {}) as machine:
        for step in itertools.count(1):
            machine.call("put", name="a", durable=True, **rows(3, step))
            (machine.disk.folder / "manifest.new").touch()
            if machine.sync_through(Hook.DISK_FAILS, step) in ("unlink", "rename", ""):
                break
        assert machine.hooks.site == "unlink"


def test_a_vector_is_not_evicted_to_a_disk_whose_manifest_may_be_old(tmp_path):
    with Machine(tmp_path / "machine", {}) as machine:
        machine.call("put", name="a", durable=True, **rows(1000, 0))
        for step in range(1, 100):
            machine.sync()
            machine.call("write", name="a", row=0, **rows(1000, step))
            if machine.sync_through(Hook.DISK_FAILS, step) == "rename":
                break
        assert machine.hooks.site == "rename"

        with machine.hooks.sabotaged(Sabotage.FULL_DISK):  # So that no later try succeeds.
            with contextlib.suppress(DaemonError):
                machine.client.call("evict", name="a")
            machine.daemon.kill()
        assert_same(machine.daemon.connect().get("a"), sample(1000, "u32", step))


@pytest.mark.parametrize("then", ["nothing", "crash", "chmod", "rm", "put"])
def test_the_disk_keeps_a_vector_whose_replacement_tears_before_it_is_saved(tmp_path, then):
    old, new = sample(9, "u32", 1), sample(9, "u32", 2)
    with Machine(tmp_path / "machine", {}) as machine:
        client = machine.client
        client.put("a", old, durable=True)
        machine.sync()
        client.call(
            "create",
            name="a",
            dtype="u8",
            shape=[257 << 20],
            if_version=client.call("stat", name="a")["version"],
        )
        with machine.hooks.armed(Hook.FAIL_LATE), pytest.raises(DaemonError):
            client.eval("a[:] = 1")  # Too large for its old bytes to be kept.
        assert client.call("stat", name="a")["state"] == "torn"
        machine.sync()

        if then == "crash":
            machine.daemon.kill()
            machine.daemon.connect().call("sync")
        elif then == "put":
            client.put("a", new)
        elif then != "nothing":
            client.call(then, name="a", **({"mode": 0o644} if then == "chmod" else {}))
        machine.daemon.stop()
        files = {path.name: path.read_bytes() for path in machine.disk.folder.iterdir()}

    found = {name: kept[0] for name, kept in state_of(files, tmp_path / "after").items()}
    assert found == {"rm": {}, "put": {"a": new.tobytes()}}.get(then, {"a": old.tobytes()})


class MachineHistory(TieredHistory):
    def __init__(self, machine, seed):
        super().__init__(machine.daemon, seed, lengths=[0, 1, 65, 20_000, CHUNK + 9, 2 * CHUNK + 9])
        self.machine, self.client = machine, machine.client
        self.model = {name: self.client.get(name) for name in self.client.names()}

    def kinds(self):
        return [kind for kind in super().kinds() if kind != self.sync]

    def live(self, has_faults):
        for _ in range(self.random.randint(3, 20)):
            with self.machine.committing(lambda: self.model):
                self.change()
            if self.random.random() < 0.7:
                continue
            if has_faults:
                hook = self.random.choice([Hook.DISK_FAILS, Hook.KILL_AT_DISK])
                self.machine.sync_through(hook, self.random.randint(1, 30))
                self.client = self.machine.client
            else:
                self.machine.sync()


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(-(-HISTORIES // CUTS_IN_A_LIFE)))
def test_a_cut_in_a_random_history_leaves_one_commit(tmp_path, seed):
    chance, files, last = random.Random(seed), {}, None
    for n_cuts in range(CUTS_IN_A_LIFE + 1):
        # Faults are armed only during a sync, which is when a daemon with a long delay writes.
        has_faults = chance.random() < 0.4
        with Machine(tmp_path / "machine", files, "60min" if has_faults else "0") as machine:
            machine.daemon.restarts = None
            assert machine.client.stats()["disk"]["state"] == "ok"
            if last:
                last[0].check(last[1], machine.commits[0][1])
            if n_cuts == CUTS_IN_A_LIFE:
                break
            MachineHistory(machine, chance.getrandbits(32)).live(has_faults)

        machine.disk.read_trace(machine.hooks.disk_trace)
        position = chance.choice(machine.disk.positions[len(machine.disk.positions) // 3 :])
        odds = chance.choice([(1, 1, 1), (8, 1, 1), (1, 8, 1)])
        files = machine.disk.cut(
            position, lambda _, odds=odds: chance.choices(["keep", "drop", "tear"], odds)[0], chance
        )
        last = machine, position

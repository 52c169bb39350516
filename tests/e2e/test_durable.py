"""Durable vectors: what outlasts a stop, what is written, and what a bad disk or file does."""

import concurrent.futures
import contextlib
import itertools
import json
import os
import re
import subprocess

import numpy as np
import pytest

from harness import (
    BACKEND,
    ROOT,
    User,
    assert_same,
    eventually,
    program,
    refused,
    sample,
    to_wire,
)
from harness.hooks import Sabotage

MIB = 1 << 20
ALICE, BOB = User(61001, 61001, (61100,)), User(61002, 61002)
NEVER = ("--flush-delay", "60min")
VALUES = {
    "empty": np.zeros((0, 3), "f4"),
    "half": sample((5, 7), "bf16"),
    "large": sample((1300, 1000), "f32"),
    "records": sample(3, [("pos", "f4", (3,)), ("fit", "f8")]),
    "scalar": np.array(2.5),
    'with spaces/ü"': sample(1000, "i16"),
}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def boot(start_daemon, state):
    """Stops the last daemon, if any, and gives a connection to a new one on the same folder."""

    def start(*options):
        if start.daemon and start.daemon.process.returncode is None:
            start.daemon.stop()
        start.daemon = start_daemon("--state-dir", state, *options)
        return start.daemon.connect()

    start.daemon = None
    return start


def put_all(client):
    for name, value in VALUES.items():
        client.put(name, value, durable=True)


def check_all(client, values=VALUES):
    assert client.names() == sorted(values)
    for name, value in values.items():
        assert_same(client.get(name), value)


def disk(client):
    return client.stats()["disk"]


def largest_file(state):
    return max(state.glob("vector-*"), key=lambda path: path.stat().st_size)


def test_a_stop_writes_them_and_a_start_lists_them_without_reading(boot):
    client = boot(*NEVER)
    put_all(client)
    client.put("passing", sample(10))
    client.call("set", name="large", mode=0o640, ttl_ms=10**7)
    kept = ("name", "dtype", "shape", "version", "uid", "gid", "mode", "ttl_ms", "created_us")

    def listing(client):
        infos = client.call("ls", details=True)["vectors"]
        return [{key: info.get(key) for key in kept} for info in infos if info.get("durable")]

    before = listing(client)
    client = boot()
    assert listing(client) == before
    assert (disk(client)["read_bytes"], client.stats()["device"]["used_bytes"]) == (0, 0)

    check_all(client)
    assert client.call("stat", name="large")["tier"] == "disk"
    assert_same(client.eval("large[1200]"), VALUES["large"][1200])
    assert "tier" not in client.call("stat", name="large")
    assert client.put("new", sample(1))["version"] > max(info["version"] for info in before)
    assert disk(client)["written_bytes"] == 0


def test_a_change_of_any_one_attribute_reaches_the_disk(boot):
    client = boot()
    client.put("x", np.arange(10), durable=True)
    for change in {"resident": True}, {"resident": False}, {"mode": 0o640}, {"ttl_ms": 1 << 30}:
        client.call("sync")
        client.call("set", name="x", **change)
        client = boot()
        info = client.call("stat", name="x")
        assert {key: info.get(key, False) for key in change} == change


def test_they_are_written_in_the_background(boot):
    client = boot("--flush-delay", "10ms")
    put_all(client)
    eventually(lambda: disk(client)["behind_vectors"] == 0)
    boot.daemon.kill_with_keeper()
    check_all(boot())


def test_stats_and_ls_show_how_far_the_disk_is_behind(boot):
    client = boot(*NEVER)
    gpuctl = boot.daemon.gpuctl
    client.put("x", sample(MIB), durable=True)
    assert (disk(client)["behind_vectors"], disk(client)["behind_bytes"]) == (1, MIB)
    assert "durable, unsynced" in gpuctl("ls").stdout
    assert "1 unsynced, 1.0 MiB" in gpuctl("stats").stdout
    assert re.search(rf"disk_behind_bytes{{.*}} {MIB}\n", gpuctl("stats", "--prometheus").stdout)

    gpuctl("sync")
    (listed,) = json.loads(gpuctl("ls", "--json").stdout)
    assert (listed["durable"], listed["unsynced"], listed["tier"]) == (True, False, "device")
    assert "all on disk" in gpuctl("stats").stdout


CHANGES = {
    "append": lambda c: c.append("x", sample(MIB // 4, "u32")),
    "window": lambda c: c.append("x", sample(MIB // 4, "u32"), keep=4 * MIB),
    "write": lambda c: c.call("write", name="x", row=MIB, **to_wire(sample(9, "u32"))),
    "rows far apart": lambda c: c.eval("x[i] = 7", i=np.array([3, 4 * MIB - 3])),
    "shrink": lambda c: c.call("resize", name="x", length=3 * MIB + 5),
    "rename": lambda c: (c.call("mv", name="x", to="y"), c.call("mv", name="y", to="x")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_only_what_has_changed_is_written(boot, state, change):
    client = boot(*NEVER)
    client.put("x", sample(4 * MIB, "u32", seed=1), durable=True)
    client = boot(*NEVER)
    CHANGES[change](client)
    client.call("sync")
    assert 0 < disk(client)["written_bytes"] < 1.5 * MIB

    expected, first_row = client.get("x"), client.call("stat", name="x").get("first_row")
    client = boot()
    assert_same(client.get("x"), expected)
    assert client.call("stat", name="x").get("first_row") == first_row


def test_a_window_does_not_fill_the_disk(boot, state):
    client = boot(*NEVER)
    for n in range(40):
        client.append("w", sample(MIB // 2, seed=n), keep=2 * MIB, durable=True)
        client.call("sync")
    assert largest_file(state).stat().st_size <= 4 * MIB
    assert_same(boot().get("w"), np.concatenate([sample(MIB // 2, seed=n) for n in range(36, 40)]))


def test_a_vector_that_goes_or_stops_being_durable_loses_its_file(boot, state):
    client = boot(*NEVER)
    for name in "abc":
        client.put(name, sample(1000), durable=True)
    client = boot(*NEVER)
    client.call("rm", name="a")
    client.call("set", name="b", durable=False)
    assert client.put("c", sample(5))["durable"]
    client.call("sync")
    eventually(lambda: len(list(state.glob("vector-*"))) == 1)
    check_all(client, {"b": sample(1000), "c": sample(5)})
    check_all(boot(), {"c": sample(5)})


def test_a_crash_keeps_what_the_disk_lacks_and_goes_on_to_write_it(boot):
    client = boot(*NEVER)
    put_all(client)
    client.call("sync")
    client.eval("large[700] = 1")
    client.call("rm", name="half")
    expected = {name: client.get(name) for name in client.names()}

    boot.daemon.kill()
    client = boot.daemon.connect()
    assert disk(client)["behind_vectors"] == 2
    check_all(client, expected)
    client.call("sync")
    assert disk(client)["written_bytes"] < MIB
    check_all(boot(), expected)


def test_a_mappers_writes_are_kept_from_its_commit(start_daemon, state):
    daemon = start_daemon("--state-dir", state, backend="cpu")
    client = daemon.connect()
    client.put("x", np.zeros(MIB, "u1"), durable=True)
    client.call("sync")
    mapped = client.call("map", name="x", writable=True)
    client.take_memory(MIB)[-1] = 9
    client.call("commit", name="x", allocation=mapped["allocation"])
    daemon.stop()
    assert start_daemon("--state-dir", state).connect().eval("sum(x)") == 9


def test_one_that_is_on_disk_is_evicted_to_there(boot):
    client = boot(*NEVER)
    put_all(client)
    with refused("UNSUPPORTED", "after a sync"):
        client.call("evict", name="large")
    client.call("sync")
    assert client.call("evict", prefix="")["count"] == len(VALUES) - 1
    assert client.stats()["device"]["reserved_bytes"] == 0

    boot.daemon.kill()
    client = boot.daemon.connect()
    check_all(client)
    client.eval("large[0] = 0")
    assert_same(boot().get("large")[1:], VALUES["large"][1:])


def test_they_make_room_for_one_another_when_the_host_is_full(boot):
    client = boot("--device-limit", "20M", "--spill-limit", "1M")
    values = {name: sample(MIB, "u64", seed) for seed, name in enumerate("abcd")}
    for name, value in values.items():
        client.put(name, value, durable=True)
        client.call("sync")
    for name, value in values.items():
        assert client.eval("sum(v)", v=name) == value.sum()
    assert [info.get("tier") for info in client.ls()] == ["disk", "disk", None, None]


def test_what_cannot_be_durable_is_refused(boot, client):
    with refused("UNSUPPORTED", "'x' cannot be durable: .*--state-dir"):
        client.put("x", sample(1), durable=True)
    with refused("UNSUPPORTED", "--state-dir"):
        client.call("sync")
    with refused("INVALID", "both durable and temporary"):
        boot().put("x", sample(1), durable=True, temporary=True)


@pytest.mark.root
def test_they_keep_their_owners_and_no_file_has_anothers_bytes(boot, state):
    boot(*NEVER)
    alice, bob = boot.daemon.connect_as(ALICE, BOB)
    alice.put("a", np.full(MIB, 0xA1, "u1"), durable=True, group=61100, mode=0o666)
    alice.call("sync")
    with refused("DENIED"):
        bob.call("set", name=ALICE.name("a"), durable=False)
    bob.put("b", np.full(10, 0xB0, "u1"), durable=True)
    alice.call("chmod", name="a", mode=0o660)

    boot()
    alice, bob = boot.daemon.connect_as(ALICE, BOB)
    assert [(i["name"], i["uid"], i["gid"]) for i in alice.ls()] == [("a", ALICE.uid, 61100)]
    with refused("DENIED"):
        bob.get(ALICE.name("a"))
    assert sorted(set(path.read_bytes()) - {0} for path in state.glob("vector-*")) in (
        [{0xA1}, {0xB0}],
        [{0xB0}, {0xA1}],
    )
    assert all(path.stat().st_mode & 0o077 == 0 for path in (state, *state.iterdir()))


def flip_a_bit(path):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, 50)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), 50)


DAMAGE = {"a bit": flip_a_bit, "short": lambda path: os.truncate(path, 90), "missing": os.unlink}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_loses_that_one_vector(boot, state, damage):
    put_all(boot())
    boot.daemon.stop()
    DAMAGE[damage](largest_file(state))

    client = boot()
    with refused("LOST"):
        client.eval("sum(large)")
    assert [info["name"] for info in client.ls() if info["state"] == "lost"] == ["large"]
    assert client.stats()["lost"] == 1 and "'large' of user" in boot.daemon.log
    for name in set(VALUES) - {"large"}:
        assert_same(client.get(name), VALUES[name])

    client.put("large", VALUES["large"])
    check_all(boot())


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["manifest", "index-0"])
def test_a_folder_that_cannot_be_read_is_left_alone(boot, state, name, damage):
    put_all(boot())
    boot.daemon.stop()
    whole = (state / name).read_bytes()
    DAMAGE[damage](state / name)
    files = {path: path.read_bytes() for path in state.iterdir()}

    client = boot()
    assert disk(client)["state"] == "unavailable" and name[:5] in disk(client)["reason"]
    with refused("IO", "is not being used"):
        client.put("x", sample(1), durable=True)
    client.put("x", sample(1))
    assert "is not being used" in boot.daemon.gpuctl("doctor", status=None).stdout
    boot.daemon.stop()
    assert {path: path.read_bytes() for path in state.iterdir()} == files

    (state / name).write_bytes(whole)
    check_all(boot())


def test_a_file_that_is_deleted_under_the_daemon_is_written_again(boot, state):
    client = boot(*NEVER)
    client.put("x", sample(MIB), durable=True)
    client.call("sync")
    largest_file(state).unlink()
    client.append("x", sample(5))
    client.call("sync")
    assert_same(boot().get("x"), np.append(sample(MIB), sample(5)))


def test_a_full_disk_is_an_error_everywhere_and_loses_nothing(start_hooked, boot, state):
    daemon, hooks = start_hooked("--state-dir", state, *NEVER)
    client = daemon.connect()
    put_all(client)
    client.call("sync")
    with hooks.sabotaged(Sabotage.FULL_DISK):
        client.eval("large += 1")
        with refused("IO", "not all on disk: .*No space left on device"):
            client.call("sync")
        assert disk(client)["state"] == "failing"
        assert "No space left" in daemon.gpuctl("stats").stdout
        assert "No space left" in daemon.gpuctl("sync", status=1).stderr
        daemon.stop()
    assert "not on the disk: the last version of 'large'" in daemon.log
    check_all(boot())


def test_the_daemon_catches_up_by_itself_once_there_is_room(start_hooked, state):
    daemon, hooks = start_hooked("--state-dir", state, *NEVER)
    client = daemon.connect()
    with hooks.sabotaged(Sabotage.FULL_DISK), refused("IO"):
        put_all(client)
        client.call("sync")
    eventually(lambda: (disk(client)["state"], disk(client)["behind_vectors"]) == ("ok", 0))


@pytest.mark.threads
def test_a_stuck_disk_holds_up_only_the_sync_which_is_of_one_commit(start_hooked, boot, state):
    daemon, hooks = start_hooked("--state-dir", state, *NEVER)
    client, syncer = daemon.connect(), daemon.connect()
    client.put("x", np.zeros(MIB, "u4"), durable=True)
    with hooks.sabotaged(Sabotage.STUCK_DISK):
        request = syncer.send("sync")
        eventually(lambda: [r["state"] for r in client.ps()] == ["disk"])
        client.eval("x += 1")
        assert client.eval("sum(x)") == MIB
        syncer.send("cancel", request=request)
        with refused("CANCELLED"):
            syncer.receive()
    eventually(lambda: disk(client)["checkpoints"] == 1)
    daemon.kill_with_keeper()
    assert not boot().get("x").any()


@pytest.mark.threads
@pytest.mark.parametrize("limits", [(), ("--device-limit", "24M", "--spill-limit", "8M")])
def test_checkpoints_beside_busy_writers_are_each_of_one_instant(boot, limits):
    """Each writer keeps its vectors in step with a count, which only rises."""
    length = 300_000

    def steps(own):
        bindings = {key: f"{own}/{key}" for key in ("n", "whole", "part")}
        program = "n += 1; whole = whole + 1; part[n * 9973 % len(part)] += 1"
        slide = {"name": f"{own}/window", "keep": length, **to_wire(np.ones(9000, "u4"))}
        return [("eval", {"program": program, "bindings": bindings}), ("append", slide)]

    def write(own):
        synced = 0
        with contextlib.suppress(ConnectionError), boot.daemon.connect() as client:
            for number in itertools.count(1):
                client.batch(*steps(own), atomic=True)
                if number % 7 == 0:
                    n = int(client.get(f"{own}/n")[0])
                    client.call("sync")
                    synced = n
        return synced

    client = boot("--flush-delay", "0", *limits)
    for own in range(4):
        client.put(f"{own}/n", np.zeros(1, "i8"), durable=True)
        for key in ("whole", "part", "window"):
            client.put(f"{own}/{key}", np.zeros(length, "u4"), durable=True)
    client.call("sync")

    for _ in range(3):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write, own) for own in range(4)]
            eventually(lambda c=client: disk(c)["checkpoints"] > 12)
            boot.daemon.kill_with_keeper()
        client = boot("--flush-delay", "0", *limits)
        for own, writer in enumerate(writers):
            n = int(client.get(f"{own}/n")[0])
            assert n >= writer.result()
            assert (client.get(f"{own}/whole") == n).all()
            assert client.get(f"{own}/part").sum() == n
            assert client.call("stat", name=f"{own}/window").get("first_row", 0) == 9000 * n
            assert client.get(f"{own}/window").sum() == min(9000 * n, length)


def test_two_daemons_cannot_share_a_folder(boot, state, tmp_path):
    put_all(client := boot())
    command = [program("gpustaged"), "--backend", BACKEND, "--socket", tmp_path / "second.sock"]
    second = subprocess.run([*command, "--state-dir", state], capture_output=True, text=True)
    assert second.returncode == 1 and "in use by another daemon" in second.stderr
    check_all(client)


def test_the_manuals_lines_of_numpy_read_the_folder(boot, state):
    client = boot()
    put_all(client)
    client.put("gone", sample(5), durable=True)
    client.call("sync")
    client.call("rm", name="gone")
    client.append("large", VALUES["large"][:70], keep=1200)
    client.eval("large[600] = 0")
    expected = client.get("large")
    client.call("sync")

    (lines,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/durable.md").read_text(), re.S)[-1:]
    exec(lines, names := {})
    assert_same(names["read"](state, os.geteuid(), "large"), expected)
    for name in ("empty", "scalar", 'with spaces/ü"'):
        assert_same(names["read"](state, os.geteuid(), name), VALUES[name])
    with pytest.raises(KeyError):
        names["read"](state, os.geteuid(), "gone")


def test_gpuctl_makes_them(boot, tmp_path):
    client = boot()
    gpuctl = boot.daemon.gpuctl
    np.save(tmp_path / "x.npy", sample(4))
    gpuctl("put", "a", tmp_path / "x.npy", "--durable")
    gpuctl("append", "--durable", "b", tmp_path / "x.npy")
    gpuctl("eval", "--durable", "c = a")
    gpuctl("save", tmp_path / "all.safetensors")
    gpuctl("load", tmp_path / "all.safetensors", "--prefix", "m/", "--durable")
    gpuctl("set", "--prefix", "m/", "--durable", "no")
    gpuctl("set", "m/b", "--durable", "yes")
    assert "yes or no" in gpuctl("set", "a", "--durable", "ja", status=2).stderr
    assert len(client.names()) == 6
    assert boot().names() == ["a", "b", "c", "m/b"]

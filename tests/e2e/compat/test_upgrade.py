"""What a release stored, and what was built against it, after an upgrade to today's programs."""

import contextlib
import itertools
import os
import re
import signal
import subprocess

import numpy as np
import pytest

from harness import (
    BUILD,
    ROOT,
    SCALARS,
    assert_same,
    eventually,
    program,
    refused,
    sample,
    scenarios,
)
from harness.hooks import Hook, Hooks
from releases import run

PARTICLE = np.dtype([("pos", "f4", 3), ("fit", "f8"), ("alive", "?")], align=True)


def known_types(release):
    """Those that the release's header names."""
    header = (release.source / "include/gpuclient.h").read_text()
    names = re.search(r"enum gpuc_dtype \{(.*?)\}", header, re.S)[1]
    return [name for name in SCALARS if f"GPUC_{name.upper()} " in names]


def values_of_each_kind(release):
    return {name: sample((5, 3), name) for name in known_types(release)} | {
        "scalar": np.float64(2.5),
        "empty": sample((0, 4)),
        "eight axes": sample((2,) * 8, "i16"),
        "large": sample(70 << 20),
        "model/récord 🐇": sample(7, PARTICLE),
    }


def assert_only_grown(now, then):
    """Each key of a released result is still there, with the same value."""
    __tracebackhide__ = True
    assert {key: now.get(key) for key in then} == then


class Installed:
    """A release's daemon under the release's keeper, whose program an upgrade replaces."""

    def __init__(self, start_daemon, executable, folder, **keywords):
        self.link = folder / "gpustaged"
        self.link.symlink_to(executable)
        self.daemon = start_daemon(executable=self.link, backend="cpu", **keywords)

    def upgrade(self, executable=None):
        executable = executable or program("gpustaged")
        pid, keeper = self.daemon.pid, os.readlink(f"/proc/{self.daemon.main_pid}/exe")
        self.link.unlink()
        self.link.symlink_to(executable)
        os.kill(self.daemon.main_pid, signal.SIGHUP)
        self.daemon.await_restart(pid)
        self.daemon.count_descriptors_afresh()
        assert os.path.samefile(f"/proc/{self.daemon.pid}/exe", executable)
        assert os.readlink(f"/proc/{self.daemon.main_pid}/exe") == keeper


def test_a_released_store_is_served_whole_after_sighup(release, start_daemon, tmp_path):
    installed = Installed(start_daemon, release.program("gpustaged"), tmp_path)
    daemon = installed.daemon
    client = daemon.connect()
    values = values_of_each_kind(release)
    for name, value in values.items():
        client.put(name, value)

    # Each kind of commit, and enough of them that the catalog has been rewritten.
    for _ in client.pipeline([("chmod", {"name": "f32", "mode": 0o664})] * 5000):
        pass
    client.call("reserve", name="f64", capacity=1000)
    client.append("i32", values["i32"])
    values["i32"] = np.concatenate([values["i32"]] * 2)
    client.call("write", name="u8", data=bytes(15))
    values["u8"] = np.zeros((5, 3), "u1")
    client.call("mv", name="u16", to="renamed")
    values["renamed"] = values.pop("u16")
    mapping = client.call("map", name="i8")
    mapped = client.take_memory(mapping["allocation_bytes"])
    client.call("release", lease=mapping["mapping"])
    last_version = client.put("removed", sample(4))["version"]
    client.call("rm", name="removed")
    listing, store = client.ls(), client.call("hello")["store"]

    installed.upgrade()
    for _ in range(2):  # As the release left the catalog, and then as today's daemon did.
        client = daemon.connect()
        assert client.call("hello")["store"] == store
        for now, then in zip(client.ls(), listing, strict=True):
            assert_only_grown(now, then)
        for name, value in values.items():
            assert_same(client.get(name), value)
        assert client.put("new", sample(100_000))["version"] > last_version
        client.call("rm", name="new")
        daemon.kill()

    client = daemon.connect()
    mapped[:15] = 7
    client.call("commit", name="i8", allocation=mapping["allocation"])
    assert_same(client.get("i8"), np.full((5, 3), 7, "i1"))


def test_an_upgrade_can_be_taken_back_until_its_first_commit(release, start_daemon, tmp_path):
    installed = Installed(start_daemon, release.program("gpustaged"), tmp_path)
    installed.daemon.connect().put("x", sample(16))
    installed.upgrade()
    assert_same(installed.daemon.connect().get("x"), sample(16))
    installed.upgrade(release.program("gpustaged"))
    assert_same(installed.daemon.connect().get("x"), sample(16))


def test_a_kill_at_any_step_of_the_migration_loses_nothing(release, start_daemon, tmp_path):
    """The steps are those of the first recovery, and of a first commit that needs the new keys."""
    hooks = Hooks(tmp_path / "control")
    env = {"GPUSTAGE_HOOKS": str(hooks.path)}
    old, new = np.arange(70_000), np.arange(6000, 76_000)
    outcomes = []
    for step in itertools.count(1):
        link = tmp_path / f"gpustaged-{step}"
        link.symlink_to(release.program("gpustaged"))
        daemon = start_daemon(*scenarios.OPTIONS, executable=link, backend="cpu", env=env)
        daemon.restarts = None
        daemon.connect().put("small", sample(9))
        daemon.connect().put("x", old)
        pid = daemon.pid
        link.unlink()
        link.symlink_to(program("gpustaged-hooked"))

        with hooks.armed(Hook.KILL, step), contextlib.suppress(ConnectionError):
            os.kill(daemon.main_pid, signal.SIGHUP)
            eventually(lambda pid=pid: not os.path.exists(f"/proc/{pid}"))
            daemon.connect().append("x", new[-6000:], keep=old.size)
        if hooks.site:
            daemon.await_restart(pid)
        else:
            daemon.kill()
        daemon.count_descriptors_afresh()
        client = daemon.connect()
        committed = "first_row" in client.call("stat", name="x")
        assert_same(client.get("x"), new if committed else old)
        assert_same(client.get("small"), sample(9))
        outcomes.append((hooks.site, committed))
        if not hooks.site:
            break

    # The header is written twice: for the format, which commits nothing, and for the commit.
    assert [committed for site, committed in outcomes if site == "committed"][-2:] == [False, True]
    assert {site for site, _ in outcomes} >= {"importing", "stored", "commit half written"}
    assert outcomes[-1] == (None, True)


def test_a_vector_that_a_release_left_torn_is_still_torn(release, start_daemon, tmp_path):
    hooks = Hooks(tmp_path / "control")
    hooked, env = release.program("gpustaged-hooked"), {"GPUSTAGE_HOOKS": str(hooks.path)}
    installed = Installed(start_daemon, hooked, tmp_path, env=env)
    client = installed.daemon.connect()
    client.put("x", sample(16))
    with hooks.armed(Hook.FAIL_LATE), refused("DEVICE"):
        client.call("write", name="x", data=bytes(16))

    installed.upgrade()
    client = installed.daemon.connect()
    assert client.call("stat", name="x")["state"] == "torn"
    with refused("TORN"):
        client.get("x")


def test_a_released_client_waits_on_through_the_upgrade(release, start_daemon, tmp_path):
    installed = Installed(start_daemon, release.program("gpustaged"), tmp_path)
    daemon = installed.daemon
    first = daemon.connect().put("x", sample(1))["version"]
    command = [release.program("gpuctl"), "wait", "x", "--after", str(first)]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE) as waiter:
        eventually(lambda: daemon.stats()["work"]["requests"] == 1)
        installed.upgrade()
        version = daemon.connect().put("x", sample(1))["version"]
        assert waiter.stdout.read() == b"%d\n" % version


def test_a_releases_keeper_keeps_a_lifeline(release, start_daemon, tmp_path):
    installed = Installed(start_daemon, release.program("gpustaged"), tmp_path)
    daemon = installed.daemon
    daemon.connect().put("old", sample(1))
    installed.upgrade()
    with daemon.connect() as owner:
        owner.call("lifeline", token=1)
        pipe = owner.fds.pop()
        owner.put("x", sample(1), temporary=True)
    daemon.kill()

    client = daemon.connect()
    assert client.stats()["users"][0]["descriptors"] == 1
    assert [i["created_us"] is None for i in client.call("ls", details=True)["vectors"]] == [
        True,
        False,
    ]
    os.close(pipe)
    client.call("wait", name="x", gone=True, timeout_ms=5000)


def test_files_that_a_release_saved_load(release, start_daemon, daemon, client, tmp_path):
    old = start_daemon(executable=release.program("gpustaged"), backend="cpu")
    values = values_of_each_kind(release)
    old_client = old.connect()
    for name, value in values.items():
        old_client.put(name, value)
    old_client.call("chmod", name="f32", mode=0o664)

    def released_gpuctl(*arguments):
        run(release.program("gpuctl"), *arguments, env=old.env, cwd=tmp_path)

    released_gpuctl("save", "store.safetensors")
    daemon.gpuctl("load", tmp_path / "store.safetensors")
    assert client.names() == old_client.names()
    assert client.call("stat", name="f32")["mode"] == 0o664
    for name, value in values.items():
        assert_same(client.get(name), value)

    for name, file, *options in [
        ("model/récord 🐇", "record.npy"),
        ("eight axes", "axes.npy"),
        ("i64", "table.csv", "--dtype", "i64"),
        ("u16", "table.txt", "--dtype", "u16"),
    ]:
        released_gpuctl("get", name, file)
        daemon.gpuctl("put", "back", tmp_path / file, *options)
        assert_same(client.get("back"), values[name])


@pytest.fixture
def linked_program(release, tmp_path):
    """The first example of the release's manual, built against its header and shared library."""
    page = (release.source / "docs/c-api.md").read_text()
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", page, re.S)[1])
    include, library = release.source / "include", release.build / "lib"
    run("cc", f"-I{include}", "main.c", f"-L{library}", "-lgpuclient", cwd=tmp_path)
    return tmp_path / "a.out"


def test_a_program_linked_with_a_release_runs_with_todays_library(linked_program, daemon):
    env = {**daemon.env, "LD_LIBRARY_PATH": str(BUILD / "lib")}
    assert str(BUILD / "lib").encode() in run("ldd", linked_program, env=env)
    assert run(linked_program, env=env) == b"12 from 2 4 6\n"


def test_todays_library_exports_each_released_symbol_under_its_version(release):
    def exported(build):
        listing = run("nm", "--dynamic", "--defined-only", build / "lib/libgpuclient.so.1")
        return {line.split()[-1] for line in listing.splitlines()}

    assert exported(release.build) <= exported(BUILD)


def test_a_released_program_still_compiles_against_todays_headers(release):
    folders = [f"-I{folder}" for folder in (ROOT / "include", release.source / "client/examples")]
    producer = release.source / "client/examples/stream/producer.c"
    run("cc", "-fsyntax-only", "-Wall", "-Werror", "-D_GNU_SOURCE", *folders, producer)

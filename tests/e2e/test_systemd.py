"""The shipped units, under a real systemd."""

import contextlib
import shutil
import stat
import subprocess

import pytest

from harness import assert_same, eventually, program, sample, tool
from harness.systemd import DEVICES, SERVICE, SOCKET, Systemd, install_units

pytestmark = pytest.mark.once
VALUES = {"small": sample(10, "f32"), "large": sample(9 << 20)}


@pytest.fixture(params=["system", "user"])
def kind(request):
    return request.param


@pytest.fixture
def systemd(kind):
    with contextlib.ExitStack() as cleanup:
        manager = Systemd(kind, cleanup)
        manager.systemctl("start", SOCKET)
        yield manager


def put_values(systemd):
    with systemd.connect() as client:
        for name, value in VALUES.items():
            client.put(name, value)


def assert_values_kept(systemd):
    with systemd.connect() as client:
        for name, value in VALUES.items():
            assert_same(client.get(name), value)


def test_systemd_analyze_finds_nothing(kind, tmp_path):
    install_units(kind, tmp_path / "units", program("gpustaged"))
    command = [tool("systemd-analyze"), f"--{kind}", "verify", "--recursive-errors=no", "--man=no"]
    units = [tmp_path / "units" / unit for unit in (SERVICE, SOCKET)]
    env = {"PATH": "/usr/bin:/bin", "XDG_RUNTIME_DIR": tmp_path, "HOME": tmp_path}
    done = subprocess.run([*command, *units], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.root
def test_the_first_connection_starts_the_daemon_with_no_keeper(systemd):
    assert systemd.show("ActiveState") == "inactive"
    with systemd.connect() as client:
        assert client.eval("sum(a * 2)", a=sample(4, "bool")) == 2 * sample(4, "bool").sum()
        stats = client.stats()
    assert (stats["pid"], stats["survival"]) == (int(systemd.show("MainPID")), True)
    eventually(lambda: systemd.show("ActiveState") == "active")


@pytest.mark.root
@pytest.mark.parametrize("kind", ["system"])
def test_the_system_daemon_is_unprivileged_and_serves_its_group(systemd):
    _, _, uid, gid, *_ = next(
        line.split(":")
        for line in (systemd.folder / "etc" / "passwd").read_text().splitlines()
        if line.startswith("gpustage:")
    )
    with systemd.connect() as client:
        pid = client.stats()["pid"]
    status = (systemd.root / "proc" / str(pid) / "status").read_text()
    for line in (f"Uid:\t{uid}\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert (systemd.socket.stat().st_gid, stat.S_IMODE(systemd.socket.stat().st_mode)) == (
        int(gid),
        0o660,
    )


@pytest.mark.root
def test_restart_sigkill_and_sigterm_keep_the_vectors_and_stop_does_not(systemd):
    put_values(systemd)
    systemd.set_options("--user-name-limit 42")
    endings = [(["restart"], "asked to stop"), (["kill", "--signal=TERM"], "asked to stop")]
    endings += [(["kill", "--signal=KILL"], "killed KILL")] * 6  # Past the usual start limit.
    for count, (command, cause) in enumerate(endings, 1):
        eventually(lambda: systemd.show("ActiveState") == "active")
        systemd.systemctl(*command, SERVICE)
        stats = systemd.await_restarts(count)
        assert cause in stats["last_restart"]
        assert stats["user_limits"]["names"] == 42
        assert_values_kept(systemd)

    systemd.systemctl("stop", SERVICE)
    with systemd.connect() as client:
        assert (client.names(), client.stats()["last_restart"]) == ([], None)


@pytest.mark.root
def test_stop_and_start_keep_the_durable_vectors(systemd):
    with systemd.connect() as client:
        client.put("passing", sample(10))
        for name, value in VALUES.items():
            client.put(name, value, durable=True)
    systemd.systemctl("stop", SERVICE)
    systemd.systemctl("start", SERVICE)
    with systemd.connect() as client:
        assert {info["name"]: info["tier"] for info in client.ls()} == dict.fromkeys(VALUES, "disk")
    assert_values_kept(systemd)


@pytest.mark.root
def test_the_watchdog_replaces_a_daemon_that_hangs_and_keeps_the_vectors(systemd):
    systemd.override("WatchdogSec=2")
    systemd.systemctl("daemon-reload")
    put_values(systemd)
    patted = systemd.show("WatchdogTimestampMonotonic")
    eventually(lambda: systemd.show("WatchdogTimestampMonotonic") != patted)
    assert systemd.show("NRestarts") == "0"
    systemd.systemctl("kill", "--signal=STOP", "--kill-whom=main", SERVICE)
    assert "watchdog" in systemd.await_restarts(1)["last_restart"]
    assert_values_kept(systemd)


@pytest.mark.root
def test_a_mistake_in_the_options_loses_nothing(systemd):
    put_values(systemd)
    systemd.set_options("--colour")
    systemd.systemctl("restart", "--no-block", SERVICE)
    eventually(lambda: "unknown option" in systemd.log)
    systemd.set_options()
    systemd.await_restarts(1)
    assert_values_kept(systemd)
    assert systemd.log.count("unknown option") < 5


@pytest.mark.root
@pytest.mark.parametrize("kind", ["system"])
def test_freed_memory_leaves_the_descriptor_store(systemd):
    put_values(systemd)
    eventually(lambda: int(systemd.show("NFileDescriptorStore")) > 1)
    with systemd.connect() as client:
        client.batch(*[("rm", {"name": name}) for name in VALUES])
    eventually(lambda: systemd.show("NFileDescriptorStore") == "1")  # The catalog.


@pytest.mark.root
def test_restarting_the_socket_unit_makes_a_deleted_socket_and_keeps_the_vectors(systemd):
    put_values(systemd)
    shutil.rmtree(systemd.socket.parent)
    systemd.systemctl("restart", SOCKET)
    systemd.await_restarts(1)
    assert_values_kept(systemd)


@pytest.mark.root
@pytest.mark.parametrize("kind", ["system"])
def test_every_device_node_is_made_before_the_daemon_starts(systemd):
    mig = "capabilities/gpu0/mig/gi1/access"
    for name, text in {
        "gpus/0000:17:00.0/information": "IRQ: \t\t 16\nDevice Minor: \t 3\n",
        "gpus/0000:65:00.0/information": "IRQ: \t\t 17\nDevice Minor: \t 0\n",
        mig: "DeviceFileMinor: 12\n",
    }.items():
        path = systemd.folder / "driver" / "nvidia" / name
        path.parent.mkdir(parents=True)
        path.write_text(text)
    systemd.override("BindPaths=/run/test/driver:/proc/driver", DEVICES)
    systemd.systemctl("daemon-reload")

    put_values(systemd)
    made = ["-c 255", "-c 3", "-c 0", "-u -c 0", f"-f /proc/driver/nvidia/{mig}"]
    assert (systemd.folder / "nodes").read_text().splitlines() == made

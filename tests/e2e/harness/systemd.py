"""A real systemd that manages nothing but the shipped units.

It runs as root's user manager, in a new cgroup and new namespaces, where /run is empty, and where
the accounts, /etc/default and nvidia-modprobe are the test's own. The host's are never touched.
"""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from .client import Client
from .daemon import REPORT, TETHER, eventually, private_folder
from .settings import BACKEND, ROOT, program, tool

SERVICE, SOCKET = "gpustaged@0.service", "gpustaged@0.socket"
DEVICES = "gpustage-devices.service"

# The manager moves every process of the cgroup that it starts in, so it gets a new one first.
_ENTER = 'echo $$ >"$0/cgroup.procs" && exec unshare -mpfCniu --kill-child --mount-proc "$@"'
_BOOT = """
mount -t tmpfs tmpfs /run
# The kernel refuses to mount cgroup2 directly on cgroup2, which is what most hosts have there.
mount -t tmpfs tmpfs /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /run/systemd/system /run/runtime /run/test
mount --bind "$0" /run/test
for path in etc/passwd etc/group etc/default; do mount --bind "$0/$path" "/$path"; done
for path in /tmp /var/tmp; do mount -t tmpfs tmpfs $path; done
# What the system unit's sandbox and its user expect of the system's manager.
ln -s /run/runtime/systemd/inaccessible /run/systemd/
umask 0
"$@" & wait # As process 1 it would take itself for the system's manager.
"""
# For each call it makes one of the driver's device nodes, in a scratch folder, and notes the call.
_NVIDIA_MODPROBE = """#!/bin/sh
mknod "$(mktemp -d /run/test/node-XXXXXX)/nvidiactl" c 195 255 && echo "$*" >>/run/test/nodes
"""
_ENVIRONMENT = {
    "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),  # The driver may be found by it.
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/run/test",
    "SYSTEMD_UNIT_PATH": "/run/test/units",
    "XDG_CACHE_HOME": "/run/cache",
    "XDG_CONFIG_HOME": "/run/test/config",
    "XDG_RUNTIME_DIR": "/run/runtime",
    "XDG_STATE_HOME": "/run/state",
}


def install_units(kind, folder, executable):
    """Copy the "system" or "user" units, changing the program's path as installing does."""
    folder.mkdir()
    for unit in (ROOT / "systemd" / kind).iterdir():
        text = unit.read_text().replace("/usr/bin/gpustaged", str(executable))
        (folder / unit.name).write_text(text)


def _new_cgroup(name):
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    try:
        cgroup = next(Path(path) for _, path, kind, *_ in mounts if kind == "cgroup2") / own / name
        cgroup.mkdir()
    except (StopIteration, OSError) as error:
        pytest.skip(f"a cgroup cannot be made here: {error!r}")
    return cgroup


def _remove_cgroup(cgroup):
    eventually(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
    for inner in sorted(cgroup.glob("**/"), reverse=True):
        inner.rmdir()


class Systemd:
    def __init__(self, kind, cleanup):
        manager = Path("/lib/systemd/systemd")
        if not manager.exists():
            pytest.skip("systemd is not installed")
        self.folder = private_folder()
        cleanup.callback(shutil.rmtree, self.folder)
        self._install(kind)

        cgroup = _new_cgroup(self.folder.name)
        cleanup.callback(_remove_cgroup, cgroup)
        enter = [*TETHER, "sh", "-c", _ENTER, cgroup]
        if subprocess.run([*enter, "true"], capture_output=True).returncode:
            pytest.skip("namespaces cannot be made here")
        boot = [*enter, "sh", "-ec", _BOOT, self.folder, manager, "--user", "--log-target=null"]
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                boot, env=_ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        cleanup.callback(self._shut_down)

        def has_made(path):
            if self._process.poll() is not None:
                raise RuntimeError(f"systemd did not start:\n{self.log}")
            return path.exists()

        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children")
        self.pid = int(eventually(children.read_text))
        self.root = Path(f"/proc/{self.pid}/root")
        self.runtime = self.root / "run" / "runtime"
        eventually(lambda: has_made(self.root / "run" / "test" / "units"))  # Not the host's /run.
        eventually(lambda: has_made(self.runtime / "systemd" / "private"))

    def _install(self, kind):
        shutil.copy(program("gpustaged"), self.folder)  # Where any user can run it.
        units = self.folder / "units"
        install_units(kind, units, "/run/test/gpustaged")
        for target in ("default", "basic", "sockets", "shutdown"):
            (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        self.override("StandardOutput=append:/run/test/log")

        (self.folder / "bin").mkdir()
        (self.folder / "bin" / "nvidia-modprobe").write_text(_NVIDIA_MODPROBE)
        (self.folder / "bin" / "nvidia-modprobe").chmod(0o755)
        path = f"/run/test/bin:{_ENVIRONMENT['PATH']}"
        self.override(f"ExecSearchPath={path}\nEnvironment=PATH={path}", DEVICES)

        (self.folder / "config").mkdir()
        (self.folder / "etc" / "default").mkdir(parents=True)
        accounts = (ROOT / "systemd" / "gpustage.sysusers").read_text() + "u root 0\n"
        sysusers = [tool("systemd-sysusers"), f"--root={self.folder}", "-"]
        subprocess.run(sysusers, input=accounts, text=True, check=True, capture_output=True)
        self._options = self.folder / ("etc/default" if kind == "system" else "config")
        self.set_options()

    def _shut_down(self):
        self._process.kill()
        self._process.wait()
        print(self.log)  # pytest shows it if the test failed.
        assert not REPORT.search(self.log)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def override(self, setting, unit="gpustaged@.service"):
        """Add a line to a service's drop-in."""
        drop_in = self.folder / "units" / f"{unit}.d"
        drop_in.mkdir(exist_ok=True)
        with open(drop_in / "test.conf", "a") as file:
            file.write(f"[Service]\n{setting}\n")

    def set_options(self, options=""):
        (self._options / "gpustaged").write_text(
            f'GPUSTAGED_OPTIONS="--backend {BACKEND} {options}"\n'
        )

    def systemctl(self, *arguments, check=True):
        enter = [tool("nsenter"), "--target", str(self.pid), "--mount", "--pid"]
        command = [*enter, "systemctl", "--user", *arguments]
        done = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip()

    def show(self, key):
        return self.systemctl("show", "--value", "--property", key, SERVICE)

    @property
    def socket(self):
        return self.runtime / "gpustage" / "0.sock"

    def connect(self, **options):
        return Client(self.socket, **options)

    def await_restarts(self, count):
        """The stats of the daemon that has restarted that often."""

        def restarted():
            with contextlib.suppress(ConnectionError), self.connect() as client:
                stats = client.stats()
                return stats["restarts"] == count and stats

        return eventually(restarted)

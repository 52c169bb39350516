"""A Dask scheduler and its workers, each a process, on loopback or in network namespaces."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import uuid

from .daemon import TETHER, eventually
from .settings import tool

LOOPBACK = "127.0.0.1"


class Network:
    """A namespace for the scheduler and the client, and one more for each worker. Needs root.

    They are joined by a bridge in the first, and have no route to anything else.
    """

    HUB = "10.213.0.1"

    def __init__(self):
        self._ip, self._names = tool("ip"), []
        self.hub = self._add()
        self._run(self.hub, "link add hub type bridge")
        self._run(self.hub, f"address add {self.HUB}/24 dev hub", "link set hub up")

    def _add(self):
        name = f"gpustage-{uuid.uuid4().hex[:8]}"
        subprocess.run([self._ip, "netns", "add", name], check=True)
        self._names.append(name)
        self._run(name, "link set lo up")
        return name

    def _run(self, namespace, *commands):
        for command in commands:
            subprocess.run([self._ip, "-n", namespace, *command.split()], check=True)

    def add_host(self):
        """Gives its namespace and its address."""
        name, n = self._add(), len(self._names)
        address = f"10.213.0.{n}"
        self._run(self.hub, f"link add to{n} type veth peer name eth0 netns {name}")
        self._run(self.hub, f"link set to{n} master hub up")
        self._run(name, f"address add {address}/24 dev eth0", "link set eth0 up")
        return name, address

    def entering(self, namespace):
        """The start of a command that is to run there."""
        return [tool("nsenter"), f"--net=/run/netns/{namespace}"]

    def remove(self):
        for name in self._names:
            subprocess.run([self._ip, "netns", "delete", name], check=True)


class Dask:
    """`dask scheduler`, and a `dask worker` for each call of `add_worker`."""

    def __init__(self, folder, env, network=None):
        self._folder, self._network = folder, network
        # Dask loads the CUDA driver by itself, through CuPy or NVML, where it finds them.
        for package in ("cupy", "cupyx"):
            (folder / f"{package}.py").write_text("raise ImportError")
        self._env = {
            **env,
            "PYTHONPATH": f"{folder}{os.pathsep}{env['PYTHONPATH']}",
            "DASK_DISTRIBUTED__DIAGNOSTICS__NVML": "False",
            "DASK_TEMPORARY_DIRECTORY": str(folder),
        }
        self.workers, self.scheduler = [], None
        self.start_scheduler()

    def _start(self, namespace, *arguments, **env):
        entering = self._network.entering(namespace) if namespace else []
        command = [*TETHER, *entering, sys.executable, "-m", "dask", *map(str, arguments)]
        with open(self._folder / "dask.log", "ab") as log:
            return subprocess.Popen(
                command,
                env=self._env | env,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def start_scheduler(self):
        file = self._folder / f"scheduler-{uuid.uuid4().hex}.json"
        namespace, host = (self._network.hub, Network.HUB) if self._network else (None, LOOPBACK)
        self.scheduler = self._start(
            namespace,
            *("scheduler", "--host", host, "--port", 0, "--scheduler-file", file),
            *("--no-dashboard", "--dashboard-address", f"{host}:0"),
        )

        def read_address():
            assert self.scheduler.poll() is None, self.log
            with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
                return json.loads(file.read_text())["address"]

        self.address = eventually(read_address)

    def add_worker(self, daemon, n_threads=2):
        """It is told only its daemon's socket."""
        namespace, host = self._network.add_host() if self._network else (None, LOOPBACK)
        worker = self._start(
            namespace,
            *("worker", self.address, "--host", host, "--no-nanny", "--nthreads", n_threads),
            *("--no-dashboard", "--dashboard-address", f"{host}:0"),
            GPUSTAGE_SOCKET=str(daemon.path),
        )
        self.workers.append(worker)
        return worker

    def connect(self):
        """A client, once every worker has joined."""
        import distributed

        client = distributed.Client(self.address, set_as_default=False)
        self.await_workers(client)
        return client

    def await_workers(self, client):
        eventually(lambda: len(client.nthreads()) == len(self.workers))

    def kill_worker(self, worker):
        self.workers.remove(worker)
        os.kill(worker.pid, signal.SIGKILL)
        worker.wait()

    def kill_all(self):
        for worker in list(self.workers):
            self.kill_worker(worker)
        self.scheduler.kill()
        self.scheduler.wait()

    @property
    def log(self):
        return (self._folder / "dask.log").read_text(errors="replace")

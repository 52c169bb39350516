"""What the tests of gpuclient.dask share: three daemons behind real Dask processes."""

import contextlib
import socket
import sys

import numpy as np
import pytest

from binding import gpuclient, python_env
from harness import Daemon
from harness.cluster import Dask

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
pytest.importorskip("distributed")

import gpuclient.dask as sharded  # noqa: E402

__all__ = ["Rig", "da", "dask", "gpuclient", "label", "open_rig", "sharded", "with_ties"]

LIMITS = ("256M", "512M", "256M")


class Rig:
    """The first daemon has two workers, and each of the others one."""

    def __init__(self, daemons, retired, folder):
        self.daemons = daemons
        self.retired = retired  # Those that have ended, whose folders still hold sockets.
        self.dask = Dask(folder, python_env(daemons[0]))
        self.client = None

    def start_workers(self):
        for daemon in [*self.daemons, self.daemons[0]]:
            self.dask.add_worker(daemon)
        self.client = self.dask.connect()

    def kill_dask(self):
        if self.client:
            self.client.close()
        self.dask.kill_all()

    def names(self):
        """Of all the vectors, on each daemon."""
        found = []
        for daemon in self.daemons:
            with daemon.connect() as client:
                found.append(client.names())
        return found

    def uploaded_bytes(self):
        roads = [road for daemon in self.daemons for road in daemon.stats()["roads"].values()]
        return sum(road["up_bytes"] for road in roads)

    def empty(self):
        for daemon in self.daemons:
            with daemon.connect() as client:
                client.call("purge", prefix="")


@contextlib.contextmanager
def open_rig(folder, options=lambda index: (), keywords=lambda index: {}):
    with contextlib.ExitStack() as stack:
        daemons, retired = [], []
        stack.callback(lambda: [daemon.discard() for daemon in retired])
        stack.callback(lambda: [daemon.finish() for daemon in daemons])
        for index, limit in enumerate(LIMITS):
            daemons.append(Daemon("--device-limit", limit, *options(index), **keywords(index)))
        rig = Rig(daemons, retired, folder)
        stack.callback(lambda: print(rig.dask.log[-10_000:], file=sys.stderr))
        stack.callback(rig.kill_dask)
        rig.start_workers()
        yield rig


def label(daemon):
    return f"{socket.gethostname()}:{daemon.path}"


def with_ties(shape, dtype="f4", seed=0):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)

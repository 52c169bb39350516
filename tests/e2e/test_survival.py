"""Vectors outlive the serving process. GPUSTAGE_TEST_KILLS sets the number of random kills."""

import concurrent.futures
import contextlib
import os
import random
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from harness import (
    BACKEND,
    SANITIZE,
    SCALARS,
    Client,
    assert_same,
    eventually,
    program,
    refused,
    sample,
    scenarios,
    to_wire,
)

pytestmark = pytest.mark.rings

KILLS = int(os.environ.get("GPUSTAGE_TEST_KILLS", 20 if BACKEND == "cuda" or SANITIZE else 200))


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM], ids=lambda s: s.name)
def test_a_restart_keeps_every_vector_as_it_was(start_daemon, signal_number):
    daemon = start_daemon()
    client = daemon.connect()
    values = {name: sample((5, 3), name) for name in SCALARS} | {
        "scalar": np.float64(2.5),
        "empty": sample((0, 4)),
        "large": sample(70 << 20),
        "récord 🐇": sample(7, [("pos", "f4", (3,)), ("fit", "f8")]),
    }
    for name, value in values.items():
        client.put(name, value)
    client.call("chmod", name="f32", mode=0o664)
    client.call("reserve", name="f64", capacity=1000)
    client.put("removed", sample(4))
    last_version = client.call("mv", name="removed", to="renamed")["version"]
    client.call("rm", name="renamed")
    listing, hello, stats = client.ls(), client.call("hello"), client.stats()
    assert (stats["survival"], stats["restarts"], stats["last_restart"]) == (True, 0, None)

    daemon.kill(signal_number)
    client = daemon.connect()
    assert client.ls() == listing
    assert client.stats()["device"]["used_bytes"] == stats["device"]["used_bytes"]
    cause = "killed by SIGKILL" if signal_number == signal.SIGKILL else "asked to stop"
    assert cause in client.stats()["last_restart"]
    assert client.call("hello")["store"] == hello["store"]
    assert client.call("hello")["run"] != hello["run"]
    assert client.put("new", sample(100_000))["version"] > last_version
    for name, value in values.items():
        assert_same(client.get(name), value)


def test_leases_end_with_the_daemon_but_a_buffer_stays_valid_memory(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    client.put("held", sample(5 << 20))
    client.call("get", name="held")
    client.call("rm", name="held")
    upload = client.call("upload", size=100 << 20)["upload"]
    _, memory = client.lend(4096)
    memory[:] = 7

    daemon.kill()
    client = daemon.connect()
    with refused("NOT_FOUND"):
        client.call("release", lease=upload)
    assert (memory == 7).all()
    assert client.stats()["device"]["used_bytes"] == 0
    eventually(lambda: client.stats()["device"]["reserved_bytes"] == 0)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM], ids=lambda s: s.name)
def test_a_wait_goes_on_through_a_restart(start_daemon, signal_number):
    daemon = start_daemon()
    command = [program("gpuctl"), "wait", "x", "--after", "0"]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE) as waiter:
        eventually(lambda: daemon.stats()["work"]["requests"] == 1)
        daemon.kill(signal_number)
        version = daemon.connect().put("x", sample(1))["version"]
        assert waiter.stdout.read() == b"%d\n" % version


def test_a_stop_ends_the_store(start_daemon):
    first = start_daemon()
    first.connect().put("x", sample(4))
    store = first.connect().call("hello")["store"]
    first.stop()
    client = start_daemon(path=first.path).connect()
    assert client.names() == []
    assert client.call("hello")["store"] != store


@pytest.mark.parametrize("n_restarts", [0, 1])
def test_a_version_from_an_earlier_store_neither_matches_nor_is_waited_for(
    start_daemon, n_restarts
):
    first = start_daemon()
    client = first.connect()
    requests = [("put", {"name": "x", **to_wire(sample(1))})] * 1000
    old = [info["version"] for info in client.batch(*requests, atomic=True)]
    first.stop()

    second = start_daemon(path=first.path)
    for _ in range(n_restarts):  # Before its first commit, a catalog has no counter in it.
        second.kill()
    client = second.connect()
    new = client.put("x", sample(2))["version"]
    assert max(old) < new == float(new)
    assert client.call("wait", name="x", version=old[-1], timeout_ms=0)["version"] == new
    with refused("VERSION"):
        client.put("x", sample(3), if_version=old[0])


def test_a_mapping_from_an_earlier_store_cannot_commit(start_daemon):
    def map_x(daemon):
        client = daemon.connect()
        client.put("x", sample(4))
        return client, client.call("map", name="x")["allocation"]

    first = start_daemon()
    _, old = map_x(first)
    first.stop()
    client, new = map_x(start_daemon(path=first.path))
    with refused("CHANGED"):
        client.call("commit", name="x", allocation=old)
    client.call("commit", name="x", allocation=new)


class Writer:
    """Takes vectors of its own from step to step, and knows what each step must leave.

    After a kill they must be as the last step that was acknowledged left them, or as the one that
    was in flight would have.
    """

    def __init__(self, name):
        self.name = name
        self.acknowledged = self.version = 0

    def state(self, step):
        """Every vector, by name, after that step."""
        raise NotImplementedError

    def advance(self, client, step):
        """Take the vectors from `step - 1` to `step` in one commit, and give a new version."""
        raise NotImplementedError

    def restore(self, client):
        puts = [
            ("put", {"name": n, **to_wire(v)}) for n, v in self.state(self.acknowledged).items()
        ]
        client.batch(*puts, atomic=True)

    def verify(self, client):
        infos = client.ls(self.name)
        assert all(info["state"] == "ok" for info in infos), infos
        found = {info["name"]: client.get(info["name"]) for info in infos}

        def is_at(step):
            state = self.state(step)
            return found.keys() == state.keys() and all(
                np.array_equal(found[name], state[name]) for name in state
            )

        if not is_at(self.acknowledged):
            assert is_at(self.acknowledged + 1), f"{self.name} after {self.acknowledged}: {found}"
            self.acknowledged += 1

    def step(self, client):
        version = self.advance(client, self.acknowledged + 1)
        assert version > self.version
        self.acknowledged, self.version = self.acknowledged + 1, version

    def write_until_killed(self, client):
        with contextlib.suppress(ConnectionError):
            while True:
                self.step(client)


class Replacer(Writer):
    """Values of changing sizes, so that blocks are freed and reused, by both roads."""

    def state(self, step):
        return {self.name: np.arange((3, 2000, 300_000)[step % 3]) + step}

    def advance(self, client, step):
        value = to_wire(self.state(step)[self.name])
        if step % 2:
            return client.call("put", name=self.name, **value)["version"]
        data = value.pop("data")
        buffer, memory = client.lend(len(data))
        memory[: len(data)] = memoryview(data)
        put = ("put", {"name": self.name, **value, "buffer": buffer})
        return client.batch(put, ("release", {"lease": buffer}))[0]["version"]


class Assigner(Writer):
    def state(self, step):
        return {f"{self.name}_a": np.full(20_000, step), f"{self.name}_b": np.full(10, -step)}

    def advance(self, client, step):
        names = dict(zip("ab", self.state(0), strict=True))
        return client.call("eval", program="a = a + 1; b = b - 1", bindings=names)["versions"]["a"]


class Appender(Writer):
    """Rows and their ids together, starting afresh every 100 steps."""

    def state(self, step):
        ids = np.arange(step - step % 100, step + 1)
        return {f"{self.name}_ids": ids, f"{self.name}_rows": np.outer(ids, np.arange(200))}

    def advance(self, client, step):
        method = "append" if step % 100 else "put"
        last_rows = [{"name": n, **to_wire(v[-1:])} for n, v in self.state(step).items()]
        return client.batch(*[(method, row) for row in last_rows], atomic=True)[0]["version"]


class Renamer(Writer):
    """Each value has an allocation of its own, which must be in the store before its commit."""

    def state(self, step):
        return {f"{self.name}{step}": np.array([step])}

    def advance(self, client, step):
        new = {"name": f"{self.name}-", "dtype": "i64", "shape": [0], "capacity": 1 << 23}
        new["capacity"] += (step % 5) << 18
        return client.batch(
            ("create", new),
            ("append", {"name": new["name"], **to_wire(np.int64(step))}),
            ("mv", {"name": new["name"], "to": f"{self.name}{step}"}),
            ("rm", {"name": f"{self.name}{step - 1}"}),
            atomic=True,
        )[2]["version"]


class Overwriter(Writer):
    """In place, with room for the old bytes, so a kill never tears its vector."""

    def state(self, step):
        return {self.name: np.full(300_000, step)}

    def advance(self, client, step):
        data = self.state(step)[self.name].tobytes()
        return client.call("write", name=self.name, data=data)["version"]


def count_descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


@pytest.mark.timeout(300 + 3 * KILLS)
def test_sigkill_at_random_moments_loses_no_acknowledged_write(start_daemon):
    daemon = start_daemon()
    keepers_descriptors = count_descriptors(daemon.main_pid)
    writers = [kind(kind.__name__) for kind in (Replacer, Assigner, Appender, Renamer, Overwriter)]
    with daemon.connect() as client:
        client.put("bystander", sample(100_000))
        for writer in writers:
            writer.restore(client)

    def verify_then_write(writer, all_verified):
        with Client(daemon.path) as client:
            try:
                writer.verify(client)
                writer.step(client)  # So that no writer starves, and its kernels are compiled.
            finally:
                all_verified.wait()
            writer.write_until_killed(client)

    delays = random.Random(1)
    with concurrent.futures.ThreadPoolExecutor(len(writers)) as pool:
        for _ in range(KILLS):
            pid, all_verified = daemon.pid, threading.Barrier(len(writers) + 1)
            running = [pool.submit(verify_then_write, writer, all_verified) for writer in writers]
            all_verified.wait()
            time.sleep(delays.uniform(0, 0.03))
            os.kill(pid, signal.SIGKILL)
            for writing in running:
                writing.result()
            daemon.await_restart(pid)

    client = daemon.connect()
    for writer in writers:
        writer.verify(client)
    assert_same(client.get("bystander"), sample(100_000))
    print(f"{KILLS} kills; steps:", {writer.name: writer.acknowledged for writer in writers})

    daemon.check_idle(empty=True)
    eventually(lambda: daemon.stats()["device"]["reserved_bytes"] == 0)
    eventually(lambda: count_descriptors(daemon.main_pid) <= keepers_descriptors + 1)


@pytest.mark.gpu
@pytest.mark.large
def test_32_gib_in_1000_vectors_is_served_again_exact(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    base = scenarios.fill_32_gib(client)

    pid, start = daemon.pid, time.perf_counter()
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(ConnectionError):
        client.receive_message()
    client = daemon.connect()
    served = client.call("get", name="v999", size=4096)["data"]
    print(f"32 GiB in 1,000 vectors served {time.perf_counter() - start:.3f} s after SIGKILL")

    daemon.await_restart(pid)
    assert served == (base + 999).tobytes()[:4096]
    scenarios.check_32_gib(client, base)

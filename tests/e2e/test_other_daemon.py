"""The library, when its socket leads to a new store or to a daemon of an earlier release."""

import asyncio
import contextlib
import socket
import subprocess
import threading

import msgpack
import numpy as np
import pytest

from binding import gpuclient
from harness import eventually, program

pytestmark = pytest.mark.once
request = gpuclient.request


class Stores:
    """Two daemons behind one path. The second holds `x` at a version known in advance."""

    def __init__(self, start_daemon):
        self.new, self.old = start_daemon(), start_daemon()
        self.path = self.new.folder / "either.sock"
        self.path.symlink_to(self.old.path)
        self.client = self.new.connect()
        self.version = self.client.put("x", np.zeros(100_000))["version"]

    def switch(self):
        self.path.unlink()
        self.path.symlink_to(self.new.path)
        self.old.stop()


@pytest.fixture
def stores(start_daemon):
    return Stores(start_daemon)


@pytest.fixture
def gpu(stores):
    with gpuclient.connect(stores.path, timeout=20) as connection:
        yield connection


def test_no_queued_condition_matches_its_number_in_a_new_store(stores, gpu):
    version = stores.version
    conditional = [
        request.put("x", [1], if_version=version),
        request.put("x", np.ones(100_000), if_version=version),
        request.rm("x", if_version=version),
        request.get("x", if_version=version),
        request.run("x = x + 1", if_version={"x": version}),
    ]
    conditional += [request.batch([request.put("y", [1]), part]) for part in conditional]
    conditional.append(request.batch([request.put("y", [1]), conditional[0]], atomic=True))
    stores.switch()

    # With no socket to connect to, all of them are queued before the new store is seen.
    stores.path.unlink()
    futures = [gpu.submit(each) for each in conditional]
    plain = gpu.submit(request.put("absent", [1], if_version=0))
    stores.path.symlink_to(stores.new.path)
    for future in futures:
        with pytest.raises(gpuclient.VersionError, match="new store"):
            future.result()
    plain.result()
    assert [info.name for info in gpu.ls()] == ["absent", "x"]
    gpu.rm("x", if_version=version)  # The library knows the new store, so this is one of its own.


def test_a_condition_that_waits_its_turn_in_python_is_kept_from_a_new_store(stores, gpu):
    async def behind_a_full_pipeline():
        async with await gpuclient.aio.connect(stores.path) as awaited:
            stores.switch()
            jobs = [awaited.hello() for _ in range(64)]
            await asyncio.gather(*jobs, awaited.rm("x", if_version=stores.version))

    with pytest.raises(gpuclient.VersionError, match="new store"):
        asyncio.run(behind_a_full_pipeline())
    gpu.submit(request.hello())
    with pytest.raises(gpuclient.VersionError, match="new store"):
        gpu.rm("x", if_version=stores.version)


def test_a_file_call_keeps_its_condition_from_the_new_store_that_it_finds(stores, gpu, tmp_path):
    np.save(tmp_path / "row.npy", np.ones(1))
    stores.switch()
    with pytest.raises(gpuclient.VersionError, match="new store"):
        gpu.append_file("x", tmp_path / "row.npy", if_version=stores.version)
    assert gpu.stat("x").version == stores.version


@pytest.mark.parametrize("call", ["save", "save by name", "cp", "map_prefix"])
def test_a_call_trusts_the_versions_that_it_has_just_had_from_a_new_store(
    stores, gpu, start_daemon, tmp_path, call
):
    stores.switch()
    path = tmp_path / "saved.safetensors"
    if call == "cp":
        target = start_daemon()
        gpu.cp(to=target.path)
        assert target.connect().names() == ["x"]
    elif call == "map_prefix":
        with gpuclient.connect(stores.path) as other, other.map("x"):  # So it is in no pack.
            assert list(gpu.map_prefix("x")) == [""]
    else:
        gpu.save(path, ["x"] if call == "save by name" else None)
        assert path.stat().st_size > 800_000


def test_a_condition_holds_across_a_restart_that_keeps_the_store(stores, gpu):
    version = gpu.put("x", [1]).version
    stores.old.kill()
    gpu.put("x", [2], if_version=version)


def test_a_repeated_wait_ends_with_any_vector_of_a_new_store(stores, gpu):
    present, later = (gpu.submit(request.wait(name, 1 << 62)) for name in ("x", "later"))
    stores.switch()
    assert present.result().version == stores.version
    assert not gpu.poll(0.05)
    version = stores.client.put("later", np.ones(1))["version"]
    assert later.result().version == version


def test_a_wait_that_times_out_does_not_bring_its_version_into_the_new_store(stores, gpu):
    stores.switch()
    with pytest.raises(gpuclient.TimedOutError):
        gpu.wait("later", 1 << 62, timeout=0.2)
    version = stores.client.put("later", np.ones(1))["version"]
    assert gpu.wait("later", 1 << 62).version == version
    with pytest.raises(gpuclient.TimedOutError):
        gpu.wait("later", version, timeout=0.05)


@pytest.mark.parametrize("has_spare", [False, True])
def test_an_awaited_wait_knows_which_store_its_version_is_from(stores, has_spare):
    async def main():
        async with await gpuclient.aio.connect(stores.path, timeout=20) as gpu:
            if has_spare:
                await asyncio.gather(gpu.wait("x", 0), gpu.put("x", 1))
            stores.switch()
            assert (await gpu.wait("x", 1 << 62)).version == stores.version
            with pytest.raises(gpuclient.TimedOutError):
                await gpu.wait("x", stores.version, timeout=0.05)
            await gpu.rm("x", if_version=stores.version)

    asyncio.run(main())


def test_gpuctl_wait_ends_with_any_vector_of_a_new_store(stores):
    command = [program("gpuctl"), "wait", "x", "--timeout", "20", "--after", str(1 << 62)]
    env = {**stores.old.env, "GPUSTAGE_SOCKET": str(stores.path)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as waiter:
        eventually(lambda: any(c["requests"] > 1 for c in stores.old.stats()["connections"]))
        stores.switch()
        assert int(waiter.stdout.read()) == stores.version


def test_a_value_and_a_mapping_of_an_old_store_stay_out_of_a_new_one(stores, gpu):
    gpu.put("x", np.ones(100_000))
    value = gpu.open("x")
    with gpu.map("x", write=True) as mapping:
        stores.switch()
        gpu.stat("x")
        with pytest.raises(gpuclient.ChangedError, match="lost its vectors"):
            value.numpy()
        with pytest.raises(gpuclient.ChangedError, match="no longer has the mapped"):
            mapping.commit()
    assert gpu.stat("x").version == stores.version


@contextlib.contextmanager
def earlier_release(path, daemon):
    """Relays one connection to `daemon`, which then seems to be 0.0.1 and to lack `resize`."""

    def relay():
        with listener.accept()[0] as near, socket.socket(socket.AF_UNIX) as far:
            far.connect(str(daemon.path))
            replies = msgpack.Unpacker(far.makefile("rb", buffering=0))
            for message in msgpack.Unpacker(near.makefile("rb", buffering=0)):
                far.sendall(msgpack.packb(message).replace(b"resize", b"RESIZE"))
                reply = next(replies)
                if message[2] == "hello":
                    reply[3]["version"] = "0.0.1"
                near.sendall(msgpack.packb(reply))

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        yield
        thread.join()
    path.unlink()


def test_a_method_that_an_earlier_daemon_lacks_is_unsupported(daemon):
    path = daemon.folder / "earlier.sock"
    expected = (
        "no method 'RESIZE'.*\nThe daemon is release 0.0.1, "
        f"and this library is {gpuclient.__version__}"
    )
    with earlier_release(path, daemon), gpuclient.connect(path) as gpu:
        gpu.put("x", [1])
        for missing in request.resize("x", 2), request.batch([request.resize("x", 2)]):
            with pytest.raises(gpuclient.UnsupportedError, match=expected):
                gpu.call(missing)
        assert gpu.stat("x").shape == (1,)

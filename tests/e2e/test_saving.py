"""A save is one instant of the store, of any number of vectors, and load takes it all back."""

import concurrent.futures
import itertools
import json
import os
import resource
import subprocess
import threading

import numpy as np
import pytest
from safetensors.numpy import load, load_file, save_file

from harness import User, assert_same, program, refused, sample, to_wire
from harness.hooks import Hook

N_SAVES = int(os.environ.get("GPUSTAGE_TEST_SAVES", "4"))
N_NAMES = int(os.environ.get("GPUSTAGE_TEST_NAMES", "33000"))
ONE = np.int8([1])
ALICE, BOB = User(50001, 50001), User(50002, 50002)


def put_all(client, vectors, **attributes):
    puts = [("put", {"name": name, **value, **attributes}) for name, value in vectors]
    for at in range(0, len(puts), 20_000):
        client.batch(*puts[at : at + 20_000], atomic=True)


def test_each_save_is_one_instant_beside_batches_renames_and_writes_in_place(daemon, tmp_path):
    """Each writer keeps two vectors in step that lie at the two ends of the names."""
    client, stop = daemon.connect(), threading.Event()
    others = {f"m{i:04}": np.int32([i]) for i in range(600)}
    put_all(client, [(name, to_wire(value)) for name, value in others.items()])
    for name, value in {
        "a/ids": np.int64([0]),
        "z/rows": np.zeros((1, 4), "f4"),
        "a/token0": ONE,
        "a/count": np.int64([0]),
        "z/counted": np.zeros(300_000, "i8"),
        "a/first": np.int64([0]),
        "z/second": np.int64([0]),
    }.items():
        client.put(name, value)

    def append_both(gpu, n):
        rows = {"a/ids": np.int64([n]), "z/rows": np.full((1, 4), n, "f4")}
        gpu.batch(*[("append", {"name": k, **to_wire(v)}) for k, v in rows.items()], atomic=True)

    def rename(gpu, n):
        gpu.call("mv", name=f"{'za'[n % 2]}/token{n - 1}", to=f"{'az'[n % 2]}/token{n}")

    def count_in_place(gpu, _):
        gpu.eval("a += 1; z += 1", a="a/count", z="z/counted")

    def write_in_turn(gpu, n):
        for name in ("a/first", "z/second"):
            gpu.call("write", name=name, data=np.int64(n).tobytes())

    def repeat(write):
        gpu = daemon.connect()
        for n in itertools.count(1):
            write(gpu, n)
            if stop.wait(0.0005):
                return

    instants = []
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        writers = [
            pool.submit(repeat, w) for w in (append_both, rename, count_in_place, write_in_turn)
        ]
        try:
            for i in range(N_SAVES):
                if i % 2:
                    saved = load(daemon.gpuctl("save", "-", text=False).stdout)
                else:
                    daemon.gpuctl("save", tmp_path / "all")
                    saved = load_file(tmp_path / "all")
                (token,) = [name for name in saved if "token" in name]
                ids, (count,), (first,) = saved["a/ids"], saved["a/count"], saved["a/first"]
                assert_same(ids, np.arange(len(saved["z/rows"])))
                assert (saved["z/rows"] == ids[:, None]).all()
                assert (saved["z/counted"] == count).all()
                assert first - saved["z/second"][0] in (0, 1)
                assert all(saved[name] == value for name, value in others.items())
                instants.append((len(ids), token, count, first))
        finally:
            stop.set()
    for writer in writers:
        writer.result()
    assert all(a != b for a, b in zip(instants[0], instants[-1], strict=True))


@pytest.mark.parametrize("by_name", [False, True])
def test_a_snapshot_keeps_its_vectors_and_is_no_use_of_them(daemon, client, by_name):
    values = {name: sample(1000, "f32") for name in ("gone", "replaced", "written", "idle")}
    for name, value in values.items():
        client.put(name, value)
    used = client.call("stat", name="idle", details=True)["used_us"]
    saver = daemon.connect()
    saver.call("snapshot", **{"names": list(values)} if by_name else {"prefix": ""})

    client.call("mv", name="gone", to="new")
    client.put("replaced", ONE)
    client.call("write", name="written", data=bytes(400), offset=40)
    assert [i["name"] for i in saver.call("ls", snapshot=True)["vectors"]] == sorted(values)
    for (name, value), max_inline in itertools.product(values.items(), (0, 4000)):
        assert_same(saver.fetch(saver.call("recall", name=name, max_inline=max_inline)), value)
    with refused("NOT_FOUND", "snapshot has no"):
        saver.call("recall", name="new")
    assert client.call("stat", name="idle", details=True)["used_us"] == used

    saver.call("snapshot")
    with refused("CHANGED", "no snapshot"):
        saver.call("recall", name="idle")


def test_a_snapshot_keeps_a_vector_that_is_then_mapped_and_written(start_daemon):
    daemon = start_daemon("--device-limit", "64M", backend="cpu")
    saver, mapper, value = daemon.connect(), daemon.connect(), sample(4 << 20, "f32")
    mapper.put("x", value)  # So large that it has an allocation to itself.
    saver.call("snapshot", prefix="")
    mapper.take_memory(mapper.call("map", name="x", writable=True)["allocation_bytes"])[:] = 0
    assert_same(saver.fetch(saver.call("recall", name="x")), value)


@pytest.mark.root
def test_a_snapshot_shows_only_what_its_user_may_see_and_that_user_pays(start_daemon):
    daemon = start_daemon()
    alice, bob = daemon.connect_as(ALICE, BOB)
    for name, mode in (("private", 0o600), ("shared", 0o644), ("write only", 0o622)):
        alice.put(name, sample(1 << 20, "u8"), mode=mode)
    with refused("DENIED"):
        bob.call("snapshot", names=[f"~{ALICE.uid}/private"])
    bob.call("snapshot", prefix="~")

    assert len(bob.call("ls", prefix="~", snapshot=True)["vectors"]) == 2
    for name, error in (("private", "NOT_FOUND"), ("write only", "DENIED")):
        with refused(error):
            bob.call("recall", name=f"~{ALICE.uid}/{name}")
    alice.call("purge", prefix="")
    assert {u["uid"]: u["device_bytes"] for u in bob.stats()["users"]}[ALICE.uid] == 0


def test_prepared_puts_appear_together_or_not_at_all(daemon, client):
    client.put("a", ONE)
    loader = daemon.connect()
    for count, error in ((1, "CHANGED"), (0, None), (2, None)):
        loader.call("prepare", name="a", **to_wire(np.int8(2)), mode=0o640)
        loader.call("prepare", name="b", dtype="u8", shape=[9], upload=loader.upload(bytes(9)))
        assert client.names() == ["a"] and client.get("a") == 1
        if error:
            with refused(error, "prepared 2 vectors, not 1"):
                loader.call("publish", count=count)
        else:
            loader.call("publish", count=count)
    assert [(i["name"], i["mode"]) for i in client.ls()] == [("a", 0o640), ("b", 0o600)]
    loader.call("prepare", name="left behind", **to_wire(ONE))  # The fixture checks for leaks.


def test_a_publish_that_is_cancelled_before_it_starts_leaves_nothing_prepared(client):
    client.call("prepare", name="a", **to_wire(ONE))
    requests = [client.send("wait", name="never"), client.send("publish", count=1)]
    for request in reversed(requests):
        client.send("cancel", request=request)
    for _ in requests:
        with refused("CANCELLED"):
            client.receive()
    client.receive(), client.receive()
    with refused("CHANGED", "prepared 0 vectors"):
        client.call("publish", count=1)


def test_a_refused_snapshot_leaves_the_last_one(client):
    client.put("a", ONE)
    client.call("snapshot", names=["a"])
    client.call("rm", name="a")
    with refused("INVALID", "not both"):
        client.call("snapshot", prefix="a", names=["a"])
    assert client.call("recall", name="a")["data"] == ONE.tobytes()
    client.call("snapshot")


@pytest.mark.once
@pytest.mark.timeout(60 + N_NAMES // 1000)
def test_more_vectors_than_one_file_takes_are_sharded_and_come_back(gpuctl, client, tmp_path):
    def value(i):
        return {"dtype": "i32", "shape": [], "data": i.to_bytes(4, "little")}

    put_all(client, [(f"v{i:07}", value(i)) for i in range(N_NAMES)])
    (tmp_path / "all.safetensors").write_text("an earlier save")
    gpuctl("save", tmp_path / "all.safetensors")
    client.call("purge", prefix="")

    index = json.loads((tmp_path / "all.safetensors.index.json").read_text())
    shards = sorted(set(index["weight_map"].values()))
    assert len(shards) == -(-N_NAMES // 32768) == len(os.listdir(tmp_path)) - 1
    assert shards[0].endswith(f"-00001-of-{len(shards):05}.safetensors")
    assert index["metadata"]["total_size"] == 4 * len(index["weight_map"]) == 4 * N_NAMES
    for name, tensor in load_file(tmp_path / shards[-1]).items():
        assert (index["weight_map"][name], tensor) == (shards[-1], int(name[1:]))

    # The last batch of this load is refused, after the others have been prepared.
    last = f"v{N_NAMES - 1:07}"
    spoiled = tmp_path / "spoiled.json"
    save_file({"\n": ONE}, tmp_path / "bad")
    spoiled.write_text(json.dumps({"weight_map": index["weight_map"] | {"\n": "bad"}}))
    assert "control character" in gpuctl("load", spoiled, status=1).stderr
    assert client.names() == []

    with subprocess.Popen([program("gpuctl"), "load", tmp_path / "all.safetensors"]) as loader:
        client.call("wait", name="v0000000", version=0, timeout_ms=N_NAMES + 60_000)
        client.call("stat", name=last)  # The last has come with the first.
    assert (loader.returncode, client.stats()["vectors"]) == (0, N_NAMES)
    for i in range(0, N_NAMES, 997):
        assert client.get(f"v{i:07}") == i


def test_a_save_replaces_the_last_whole_whether_either_is_sharded(gpuctl, client, tmp_path):
    index = tmp_path / "all.safetensors.index.json"
    client.put("x", ONE)
    gpuctl("save", index)
    index.chmod(0o640)
    first = set(tmp_path.iterdir())
    gpuctl("save", index)
    second = set(tmp_path.iterdir())
    assert len(second) == 2 and first & second == {index}
    assert {file.stat().st_mode & 0o777 for file in second} == {0o640}

    gpuctl("save", tmp_path / "all.safetensors")
    assert os.listdir(tmp_path) == ["all.safetensors"]


@pytest.mark.parametrize("suffix", ["", ".index.json"])
def test_a_torn_vector_is_left_out_aloud_and_its_last_copy_is_kept(start_hooked, tmp_path, suffix):
    daemon, hooks = start_hooked("--user-limit", 512, backend="cpu")
    client, path = daemon.connect(), tmp_path / f"all{suffix}"
    client.put("good", ONE)
    version = client.put("torn", np.arange(256, dtype="u1"))["version"]
    daemon.gpuctl("save", path)
    # The user is at the limit, so this write keeps no old bytes.
    with hooks.armed(Hook.FAIL_LATE), refused("DEVICE"):
        client.call("write", name="torn", data=bytes(256))

    for only in (["good", "torn"], ["--prefix", "t"]):
        assert "'torn' is torn" in daemon.gpuctl("save", path, *only, status=1).stderr
    kept = tmp_path / f"all.before-{version}{suffix}"
    assert f"not saved; the last save is kept as {kept}\n" in daemon.gpuctl("save", path).stderr
    assert daemon.gpuctl("save", path).stderr.endswith("did not finish, so it is not saved\n")

    client.call("purge", prefix="")
    daemon.gpuctl("load", path)
    assert client.names() == ["good"]
    client.call("purge", prefix="")
    daemon.gpuctl("load", kept)
    assert_same(client.get("torn"), np.arange(256, dtype="u1"))


@pytest.mark.parametrize("suffix", ["", ".index.json"])
def test_a_kept_save_makes_way_for_no_later_one(start_hooked, tmp_path, suffix):
    daemon, hooks = start_hooked("--user-limit", 768, backend="cpu")
    client, path, values = daemon.connect(), tmp_path / f"all{suffix}", sample(128, "u8")

    def tear(name):
        with hooks.armed(Hook.FAIL_LATE), refused("DEVICE"):
            client.call("write", name=name, data=bytes(128))

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))

    put_all(client, [(name, to_wire(values)) for name in ("x", "good")])
    daemon.gpuctl("save", path)
    client.put("y", values)
    version = client.call("write", name="x", data=b"0")["version"]  # It labels both saves.
    tear("x")
    daemon.gpuctl("save", path)
    tear("y")
    daemon.gpuctl("save", path, status=1, preexec_fn=fill_the_disk)
    daemon.gpuctl("save", path)
    for name, label in ("x", version), ("y", version + 1):
        client.call("purge", prefix="")
        daemon.gpuctl("load", tmp_path / f"all.before-{label}{suffix}")
        assert_same(client.get(name), values)


def test_a_save_into_a_pipe_goes_on_through_a_restart(start_daemon):
    daemon = start_daemon()
    values = {name: sample(1_500_000, "f32") for name in "abc"}
    for name, value in values.items():
        daemon.connect().put(name, value)

    command = [program("gpuctl"), "save", "-"]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE) as saver:
        start = saver.stdout.read(1 << 20)
        daemon.kill()
        saved = load(start + saver.stdout.read())
    assert saver.returncode == 0
    for name, value in values.items():
        assert_same(saved[name], value)

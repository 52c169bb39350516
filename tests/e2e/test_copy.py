"""cp between two daemons: one instant of the source, and one commit at the target."""

import ml_dtypes
import numpy as np
import pytest

from binding import gpuclient
from harness import assert_same

pytestmark = pytest.mark.once

VECTORS = {
    "p/matrix": np.float32([[1, 2, 3]]),
    "p/scalar": np.array(7, "i2"),
    "p/empty": np.zeros((0, 4), "u1"),
    "p/fp8": np.array([0.5, 2], ml_dtypes.float8_e5m2),
    "p/records": np.array([(1, 2.5)], [("id", "i8"), ("v", "f4")]),
    "p/large": np.arange(5_000_003, dtype="u4"),
}
LARGE = np.arange(16 << 20, dtype="u4")


@pytest.fixture
def pair(start_daemon):
    """Two daemons, and a connection to each."""
    source, target = start_daemon(), start_daemon("--device-limit", "256M")
    with gpuclient.connect(source.path) as here, gpuclient.connect(target.path) as there:
        yield source, target, here, there


def names(gpu):
    return [info.name for info in gpu.ls()]


def test_vectors_keep_their_names_types_and_modes(pair):
    source, target, here, there = pair
    for name, array in VECTORS.items():
        here.put(name, array, mode=0o640)
    here.put("other", [1])
    there.put("p/matrix", [0])

    source.gpuctl("cp", "--prefix", "p/", "--to", target.path)
    assert names(there) == sorted(VECTORS)
    for name, array in VECTORS.items():
        assert_same(there.get(name), array)
        assert there.stat(name).mode == 0o640

    source.gpuctl("cp", "other", "--to", target.path, "--mode", "644", "--ttl", "1h")
    assert (there.stat("other").mode, there.stat("other").ttl) == (0o644, 3600)


def test_more_vectors_than_one_batch_holds(pair):
    _, target, here, there = pair
    for i in range(2500):
        here.put(f"v/{i:04}", np.int32([i]))
    here.cp(prefix="v/", to=target.path)
    assert [there.get(name)[0] for name in names(there)] == list(range(2500))


def test_a_copy_is_one_instant_and_one_commit(pair):
    source, target, here, there = pair
    here.put("a", LARGE)
    here.put("b", LARGE)
    seen = []

    def meddle(done_bytes, total_bytes):
        if done_bytes < total_bytes:
            seen.append(names(there))
            writer.eval("a += 1; b += 1")

    with gpuclient.connect(source.path) as writer:
        here.cp(["a", "b"], to=target.path, progress=meddle)
    assert len(seen) > 1 and not any(seen)
    assert_same(there.get("a"), LARGE)
    assert_same(there.get("b"), LARGE)


def once_past(share, action):
    actions = [action]

    def progress(done_bytes, total_bytes):
        if done_bytes > share * total_bytes and actions:
            actions.pop()()

    return progress


def test_a_restart_of_the_target_leaves_it_as_it_was(pair):
    _, target, here, there = pair
    here.put("a", LARGE)
    here.put("b", LARGE)
    there.put("a", [1])

    with pytest.raises(gpuclient.Error, match="the target: "):
        here.cp(["a", "b"], to=target.path, progress=once_past(0.5, target.kill))
    assert (names(there), there.get("a").tolist()) == (["a"], [1])


def test_a_copy_outlives_a_restart_of_the_source_unless_a_write_follows(pair):
    source, target, here, there = pair
    here.put("a", LARGE)
    here.put("b", LARGE)

    def kill_and_write():
        source.kill()
        source.gpuctl("eval", "b += 1")

    with pytest.raises(gpuclient.ChangedError):
        here.cp(["a", "b"], to=target.path, progress=once_past(0.5, kill_and_write))
    assert names(there) == []

    here.cp(["a", "b"], to=target.path, progress=once_past(0.5, source.kill))
    assert_same(there.get("b"), LARGE + 1)
    assert source.stats()["restarts"] == 2


N_HUGE = (33 << 20) + 5  # Of u32: enough to be read ahead, and it ends within a piece.


def put_huge(gpu):
    gpu.eval("huge = arange(n, dtype=u32)", n=N_HUGE)


def has_huge(gpu):
    return gpu.eval("all(huge == arange(n, dtype=u32))", n=N_HUGE)


@pytest.mark.parametrize("source_limit", ["1G", "1M"])
def test_a_huge_vector_is_whole_with_or_without_pinned_memory(start_daemon, source_limit):
    source = start_daemon("--pinned-limit", source_limit)
    target = start_daemon("--pinned-limit", "3M")  # So that some pieces lie across two reads.
    with gpuclient.connect(source.path) as here, gpuclient.connect(target.path) as there:
        put_huge(here)
        here.eval("next = huge[::-1]")
        here.cp(["huge", "next"], to=target.path)
        assert has_huge(there) and there.eval("all(next == huge[::-1])")


def test_a_restart_while_a_huge_vector_is_read_ahead(pair):
    source, target, here, there = pair
    put_huge(here)

    def kill_and_write():
        source.kill()
        source.gpuctl("eval", "huge += 0")

    with pytest.raises(gpuclient.Error, match="the target: "):
        here.cp(["huge"], to=target.path, progress=once_past(0.1, target.kill))
    with pytest.raises(gpuclient.ChangedError):
        here.cp(["huge"], to=target.path, progress=once_past(0.1, kill_and_write))
    assert names(there) == []

    here.cp(["huge"], to=target.path, progress=once_past(0.1, source.kill))
    assert has_huge(there) and source.stats()["restarts"] == 2


def test_a_refusal_names_its_cause_and_changes_nothing(pair, tmp_path):
    source, target, here, there = pair
    here.put("a", [1])
    here.create("big", 300 << 20, np.uint8)

    for arguments, status, cause in [
        (["a", "big", "--to", target.path], 1, "the target: "),
        (["a", "b", "--to", target.path], 1, "'b'"),
        (["--prefix", "q", "--to", target.path], 1, "no vector to copy"),
        (["a", "--to", source.path], 1, "are one daemon"),
        (["a", "--to", tmp_path / "none.sock"], 1, "none.sock"),
        (["a"], 2, "--to"),
        (["--to", target.path], 2, "give names"),
    ]:
        assert cause in source.gpuctl("cp", *arguments, status=status).stderr
    assert names(there) == []

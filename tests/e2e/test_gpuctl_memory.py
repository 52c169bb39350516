"""Each allocation of gpuctl, and of the library under it, fails in turn."""

import itertools

import numpy as np
import pytest
from harness import BUILD, assert_same, sample

HEAP = BUILD / "lib/libfailing_heap.so"
RECORDS = sample((2, 2), [("a", "i2", 2), ("b", "u1")])

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(not HEAP.exists(), reason="a sanitizer has its own allocator"),
]


@pytest.mark.parametrize(
    "words",
    [
        "put r fortran.npy",
        "put t table.csv --columns y,x",
        "get r out.npy",
        "get t",
        "eval x+k -bx=t -bk=1",
        "ls --json",
        "save out.safetensors",
        "load index.json",
    ],
)
def test_no_failed_allocation_crashes_or_changes_the_result(daemon, client, tmp_path, words):
    def run(*arguments, **options):
        return daemon.gpuctl(*arguments, cwd=tmp_path, **options)

    def outcome(done):
        return done.stdout, {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    np.save(tmp_path / "fortran.npy", np.asfortranarray(RECORDS))
    (tmp_path / "table.csv").write_text("x,y\n1.5,2\n", "utf-16")
    (tmp_path / "index.json").write_text('{"weight_map": {"r": "shard", "t": "shard"}}')
    client.put("r", RECORDS)
    client.put("t", np.array([2, 1.5]))
    run("save", "shard")
    expected = outcome(run(*words.split()))

    for step in itertools.count(1):
        env = {**daemon.env, "LD_PRELOAD": str(HEAP), "FAILING_ALLOCATION": str(step)}
        done = run(*words.split(), env=env, status=None)
        assert done.returncode == 0 or (done.returncode, "gpuctl: " in done.stderr) == (1, True), step
        assert outcome(done)[1] == expected[1], step
        assert done.returncode or done.stdout == expected[0], step
        assert client.names() == ["r", "t"], step
        assert_same(client.get("r"), RECORDS)
        assert_same(client.get("t"), np.array([2, 1.5]))
        if "an allocation failed" not in done.stderr:
            assert step > 10
            break

"""Each allocation of gpuctl, and of the library under it, fails in turn."""

import itertools
import json
import re
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness import BUILD, assert_same, program, sample

HEAP = BUILD / "lib/libfailing_heap.so"
RECORDS = sample((2, 2), [("a", "i2", 2), ("b", "u1")])

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(not HEAP.exists(), reason="a sanitizer has its own allocator"),
]

LAST_USE = re.compile(r'"used": [\d.]+')  # The checks between two runs read the vectors.


@pytest.fixture
def run(daemon, tmp_path):
    def run(line, name="gpuctl", **env):
        command = [program(name), *line.split()]
        env = {**daemon.env, **env}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def failing_runs(run, words, name="gpuctl"):
    """Each has succeeded, or has said why not. In the last no allocation fails."""
    for step in itertools.count(1):
        done = run(words, name, LD_PRELOAD=str(HEAP), FAILING_ALLOCATION=str(step))
        assert done.returncode == 0 or (done.returncode, f"{name}: " in done.stderr) == (1, True)
        yield done
        if "an allocation failed" not in done.stderr:
            assert (done.returncode, step > 10) == (0, True)
            return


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
def test_no_failed_allocation_changes_a_result_a_file_or_a_vector(run, client, tmp_path, words):
    def files():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    np.save(tmp_path / "fortran.npy", np.asfortranarray(RECORDS))
    (tmp_path / "table.csv").write_text("x,y\n1.5,2\n", "utf-16")
    (tmp_path / "index.json").write_text('{"weight_map": {"r": "shard", "t": "shard"}}')
    client.put("r", RECORDS)
    client.put("t", np.array([2, 1.5]))
    run("save shard").check_returncode()
    (clean := run(words)).check_returncode()
    clean_files = files()

    for done in failing_runs(run, words):
        assert done.returncode or LAST_USE.sub("", done.stdout) == LAST_USE.sub("", clean.stdout)
        assert (files(), client.names()) == (clean_files, ["r", "t"])
        assert_same(client.get("r"), RECORDS)
        assert_same(client.get("t"), np.array([2, 1.5]))


# With its quotes, a name of 14 or 30 bytes ends just where jansson's buffer grows.
@pytest.mark.parametrize("length", [14, 30, 100])
def test_no_failed_allocation_changes_a_tensors_name(run, client, tmp_path, length):
    save_file({"n" * length: np.int8([7])}, tmp_path / "m")

    for done in failing_runs(run, "load m"):
        assert client.names() == ["n" * length] or (done.returncode and not client.names())


def test_the_library_notices_when_jansson_drops_a_letter(run, client, tmp_path):
    save_file({"n" * 100: np.int8([7])}, tmp_path / "m")

    for done in failing_runs(run, "m", "load_file"):
        assert client.names() == ["n" * 100] or (done.returncode and not client.names())
        assert "malformed" not in done.stderr


def test_no_failed_allocation_changes_the_statistics(run):
    def keys(done):
        stats = json.loads(done.stdout)
        return [*stats, *stats["device"], stats["device"]["uuid"], stats["device"]["name"]]

    clean = keys(run("stats --json"))
    for done in failing_runs(run, "stats --json"):
        assert done.returncode or keys(done) == clean

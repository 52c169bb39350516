"""The programs of client/examples. Each checks its own answer; these check it again."""

import contextlib
import importlib.util
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from binding import python_env
from harness import BACKEND, BUILD, ROOT, assert_same, eventually, program

pytestmark = pytest.mark.once
EXAMPLES = ROOT / "client/examples"


def cuda_example(name):
    if not (BUILD / "bin" / name).exists():
        pytest.skip("built only with the CUDA Toolkit")
    return program(name)


@contextlib.contextmanager
def running(daemon, *command, **options):
    options = {"env": python_env(daemon), "stdout": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0, text
    return text


def run(daemon, *command):
    with running(daemon, *command) as process:
        return output(process)


def test_mesh_measures_the_bunny_and_leaves_it_for_the_next_run(
    daemon, client, bunny_folder, bunny
):
    mesh = cuda_example("example_mesh")
    first = run(daemon, mesh, bunny_folder / "bunny-vertices.npy", bunny_folder / "bunny-faces.npy")
    assert first.startswith("area 0.0571288\nlargest triangle 59958\n")
    assert run(daemon, mesh) == first

    corners = bunny[0].astype(np.float64)[bunny[1]]
    sides = np.roll(corners, 1, axis=1) - corners
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
    expected = 4 * 3**0.5 * areas / (sides**2).sum(axis=(1, 2))
    np.testing.assert_allclose(client.get("mesh/quality"), expected, atol=1e-5)


def test_mesh_reads_an_obj_file_and_names_a_bad_line(daemon, tmp_path):
    mesh, path = cuda_example("example_mesh"), tmp_path / "house.obj"
    house = "# A house\r\nv 0 0 0\nv 2 0 0\nv 2 1 0\nv 0 1 0\nvn 0 0 1\nv 1 4 0\nf 1 2/1 3//1 4\n"
    path.write_text(house + "f -2 -3 -1 # roof\n")
    assert run(daemon, mesh, path).startswith("area 5\nlargest triangle 2\n")

    path.write_text(house + "f 1 2 6\n")
    done = subprocess.run([mesh, path], env=daemon.env, capture_output=True, text=True)
    assert done.returncode == 1 and "house.obj:9: a face" in done.stderr


def test_swarm_that_is_killed_goes_on_to_the_same_end(daemon, client):
    swarm = cuda_example("example_swarm")
    with running(daemon, swarm, 10**9):
        eventually(lambda: "swarm/number" in client.names() and client.get("swarm/number") >= 20)
    eventually(lambda: client.stats()["clients"] == 1)
    killed_at = client.get("swarm/number").item()
    last = killed_at + 200

    resumed = run(daemon, swarm, last)
    assert resumed.startswith(f"starting from generation {killed_at}\n")
    assert resumed.endswith("at 1.000 2.000 3.000 4.000 5.000 6.000 7.000 8.000\n")
    state = client.get("swarm/even")

    for name in client.names("swarm/"):
        client.call("rm", name=name)
    assert run(daemon, swarm, last).startswith("starting from generation 0\n")
    assert_same(client.get("swarm/even"), state)


def test_stream_is_consumed_as_it_is_produced(daemon, client):
    before = client.stats()["roads"]["pinned"]["up_bytes"]
    with running(daemon, sys.executable, EXAMPLES / "stream/consumer.py", 30) as consumer:
        eventually(lambda: client.stats()["clients"] == 2)
        run(daemon, program("example_stream"), 30)
        lines = output(consumer)
    assert re.search(r" to 3000000: mean 50\d\.\d+, .* peak 1008\n$", lines)
    starts, ends = zip(*re.findall(r"^(\d+) to (\d+):", lines, re.M), strict=True)
    assert starts == ("0", *ends[:-1])  # Each sample is either seen or counted as missed.
    assert_same(client.get("stream"), (np.arange(2_000_000, 3_000_000) % 1009).astype(np.float32))
    assert client.stats()["roads"]["pinned"]["up_bytes"] - before == 12_000_000


def test_model_is_built_on_mapped_weights_by_a_new_process(daemon, client):
    if not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    script = (sys.executable, EXAMPLES / "model/model.py")
    assert run(daemon, *script, "publish") == "published 74 tensors\n"
    assert run(daemon, *script, "run").endswith(f"the output is right, on {BACKEND}\n")
    assert client.names("model.new/") == []


def test_cluster_agrees_with_numpy_on_a_real_table(daemon):
    table = Path(os.environ.get("TZDIR", "/usr/share/zoneinfo"), "zone.tab")
    if not table.exists():
        pytest.skip("tzdata is not installed")
    n_cities = sum(not line.startswith("#") for line in table.read_text("utf-8").splitlines())
    output = run(daemon, sys.executable, EXAMPLES / "cluster/cluster.py", table)
    assert output.endswith(f"NumPy agrees on all {n_cities} cities\n")
    assert output.count("cities around") == 6 and "Europe" in output


def test_search_serves_right_answers_under_load_through_restarts(start_daemon, tmp_path):
    pytest.importorskip("gunicorn")
    daemon, folder = start_daemon(), EXAMPLES / "search"
    env = {**python_env(daemon), "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def start(*arguments, **options):
            command = running(daemon, sys.executable, *arguments, cwd=folder, env=env, **options)
            return stack.enter_context(command)

        writer = start("writer.py", 10**9)
        eventually(lambda: daemon.stats()["vectors"] == 3)
        options = ["--preload", "--workers", 4, "--bind", f"fd://{listener.fileno()}"]
        start("-m", "gunicorn", *options, "app", pass_fds=[listener.fileno()])

        def evals():
            return daemon.stats()["methods"].get("eval", {}).get("count", 0)

        def is_busy_or_over():
            return load.poll() is not None or evals() >= 30

        rows_seen, restarts_under_load = set(), 0
        while restarts_under_load < 3 or len(rows_seen) < 2:
            load = start("check.py", url, 300)
            while restarts_under_load < 3 and eventually(is_busy_or_over) and load.poll() is None:
                daemon.kill()
                restarts_under_load += load.poll() is None
            summary = re.fullmatch(r"300 right answers, from (\d+) to (\d+) rows\n", output(load))
            rows_seen.update(summary.groups())
        assert writer.poll() is None

    client = daemon.connect()
    ids, n_rows = client.eval("i, len(m)", i="search/ids", m="search/matrix")
    assert len(ids) == len(set(ids.tolist())) == n_rows

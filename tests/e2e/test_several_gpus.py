"""Several daemons in one folder: choosing one by its GPU, and watching them all."""

import contextlib
import json
import os
import pickle
import re
import shutil
import signal
import socket
import subprocess

import numpy as np
import pytest

from harness import BUILD, eventually, program, tool
from harness.daemon import private_folder
from harness.hooks import Hooks

UUIDS = {
    0: "GPU-aa11aa11-0000-4000-8000-000000000000",
    2: "GPU-aa22aa22-0000-4000-8000-000000000002",
    10: "GPU-bb33bb33-0000-4000-8000-00000000000a",
}


@pytest.fixture
def folder():
    path = private_folder()
    yield path
    shutil.rmtree(path)


@pytest.fixture
def daemons(folder, start_daemon, tmp_path):
    """By number. Each is on the cpu backend with a card's UUID, and has its number in `n`."""
    started = {}
    for n, uuid in UUIDS.items():
        started[n] = start_daemon(
            *("--device-limit", "64M", "--pinned-limit", "1M"),
            env={"GPUSTAGE_HOOKS": str(Hooks(tmp_path / str(n)).path), "GPUSTAGE_HOOKS_UUID": uuid},
            executable=program("gpustaged-hooked"),
            backend="cpu",
            path=folder / f"{n}.sock",
        )
        with started[n].connect() as client:
            client.put("n", np.int32(n))
    return started


@pytest.fixture
def gpuctl(daemons):
    """Its default socket is that of GPU 0. Keywords in capitals go to its environment."""
    usual = {key: value for key, value in daemons[0].env.items() if key != "CUDA_VISIBLE_DEVICES"}

    def run(*arguments, status=0, **env):
        return daemons[0].gpuctl(*arguments, status=status, env=usual | env)

    return run


@contextlib.contextmanager
def frozen(daemon):
    pid = daemon.pid
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def leave_stale_socket(path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))


# Choosing


def test_a_gpu_is_named_by_its_number_or_any_spelling_of_its_uuid(gpuctl):
    spellings = {"2": 2, "010": 10, UUIDS[2]: 2, UUIDS[10].upper(): 10, UUIDS[10][4:]: 10}
    spellings |= {"GPU-aa2": 2, "GPU-b": 10, "MIG" + UUIDS[2][3:]: 2}
    for gpu, n in spellings.items():
        assert gpuctl("get", "n", "--gpu", gpu).stdout == f"{n}\n", gpu
        assert gpuctl("get", "n", GPUSTAGE_GPU=gpu).stdout == f"{n}\n", gpu


def test_the_default_stays_and_what_is_given_outright_wins(gpuctl, daemons):
    assert gpuctl("get", "n", CUDA_VISIBLE_DEVICES=UUIDS[2], GPUSTAGE_GPU="").stdout == "0\n"
    assert gpuctl("get", "n", "--gpu", "10", GPUSTAGE_GPU="2").stdout == "10\n"
    assert gpuctl("get", "n", "--socket", daemons[10].path, GPUSTAGE_GPU="2").stdout == "10\n"
    elsewhere = {"GPUSTAGE_SOCKET": "/dev/null/0.sock"}
    assert gpuctl("get", "n", "--socket", daemons[0].path, "--gpu=2", **elsewhere).stdout == "2\n"

    gpuctl("mv", "n", "two", "--gpu", "2")
    gpuctl("cp", "two", "--gpu", "2", "--to", daemons[10].path)
    assert gpuctl("complete", "--", "get", "--gpu", "10", "").stdout == "n\ntwo\n"


def test_a_gpu_that_cannot_be_found_is_an_error_and_never_the_default(gpuctl, folder):
    leave_stale_socket(folder / "1.sock")
    for gpu, words in {
        "3": f"cannot connect to '{folder}/3.sock'",
        "GPU-aa": f"'GPU-aa' fits the GPUs of both '{folder}/0.sock' and '{folder}/2.sock'",
        "GPU-c": f"in '{folder}/' says that it has GPU-c; cannot connect to '{folder}/1.sock'",
        **dict.fromkeys(["", "-1", "1,2", "cuda:1", "GPU-", "../2", "9" * 30], "names no GPU"),
    }.items():
        assert words in gpuctl("get", "n", f"--gpu={gpu}", status=1).stderr, gpu
    assert "says that it has" in gpuctl("doctor", "--gpu", "GPU-c", status=1).stdout


def test_the_visible_gpu_is_the_one_that_the_driver_shows_the_job(gpuctl, tmp_path):
    """As under Slurm, whose job has the machine's GPU 10, and sees it as its GPU 0."""
    (tmp_path / "libnvidia-ml.so.1").symlink_to(BUILD / "lib/libfake_nvidia.so")
    job = {"LD_LIBRARY_PATH": str(tmp_path), "UUID": UUIDS[10], "GPUSTAGE_GPU": "visible"}

    assert gpuctl("get", "n", **job).stdout == "10\n"
    for visible, n in {"0": 10, " 0, 1": 10, f"{UUIDS[2]},{UUIDS[0]}": 2}.items():
        assert gpuctl("get", "n", CUDA_VISIBLE_DEVICES=visible, **job).stdout == f"{n}\n"
    for visible, words in {
        "1": "shows this process no GPU 1",
        **dict.fromkeys(["", "-1", "NoDevFiles"], "$CUDA_VISIBLE_DEVICES names no GPU"),
    }.items():
        assert words in gpuctl("get", "n", status=1, CUDA_VISIBLE_DEVICES=visible, **job).stderr


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a driver")
def test_with_no_driver_a_visible_number_is_the_machines(gpuctl):
    assert gpuctl("get", "n", "--gpu", "visible", CUDA_VISIBLE_DEVICES="2,0").stdout == "2\n"


@pytest.mark.gpu
def test_the_real_card_is_found_as_the_visible_one_and_by_its_uuid(folder, start_daemon):
    daemon = start_daemon(path=folder / "5.sock")
    uuid = daemon.stats()["device"]["uuid"]
    env = {**daemon.env, "GPUSTAGE_SOCKET": str(folder / "0.sock")}
    for gpu in (uuid, "visible"):
        stats = json.loads(daemon.gpuctl("stats", "--json", "--gpu", gpu, env=env).stdout)
        assert stats["pid"] == daemon.pid


def test_a_daemon_that_hangs_keeps_no_one_from_another(gpuctl, daemons):
    with frozen(daemons[0]):
        for gpu in (UUIDS[10], "GPU-b"):
            assert gpuctl("get", "n", "--gpu", gpu).stdout == "10\n"
        assert daemons[0].log.count("serving") == 1, "it waited for the watchdog"
        failure = gpuctl("get", "n", "--gpu", UUIDS[0], "--timeout", "0.5", status=1).stderr
    assert f"'{daemons[0].path}' does not answer" in failure


def test_python_chooses_too_and_its_pickle_keeps_the_choice(daemons, monkeypatch):
    from binding import gpuclient

    monkeypatch.setenv("GPUSTAGE_SOCKET", str(daemons[0].path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", UUIDS[10])
    with gpuclient.connect(gpu=2) as gpu, gpuclient.connect(gpu="visible") as visible:
        assert (gpu.get("n"), gpu.path) == (2, str(daemons[2].path))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", UUIDS[0])
        with pickle.loads(pickle.dumps(visible)) as copy:
            assert copy.get("n") == 10
    with pytest.raises(gpuclient.InvalidError, match="'cuda:1' names no GPU"):
        gpuclient.connect(gpu="cuda:1")


# Watching


@pytest.fixture
def untidy(folder, daemons):
    """The folder also has a stale socket, a second name for a live one, and other things."""
    leave_stale_socket(folder / "1.sock")
    leave_stale_socket(folder / "other.ctl")
    (folder / "default.sock").symlink_to("0.sock")
    (folder / "3.sock").touch()
    daemons[2].connect().put("x", np.zeros(1 << 20, "u1"))


def test_stats_has_a_line_for_each_daemon_and_the_sums(gpuctl, untidy):
    screen = gpuctl("stats", "--all").stdout
    lines = [" ".join(line.split()) for line in screen.splitlines()]

    assert max(map(len, screen.splitlines())) <= 80
    assert [line.split()[0] for line in lines[1:5]] == ["0.sock", "1.sock", "2.sock", "10.sock"]
    assert lines[2] == "1.sock NO ANSWER"
    assert re.fullmatch(r"2.sock host memory ok 1.0 MiB 64.0 MiB 2 \d", lines[3])
    assert re.fullmatch(r"\(all\) 1.0 MiB 192.0 MiB 4 \d", lines[5])
    assert lines[6].startswith("PROBLEM 1.sock: cannot connect")
    assert re.fullmatch(r"\S+ 1.0 MiB 0 B 0 B 4 \d", lines[-1]) and lines[-2].startswith("USER")


def test_json_is_an_array_with_each_socket(gpuctl, untidy, folder):
    found = json.loads(gpuctl("stats", "--all", "--json").stdout)
    assert [item["socket"] for item in found] == [f"{folder}/{n}.sock" for n in (0, 1, 2, 10)]
    assert "is gpustaged running" in found.pop(1)["error"]
    assert [item["device"]["uuid"] for item in found] == list(UUIDS.values())


def test_metrics_keep_each_family_together_and_each_sample_apart(gpuctl, untidy, folder):
    lines = gpuctl("stats", "--all", "--prometheus").stdout.splitlines()
    families = [line.split()[2] for line in lines if line.startswith("# TYPE")]
    samples = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]

    assert len(set(families)) == len(families) and len(dict(samples)) == len(samples)
    for line in lines:
        if line.startswith("#"):
            family = line.split()[2]
        assert line.startswith(("#", family))
    assert [value for name, value in samples if name.startswith("gpustage_up{")] == list("1011")
    assert dict(samples)[f'gpustage_vectors{{uuid="{UUIDS[2]}",socket="{folder}/2.sock"}}'] == "2"


def test_promtool_accepts_the_metrics_of_all(gpuctl, untidy):
    metrics = gpuctl("stats", "--all", "--prometheus").stdout
    subprocess.run([tool("promtool"), "check", "metrics"], input=metrics, text=True, check=True)


def test_all_fails_only_if_no_daemon_answers(gpuctl, daemons, folder):
    with frozen(daemons[2]):
        screen = gpuctl("stats", "--all", "--timeout", "1").stdout
    assert "did not answer in time" in " ".join(screen.split())

    lonely = folder / "lonely" / "0.sock"
    assert "No such file" in gpuctl("stats", "--all", "--socket", lonely, status=1).stderr
    lonely.parent.mkdir()
    assert "has no daemon's socket" in gpuctl("top", "--all", "--socket", lonely, status=1).stderr
    leave_stale_socket(lonely)
    assert "cannot connect" in gpuctl("stats", "--all", "--socket", lonely, status=1).stderr
    assert "either --all or --gpu" in gpuctl("stats", "--all", "--gpu", "2", status=2).stderr


def test_top_shows_every_daemons_clients_and_follows_the_folder(
    daemons, folder, start_daemon, tmp_path
):
    command = [program("gpuctl"), "top", "--all", "--interval", "0.05"]
    screens, client = tmp_path / "screens", daemons[10].connect()

    def shows(pattern):
        client.put("x", np.zeros(1 << 20, "u1"))
        return re.search(pattern, screens.read_text(), re.M)

    with screens.open("w") as out, subprocess.Popen(command, stdout=out, env=daemons[0].env) as top:
        try:
            eventually(lambda: shows(r"^10.sock +ok +\S+ MiB +64.0 MiB +[\d.]+ [kMG]B/s"))
            eventually(lambda: shows(rf" {os.getpid()} .* [\d.]+ [kMG]B/s .* 10.sock "))
            start_daemon(backend="cpu", path=folder / "5.sock")
            daemons[2].stop()
            eventually(lambda: shows(r"^0.sock +ok.*\n5.sock +ok.*\n10.sock +ok"))
        finally:
            top.terminate()
    assert max(map(len, screens.read_text().splitlines())) <= 80

"""`pip install` into a fresh environment outside the checkout. It needs a package index."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, tool

pytestmark = pytest.mark.once
MAIN_JOB = """
import gpuclient, numpy as np, sys
assert gpuclient._native.LIBRARY_PATH.startswith(sys.prefix) and gpuclient.aio.connect
v = np.arange(3_000_000, dtype="f8").reshape(-1, 3) % 7
with gpuclient.connect() as gpu:
    gpu.put("v", v)
    assert gpu.eval("w = v * 2 + 1; sum(v * v)") == (v * v).sum()
    assert np.array_equal(gpu.get("w"), v * 2 + 1)
"""


def test_a_wheel_that_is_built_from_git_is_manylinux_and_installs(daemon, tmp_path):
    git = tool("git")
    pytest.importorskip("auditwheel")
    if subprocess.run([tool("pkg-config"), "--exists", "jansson"]).returncode:
        pytest.skip("the library's dependencies are not installed")
    env = {k: v for k, v in daemon.env.items() if k not in ("GPUCLIENT_LIBRARY", "PYTHONPATH")}
    if shutil.which("ccache"):
        env.update(CMAKE_C_COMPILER_LAUNCHER="ccache", CCACHE_BASEDIR=str(tmp_path))
    env["TMPDIR"] = str(tmp_path)

    def run(*command, check=True):
        return subprocess.run(command, cwd=tmp_path, env=env, check=check).returncode

    # A repository of the files as they are now, committed or not.
    source, wheels = tmp_path / "source", tmp_path / "wheels"
    junk = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    for part in ("client", "include"):
        shutil.copytree(ROOT / part, source / part, ignore=junk)
    shutil.copy(ROOT / "CMakeLists.txt", source)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "The client"]):
        run(git, "-C", source, *command)

    run(sys.executable, "-m", "venv", "venv")
    python = tmp_path / "venv/bin/python"
    pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if run(*pip, "--retries", "0", "install", "--no-compile", "numpy", check=False):
        pytest.skip("no package index answers")

    run(*pip, "wheel", "--no-deps", "-w", wheels, f"git+file://{source}#subdirectory=client/python")
    (built,) = wheels.glob("gpuclient-*-cp311-abi3-linux_*.whl")
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"  # For patchelf.
    run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", wheels, built)
    (wheel,) = wheels.glob("gpuclient-*-cp311-abi3-manylinux*.whl")
    run(*pip, "install", wheel)
    run(python, "-c", MAIN_JOB)

"""What the cuda backend generates for the tests of eval compiles. NVRTC needs no GPU for that."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, IS_BUILT_HERE, program

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(
        not (BUILD / "bin/compile_kernels").exists(), reason="the build has no CUDA Toolkit"
    ),
]

OLDEST_CARD = 75


def record_sources(folder):
    """Run the tests of eval on a cpu daemon that writes down each step's CUDA source."""
    (folder / "bin").mkdir()
    (folder / "bin/gpustaged").symlink_to(program("gpustaged-recording"))
    for name in ("gpuctl", "gpustaged-hooked"):
        (folder / "bin" / name).symlink_to(program(name))
    env = {name: value for name, value in os.environ.items() if "GPUSTAGE_TEST" not in name}
    env |= {"GPUSTAGE_BUILD": str(folder), "GPUSTAGE_TEST_SOURCES": str(folder)}
    tests = sorted(Path(__file__).parent.glob("test_eval*.py"))
    subprocess.run([sys.executable, "-m", "pytest", "-qx", *tests], env=env, check=True)
    return sorted(folder.glob("*.cu"))


def statements(path):
    """Its lines, with each node's type for its name, and without the numbers of parameters."""
    source = path.read_text()
    types = {name: type_ for type_, name in re.findall(r"const (\w+) (n\d+) =", source)}
    source = re.sub(r"\bn\d+\b", lambda name: types[name[0]], source)
    return set(re.sub(r"\b[go]?\d+\b", "", source).splitlines())


def covering(paths):
    """Few of the sources, that have between them every statement of them all."""
    missing = {path: statements(path) for path in paths}
    chosen = []
    while missing:
        chosen.append(max(missing, key=lambda path: len(missing[path])))
        covered = missing[chosen[-1]]
        missing = {path: rest for path, lines in missing.items() if (rest := lines - covered)}
    return chosen


def compile_all(architecture, paths):
    assert len(paths) > 50
    command = [program("compile_kernels"), str(architecture), *paths]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@pytest.mark.timeout(1200)
def test_every_statement_compiles_with_every_type_that_it_takes(tmp_path):
    # The source is the same for every card, and the oldest has the fewest instructions.
    compile_all(OLDEST_CARD, covering(record_sources(tmp_path)))


@pytest.mark.large
@pytest.mark.timeout(3600)
def test_every_kernel_compiles_for_the_oldest_card(tmp_path):
    compile_all(OLDEST_CARD, record_sources(tmp_path))


def compile_one(folder, architecture, *launcher, env=None):
    source = folder / "halve.cu"
    source.write_text('extern "C" __global__ void halve(float *x) { *x /= 2; }')
    command = [*launcher, program("compile_kernels"), str(architecture), source]
    return subprocess.run(command, capture_output=True, env=env)


def test_a_card_that_nvrtc_knows_gets_machine_code(tmp_path):
    assert compile_one(tmp_path, 80).stdout.startswith(b"\x7fELF")


@pytest.mark.parametrize(("card", "target"), [(85, rb"80"), (990, rb"1[2-9]\d")])
def test_any_other_gets_ptx_for_the_newest_known_card_before_it(tmp_path, card, target):
    ptx = compile_one(tmp_path, card).stdout
    assert re.search(rb"^\.target sm_%b$" % target, ptx, re.M)
    assert b".entry halve" in ptx
    assert ptx.endswith(b"\0")


def test_a_card_older_than_all_that_nvrtc_knows_is_named(tmp_path):
    assert b"compute capability 7.0 is too old" in compile_one(tmp_path, 70).stderr


def test_nvrtc_compiles_where_the_loader_is_not_told_of_the_toolkit(tmp_path):
    if not IS_BUILT_HERE:
        pytest.skip("the programs were built elsewhere, with another toolkit's folder")
    loader = re.search(rb"/[\w/]*ld-linux[\w.-]*", program("compile_kernels").read_bytes())[0]
    compiled = compile_one(tmp_path, 80, loader, "--inhibit-cache", env={})
    assert compiled.stdout.startswith(b"\x7fELF"), compiled.stderr

"""What the cuda backend generates for the tests of eval compiles. NVRTC needs no GPU for that."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, program

pytestmark = pytest.mark.once


def record_sources(folder):
    """Run the tests of eval on a cpu daemon that writes down each step's CUDA source."""
    if not (BUILD / "bin/gpustaged-recording").exists():
        pytest.skip("the build has no CUDA Toolkit")
    (folder / "bin").mkdir()
    (folder / "bin/gpustaged").symlink_to(program("gpustaged-recording"))
    (folder / "bin/gpuctl").symlink_to(program("gpuctl"))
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
    return set(re.sub(r"\bo?\d+\b", "", source).splitlines())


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
    subprocess.run([program("compile_kernels"), str(architecture), *paths], check=True)


def test_every_statement_compiles_with_every_type_that_it_takes(tmp_path):
    compile_all(90, covering(record_sources(tmp_path)))


@pytest.mark.large
@pytest.mark.timeout(3600)
def test_every_kernel_compiles_for_the_oldest_card(tmp_path):
    compile_all(75, record_sources(tmp_path))

"""Each release's own end-to-end suite, with some of its programs replaced by today's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import settings
from releases import PARTS, mix

pytestmark = pytest.mark.timeout(1500)

GPUCTL = ["test_gpuctl.py", "test_gpuctl_operator.py", "test_files_safetensors.py"]
LIBRARY = ["test_library.py", "test_python.py", "test_mapping.py", "test_examples.py"]

# The parts that are today's, and the files of the suite that the mix could upset.
MIXES = {
    "all_of_today": (list(PARTS), ["test_*.py"]),
    "released_clients_and_todays_daemon": (["daemon"], GPUCTL + LIBRARY),
    "released_python_and_todays_library": (
        ["daemon", "library"],
        ["test_python.py", "test_files_api.py"],
    ),
    "todays_clients_and_the_released_daemon": (["gpuctl", "library", "python"], GPUCTL + LIBRARY),
}


@pytest.mark.parametrize("name", MIXES)
def test_the_releases_suite_passes(version, release, tmp_path, capfd, name):
    todays_parts, patterns = MIXES[name]
    mixed = mix(release, todays_parts, tmp_path)
    suite = mixed.source / "tests/e2e"
    files = sorted(path.name for pattern in patterns for path in suite.glob(pattern))

    # Only the plugin goes on the path, where the suite has a conftest.py of its own.
    (suite / "exceptions.py").symlink_to(Path(__file__).with_name("exceptions.py"))
    command = [sys.executable, "-m", "pytest", "--quiet", "-rfEx", "-p", "exceptions"]
    command += [f"--release={version}", *(f"--todays={part}" for part in todays_parts)]
    command += [f"--numprocesses={min(os.cpu_count(), 8)}", "--dist=worksteal", *files]
    env = {
        **os.environ,
        "GPUSTAGE_BUILD": str(mixed.build),
        "GPUSTAGE_TEST_BACKEND": "cpu",
        "GPUSTAGE_TEST_DATA": str(settings.DATA),
    }
    with capfd.disabled():
        print(f"\nThe suite of {version}, with today's {', '.join(todays_parts)}", flush=True)
        assert subprocess.run(command, cwd=suite, env=env).returncode == 0

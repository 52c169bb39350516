"""What is under test, as the environment says.

GPUSTAGE_BUILD          the build folder (build)
GPUSTAGE_TEST_BACKEND   cpu or cuda (cpu)
GPUSTAGE_TEST_WRAPPER   a command to run each daemon under, such as compute-sanitizer
GPUSTAGE_TEST_LARGE     1 to run the tests marked `large`
GPUSTAGE_TEST_CTRL_CS   how many times to interrupt the Python package (400)
GPUSTAGE_TEST_RINGS     1 to put the harness's client on rings in every test, marked or not
GPUSTAGE_TEST_SAVES     how many saves to make beside writers (4)
GPUSTAGE_TEST_NAMES     how many vectors to shard (33,000), and to expire (10,000)
GPUSTAGE_TEST_DATA      the folder with the bunny (../shared/data)

A file of random tests names, at its top, the variables that make it run for longer.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("GPUSTAGE_BUILD", ROOT / "build")).resolve()
BACKEND = os.environ.get("GPUSTAGE_TEST_BACKEND", "cpu")
WRAPPER = shlex.split(os.environ.get("GPUSTAGE_TEST_WRAPPER", ""))
LARGE = os.environ.get("GPUSTAGE_TEST_LARGE") == "1"
CTRL_CS = int(os.environ.get("GPUSTAGE_TEST_CTRL_CS", 400))
RINGS = os.environ.get("GPUSTAGE_TEST_RINGS") == "1"
DATA = Path(os.environ.get("GPUSTAGE_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()


def _cmake_setting(name):
    cache = BUILD / "CMakeCache.txt"
    found = cache.exists() and re.search(rf"^{name}:\w+=(.*)$", cache.read_text(), re.M)
    return found[1] if found else ""


SANITIZE = _cmake_setting("GPUSTAGE_SANITIZE")  # As -fsanitize took them; empty for a plain build.
IS_BUILT_HERE = _cmake_setting("CMAKE_CACHEFILE_DIR") == str(BUILD)


def program(name):
    """The path of one of the project's programs, which must have been built."""
    path = BUILD / "bin" / name
    assert path.exists(), f"{path} is not built; run scripts/build, or set GPUSTAGE_BUILD"
    return path


def tool(name):
    """The path of a program from outside the project. Skips the test if there is none."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")

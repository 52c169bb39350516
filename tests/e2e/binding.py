"""Imports the Python package from the checkout, with the library under test, or skips."""

import os
import sys

import pytest

from harness import BUILD, ROOT, SANITIZE

if SANITIZE:
    pytest.skip("Python cannot load a library built with a sanitizer", allow_module_level=True)

PACKAGE = ROOT / "client/python"
os.environ["GPUCLIENT_LIBRARY"] = str(BUILD / "lib/libgpuclient.so.1")
sys.path.insert(0, str(PACKAGE))

import gpuclient  # noqa: E402, F401


def python_env(daemon):
    """For a Python process that is to use the package and this daemon."""
    paths = [str(PACKAGE), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**daemon.env, "PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}

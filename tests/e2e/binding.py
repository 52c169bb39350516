"""Imports the Python package from the checkout, with the library under test, or skips."""

import contextlib
import os
import signal
import sys
import threading

import pytest

from harness import BUILD, ROOT, SANITIZE, eventually

if SANITIZE:
    pytest.skip("Python cannot load a library built with a sanitizer", allow_module_level=True)

PACKAGE = ROOT / "client/python"
LIBRARY = os.environ["GPUCLIENT_LIBRARY"] = str(BUILD / "lib/libgpuclient.so.1")
sys.path.insert(0, str(PACKAGE))

import gpuclient  # noqa: E402, F401


def python_env(daemon):
    """For a Python process that is to use the package and this daemon."""
    paths = [str(PACKAGE), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**daemon.env, "PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}


@contextlib.contextmanager
def ctrl_c_once(condition):
    """Sends the main thread SIGINT once the condition holds. The block must end by that."""

    def interrupt():
        eventually(condition)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            thread.start()
            yield
    finally:
        thread.join()
        signal.signal(signal.SIGINT, before)

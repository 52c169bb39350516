"""Finds the compiled module for a package that is used from a checkout, and gives it this place.

In a wheel the module lies beside this file, and Python takes it first.
"""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

_places = [str((Path(__file__).resolve().parent / "../../../build/lib").resolve())]
if _folder := os.path.dirname(os.environ.get("GPUCLIENT_LIBRARY", "")):
    _places.insert(0, _folder)

_spec = importlib.machinery.PathFinder.find_spec(__name__, _places)
if not _spec or not isinstance(_spec.loader, importlib.machinery.ExtensionFileLoader):
    raise ImportError(
        f"gpuclient's compiled module is not in {' or '.join(_places)}; "
        "run scripts/build, or install the package with pip"
    )
sys.modules[__name__] = importlib.util.module_from_spec(_spec)

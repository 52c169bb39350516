"""Builds libgpuclient from the checkout around this folder, and puts it in the wheel."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parents[2]
OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGPUSTAGE_DAEMON=OFF",
    "-DGPUSTAGE_INSTALL=OFF",
    "-DGPUSTAGE_STATIC_DEPS=ON",
    "-DGPUSTAGE_TESTS=OFF",
]
NEEDS = "cmake, pkg-config, a C compiler, libmsgpack-dev and libjansson-dev"


def project_version() -> str:
    found = re.search(r"project\(gpustage VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert found
    return found[1]


class BuildWithLibrary(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        if self.editable_mode:  # The package then finds the checkout's own build.
            return
        with tempfile.TemporaryDirectory(dir=Path(self.build_lib).parent) as build:
            jobs = f"-j{os.cpu_count() or 1}"
            try:
                subprocess.run(["cmake", "-S", ROOT, "-B", build, *OPTIONS], check=True)
                subprocess.run(["cmake", "--build", build, "-t", "gpuclient", jobs], check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                raise SystemExit(f"cannot build libgpuclient, which needs {NEEDS}") from error
            shutil.copy(Path(build, "lib/libgpuclient.so.1"), Path(self.build_lib, "gpuclient"))


class WheelForAnyPython(bdist_wheel):  # type: ignore[misc]
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class NativeDistribution(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


setup(
    version=project_version(),
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForAnyPython},
)

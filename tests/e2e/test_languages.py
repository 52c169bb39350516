"""C++ and Fortran programs, the manual's among them, built against the installed tree."""

import re
import subprocess

import numpy as np
import pytest

from binding import gpuclient
from harness import BUILD, ROOT, assert_same, tool
from test_install import build, run  # noqa: F401

pytestmark = pytest.mark.once

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


@pytest.fixture(scope="module")
def ask(build, tmp_path_factory):  # noqa: F811
    """Asks pkg-config about the installed library."""
    if not re.search(r"^GPUSTAGE_SANITIZE:\w+=$", (build / "CMakeCache.txt").read_text(), re.M):
        pytest.skip("a sanitized library needs its runtime")
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", build, "--prefix", "/usr", DESTDIR=str(prefix))
    folder = str(next(prefix.rglob("gpuclient.pc")).parent)
    return lambda *words: run("pkg-config", *words, "gpuclient", PKG_CONFIG_PATH=folder).split()


@pytest.fixture
def compiled(ask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", *ask("--variable=libdir"))

    def compiled(*command):
        run(*command, "-o", "main", *ask("--cflags", "--libs"))
        return tmp_path / "main"

    return compiled


def from_manual(page, language, path):
    """Writes the page's program, and gives what its comments say that it prints."""
    (source,) = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    path.write_text(source)
    return "".join(re.findall(r"Prints: (.*\n)", source))


@pytest.mark.parametrize(("compiler", "standard"), [("g++", 17), ("clang++", 17), ("g++", 20)])
def test_the_cpp_page_builds_with_no_warning(daemon, compiled, tmp_path, compiler, standard):
    printed = from_manual("cpp.md", "cpp", tmp_path / "main.cpp")
    assert run(compiled(compiler, f"-std=c++{standard}", *STRICT, "main.cpp")) == printed


def test_every_template_is_clean_under_clang(ask):
    cases = ROOT / "tests/library/cases.cpp"
    assert run("clang++", "-std=c++17", *STRICT, "-fsyntax-only", *ask("--cflags"), cases) == ""


def test_the_thrust_example_builds_with_nvcc(daemon, compiled, tmp_path):
    cache = (BUILD / "CMakeCache.txt").read_text()
    if not (nvcc := re.search(r"^CUDAToolkit_NVCC_EXECUTABLE:\w+=(/.*)", cache, re.M)):
        pytest.skip("there is no CUDA Toolkit")
    printed = from_manual("cpp.md", "cuda", tmp_path / "main.cu")
    assert run(compiled(nvcc[1], "-std=c++17", "--Werror=all-warnings", "main.cu")) == printed


@pytest.fixture
def gfortran(ask, compiled):
    module = ask("--variable=includedir")[0] + "/gpuclient.f90"
    return lambda source: compiled("gfortran", "-std=f2018", "-O2", *STRICT, module, source)


def test_the_fortran_page_streams_a_field_to_python(daemon, gfortran, tmp_path):
    printed = from_manual("fortran.md", "fortran", tmp_path / "main.f90")
    main = gfortran("main.f90")
    k, j, i = np.mgrid[1:3, 1:4, 1:5]

    with gpuclient.connect() as gpu, subprocess.Popen([main], stdout=subprocess.PIPE) as producer:
        version, last_step = 0, 0
        while last_step < 10:
            version = gpu.wait("run/field", version, timeout=30).version
            steps = gpu.get("run/field")
            last_step = int(steps[-1, 0, 0, 0]) // 1000
            numbers = range(max(1, last_step - 3), last_step + 1)
            assert_same(steps, np.float32([1000 * n + 100 * k + 10 * j + i for n in numbers]))
        assert producer.communicate()[0].decode() == printed


def test_fortrans_kinds_shapes_and_errors(daemon, client, gfortran):
    main = gfortran(ROOT / "tests/library/cases.f90")
    done = subprocess.run([tool(str(main))], capture_output=True, text=True)
    assert done.returncode and re.match("ERROR STOP gpuclient: .*the last", done.stderr)

    assert_same(client.get("m"), np.int32([[2, 4, 6], [8, 10, 12]]))
    assert_same(client.get("section"), np.int32([[1, 3], [4, 6]]))
    assert_same(client.get("none"), np.float32([]))
    assert_same(client.get("bool"), np.array([True, False]))
    assert_same(client.get("i8"), np.int8([-1, 2]))
    assert_same(client.get("i16"), np.int16(-3))
    assert_same(client.get("i64"), np.int64([2**63 - 1]))

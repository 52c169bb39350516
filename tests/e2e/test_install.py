"""The package and the installed tree, in scratch folders, and programs that build against them."""

import os
import shutil
import subprocess

import pytest

from harness import BUILD, IS_BUILT_HERE, ROOT, tool

pytestmark = pytest.mark.once

PROGRAM = """
#include <gpuclient_files.h>
#include <stdio.h>

int main(void)
{
    gpuc_conn *conn;
    gpuc_result *result = NULL;
    float x[] = { 1, 2, 3 };
    int failed = gpuc_connect(NULL, &conn) || gpuc_put(conn, "x", &GPUC_TYPE(GPUC_F32, 3), x) ||
                 gpuc_eval(conn, "sum(x * x)", NULL, 0, &result) ||
                 gpuc_file_write(conn, result->values[0], &GPUC_FILE(.fd = 1));

    if (failed)
        puts(gpuc_message(conn));
    gpuc_result_free(result);
    gpuc_close(conn);
    return failed;
}
"""


def run(name, *arguments, **env):
    command = [tool(str(name)), *map(str, arguments)]
    done = subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def build():
    if not IS_BUILT_HERE:
        pytest.skip("the programs were built elsewhere")
    return BUILD


@pytest.fixture(scope="module")
def package(build, tmp_path_factory):
    tool("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("package")
    options = ["-D", "CPACK_DEBIAN_COMPRESSION_TYPE=gzip"]
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", folder, *options)
    return next(folder.glob("gpustage_*.deb"))


def dpkg(root, *arguments):
    """The scratch root has no other package, so what this one depends on is the machine's."""
    (root / "var/lib/dpkg").mkdir(parents=True, exist_ok=True)
    forced = "--force-not-root", "--force-depends", "--force-script-chrootless"
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    return run("dpkg", f"--root={root}", f"--log={root}/log", *forced, *arguments, PATH=path)


@pytest.fixture(scope="module")
def usr(package, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    if os.geteuid() == 0:
        dpkg(root, "--install", package)
    else:  # The package's script makes a user, which only root may.
        run("dpkg-deb", "--extract", package, root)
    return root / "usr"


@pytest.fixture
def project(tmp_path):
    """Builds a CMake project that gets the library by `lines`, and gives its program."""
    (tmp_path / "main.c").write_text(PROGRAM)

    def project(lines, *options, **env):
        (tmp_path / "CMakeLists.txt").write_text(
            f"""cmake_minimum_required(VERSION 3.22)
            project(user C)
            {lines}
            add_executable(main main.c)
            target_link_libraries(main PRIVATE gpuclient::gpuclient)"""
        )
        run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options, **env)
        run("cmake", "--build", tmp_path / "build", "--parallel", 2)
        return tmp_path / "build/main"

    return project


def test_the_installed_package_runs_the_main_job(usr, start_daemon, tmp_path):
    daemon = start_daemon(executable=usr / "bin/gpustaged")
    (tmp_path / "v.txt").write_text("1.5 2\n3 4\n")

    def gpuctl(*arguments):
        return run(usr / "bin/gpuctl", "--socket", daemon.path, *arguments)

    gpuctl("put", "v", tmp_path / "v.txt")
    assert gpuctl("eval", "w = v * 2 + 1; sum(v * v)") == "31.25\n"
    assert gpuctl("get", "w") == "4 5\n7 9\n"


def test_the_package_has_units_pages_and_completion(package, usr):
    for kind in ("system", "user"):
        for unit in (ROOT / "systemd" / kind).iterdir():
            assert (usr / "lib/systemd" / kind / unit.name).read_text() == unit.read_text()
    assert "GPUSTAGED_OPTIONS" in (usr / "../etc/default/gpustaged").read_text()
    assert "libc6" in run("dpkg-deb", "--field", package, "Depends")
    assert (usr / "share/bash-completion/completions/gpuctl").exists()
    assert (usr / "share/zsh/vendor-completions/_gpuctl").exists()
    tool("scdoc")
    assert "--columns" in (usr / "share/man/man1/gpuctl.1").read_text().replace("\\", "")
    assert "--pinned-limit" in (usr / "share/man/man8/gpustaged.8").read_text().replace("\\", "")


@pytest.mark.root
def test_an_upgrade_keeps_the_options_and_a_purge_leaves_no_file(package, tmp_path):
    tool("systemd-sysusers")
    dpkg(tmp_path, "--install", package)
    assert "gpustage:" in (tmp_path / "etc/group").read_text()
    options = tmp_path / "etc/default/gpustaged"
    options.write_text("ours")

    dpkg(tmp_path, "--install", package)
    assert options.read_text() == "ours"
    dpkg(tmp_path, "--purge", "gpustage")
    assert not options.exists()
    assert not (tmp_path / "usr").exists()


def test_units_name_the_prefix_that_they_are_installed_under(build, tmp_path):
    run("cmake", "--install", build, "--prefix", "/opt/g", DESTDIR=str(tmp_path))

    assert os.listdir(tmp_path) == ["opt"]
    unit = (tmp_path / "opt/g/lib/systemd/system/gpustaged@.service").read_text()
    assert "ExecStart=/opt/g/bin/gpustaged " in unit


@pytest.mark.parametrize("kind", ["shared", "static"])
def test_a_program_builds_by_pkg_config(usr, daemon, tmp_path, kind):
    (tmp_path / "main.c").write_text(PROGRAM)
    folder = next(usr.rglob("gpuclient.pc")).parent
    static = ["--static"] if kind == "static" else []
    flags = run(
        "pkg-config", "--cflags", "--libs", *static, "gpuclient", PKG_CONFIG_PATH=str(folder)
    )
    flags = flags.replace("-lgpuclient", "-l:libgpuclient.a") if static else flags

    run("cc", "-Wall", "-Werror", tmp_path / "main.c", "-o", tmp_path / "main", *flags.split())
    assert run(tmp_path / "main", LD_LIBRARY_PATH="" if static else str(folder.parent)) == "14\n"


def test_a_program_builds_by_find_package(usr, daemon, project):
    main = project("find_package(gpuclient 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={usr}")
    assert run(main) == "14\n"


def test_a_program_builds_by_fetch_content_with_the_clients_needs_alone(
    build, daemon, project, tmp_path
):
    # Neither the daemon's source nor any other library's pkg-config file is there to be found.
    origin, modules = tmp_path / "origin", tmp_path / "modules"
    for part in ("client", "include"):
        shutil.copytree(ROOT / part, origin / part)
    shutil.copy(ROOT / "CMakeLists.txt", origin)
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in ("init -b main", "add .", "commit -m all"):
        run(*git, *words.split())
    modules.mkdir()
    for module in run("pkg-config", "--list-package-names").split():
        if module in ("jansson", "msgpack", "msgpack-c", "minizip", "zlib"):
            shutil.copy(run("pkg-config", "--path", module).strip(), modules)

    main = project(
        f"""include(FetchContent)
        FetchContent_Declare(gpustage GIT_REPOSITORY file://{origin} GIT_TAG main)
        FetchContent_MakeAvailable(gpustage)""",
        PKG_CONFIG_LIBDIR=str(modules),
    )
    assert run(main) == "14\n"
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "build/CMakeCache.txt").read_text()

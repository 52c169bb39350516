"""libgpuclient, through the C cases of tests/library."""

import os
import re
import subprocess

import pytest

from harness import BUILD, ROOT, program, tool
from harness.forwarding import forwarded

CASES = [
    name
    for source in sorted((ROOT / "tests/library").glob("*.c"))
    for name in re.findall(r"^CASE\((\w+)\)", source.read_text(), re.M)
]


def start(case, daemon, *prefix, **env):
    return subprocess.Popen(
        [*prefix, program("library_cases"), case],
        env={**daemon.env, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(*processes):
    """Each must pass, and the library must have printed nothing."""
    try:
        for process in processes:
            assert (process.communicate()[0], process.returncode) == ("", 0)
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(name, marks=[pytest.mark.threads] if "threads" in name else [])
        for name in CASES
        if not name.startswith(("run_", "restart_", "cpu_"))
    ],
)
def test_case(daemon, case):
    finish(start(case, daemon))


@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("cpu_")])
def test_case_that_maps(start_daemon, case):
    """Mapping device memory would load libcuda, which no case may do."""
    finish(start(case, start_daemon(backend="cpu")))


@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("restart_")])
def test_case_that_disturbs_its_daemon(start_daemon, case):
    daemon = start_daemon()
    daemon.restarts = None
    finish(start(case, daemon))


def test_each_kind_of_io_wraps_around_a_small_staging_buffer(start_daemon):
    daemon = start_daemon("--pinned-limit", "1M")
    finish(start("every_kind_of_io_round_trips_on_staging_threads", daemon))


def test_a_copy_that_could_read_ahead_leaves_a_submitted_request_its_result(start_daemon):
    source, target = start_daemon(), start_daemon()
    finish(start("run_copy_behind_a_submitted_request", source, TARGET=str(target.path)))
    assert target.connect().eval("all(huge == arange(2**24))")


def test_32_processes_get_exact_results_and_map_no_libcuda(daemon):
    finish(*[start("run_worker", daemon) for _ in range(32)])


def test_8_clients_share_a_tiny_pool(start_daemon):
    daemon = start_daemon("--pinned-limit", "1M")
    finish(*[start("run_worker", daemon) for _ in range(8)])
    assert daemon.stats()["roads"]["pinned"]["up_bytes"] > 0


@pytest.mark.once
def test_10000_good_refused_and_abandoned_transfers_leave_nothing_behind(start_daemon):
    finish(start("run_churn", start_daemon("--pinned-limit", "1M")))


@pytest.mark.once
def test_200_mib_go_through_a_pool_of_65(start_daemon):
    daemon = start_daemon("--pinned-limit", "65M")
    finish(start("run_big", daemon))
    stats = daemon.stats()
    assert stats["roads"]["pinned"] == {"up_bytes": 200 << 20, "down_bytes": 200 << 20}
    assert stats["pinned"]["pool_bytes"] <= 65 << 20


@pytest.mark.root
@pytest.mark.once
def test_the_pinned_road_works_from_other_name_spaces(daemon):
    unshare = [tool("unshare"), "--pid", "--ipc", "--mount", "--net", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no new name spaces")
    hide_shared_memory = ["sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
    case = "a_pointer_within_a_pinned_buffer_is_not_copied"
    finish(start(case, daemon, *unshare, *hide_shared_memory))


def test_a_socket_that_passes_no_descriptors_takes_the_inline_road(start_daemon):
    daemon = start_daemon()
    path = daemon.folder / "forwarded.sock"
    with forwarded(path, daemon.path):
        finish(start("run_forwarded", daemon, GPUSTAGE_SOCKET=str(path)))


def symbols(*arguments):
    listing = subprocess.check_output([tool("nm"), "--defined-only", *arguments], text=True)
    return {words[2] for words in map(str.split, listing.splitlines()) if len(words) == 3}


@pytest.mark.once
def test_the_libraries_export_what_the_headers_declare_and_no_more():
    headers = "".join(header.read_text() for header in (ROOT / "include").glob("*.h"))
    declared = set(re.findall(r"^GPUC_(?:API|INLINE) [^(]*\b(gpuc_\w+)\(", headers, re.M))
    shared = BUILD / "lib/libgpuclient.so.1"
    assert "gpuc_call" in declared
    versioned = {name for name in symbols("-D", shared) if not name.startswith("GPUCLIENT_")}
    assert {name.partition("@@")[0] for name in versioned} == declared
    assert all("@@GPUCLIENT_" in name for name in versioned)
    if os.path.exists(BUILD / "lib/libgpuclient.a"):
        assert symbols("-g", BUILD / "lib/libgpuclient.a") == declared

    dynamic = subprocess.check_output([tool("readelf"), "-d", shared], text=True)
    assert "[libgpuclient.so.1]" in dynamic
    assert not re.search(r"NEEDED.*(cuda|libuv)", dynamic)


@pytest.mark.once
def test_the_manuals_examples_compile_and_the_first_runs(daemon, tmp_path):
    first, *parts = re.findall(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.S)
    functions = [
        f"void part{i}(gpuc_conn *conn, float *x, size_t n, int fd) {{\n{part}}}\n"
        for i, part in enumerate(parts)
    ]
    (tmp_path / "first.c").write_text(first + "".join(functions))
    folder = BUILD / "lib"
    options = ["-std=c11", "-pedantic", "-Wall", "-Werror", f"-I{ROOT / 'include'}"]
    libraries = [folder / "libgpuclient.so.1", f"-Wl,-rpath,{folder}"]
    subprocess.run([tool("cc"), *options, "first.c", *libraries], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], env=daemon.env) == b"12 from 2 4 6\n"

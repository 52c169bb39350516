"""The C++ header, through tests/library/cases.cpp. test_languages.py has the compilers."""

import subprocess

import pytest

from harness import BACKEND, program

pytestmark = pytest.mark.once


def run(daemon, case):
    command = [program("library_cpp_cases"), case]
    done = subprocess.run(command, env=daemon.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode) == ("", "", 0)


@pytest.mark.parametrize("case", ["handles", "checked_reads", "programs", "lifetimes"])
def test_case(daemon, case):
    run(daemon, case)


@pytest.mark.skipif(BACKEND != "cpu", reason="it follows the pointers on the host")
def test_a_mapping_is_a_range(daemon):
    run(daemon, "cpu_mappings")


def test_a_struct_is_a_record_to_other_clients(daemon, client):
    run(daemon, "records")
    bodies = client.get("bodies")
    assert bodies.dtype.names == ("pos", "cell", "mass")
    assert (bodies["cell"].tolist(), bodies["mass"].tolist()) == ([[4, 5], [0, 1]], [6, 0.5])


def test_a_vector_with_the_pinned_allocator_takes_the_pinned_road(daemon, client):
    before = client.stats()["roads"]["pinned"]
    run(daemon, "pinned")
    after = client.stats()["roads"]["pinned"]
    assert [after[way] - before[way] for way in ("up_bytes", "down_bytes")] == [4 << 20] * 2


@pytest.mark.threads
def test_a_handle_at_file_scope_serves_every_thread_and_outlasts_main(daemon, client):
    run(daemon, "file_scope")
    assert client.get("events").tolist() == [1, 2, 3]

"""The tests of a release's suite that need not pass with today's programs, each with its reason.

This is also a pytest plugin, which is loaded into that suite. An excepted test must still fail, so
an exception that has lost its reason cannot stay.
"""

import dataclasses
import enum
import fnmatch

import pytest


class Why(enum.Enum):
    """There are no other reasons: anything else is a broken promise."""

    LIFTED = "a refusal since lifted"
    CORRECTED = "a corrected result"
    GROWN = "an exact list that has only grown"
    INTERNALS = "a test of internals"


@dataclasses.dataclass(frozen=True)
class Excepted:
    tests: str  # A shell pattern for pytest's ids.
    part: str | None  # It applies where this part, or each of a+b, is today's; None is everywhere.
    why: Why
    reason: str
    run: bool = True  # False leaves the tests out.
    unless: str | None = None  # It does not apply where this part is today's too.


EXCEPTIONS = {
    "0.1.0": [
        Excepted(
            "test_install.py::*",
            None,
            Why.INTERNALS,
            "it packages the release's own build folder",
            run=False,
        ),
        Excepted(
            "test_wheel.py::*",
            None,
            Why.INTERNALS,
            "it packages the release's own source",
            run=False,
        ),
        Excepted(
            "test_kernel_source.py::*",
            None,
            Why.INTERNALS,
            "it compiles the source that the release's cuda backend generates",
            run=False,
        ),
        Excepted(
            "test_systemd.py::*",
            None,
            Why.INTERNALS,
            "its harness hangs where /sys/fs/cgroup is cgroup2, and it runs the release's units",
            run=False,
        ),
        Excepted(
            "test_fairness.py::test_a_request_that_will_be_denied_locks_nothing_of_another_users",
            "daemon",
            Why.INTERNALS,
            "it makes a request queue behind a compile, and a compile holds no lock",
            run=False,
        ),
        Excepted(
            "test_files_safetensors.py::*F8_E4M3*",
            "gpuctl",
            Why.LIFTED,
            "it expects a tensor of fp8 to be refused for its type",
        ),
        *(
            Excepted(
                f"test_files_text.py::test_a_doubtful_file_is_refused_with_its_cause*{ending}?",
                "gpuctl",
                Why.LIFTED,
                f"it expects {what} to be refused",
            )
            for ending, what in [
                (": the va", "an empty cell"),
                ("'NA' i", "NA"),
                ("'#N/A'", "#N/A"),
                ("first of all*column 3", "a comment after a row"),
                ("--compressed", "every zip file"),
            ]
        ),
        Excepted(
            "test_eval_errors.py::test_an_error_names_its_cause_and_place_*?UNSUPPORTED?",
            "daemon",
            Why.LIFTED,
            "it expects +=, writes through indices and a program's second write to be refused",
        ),
        Excepted(
            "test_eval_errors.py::test_an_error_names_its_cause_and_place_*?TYPE?",
            "daemon",
            Why.LIFTED,
            "it expects `where` with one argument to be refused",
        ),
        Excepted(
            "test_eval_docs.py::test_each_example_gives_what_the_page_shows",
            "daemon",
            Why.LIFTED,
            "the page's last example expects `median` to be refused",
        ),
        Excepted(
            "test_scale.py::test_mappings_past_their_share_of_the_store_are_refused*",
            "daemon",
            Why.LIFTED,
            "it expects vectors that are no longer mapped to count against the limit",
        ),
        Excepted(
            "test_service.py::test_help_fits_a_terminal_and_the_manual_has_the_same_flags",
            "daemon",
            Why.GROWN,
            "the flags have gained --restrict-root and --refuse-unmapped",
        ),
        Excepted(
            "test_wire.py::test_hello_reports_the_limits_and_methods_of_the_protocol_page",
            "daemon",
            Why.GROWN,
            "the features have gained ps, cancel and more",
        ),
        Excepted(
            "test_library.py::test_the_libraries_export_what_the_headers_declare_and_no_more",
            "library",
            Why.GROWN,
            "the symbols have gained the version GPUCLIENT_2",
        ),
        Excepted(
            "test_gpuctl.py::test_every_command_has_help_with_an_example_within_80_columns",
            "gpuctl",
            Why.GROWN,
            "it counts the commands, which have gained ps, cancel and more",
        ),
        Excepted(
            "test_gpuctl_memory.py::*?ls --json?",
            "daemon+gpuctl",
            Why.GROWN,
            "ls --json has gained the time of the last use, which its own reads move",
        ),
        Excepted(
            "test_files_safetensors.py::test_save_refuses_more_records_than_load_could_take*",
            "daemon+gpuctl",
            Why.LIFTED,
            "such a save is sharded",
        ),
        Excepted(
            "test_files_safetensors.py::test_the_most_vectors_that_save_takes_also_load",
            "daemon+gpuctl",
            Why.LIFTED,
            "a save of more vectors is sharded",
        ),
        Excepted(
            "test_gpuctl.py::test_ls_describes_each_vector",
            "gpuctl",
            Why.GROWN,
            "ls --json has gained times, the creator and the lifetime",
        ),
        Excepted(
            "test_python.py::test_a_write_that_stands_is_never_reported_as_nothing_changed",
            "daemon",
            Why.LIFTED,
            "it expects values to be unreadable after a cancel, and after a write in place",
        ),
        Excepted(
            "test_transfers.py::test_a_read_that_a_write_in_place_overtakes_says_so*",
            "daemon",
            Why.LIFTED,
            "it expects a read to fail after a write in place",
        ),
        Excepted(
            "test_library.py::test_case?a_get_in_a_batch_whose_bytes_did_not_arrive_says_so?",
            "daemon",
            Why.LIFTED,
            "it expects a read to fail after a write in place",
        ),
        *(
            Excepted(
                f"test_batch.py::test_a_method_that_a_batch_may_not_hold_*?{method}-params*",
                "daemon",
                Why.LIFTED,
                f"it expects an atomic batch to refuse {method}",
            )
            for method in ("write", "eval")
        ),
        *(
            Excepted(
                f"test_crash_points.py::test_a_kill_at_any_step_leaves_the_old_*_new?{scenario}?",
                "daemon",
                Why.CORRECTED,
                "it expects some kill to tear the vector",
            )
            for scenario in ("write", "eval in place")
        ),
        Excepted(
            "test_python.py::test_a_write_that_stands_is_never_reported_as_nothing_changed",
            "python",
            Why.LIFTED,
            "it expects the values of a request that is done to be still unfetched, and so lost",
        ),
        Excepted(
            "test_python.py::test_a_signal_just_as_the_answer_comes_does_not_lose_it",
            "python",
            Why.INTERNALS,
            "it replaces a function of the package's ctypes layer",
        ),
        Excepted(
            "test_python.py::test_the_structs_are_laid_out_as_in_the_headers",
            "python",
            Why.INTERNALS,
            "it checks the package's ctypes structs",
        ),
        Excepted(
            "test_python.py::test_each_error_has_a_class_of_its_own",
            "daemon+library",
            Why.LIFTED,
            "it expects a bound array of 8 MiB to be refused",
        ),
        Excepted(
            "test_files_api.py::*",
            "python",
            Why.INTERNALS,
            "it reaches the C functions through the package's ctypes layer",
        ),
        Excepted(
            "test_library.py::test_case?a_bad_request_is_refused_and_the_connection_lives?",
            "library",
            Why.LIFTED,
            "it expects the library to lack the next method and the next field of gpuc_request",
        ),
        Excepted(
            "test_crash_points.py::test_a_catalog_that_cannot_be_read_is_left_alone?later format?",
            "daemon",
            Why.LIFTED,
            "it expects a catalog of format 2 to be refused",
        ),
        *(
            Excepted(
                "test_gpuctl.py::test_version_is_the_daemons_release",
                todays,
                Why.INTERNALS,
                "it expects gpuctl and the daemon to come from one build, and so have one version",
                unless=released,
            )
            for todays, released in [("daemon", "gpuctl"), ("gpuctl", "daemon")]
        ),
    ],
}


def pytest_addoption(parser):
    parser.addoption("--release", help="the version whose suite this is")
    parser.addoption("--todays", action="append", help="a part that is today's")


def pytest_collection_modifyitems(config, items):
    for excepted in EXCEPTIONS.get(config.getoption("release"), []):
        if excepted.part and not set(excepted.part.split("+")) <= set(config.getoption("todays")):
            continue
        if excepted.unless in config.getoption("todays"):
            continue
        reason = f"{excepted.why.value}: {excepted.reason}"
        mark = pytest.mark.xfail(reason=reason, run=excepted.run, strict=True)
        for item in items:
            if fnmatch.fnmatchcase(item.nodeid, excepted.tests):
                item.add_marker(mark)

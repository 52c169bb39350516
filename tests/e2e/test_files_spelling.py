"""A message that advises an option spells it as its caller would."""

import json
import struct

import pytest

import c_files
from binding import gpuclient

pytestmark = pytest.mark.once

HEADER = json.dumps({"~ann/--dtype": {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}})
F64 = (".dtype = GPUC_F64", "--dtype f64", 'dtype="float64"')
POINT = (".decimal = '.'", "--decimal .", 'decimal="."')
COMMA = (".decimal = ','", "--decimal ,", 'decimal=","')
DELIMITER = (".delimiter = ','", "--delimiter ,", 'delimiter=","')
DTYPE = (".dtype", "--dtype", "dtype=")
COLUMNS = (".columns", "--columns", "columns=")
ALL_USERS = ("GPUC_ALL_USERS", "--all-users", "all_users=True")

# The call, the file's extension and contents, the end of the message, and what stands for each {}
# in C, in gpuctl and in Python. The users' text in them looks like flags, and must stay as it is.
CASES = {
    "raw": ("put", ".raw", b"1234", "does not tell its type; give {}", [DTYPE]),
    "binary": (
        "put",
        ".dat",
        b"1\0",
        "for bare elements give {} and {}",
        [(".format = GPUC_FORMAT_RAW", "--format raw", 'format="raw"'), DTYPE],
    ),
    "comma": (
        "put",
        "",
        b"1,5",
        "give {} if it is one number, or {} if it is two",
        [COMMA, DELIMITER],
    ),
    "point": (
        "put",
        "",
        b"1,234.5",
        "give {} if it is one number, or {} if it is two",
        [POINT, DELIMITER],
    ),
    "mark": ("put", "", b"1.234;2", "name the decimal mark with {} or {}", [POINT, COMMA]),
    "index": ("put", "", b",x,y\n0,1.5,2", "choose with {}, such as 2-3", [COLUMNS]),
    "word": (
        "put",
        "",
        b"\n1;--skip;2",
        "'--skip' is not a number; leave the line out with {}, or the column with {}, "
        "or all such with {}",
        [
            (".skip_lines = 2", "--skip 2", "skip_lines=2"),
            COLUMNS,
            ("GPUC_NUMERIC_COLUMNS", "--numeric-columns", "numeric_columns=True"),
        ],
    ),
    "large": (
        "put",
        "",
        b"9223372036854775808",
        "out of range for i64; give {}",
        [(".dtype = GPUC_U64 or GPUC_F64", "--dtype u64 or f64", 'dtype="uint64" or "float64"')],
    ),
    "earlier": ("put", "", b"9007199254740993 0.5", "whole number; give {} to allow that", [F64]),
    "later": ("put", "", b"0.5 9007199254740993", "in f64; give {} to allow that", [F64]),
    "skip": (
        "put",
        ".npy",
        b"",
        "{} are for text files",
        [
            (
                ".columns, .skip_lines, .delimiter and .decimal",
                "--columns, --skip, --delimiter and --decimal",
                "columns=, skip_lines=, delimiter= and decimal=",
            )
        ],
    ),
    "user": (
        "load",
        "",
        struct.pack("<Q", len(HEADER)) + HEADER.encode(),
        "'~ann/--dtype' names a user's vector; allow that with {}",
        [ALL_USERS],
    ),
}


def c_message(function, *arguments, **fields):
    return c_files.c_failure(function, *arguments, **fields)[1]


@pytest.mark.parametrize("case", CASES)
def test_each_caller_reads_its_own_spelling(daemon, tmp_path, case):
    call, extension, contents, ending, options = CASES[case]
    path = tmp_path / f"--columns {{}} %s{extension}"
    path.write_bytes(contents)
    names = ["x"] if call == "put" else []
    skip = {"skip_lines": 1} if case == "skip" else {}

    def from_c(**more):
        return c_message(call, *map(str.encode, names), path=bytes(path), **skip, **more)

    gpuctl = daemon.gpuctl(call, *names, path, *["--skip=1"] * len(skip), status=1)
    with gpuclient.connect() as gpu, pytest.raises(gpuclient.Error) as python:
        (gpu.put_file if call == "put" else gpu.load)(*names, path, **skip)

    for column, message in [
        (0, from_c()),
        (1, gpuctl.stderr.removeprefix("gpuctl: ").rstrip("\n")),
        (1, from_c(size=c_files.File.spelling.offset)),  # As release 0.1.0 had the struct.
        (2, str(python.value)),
    ]:
        assert message.startswith(f"{path}: ")
        assert message.endswith(ending.format(*(option[column] for option in options)))


@pytest.mark.parametrize("spelling", range(3))
def test_save_spells_all_users(daemon, spelling):
    fields = {"flags": c_files.ALL_USERS, "prefix": b"p", "spelling": spelling}
    message = c_message("save", None, 0, **fields)
    assert message == f"{ALL_USERS[spelling]} takes no names and no prefix"


def test_an_unknown_spelling_is_refused(daemon):
    assert "unknown spelling" in c_message("load", spelling=3)

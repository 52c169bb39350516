"""What the calls of gpuclient_files.h ask of their arguments."""

import ctypes
import re

import numpy as np
import pytest

from binding import gpuclient
from c_files import ALL_USERS, SET_MODE, c_failure

pytestmark = pytest.mark.once


@pytest.fixture
def refusal(daemon, tmp_path):
    def refusal(function, *arguments, **fields):
        status, message = c_failure(function, *arguments, path=bytes(tmp_path / "file"), **fields)
        assert status == gpuclient.InvalidError.code
        return message

    return refusal


@pytest.mark.parametrize(
    ("function", "arguments", "name", "fields"),
    [
        ("put", [b"x"], "prefix", {"prefix": b"p/"}),
        ("append", [b"x"], "all_users", {"flags": ALL_USERS}),
        ("get", [b"x"], "dtype", {"dtype": 12}),
        ("get", [b"x"], "decimal", {"decimal": b","}),
        ("get", [b"x"], "mode", {"flags": SET_MODE}),
        ("load", [], "if_version", {"if_version": 1}),
        ("load", [], "shape", {"shape": (ctypes.c_uint64 * 1)(1), "ndim": 1}),
        ("save", [None, 0], "format", {"format": 1}),
        ("save", [None, 0], "group", {"group": b"0"}),
    ],
)
def test_a_field_that_a_call_would_ignore_is_refused(
    refusal, client, function, arguments, name, fields
):
    client.put("x", np.int8(1))
    message = refusal(function, *arguments, **fields)
    assert re.search(f"gpuc_file_{function} takes no .*{name}", message)


def test_save_refuses_a_count_with_no_names(refusal):
    assert "'names' is NULL" in refusal("save", None, 1)


def test_save_does_not_take_an_empty_list_for_all(refusal, client, tmp_path):
    client.put("x", np.int8(1))
    assert "no names to save" in refusal("save", (ctypes.c_char_p * 1)(), 0)
    assert not (tmp_path / "file").exists()

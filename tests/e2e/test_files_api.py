"""What the calls of gpuclient_files.h ask of their arguments."""

import ctypes

import numpy as np
import pytest

from binding import gpuclient

pytestmark = pytest.mark.once


@pytest.fixture
def invoke(daemon, tmp_path):
    """Calls gpuc_file_FUNCTION with any fields, as the package's own methods would not."""
    with gpuclient.connect() as gpu:

        def invoke(function, *arguments, **fields):
            call = getattr(gpuclient._abi.lib, f"gpuc_file_{function}")
            gpuclient._files.invoke(gpu._link, call, arguments, tmp_path / "file", **fields)

        yield invoke


@pytest.mark.parametrize(
    ("function", "arguments", "field", "value"),
    [
        ("put", [b"x"], "prefix", "p/"),
        ("append", [b"x"], "all_users", True),
        ("get", [b"x"], "dtype", "f4"),
        ("get", [b"x"], "decimal", ","),
        ("get", [b"x"], "mode", 0),
        ("load", [], "if_version", 0),
        ("load", [], "shape", (1,)),
        ("save", [None, 0], "format", "npy"),
        ("save", [None, 0], "group", 0),
    ],
)
def test_a_field_that_a_call_would_ignore_is_refused(
    invoke, client, function, arguments, field, value
):
    client.put("x", np.int8(1))
    with pytest.raises(gpuclient.InvalidError, match=f"gpuc_file_{function} takes no .*{field}"):
        invoke(function, *arguments, **{field: value})


def test_save_refuses_a_count_with_no_names(invoke):
    with pytest.raises(gpuclient.InvalidError, match="'names' is NULL"):
        invoke("save", None, 1)


def test_save_does_not_take_an_empty_list_for_all(invoke, client, tmp_path):
    client.put("x", np.int8(1))
    with pytest.raises(gpuclient.InvalidError, match="no names to save"):
        invoke("save", (ctypes.c_char_p * 1)(), 0)
    assert not (tmp_path / "file").exists()

"""Calls the functions of gpuclient_files.h as a C program would, with any fields."""

import ctypes
from ctypes import c_char, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from binding import LIBRARY

SET_MODE, ALL_USERS = 1 << 2, 1 << 16


class File(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("path", c_char_p),
        ("fd", c_int),
        ("format", c_int),
        ("flags", c_uint32),
        ("dtype", c_int),
        ("shape", ctypes.POINTER(c_uint64)),
        ("ndim", c_uint32),
        ("delimiter", c_char),
        ("decimal", c_char),
        ("columns", c_char_p),
        ("skip_lines", c_uint64),
        ("prefix", c_char_p),
        ("group", c_char_p),
        ("mode", c_uint32),
        ("if_version", c_uint64),
        ("progress", c_void_p),
        ("tag", c_void_p),
        ("spelling", c_uint64),
    )


def c_failure(function, *arguments, size=None, **fields):
    """The status and message of gpuc_file_FUNCTION, given a struct that is 0 but for `fields`."""
    lib, conn = ctypes.CDLL(LIBRARY), c_void_p()
    lib.gpuc_message.restype = c_char_p
    file = File(size or ctypes.sizeof(File), **fields)
    arguments = [c_size_t(each) if isinstance(each, int) else each for each in arguments]
    assert lib.gpuc_connect(None, ctypes.byref(conn)) == 0
    status = getattr(lib, f"gpuc_file_{function}")(conn, *arguments, ctypes.byref(file))
    message = lib.gpuc_message(conn).decode()
    lib.gpuc_close(conn)
    assert status != 0
    return status, message

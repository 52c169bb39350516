"""One exception for each gpuc_status."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

__all__ = [
    "CancelledError",
    "ChangedError",
    "DeniedError",
    "DeviceError",
    "DisconnectedError",
    "Error",
    "ExistsError",
    "FileError",
    "FormatError",
    "InvalidError",
    "LimitError",
    "LostError",
    "NoMemoryError",
    "NotFoundError",
    "OutcomeUnknownError",
    "ProgramSyntaxError",
    "ProtocolError",
    "QuotaError",
    "RangeError",
    "TimedOutError",
    "TornError",
    "TypeMismatchError",
    "UnavailableError",
    "UnsupportedError",
    "VersionError",
]


class Error(Exception):
    """Any failure. `code` is its number in docs/protocol.md."""

    code = 0
    index: int | None = None
    """In a batch: the request that caused it, if one did."""
    results: Sequence[Any] = ()
    """In a batch that is not atomic: the result of each request that ran, or else its Error."""
    versions: Mapping[str, int] = MappingProxyType({})
    """If a program committed, and then its values could not be fetched: what it assigned."""


class InvalidError(Error, ValueError):
    """An argument is missing, unknown or malformed."""

    code = 1


class NotFoundError(Error, LookupError):
    """No such vector, user or group."""

    code = 2


class ExistsError(Error):
    """The name is taken."""

    code = 3


class DeniedError(Error):
    """The owner, group and mode forbid it."""

    code = 4


class RangeError(Error, ValueError):
    """An offset, size or index is out of range."""

    code = 5


class LimitError(Error):
    """A stated limit is passed."""

    code = 6


class QuotaError(Error):
    """A user's limit would be passed."""

    code = 7


class NoMemoryError(Error):
    """The device, the pinned pool or the host is full."""

    code = 8


class VersionError(Error):
    """`if_version` does not hold."""

    code = 9


class ChangedError(Error):
    """A write in place overtook this read, or a mapped value was replaced."""

    code = 10


class TornError(Error):
    """A write in place began and did not finish."""

    code = 11


class LostError(Error):
    """The vector's memory did not survive a restart."""

    code = 12


class ProgramSyntaxError(Error):
    """The program does not parse."""

    code = 13


class TypeMismatchError(Error, TypeError):
    """Element types or shapes do not fit."""

    code = 14


class UnsupportedError(Error):
    """No such method, function or feature."""

    code = 15


class TimedOutError(Error, TimeoutError):
    """The time ran out, and nothing was changed."""

    code = 16


class DeviceError(Error):
    """The device, its driver or its compiler failed."""

    code = 17


class UnavailableError(Error):
    """The daemon refuses work; the message says why."""

    code = 18


class ProtocolError(Error):
    """The peer does not speak the protocol."""

    code = 19


class DisconnectedError(Error, ConnectionError):
    """No daemon answers, and nothing was changed."""

    code = 20


class OutcomeUnknownError(Error):
    """A write was sent and got no answer. Look before you repeat it."""

    code = 21


class FileError(Error, OSError):
    """A file could not be read or written."""

    code = 22


class FormatError(Error, ValueError):
    """A file's contents are malformed or ambiguous."""

    code = 23


class CancelledError(Error):
    """The request was called off, and nothing was changed."""

    code = 25


BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def from_status(code: int, message: str) -> Error:
    error = BY_CODE.get(code, Error)(message)
    error.code = code
    return error


def after_write(error: Error) -> Error:
    """The error for a read that failed after a commit. It must not say that nothing changed."""
    if isinstance(error, CancelledError | DisconnectedError | TimedOutError):
        return OutcomeUnknownError(f"the writes stand, but a value could not be fetched: {error}")
    return error


def after_fetch(error: Error, versions: Mapping[str, int]) -> Error:
    """The error for a value that could not be fetched, of a program that assigned `versions`."""
    if versions:
        error = after_write(error)
        error.versions = versions
    return error

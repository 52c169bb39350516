"""Steers gpustaged-hooked. hooks/hook.h says what each hook does."""

import contextlib
import enum

import numpy as np

from .daemon import eventually

Hook = enum.IntEnum(
    "Hook", "NO_MEMORY REFUSE FAIL_LATE KILL HANG TRAP HANG_JOB DISK_FAILS KILL_AT_DISK"
)
Sabotage = enum.IntEnum(
    "Sabotage",
    "COMMIT_BEFORE_WORK COMMIT_BEFORE_STORE REPLY_BEFORE_COMMIT NO_DIRTY_MARK OTHER_DEVICE "
    "SLOW_REWRITE SLOW_DIRECTORY FULL_DISK STUCK_DISK",
)
CONTROL = np.dtype(
    [(word, "i8") for word in ("kind", "countdown", "sabotage", "fired")]
    + [("site", "S64"), ("is_tidying", "i8")]
)


class Hooks:
    def __init__(self, path):
        self.path = path
        self._control = np.memmap(path, CONTROL, "w+", shape=1)
        self.disk_trace = path.with_suffix(".disk")
        self.disk_trace.write_bytes(b"")

    @property
    def site(self):
        """Where the hook last armed has fired, or None."""
        return self._control["site"][0].decode() if self._control["fired"][0] else None

    @property
    def n_sites_since(self):
        """How many more of its sites have been reached since it fired."""
        return -int(self._control["countdown"][0])

    def await_tidy_disk(self):
        """The clean-up after a checkpoint goes on when `sync` has answered. Wait for its end."""
        eventually(lambda: not self._control["is_tidying"][0])

    @contextlib.contextmanager
    def armed(self, kind, step=1):
        """Within the block, the hook fires at its `step`th site."""
        for field, value in {"fired": 0, "site": b"", "countdown": step, "kind": kind}.items():
            self._control[field] = value
        try:
            yield
        finally:
            self._control["kind"] = 0

    @contextlib.contextmanager
    def sabotaged(self, sabotage):
        self._control["sabotage"] = sabotage or 0
        try:
            yield
        finally:
            self._control["sabotage"] = 0

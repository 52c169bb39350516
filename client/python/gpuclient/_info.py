"""Describes a vector. The table in native/info.c fills it in."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ._arrays import DType

State = Literal["ok", "torn", "lost", "unknown"]
Tier = Literal["device", "host", "disk"]


class Creator(NamedTuple):
    """The process that made a vector. Only its own user and root are told its command."""

    pid: int
    command: str | None


@dataclass(frozen=True)
class Info:
    """Describes a vector. `capacity` counts rows, and `mappings` the live ones."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    nbytes: int
    capacity: int
    version: int
    owner: str
    group: str
    uid: int
    gid: int
    mode: int
    state: State
    mappings: int
    # Later attributes need a default, which stands where the library is of an earlier release.
    uncommitted: bool = False
    first_row: int = 0
    ttl: float | None = None
    temporary: bool = False
    durable: bool = False
    resident: bool = False
    tier: Tier = field(default="device", compare=False)  # It may change at any time.
    # Only `stat` and `ls` give these, so comparisons leave them out. Times are as time.time().
    unsynced: bool = field(default=False, compare=False)
    created: float | None = field(default=None, compare=False)
    modified: float | None = field(default=None, compare=False)
    used: float | None = field(default=None, compare=False)
    creator: Creator | None = field(default=None, compare=False)

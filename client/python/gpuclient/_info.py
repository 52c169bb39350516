"""Describes a vector. The table in native/info.c fills it in."""

from dataclasses import dataclass
from typing import Literal

from ._arrays import DType

State = Literal["ok", "torn", "lost", "unknown"]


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

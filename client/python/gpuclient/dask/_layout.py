"""What a sharded vector is on each daemon. docs/cluster.md has the format.

The vector NAME is the ordinary vectors sharded/NAME/KEY. Each write has a generation, which is
greater than that of any write before it, and its keys start with that number.

    layout                  the record below, as JSON
    GENERATION.TOKEN        a shard, which never changes
    GENERATION.TOKEN.draft  one that is being filled
    GENERATION.claim        an empty vector, without which the write cannot commit
"""

import itertools
import json
import math
import re
from dataclasses import asdict, dataclass

from .. import _arrays
from .._arrays import DType, Shape
from ..errors import FormatError, InvalidError, TypeMismatchError

FORMAT = 1
PREFIX = "sharded/"
LAYOUT_KEY = "layout"
MAX_NAME_BYTES = 200  # The prefix and a key then fit in a daemon's 255.


def check_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"(?!~)[^\x00-\x1f\x7f-\x9f]+", name):
        raise InvalidError(f"a name is text with no control character and no leading ~: {name!r}")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InvalidError(f"a sharded vector's name has at most {MAX_NAME_BYTES} bytes")
    return name


def check_dtype(dtype: DType) -> DType:
    """The type in this machine's byte order, if a vector can hold it and Dask can carry it."""
    _arrays.layout(dtype)
    if dtype.name == "float8_e5m2":
        # Its `str` is "<f1". A worker that is sent that cannot read it, and asks again for ever.
        raise TypeMismatchError("Dask cannot send float8_e5m2 between processes")
    return _arrays.native(dtype)


def vector_name(name: str, key: str) -> str:
    return f"{PREFIX}{name}/{key}"


def claim_key(generation: int) -> str:
    return f"{generation}.claim"


def draft_key(key: str) -> str:
    return f"{key}.draft"


def generation_of(key: str) -> int | None:
    found = re.match(r"([0-9]+)\.", key)
    return int(found[1]) if found else None


@dataclass(frozen=True)
class Shard:
    key: str
    rows: int
    version: int  # Its daemon's.
    home: str  # Where it was written, for messages. It is found by its key.


@dataclass(frozen=True)
class Layout:
    """One version of a sharded vector."""

    name: str
    generation: int
    origin: int  # The generation that stored it. Appends keep this.
    dtype: DType
    row_shape: Shape
    durable: bool
    shards: tuple[Shard, ...]  # Only a vector with no rows has an empty one.

    @property
    def bounds(self) -> list[int]:
        """The first row of each shard, and then the number of rows."""
        return [0, *itertools.accumulate(shard.rows for shard in self.shards)]

    @property
    def shape(self) -> Shape:
        return (self.bounds[-1], *self.row_shape)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.dtype.itemsize

    def encode(self) -> bytes:
        record = {
            "format": FORMAT,
            "generation": self.generation,
            "origin": self.origin,
            "dtype": _arrays.layout(self.dtype),
            "row_shape": self.row_shape,
            "durable": self.durable,
            "shards": [asdict(shard) for shard in self.shards],
        }
        return json.dumps(record).encode()

    @staticmethod
    def decode(name: str, text: bytes) -> "Layout":
        try:
            record = json.loads(text)
            if record["format"] != FORMAT:
                raise ValueError(f"its format is {record['format']!r}, and not {FORMAT}")
            dtype = record["dtype"]
            if isinstance(dtype, int):
                dtype = _arrays.scalar_dtype(dtype)
            else:
                fields = tuple((n, at, code, tuple(shape)) for n, at, code, shape in dtype[1])
                dtype = _arrays.record_dtype(dtype[0], fields)
            return Layout(
                name,
                int(record["generation"]),
                int(record["origin"]),
                dtype,
                tuple(record["row_shape"]),
                record["durable"],
                tuple(
                    Shard(s["key"], s["rows"], s["version"], s["home"]) for s in record["shards"]
                ),
            )
        except (ValueError, TypeError, LookupError) as error:
            raise FormatError(
                f"{vector_name(name, LAYOUT_KEY)!r} is no layout that this release reads: {error}"
            ) from None

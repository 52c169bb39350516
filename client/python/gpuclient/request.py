"""Each operation as a `Request`, for `Connection.call`, `submit` and `batch`.

A connection also has each as a method that blocks. `if_version=0` means that the vector must not
exist. An array is borrowed, not copied: leave it alone until the request has been answered.
"""

# Each function only names its parameters. The table in native/request.c checks and converts them.

import functools
import json
import math
import operator
import re
from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _arrays, errors
from ._arrays import Array, ShapeLike
from ._info import Info
from ._native import Reply, Request, make_request
from ._values import Evaluation, Value, to_evaluation

Group = str | int | None
_OPTIONS = frozenset(["if_version", "mode", "group", "timeout", "progress", "out", "bindings"])


def create(
    name: str,
    shape: ShapeLike,
    dtype: DTypeLike = np.float32,
    *,
    capacity: int = 0,
    mode: int | None = None,
    group: Group = None,
    ttl: float | None = None,
    temporary: bool | None = None,
    durable: bool | None = None,
    if_version: int | None = None,
) -> Request[Info]:
    """Make a vector of zeros, with room for `capacity` rows. The name must be free."""
    return make_request(
        "create",
        Reply.info,
        name=name,
        type=(np.dtype(dtype), _arrays.as_shape(shape)),
        capacity=capacity,
        mode=mode,
        group=group,
        ttl=ttl,
        temporary=temporary,
        durable=durable,
        if_version=if_version,
    )


def put(
    name: str,
    array: ArrayLike,
    *,
    mode: int | None = None,
    group: Group = None,
    ttl: float | None = None,
    temporary: bool | None = None,
    durable: bool | None = None,
    if_version: int | None = None,
) -> Request[Info]:
    """Make or replace a vector, whole or not at all."""
    return make_request(
        "put",
        Reply.info,
        name=name,
        array=array,
        mode=mode,
        group=group,
        ttl=ttl,
        temporary=temporary,
        durable=durable,
        if_version=if_version,
    )


def append(
    name: str,
    array: ArrayLike,
    *,
    keep: int | None = None,
    mode: int | None = None,
    group: Group = None,
    ttl: float | None = None,
    temporary: bool | None = None,
    durable: bool | None = None,
    if_version: int | None = None,
) -> Request[Info]:
    """Add rows, or one row, at the end. Makes the vector if there is none.

    With `keep`, only that many rows stay, the last ones. `Info.first_row` counts those that went.
    """
    if keep == 0:
        raise errors.InvalidError("keep must be at least 1")
    return make_request(
        "append",
        Reply.info,
        name=name,
        array=array,
        keep=keep,
        mode=mode,
        group=group,
        ttl=ttl,
        temporary=temporary,
        durable=durable,
        if_version=if_version,
    )


def write(
    name: str,
    array: ArrayLike,
    offset_bytes: int = 0,
    *,
    row: int | None = None,
    if_version: int | None = None,
) -> Request[Info]:
    """Overwrite rows in place from `row` on, with rows of the vector's own type and shape.

    Without `row`, the array's bytes go to `offset_bytes` as they are, whatever its type.
    """
    if row is not None:
        if offset_bytes:
            raise errors.InvalidError("write takes row or offset_bytes, but not both")
        return make_request(
            "write", Reply.info, name=name, array=array, row=row, if_version=if_version
        )
    return make_request(
        "write",
        Reply.info,
        name=name,
        bytes=array,
        offset_bytes=offset_bytes,
        if_version=if_version,
    )


def reserve(name: str, capacity: int, *, if_version: int | None = None) -> Request[Info]:
    """Make room for this many rows."""
    return make_request("reserve", Reply.info, name=name, capacity=capacity, if_version=if_version)


def resize(name: str, length: int, *, if_version: int | None = None) -> Request[Info]:
    """Set the number of rows. New ones are zero."""
    return make_request("resize", Reply.info, name=name, length=length, if_version=if_version)


def _decode_purge(prefix: str, may_find_none: bool, reply: Reply) -> int:
    if not reply.count() and not may_find_none:
        raise errors.NotFoundError(f"no vector's name starts with '{prefix}'")
    return reply.count()


def _decode_rm_if_present(reply: Reply) -> None:
    if (error := reply.error()) and not isinstance(error, errors.NotFoundError):
        raise error


def rm(
    name: str | None = None,
    *,
    prefix: str | None = None,
    unused_for: float | None = None,
    missing_ok: bool = False,
    if_version: int | None = None,
) -> Request[Any]:
    """Remove a vector; or all with a prefix, or those unused for so many seconds, and count them.

    Finding none is an error, but with `missing_ok` or `unused_for`. A batch takes only a name.
    """
    if name is not None and prefix is None and unused_for is None:
        removal = make_request("rm", Reply.nothing, name=name, if_version=if_version)
        # Only a batch gives its reply to the decoder when it has failed.
        return (
            make_request("batch", _decode_rm_if_present, parts=(removal,))
            if missing_ok
            else removal
        )
    if name is not None or if_version is not None or (prefix is None and unused_for is None):
        raise errors.InvalidError("rm takes either a name, or prefix or unused_for")
    decode = functools.partial(_decode_purge, prefix or "", missing_ok or unused_for is not None)
    return make_request("purge", decode, prefix=prefix or "", unused_for=unused_for)


def set(
    name: str,
    *,
    mode: int | None = None,
    group: Group = None,
    ttl: float | EllipsisType | None = ...,
    temporary: bool | None = None,
    resident: bool | None = None,
    durable: bool | None = None,
    if_version: int | None = None,
) -> Request[Info]:
    """Change those attributes that are given. `ttl=None` takes the ttl off."""
    return make_request(
        "set",
        Reply.info,
        name=name,
        mode=mode,
        group=group,
        ttl=None if ttl is ... else math.inf if ttl is None else ttl,
        temporary=temporary,
        resident=resident,
        durable=durable,
        if_version=if_version,
    )


def evict(name: str | None = None, *, prefix: str | None = None) -> Request[int]:
    """Move a vector off the device, or all with a prefix that may go. Counts those that moved."""
    return make_request("evict", Reply.count, name=name, prefix=prefix)


def prefetch(name: str | None = None, *, prefix: str | None = None) -> Request[int]:
    """Bring a vector back to the device, or all with a prefix. Counts those that moved."""
    return make_request("prefetch", Reply.count, name=name, prefix=prefix)


def mv(
    name: str | None = None,
    to: str | None = None,
    *,
    prefix: str | None = None,
    replace: bool = True,
    if_version: int | None = None,
) -> Request[Any]:
    """Rename a vector, within one name space, and describe it.

    Or give all the names with `prefix` the prefix `to` instead, in one commit, and count them.
    """
    if prefix is None:
        return make_request(
            "mv", Reply.info, name=name, to=to, no_replace=not replace, if_version=if_version
        )
    if name is not None or if_version is not None:
        raise errors.InvalidError("mv takes either a name or a prefix, and if_version needs a name")
    return make_request("mv_prefix", Reply.count, prefix=prefix, to=to, no_replace=not replace)


def chmod(name: str, mode: int, *, if_version: int | None = None) -> Request[Info]:
    """Set the permission bits, within 0o666."""
    mode = operator.index(mode)  # None would be taken for 0.
    return make_request("chmod", Reply.info, name=name, mode=mode, if_version=if_version)


def chgrp(name: str, group: str | int, *, if_version: int | None = None) -> Request[Info]:
    """Set the group, by name or number."""
    return make_request("chgrp", Reply.info, name=name, group=group, if_version=if_version)


def stat(name: str, *, if_version: int | None = None) -> Request[Info]:
    """Describe a vector."""
    return make_request("stat", Reply.info, name=name, if_version=if_version)


def ls_page(
    prefix: str | None = None, *, after: str | None = None, limit: int = 0
) -> Request[tuple[list[Info], bool]]:
    """Some vectors in order of their names, and whether more follow. `Connection.ls` gives all."""
    return make_request("ls", Reply.page, prefix=prefix, after=after, limit=limit)


def _bounds(rows: slice) -> dict[str, Any]:
    if not isinstance(rows, slice) or rows.step not in (None, 1):
        raise errors.InvalidError(f"rows must be a slice with no step, not {rows!r}")
    return {"row": rows.start, "end_row": rows.stop}


def get(
    name: str,
    out: Array | None = None,
    *,
    rows: slice | None = None,
    if_version: int | None = None,
) -> Request[Array]:
    """One version of a vector or of some rows, in a new array or in `out`, which must be alike."""
    return make_request(
        "get",
        Reply.array if out is None else lambda reply: _arrays.deliver(reply.array(), out),
        name=name,
        fetch=out,
        if_version=if_version,
        **({} if rows is None else _bounds(rows)),
    )


def open(name: str, *, rows: slice | None = None, if_version: int | None = None) -> Request[Value]:
    """One version of a vector or of some rows, to be read piece by piece."""
    bounds = {} if rows is None else _bounds(rows)
    return make_request("get", Value, name=name, if_version=if_version, **bounds)


def read(
    name: str, out: Array, offset_bytes: int = 0, *, if_version: int | None = None
) -> Request[Info]:
    """Fill `out` with a vector's bytes from an offset on, whatever its type."""
    return make_request(
        "get", Reply.info, name=name, sink=out, offset_bytes=offset_bytes, if_version=if_version
    )


def wait(name: str, version: int = 0) -> Request[Info]:
    """Answers once the vector exists with a later version than this."""
    return make_request("wait", Reply.info, name=name, version=version)


def wait_gone(name: str) -> Request[None]:
    """Answers once there is no such vector."""
    return make_request("wait", Reply.nothing, name=name, gone=True)


def wait_prefix(prefix: str, version: int = 0) -> Request[int]:
    """Answers once a name with the prefix has changed after `version`, with the next version."""
    return make_request("wait", Reply.version, prefix=prefix, version=version)


def run(
    program: str,
    bindings: Mapping[str, object] | None = None,
    *,
    mode: int | None = None,
    group: Group = None,
    ttl: float | None = None,
    temporary: bool | None = None,
    durable: bool | None = None,
    if_version: Mapping[str, int] | None = None,
    query: bool = False,
) -> Request[Evaluation]:
    """As `eval` or `query`, with all options. The values stay on the device until they are read."""
    return make_request(
        "query" if query else "eval",
        to_evaluation,
        program=program,
        bindings=dict(bindings or {}),
        binding_versions=dict(if_version or {}),
        mode=mode,
        group=group,
        ttl=ttl,
        temporary=temporary,
        durable=durable,
    )


def _refuse_options(program: str, bindings: Mapping[str, object]) -> None:
    for name in _OPTIONS.intersection(bindings):
        if not re.search(rf"\b{name}\b", program):
            raise errors.InvalidError(
                f"eval's keywords are bindings, and the program does not use '{name}'; "
                "for options, see `run` and `Connection.call`"
            )


def eval(program: str, /, **bindings: object) -> Request[Any]:
    """Run a program. It gives None, an array or NumPy scalar, or a tuple of those.

    A str binds a vector's name. A `Value` stays on the device. Python's numbers are weak; anything
    else travels as an array.
    """
    if not _OPTIONS.isdisjoint(bindings):
        _refuse_options(program, bindings)
    return make_request("eval", Reply.unpack, program=program, bindings=bindings, fetch=None)


def query(program: str, /, **bindings: object) -> Request[Any]:
    """As `eval`, but whatever the program assigns or writes is a temporary."""
    if not _OPTIONS.isdisjoint(bindings):
        _refuse_options(program, bindings)
    return make_request("query", Reply.unpack, program=program, bindings=bindings, fetch=None)


def _decode_part(part: Request[Any], reply: Reply) -> Any:
    try:
        return reply.error() or part._decode(reply)
    except errors.Error as error:
        return error.with_traceback(None)


def _decode_batch(parts: tuple[Request[Any], ...], reply: Reply) -> list[Any]:
    ran = list(zip(parts, reply.parts(), strict=False))
    results = [_decode_part(part, own) for part, own in ran]
    failures = [i for i, result in enumerate(results) if isinstance(result, errors.Error)]
    if error := reply.error():
        index = reply.failed_index()
    elif failures:
        index = failures[0]
        error = errors.from_status(results[index].code, str(results[index]))
    else:
        return results

    if any(part._writes or own.versions() for part, own in ran):
        error = errors.after_write(error)
    error.index, error.results = index, results
    raise error


def batch(requests: Iterable[Request[Any]], *, atomic: bool = False) -> Request[list[Any]]:
    """Run requests in one round trip, up to the first error. If `atomic`, all commit or none."""
    parts = tuple(requests)
    decode = functools.partial(_decode_batch, parts)
    return make_request("batch", decode, parts=parts, atomic=atomic)


def sync() -> Request[None]:
    """Wait until the disk has every commit so far to a durable vector."""
    return make_request("sync", Reply.nothing)


def _json(reply: Reply) -> dict[str, Any]:
    return dict(json.loads(reply.json()))


def stats() -> Request[dict[str, Any]]:
    """The daemon's figures, as docs/protocol.md lists them."""
    return make_request("stats", _json)


def hello() -> Request[dict[str, Any]]:
    """The daemon's release, limits and device."""
    return make_request("hello", _json)


def ps() -> Request[dict[str, Any]]:
    """The `requests` in progress, of all connections, as docs/protocol.md describes them."""
    return make_request("ps", _json)


def cancel_request(id: int) -> Request[None]:
    """Ask a request that `ps` lists to end: one of your own user's, or for root anyone's."""
    if id == 0:
        raise errors.RangeError("the id is out of range: 0")
    return make_request("cancel", Reply.nothing, id=id)

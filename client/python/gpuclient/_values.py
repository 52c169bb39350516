"""Values that stay on the device until they are read."""

from dataclasses import dataclass

import numpy as np

from . import _arrays, _files
from ._arrays import Array
from ._info import Info
from ._native import Reply, link_of, make_request


class BaseValue:
    """What a value of the blocking API and one of `gpuclient.aio` share. A program can bind it."""

    def __init__(self, reply: Reply, index: int = 0) -> None:
        self._link = link_of(reply)
        self._place = reply, index
        self._timeout, self._progress = reply.options()
        self.shape, self.dtype, self.nbytes = reply.describe_value(index)
        self.info: Info | None = reply.info()


class Value(BaseValue):
    """One version of a vector, or one value of a program, held on the device while this lives."""

    def __repr__(self) -> str:
        return f"<gpuclient.Value {self.dtype}{list(self.shape)}>"

    def numpy(self, out: Array | None = None) -> Array:
        """All of it, in a new array or in `out`, which needs the same type and shape."""
        if out is not None:
            return _arrays.deliver(self.read(_arrays.sink_for(out, (self.shape, self.dtype))), out)
        reply, index = self._place
        copy = None if self._progress else reply.copy_value(index)
        return self.read(np.empty(self.shape, self.dtype)) if copy is None else copy

    def read(self, out: Array, offset_bytes: int = 0) -> Array:
        """Fill `out` with the bytes from an offset on."""
        request = make_request(
            "read", Reply.nothing, value=self._place, sink=out, offset_bytes=offset_bytes
        )
        self._link.call(request, self._timeout, self._progress)
        return out

    def to_file(
        self,
        file: _files.File,
        *,
        format: _files.Format | None = None,
        header: bool = False,
        progress: _files.ProgressCallback | None = None,
    ) -> None:
        """Write it as .npy, raw or text."""
        _files.invoke(
            self._link,
            "write",
            file,
            value=self._place,
            format=format,
            header=header,
            progress=progress,
        )


@dataclass(frozen=True)
class Evaluation:
    """A program's values, and the new version of each identifier that it assigned."""

    values: list[Value]
    versions: dict[str, int]


def to_evaluation(reply: Reply) -> Evaluation:
    return Evaluation([Value(reply, i) for i in range(reply.count_values())], reply.versions())

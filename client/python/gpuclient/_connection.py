"""The connection that blocks. _methods.py has those of its methods that are one request."""

import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _files, request
from ._arrays import Array, ShapeLike
from ._files import File, Format, ProgressCallback, Reading
from ._info import Info
from ._mapping import Mapped, Mapping
from ._methods import Blocking, Methods, method
from ._native import Future, Request, make_link
from .errors import DeniedError, InvalidError, NotFoundError

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

# How long leaving `with` gives a `wait` that has writes behind it.
_WAIT_GRACE_S = 0.1


class Connection(Methods, Blocking):
    """See `connect`. Threads may share one, and take turns. It goes on working after `fork`."""

    def __init__(self, options: dict[str, Any]) -> None:
        """It connects when it is first used. `options` are the keywords of native/link.c."""
        self._options = options
        self._link = make_link(**options)
        self.path: str = options["path"]
        self._full_path = self.path

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        """Close. Unless the block failed, submitted writes finish first, or raise their errors."""
        try:
            writes = [] if kind else self._link.pending_writes()
            while not all(write.done() for write in writes):
                if not self.poll(_WAIT_GRACE_S) and self._link.is_waiting():
                    break
        finally:
            self.close()
        for write in writes:
            write.result()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._portable_options(),)

    def _portable_options(self) -> dict[str, Any]:
        """They lead to the same daemon from any folder and environment."""
        return {**self._options, "path": self._full_path, "gpu": None}

    def __repr__(self) -> str:
        return f"<gpuclient.Connection to {self.path!r}>"

    def __contains__(self, name: str) -> bool:
        """Whether `ls` would list it."""
        try:
            self.stat(name)
        except (NotFoundError, DeniedError):
            return False
        return True

    def close(self) -> None:
        """Cancel what is pending, and close. Pinned arrays and mappings stay valid."""
        self._link.close()

    def call(
        self,
        request: Request[T],
        *,
        timeout: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> T:
        """Run a request to its end. `progress` gets the bytes done, and the bytes in all."""
        return self._link.call(request, timeout, progress)

    def submit(
        self,
        request: Request[T],
        *,
        timeout: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> Future[T]:
        """Start a request. They take effect in order; at most 64 may be unanswered."""
        return self._link.submit(request, timeout, progress)

    def poll(self, timeout: float = 0) -> int:
        """Move submitted requests along, and say how many got their answers."""
        return self._link.poll(timeout)

    def fileno(self) -> int:
        """A descriptor that is readable when `poll` has work to do."""
        return self._link.fileno()

    def cancel(self) -> None:
        """End each submitted request that has no answer yet."""
        self._link.cancel()

    open = method(request.open)
    run = method(request.run)

    def ls(self, prefix: str | None = None) -> list[Info]:
        """Every vector with the prefix. "~user/" lists another's, and "~" everyone's."""
        vectors, more = self.call(request.ls_page(prefix))
        while more:
            page, more = self.call(request.ls_page(prefix, after=vectors[-1].name))
            vectors += page
        return vectors

    def wait(self, name: str, version: int | None = None, *, timeout: float | None = None) -> Info:
        """Block until the vector has a later version than this, or than the one it has now."""

        def wait_for_later() -> Info:
            try:
                present = self.call(request.stat(name), timeout=timeout).version
            except NotFoundError:
                present = 0
            return self.call(request.wait(name, present), timeout=timeout)

        if version is not None:
            return self.call(request.wait(name, version), timeout=timeout)
        # In one turn, so that no other thread can reconnect to a new store after the stat.
        return self._link.hold(wait_for_later, timeout)

    def wait_gone(self, name: str, *, timeout: float | None = None) -> None:
        """Wait until there is no such vector."""
        self.call(request.wait_gone(name), timeout=timeout)

    def wait_prefix(
        self, prefix: str, version: int | None = None, *, timeout: float | None = None
    ) -> int:
        """Wait until a name with the prefix is written or removed, after `version` or after now.

        Give the result to the next wait, and no change is missed. With 0 it answers at once.
        """
        if version is None:
            version = self.call(request.wait_prefix(prefix), timeout=timeout)
        return self.call(request.wait_prefix(prefix, version), timeout=timeout)

    def pinned(self, shape: ShapeLike, dtype: DTypeLike = np.float32) -> Array:
        """An array that the device reads and writes directly. It is not cleared."""
        shape, dtype = _arrays.as_shape(shape), _arrays.native(dtype)
        _arrays.layout(dtype)  # Refuses a type that no vector can hold.
        memory = self._link.pin(math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, memory)  # type: ignore[arg-type, unused-ignore]

    def map(self, name: str, *, write: bool = False) -> Mapping:
        """A vector's own memory, with no copy, as in `torch.from_dlpack(gpu.map("x"))`."""
        return Mapping(Mapped(self._link, bool(write), *self._link.map(name, write)))

    def map_prefix(self, prefix: str, *, write: bool = False) -> dict[str, Mapping]:
        """Map all the vectors with a prefix, as one allocation. The keys are without the prefix."""
        return {
            name: Mapping(Mapped(self._link, bool(write), *mapped))
            for name, mapped in self._link.map_prefix(prefix, write).items()
        }

    def put_file(self, name: str, file: File, **reading: "Unpack[Reading]") -> None:
        """Make or replace a vector from an .npy, raw or text file."""
        _files.check_reading("put_file", reading)
        _files.invoke(self._link, "put", file, name=name, **reading)

    def append_file(
        self, name: str, file: File, *, keep: int | None = None, **reading: "Unpack[Reading]"
    ) -> None:
        """Add a file's rows to a vector, or make it. `keep` is as for `append`."""
        if keep == 0:
            raise InvalidError("keep must be at least 1")
        _files.check_reading("append_file", reading)
        _files.invoke(self._link, "append", file, name=name, keep=keep, **reading)

    def get_file(
        self,
        name: str,
        file: File,
        *,
        format: Format | None = None,
        header: bool = False,
        if_version: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        """Write one version of a vector as .npy, raw or text."""
        self.open(name, if_version=if_version).to_file(
            file, format=format, header=header, progress=progress
        )

    def load(
        self,
        file: File,
        *,
        prefix: str | None = None,
        only: str | None = None,
        all_users: bool = False,
        mode: int | None = None,
        group: str | int | None = None,
        ttl: float | None = None,
        temporary: bool | None = None,
        durable: bool | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        """Put every tensor of a safetensors or .npz file, or of a sharded model, in one commit."""
        _files.invoke(
            self._link,
            "load",
            file,
            prefix=prefix,
            only=only,
            all_users=all_users,
            mode=mode,
            group=group,
            ttl=ttl,
            temporary=temporary,
            durable=durable,
            progress=progress,
        )

    def save(
        self,
        file: File,
        names: Iterable[str] | None = None,
        *,
        prefix: str | None = None,
        all_users: bool = False,
        format: Literal["npz"] | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        """Write the named vectors, or all that have the prefix, as they are at one instant.

        A prefix leaves out those that are torn or lost, with a RuntimeWarning for each.
        """
        _files.invoke(
            self._link,
            "save",
            file,
            names=_files.as_names(names, "save"),
            format=format,
            prefix=prefix,
            all_users=all_users,
            progress=progress,
        )

    def cp(
        self,
        names: Iterable[str] | None = None,
        *,
        to: str | os.PathLike[str],
        prefix: str | None = None,
        all_users: bool = False,
        mode: int | None = None,
        group: str | int | None = None,
        ttl: float | None = None,
        durable: bool | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        """Copy the named vectors, or all that have the prefix, to the daemon at the socket `to`.

        They are one instant of this daemon, and one commit at that.
        """
        _files.invoke(
            self._link,
            "copy",
            to,
            names=_files.as_names(names, "copy"),
            prefix=prefix,
            all_users=all_users,
            mode=mode,
            group=group,
            ttl=ttl,
            durable=durable,
            progress=progress,
        )


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    gpu: int | str | None = None,
    timeout: float | None = None,
    reconnect: float = 10,
    staging_threads: int = 0,
    polling: bool = True,
    inline_only: bool = False,
) -> Connection:
    """Connect to the daemon at `path`, else at $GPUSTAGE_SOCKET, else at the usual places.

    `gpu` takes another daemon from that socket's folder: by a number, by a UUID, or with "visible"
    that of the first GPU in $CUDA_VISIBLE_DEVICES.

    `timeout` bounds each request, and `reconnect` the wait for a daemon that went away, in seconds;
    with `reconnect=0` pending requests fail instead. The rest are as in gpuc_options.
    """
    connection = Connection(
        {
            "path": None if path is None else os.fsdecode(path),
            "gpu": gpu,
            "timeout": timeout,
            "reconnect": reconnect or None,
            "no_reconnect": not reconnect,
            "staging_threads": staging_threads,
            "no_polling": not polling,
            "inline_only": inline_only,
        }
    )
    connection.path = connection._link.connect()
    connection._full_path = os.path.abspath(connection.path)
    return connection

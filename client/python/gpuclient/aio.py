"""The same methods, awaited. docs/python.md is the manual.

import gpuclient.aio

async with await gpuclient.aio.connect() as gpu:
    total = await gpu.eval("sum(x) * k", k=2)
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from . import _connection, _mapping, _native, _values, errors, request
from ._driver import Driver
from ._files import ProgressCallback
from ._info import Info
from ._methods import Awaited, Method, Methods, method
from ._native import Request
from ._waits import Waits

__all__ = ["Connection", "Evaluation", "Mapping", "Value", "connect"]

P = ParamSpec("P")
T = TypeVar("T")


def _on_thread(
    blocking: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """A method that runs that of the object's blocking twin, after the requests before it."""

    @functools.wraps(blocking)
    async def run(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        job = self._driver.add(lambda: blocking(self._blocking, *arguments, **keywords))
        return cast(T, await job.answer)

    return run


class Value(_values.BaseValue):
    """As `gpuclient.Value`, with methods that are awaited."""

    def __init__(self, driver: Driver, value: _values.Value) -> None:
        super().__init__(*value._place)
        self._driver, self._blocking = driver, value
        value._timeout = None  # The driver has kept its request's, so reads get the connection's.

    def __repr__(self) -> str:
        return f"<gpuclient.aio.Value {self.dtype}{list(self.shape)}>"

    numpy = _on_thread(_values.Value.numpy)
    read = _on_thread(_values.Value.read)
    to_file = _on_thread(_values.Value.to_file)


@dataclass(frozen=True)
class Evaluation:
    """A program's values, and the new version of each identifier that it assigned."""

    values: list[Value]
    versions: dict[str, int]


class Mapping(_mapping.BaseMapping):
    """As `gpuclient.Mapping`, with a `commit` that is awaited."""

    def __init__(self, driver: Driver, mapping: _mapping.Mapping) -> None:
        super().__init__(mapping._held())
        self._driver, self._blocking = driver, mapping

    def close(self) -> None:
        """Unmap, as soon as no view, array or tensor needs the memory."""
        super().close()
        self._blocking.close()

    commit = _on_thread(_mapping.Mapping.commit)


def _adopt(driver: Driver, outcome: Any) -> Any:
    """Replace each object whose methods would block by its twin."""
    if isinstance(outcome, _values.Value):
        return Value(driver, outcome)
    if isinstance(outcome, _values.Evaluation):
        return Evaluation(_adopt(driver, outcome.values), outcome.versions)
    if isinstance(outcome, _mapping.Mapping):
        return Mapping(driver, outcome)
    if isinstance(outcome, list):
        return [_adopt(driver, part) for part in outcome]
    if isinstance(outcome, errors.Error) and outcome.results:
        outcome.results = _adopt(driver, outcome.results)
    return outcome


def _adopting(make: Callable[P, Request[Any]], kind: type[T]) -> Method[P, T]:
    """As `method`, for a request whose result `_adopt` replaces."""
    return method(make)


class Connection(Methods, Awaited):
    """See `connect`. The tasks of one event loop may share it."""

    def __init__(self, blocking: _connection.Connection) -> None:
        self._blocking = blocking
        self._driver = Driver(blocking._link, blocking._options["timeout"], _adopt)
        self._waits = Waits(self._driver, blocking._portable_options())
        self.path = blocking.path

    async def __aenter__(self) -> "Connection":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Close. Unless the block failed, requests that were made finish first, but for waits."""
        try:
            if not kind and not self._driver.is_idle:
                await self._driver.add(lambda: None).answer
        finally:
            await self.close()

    def __del__(self) -> None:
        self._driver.abandon()
        self._waits.abandon()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._blocking,)

    def __repr__(self) -> str:
        return f"<gpuclient.aio.Connection to {self.path!r}>"

    def __contains__(self, name: str) -> bool:
        raise TypeError("`in` cannot be awaited; use `await gpu.contains(name)`")

    async def call(
        self,
        request: Request[T],
        *,
        timeout: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> T:
        """Run a request to its end. Cancelling the task calls off this request, and no other."""
        if _native.check_request(request)._waits:
            return await self._waits.start(request, timeout)
        return cast(T, await self._driver.add(request, timeout=timeout, progress=progress).answer)

    async def submit(
        self,
        request: Request[T],
        *,
        timeout: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> asyncio.Future[T]:
        """Start a request, and give a future of its result. This waits while 64 are unanswered."""
        if _native.check_request(request)._waits:
            return self._waits.start(request, timeout)
        job = self._driver.add(request, timeout=timeout, progress=progress)
        try:
            if job.started:
                await job.started
        except asyncio.CancelledError:
            job.answer.cancel()
            raise
        return job.answer

    async def cancel(self) -> None:
        """End each request that has no answer yet, with `gpuclient.CancelledError`."""
        await asyncio.gather(self._driver.end(closes=False), *self._waits.end(closes=False))

    async def close(self) -> None:
        """Cancel what is pending, and close. Pinned arrays and mappings stay valid."""
        await asyncio.gather(self._driver.end(closes=True), *self._waits.end(closes=True))

    async def wait(
        self, name: str, version: int | None = None, *, timeout: float | None = None
    ) -> Info:
        """Until the vector has a later version than this, or than the one it has now."""
        if version is None:
            try:
                version = (await self.call(request.stat(name), timeout=timeout)).version
            except errors.NotFoundError:
                version = 0
        return await self.call(request.wait(name, version), timeout=timeout)

    async def wait_gone(self, name: str, *, timeout: float | None = None) -> None:
        """Wait until there is no such vector."""
        await self.call(request.wait_gone(name), timeout=timeout)

    async def wait_prefix(
        self, prefix: str, version: int | None = None, *, timeout: float | None = None
    ) -> int:
        """Wait until a name with the prefix is written or removed, after `version` or after now.

        Give the result to the next wait, and no change is missed. With 0 it answers at once.
        """
        if version is None:
            version = await self.call(request.wait_prefix(prefix), timeout=timeout)
        return await self.call(request.wait_prefix(prefix, version), timeout=timeout)

    async def map(self, name: str, *, write: bool = False) -> Mapping:
        """A vector's own memory, with no copy, as in `torch.from_dlpack(await gpu.map("x"))`."""
        job = self._driver.add(lambda: self._blocking.map(name, write=write))
        return cast(Mapping, await job.answer)

    async def map_prefix(self, prefix: str, *, write: bool = False) -> dict[str, Mapping]:
        """Map all the vectors with a prefix, as one allocation. The keys are without the prefix."""
        job = self._driver.add(lambda: list(self._blocking.map_prefix(prefix, write=write).items()))
        return {name: Mapping(self._driver, mapping) for name, mapping in await job.answer}

    open = _adopting(request.open, Value)
    run = _adopting(request.run, Evaluation)

    contains = _on_thread(_connection.Connection.__contains__)
    ls = _on_thread(_connection.Connection.ls)
    pinned = _on_thread(_connection.Connection.pinned)
    put_file = _on_thread(_connection.Connection.put_file)
    append_file = _on_thread(_connection.Connection.append_file)
    get_file = _on_thread(_connection.Connection.get_file)
    load = _on_thread(_connection.Connection.load)
    cp = _on_thread(_connection.Connection.cp)
    save = _on_thread(_connection.Connection.save)


def _opening(
    blocking: Callable[P, _connection.Connection],
) -> Callable[P, Coroutine[Any, Any, Connection]]:
    @functools.wraps(blocking)
    async def connect(*arguments: P.args, **keywords: P.kwargs) -> Connection:
        return Connection(await asyncio.to_thread(blocking, *arguments, **keywords))

    return connect


connect = _opening(_connection.connect)

"""Gives each awaited wait a connection to itself, since the daemon runs one's requests in order."""

import asyncio
import math
from typing import Any, TypeVar

from . import errors, request
from ._driver import Driver
from ._native import Request, make_link

T = TypeVar("T")

_SPARES = 8  # How many connections are kept for later waits.
_CONNECT_S = 1  # A wait may take this much longer if it needs a new connection.


class Waits:
    def __init__(self, main: Driver, options: dict[str, Any]) -> None:
        self._main, self._options = main, options
        self._busy: set[Driver] = set()
        self._spare: list[Driver] = []
        self._n_endings = 0
        self._is_closed = False

    def start(self, wait: Request[T], timeout: float | None) -> asyncio.Task[T]:
        if self._is_closed:
            raise errors.DisconnectedError("the connection is closed")
        if timeout is None:
            timeout = math.inf if self._options["timeout"] is None else self._options["timeout"]
        return asyncio.create_task(self._run(wait, timeout, self._main.store, self._n_endings))

    async def _run(self, wait: Request[T], timeout: float, store: bytes, n_endings: int) -> T:
        """`store` is the one that the wait's version is from."""
        # One whose last wait was cancelled is not free until the daemon has ended that.
        side = next((spare for spare in self._spare if spare.is_idle), None)
        if side:
            self._spare.remove(side)
        else:
            side = await self._connect(max(0, timeout) + _CONNECT_S)
        self._busy.add(side)
        try:
            if n_endings != self._n_endings:
                raise errors.CancelledError("the request was cancelled")
            side.link.set_store(store)
            outcome: T = await side.add(wait, timeout=timeout).answer
            is_new_store = not self._is_closed and side.store != self._main.store
        finally:
            self._busy.remove(side)
            if len(self._spare) < _SPARES and not self._is_closed:
                self._spare.append(side)
            else:
                side.end(closes=True)
        if is_new_store:  # The main connection has to see it too, or it would refuse this version.
            await self._main.add(request.hello()).answer
        return outcome

    async def _connect(self, timeout: float) -> Driver:
        link = make_link(**{**self._options, "timeout": timeout})
        try:
            await asyncio.to_thread(link.connect)
        except errors.DisconnectedError:
            # Only a connection that has reached the daemon before waits for it to come back.
            await self._main.add(request.hello(), timeout=timeout).answer
            await asyncio.to_thread(link.connect)
        return Driver(link, None)

    def end(self, closes: bool) -> list[asyncio.Future[None]]:
        """Cancel every wait. It is done when the futures are."""
        self._n_endings += 1
        self._is_closed |= closes
        sides = [*self._busy, *self._spare] if closes else list(self._busy)
        if closes:
            self._spare.clear()
        return [side.end(closes) for side in sides]

    def abandon(self) -> None:
        for side in (*self._busy, *self._spare):
            side.abandon()

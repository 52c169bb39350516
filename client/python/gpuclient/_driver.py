"""Drives one connection from an asyncio event loop.

Jobs start in the order in which they are added. A request starts when the library has room for it.
A function that blocks starts when the requests before it are done, and runs on a thread, while the
loop leaves the connection alone.
"""

import asyncio
import collections
import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from . import errors
from ._files import ProgressCallback
from ._native import IN_FLIGHT, Future, Link, Request

_GRACE_S = 0.2  # The time for the daemon to say how a request that has timed out ended.


@dataclass(eq=False)
class Job:
    work: Request[Any] | Callable[[], Any]
    answer: asyncio.Future[Any]  # Cancelling it calls the job off.
    timeout: float | None = None
    progress: ProgressCallback | None = None
    is_urgent: bool = False  # A function that need not wait for the requests before it.
    future: Future[Any] | None = None  # Once the library has it.
    timer: asyncio.TimerHandle | None = None
    has_timed_out: bool = False

    # These are for a request that has to wait in the line.
    started: asyncio.Future[None] | None = None  # Done when it has left that.
    store: bytes | None = None  # The one that its versions are from.


class Driver:
    def __init__(
        self,
        link: Link,
        timeout: float | None,
        adopt: Callable[["Driver", Any], Any] = lambda _, outcome: outcome,
    ) -> None:
        """`timeout` is the connection's. `adopt` converts what each job gives or raises."""
        self.link, self._timeout, self._adopt = link, timeout, adopt
        self._line: collections.deque[Job] = collections.deque()
        self._sent: list[Job] = []
        self._thread: asyncio.Future[Any] | None = None
        self._store = b""  # The link's, as it was when the thread took it.
        self._loop: asyncio.AbstractEventLoop | None = None
        self._pid = os.getpid()
        self._fd: int | None = None  # While the loop watches it.

    @property
    def is_idle(self) -> bool:
        return not (self._line or self._sent or self._thread)

    @property
    def store(self) -> bytes:
        return self._store if self._thread else self.link.store()

    def add(self, work: Request[Any] | Callable[[], Any], **options: Any) -> Job:
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._move_to(loop)
        job = Job(work, loop.create_future(), **options)
        job.answer.add_done_callback(functools.partial(self._on_answer, job))

        # The library would close the socket for a request that is late, which fails the others on
        # it. So the time is kept here, but for a wait, which the daemon ends by itself.
        timeout = self._timeout if job.timeout is None else job.timeout
        if timeout is not None and isinstance(work, Request) and not work._waits:
            if not timeout >= 0:
                raise errors.RangeError(f"a time must be 0 or more, not {timeout}")
            job.timer = loop.call_later(timeout, self._on_timeout, job, work)

        self._line.append(job)
        self._advance()
        if self._line and self._line[-1] is job and isinstance(work, Request):
            job.started, job.store = loop.create_future(), self.store
        return job

    def end(self, closes: bool) -> asyncio.Future[None]:
        """Cancel every job, and perhaps close. That goes on even if the future is cancelled."""
        for job in self._line:
            if not job.is_urgent:
                _fail(job, errors.CancelledError("the request was cancelled"))
        function = self.link.close if closes else self.link.cancel
        return asyncio.shield(self.add(function, is_urgent=True).answer)

    def abandon(self) -> None:
        """Have the loop let go of this, so that the link is collected. Any thread."""
        if self._loop and not self._loop.is_closed() and self._pid == os.getpid():
            self._loop.call_soon_threadsafe(self._drop_all)

    def _drop_all(self) -> None:
        self._unwatch()
        for job in (*self._line, *self._sent):
            if not isinstance(job.work, Request):
                continue  # It is of a value, which stays usable.
            if job.future and job.work._may_write:
                message = "the connection was dropped; the write may or may not take effect"
                _fail(job, errors.OutcomeUnknownError(message))
            else:
                _fail(job, errors.CancelledError("the connection was dropped"))

    # The loop

    def _move_to(self, loop: asyncio.AbstractEventLoop) -> None:
        """One loop may follow another, as with `asyncio.run` twice, or in a child of fork."""
        if self._pid == os.getpid():
            if self._loop and self._loop.is_running():
                raise errors.InvalidError("the connection is in use by another event loop")
            self._unwatch()
        self._loop, self._pid, self._fd, self._thread = loop, os.getpid(), None, None
        self._line.clear()
        self._sent = [job for job in self._sent if job.future and not job.future.done()]
        for job in self._sent:  # Nobody awaits these, but they keep their places until they end.
            job.answer = loop.create_future()
            job.answer.cancel()

    def _watch(self) -> None:
        if self._fd is None and self._loop:
            self._fd = self.link.fileno()
            self._loop.add_reader(self._fd, self._on_readable)

    def _unwatch(self) -> None:
        if self._fd is not None and self._loop:
            self._loop.remove_reader(self._fd)
            self._fd = None

    def _on_readable(self) -> None:
        n_finished = None
        try:
            n_finished = self.link.poll(0)
        finally:
            if n_finished != 0:
                self._collect()
                self._advance()

    # Starting

    def _advance(self) -> None:
        while self._line and not self._thread:
            job = self._line[0]
            if job.answer.done():
                self._line.popleft()
            elif isinstance(job.work, Request):
                if len(self._sent) >= IN_FLIGHT:
                    return self._watch()
                self._send(self._line.popleft(), job.work)
            elif job.is_urgent or all(sent.answer.done() for sent in self._sent):
                self._start_thread(self._line.popleft(), job.work)
            else:
                return self._watch()

    def _send(self, job: Job, request: Request[Any]) -> None:
        timeout = math.inf if job.timer else job.timeout
        _leave_line(job)
        try:
            self._watch()
            with _versions_from(self.link, job.store) if job.store else contextlib.nullcontext():
                job.future = self.link.submit(request, timeout, job.progress and _reporter(job))
        except Exception as error:
            _fail(job, error)
        else:
            self._sent.append(job)

    def _start_thread(self, job: Job, function: Callable[[], Any]) -> None:
        def finish(thread: asyncio.Future[Any]) -> None:
            self._thread = None
            self._withdraw_unwanted(self._sent)
            self._collect()
            self._settle(job, thread.result)
            if self._sent:
                self._watch()
            self._advance()

        self._withdraw_unwanted(self._sent)
        self._unwatch()
        self._store = self.link.store()
        self._thread = job.answer.get_loop().run_in_executor(None, function)
        self._thread.add_done_callback(finish)

    # Ending

    def _collect(self) -> None:
        sent, self._sent = self._sent, []
        for job in sent:
            if job.future and job.future.done():
                self._settle(job, job.future.result)
            else:
                self._sent.append(job)

    def _settle(self, job: Job, outcome: Callable[[], Any]) -> None:
        try:
            value = outcome()
        except Exception as error:
            if job.has_timed_out and isinstance(error, errors.CancelledError):
                late = errors.TimedOutError("the daemon did not answer in time")
                late.index, late.results = error.index, error.results
                error = late
            _fail(job, self._adopt(self, error))
        else:
            if not job.answer.done():
                job.answer.set_result(self._adopt(self, value))

    def _withdraw_unwanted(self, jobs: list[Job]) -> None:
        """While a thread has the link, this is left for when that ends."""
        for job in [] if self._thread else jobs:
            if job.future and (job.answer.done() or job.has_timed_out) and not job.future.done():
                self.link.withdraw(job.future)

    def _on_timeout(self, job: Job, request: Request[Any]) -> None:
        if job.future and not job.has_timed_out:
            job.has_timed_out = True
            job.timer = job.answer.get_loop().call_later(_GRACE_S, self._on_timeout, job, request)
            self._withdraw_unwanted([job])
        elif job.future and request._may_write:
            message = "the daemon did not answer in time; the write may or may not take effect"
            _fail(job, errors.OutcomeUnknownError(message))
        else:
            _fail(job, errors.TimedOutError("the daemon did not answer in time"))

    def _on_answer(self, job: Job, _: object) -> None:
        if job.timer:
            job.timer.cancel()
        _leave_line(job)
        self._withdraw_unwanted([job])
        self._advance()


@contextlib.contextmanager
def _versions_from(link: Link, store: bytes) -> Iterator[None]:
    latest = link.store()
    link.set_store(store)
    try:
        yield
    finally:
        link.set_store(latest)


def _leave_line(job: Job) -> None:
    if job.started and not job.started.done():
        job.started.set_result(None)


def _fail(job: Job, error: BaseException) -> None:
    if not job.answer.done():
        job.answer.set_exception(error)


def _reporter(job: Job) -> ProgressCallback:
    """An exception of the callback is its own request's, not that of whoever is polling."""

    def report(done_bytes: int, total_bytes: int) -> None:
        try:
            if job.progress and not job.answer.cancelled():
                job.progress(done_bytes, total_bytes)
        except Exception as error:
            if job.answer.done():
                raise  # It is from a later read of one of the request's values.
            job.progress = None
            _fail(job, error)

    return report

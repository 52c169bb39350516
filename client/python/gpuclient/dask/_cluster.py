"""The daemons behind a Dask client, and tasks that must run beside one of them.

A task reaches its daemon by a Dask resource, which all of that daemon's workers offer. Dask would
let it wait for ever if none did, so this file looks at the cluster for as long as it waits.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import dask
import distributed
from dask.delayed import Delayed, delayed
from dask.utils import parse_timedelta

from ..errors import Error, InvalidError
from . import _worker
from ._worker import AbsentError, Holding

_FIRST_LOOK_S, _LONGEST_PAUSE_S = 0.25, 2.0

T = TypeVar("T")
Outcome = concurrent.futures.Future[Any]


@dataclass(frozen=True)
class Daemon:
    store: str
    label: str = field(compare=False)  # Its host and socket.
    free_bytes: int = field(compare=False)
    workers: dict[str, str] = field(compare=False)  # The address of each, by its id.


class Survey(NamedTuple):
    """What each daemon that answers has of some vectors."""

    holdings: dict[Daemon, dict[str, Holding]]
    obstacles: list[str]  # Why some workers have told nothing.

    def explain(self, message: str) -> str:
        return "\n    ".join([message, *self.obstacles[:5]])


class Job(NamedTuple):
    """`task(connection, *arguments)` on a daemon's worker. A block's value comes last."""

    daemon: Daemon
    task: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    block: Delayed | None = None


async def _result_of(future: "distributed.Future[Any]") -> Any:
    """Dask fetches many results with one call, which must go on if this one is cancelled."""
    await future.exception()
    fetching = asyncio.ensure_future(future.result())
    fetching.add_done_callback(lambda done: done.cancelled() or done.exception())
    return await asyncio.shield(fetching)


class Cluster:
    def __init__(self, client: distributed.Client, patience_s: float | None = None) -> None:
        if client.asynchronous:
            raise InvalidError(
                "gpuclient.dask blocks, so it needs a client that is not asynchronous"
            )
        self.client = client
        self._loop: Any = client.loop
        self.patience_s = float(
            patience_s or parse_timedelta(dask.config.get("gpustage.patience", "10s"))
        )
        self._seen: dict[Daemon, Daemon] = {}  # Each as the last survey found it.

    def _start(self, make: Callable[[], Awaitable[Any]]) -> Outcome:
        """Await something on the client's event loop."""

        async def finish() -> Any:
            return await make()

        return asyncio.run_coroutine_threadsafe(finish(), self._loop.asyncio_loop)

    # Looking

    def survey(self, names: Iterable[str] = (), prefix: str | None = None) -> Survey:
        """Each worker is asked apart, so that one that hangs cannot hide the others."""
        ask = functools.partial(
            self.client.run, _worker.report, list(names), prefix, self.patience_s / 2
        )
        answers = {
            address: self._start(functools.partial(ask, workers=[address]))
            for address in sorted(self.client.nthreads())
        }
        concurrent.futures.wait(answers.values(), self.patience_s)

        daemons: dict[str, Daemon] = {}
        holdings, obstacles = {}, []
        for address, answer in answers.items():
            if answer.cancel() or answer.exception():
                why = "it does not answer" if answer.cancelled() else answer.exception()
                obstacles.append(f"the worker at {address}: {why}")
                continue
            told: _worker.Report = answer.result()[address]
            daemon = Daemon(told.store, told.label, told.free_bytes, {})
            daemons.setdefault(told.store, daemon).workers[told.worker] = address
            holdings[daemons[told.store]] = told.holdings
        self._seen = {daemon: daemon for daemon in daemons.values()}
        return Survey(dict(sorted(holdings.items(), key=lambda item: item[0].label)), obstacles)

    def tries(self) -> Iterator[bool]:
        """Pauses before each item but the first. The last is True, and ends the patience."""
        deadline, pause_s = time.monotonic() + self.patience_s, 0.01
        yield False
        while (left_s := deadline - time.monotonic()) > pause_s:
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _FIRST_LOOK_S)
            yield False
        time.sleep(max(left_s, 0))
        yield True

    def await_daemons(self, names: Iterable[str] = (), prefix: str | None = None) -> Survey:
        """A survey that has found at least one."""
        for _ in self.tries():
            if (survey := self.survey(names, prefix)).holdings:
                return survey
        raise AbsentError(survey.explain("no worker of the cluster reaches a daemon"))

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """The writers of one scheduler take turns. Dask frees the lock of one that has died."""
        lock = distributed.Lock(
            f"gpustage/{name}", scheduler_rpc=self.client.scheduler, loop=self._loop
        )
        try:
            with lock:
                yield
        finally:
            if refresher := getattr(lock, "refresh_callback", None):  # Or it would run for ever.
                self._loop.add_callback(refresher.stop)

    # Running

    def _submit(self, jobs: Sequence[Job], patience_s: float) -> list[Outcome]:
        futures, graphs = {}, {}
        for index, job in enumerate(jobs):
            store = job.daemon.store
            # Dask looks into a task's arguments, but not into a partial.
            call = functools.partial(_worker.perform, patience_s, store, job.task, *job.arguments)
            key = f"gpustage-{job.task.__name__.strip('_')}-{uuid.uuid4().hex}"
            resources = {_worker.resource_name(store): 1}
            if job.block is None:
                futures[index] = self.client.submit(call, key=key, resources=resources)
                continue
            with dask.annotate(resources=resources):
                graphs[index] = delayed(call, name=key, pure=False)(job.block, dask_key_name=key)
        if graphs:  # Fusing tasks would drop their resources.
            computed = self.client.compute(list(graphs.values()), optimize_graph=False)
            futures.update(zip(graphs, computed, strict=True))
        # Each future is dropped with its coroutine, and Dask then forgets the task.
        return [self._start(functools.partial(_result_of, futures[i])) for i in range(len(jobs))]

    def run(
        self, jobs: Sequence[Job], *, waits: bool = True, ignores_errors: bool = False
    ) -> list[Any]:
        """The jobs' results. If it `waits`, a daemon may be absent for as long as the patience."""
        patience_s = self.patience_s if waits else 0
        daemons = {job.daemon: self._seen.get(job.daemon, job.daemon) for job in jobs}
        absent_since: dict[Daemon, float] = {}
        outcomes = self._submit(jobs, patience_s)
        pause_s = _FIRST_LOOK_S

        def unfinished(daemon: Daemon) -> list[int]:
            return [
                i for i, job in enumerate(jobs) if job.daemon == daemon and not outcomes[i].done()
            ]

        def follow(daemon: Daemon) -> None:
            """Dask does not offer a waiting task to a worker that gains its resource later."""
            absent_since.pop(daemon, None)
            if not daemon.workers.keys().isdisjoint(daemons[daemon].workers):
                return
            daemons[daemon], own = daemon, unfinished(daemon)
            again = self._submit([jobs[i] for i in own], patience_s)
            for i, outcome in zip(own, again, strict=True):
                outcomes[i].cancel()
                outcomes[i] = outcome

        def give_up_on(daemon: Daemon, survey: Survey) -> None:
            own = unfinished(daemon)
            if own and not ignores_errors:
                raise AbsentError(survey.explain(f"no worker reaches {daemon.label}"))
            for i in own:
                outcomes[i].cancel()

        try:
            while self._await(jobs, outcomes, pause_s, ignores_errors):
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
                asked_at, survey = time.monotonic(), self.survey()
                for daemon in daemons:
                    if present := self._seen.get(daemon):
                        follow(present)
                    elif time.monotonic() - absent_since.setdefault(daemon, asked_at) >= patience_s:
                        give_up_on(daemon, survey)
            return [] if ignores_errors else [outcome.result() for outcome in outcomes]
        finally:
            for outcome in outcomes:
                outcome.cancel()

    def read(self, daemon: Daemon, task: Callable[..., T], *arguments: Any) -> T:
        """The result of one task. It does not wait for an absent daemon."""
        result: T = self.run([Job(daemon, task, arguments)], waits=False)[0]
        return result

    @staticmethod
    def _await(
        jobs: Sequence[Job], outcomes: list[Outcome], timeout_s: float, ignores_errors: bool
    ) -> bool:
        """Whether any job is still unfinished. A daemon's error is raised with its label."""
        until = "ALL_COMPLETED" if ignores_errors else "FIRST_EXCEPTION"
        concurrent.futures.wait([one for one in outcomes if not one.done()], timeout_s, until)
        is_unfinished = not all(outcome.done() for outcome in outcomes)
        for job, outcome in zip(jobs, outcomes, strict=True):
            if not ignores_errors and outcome.done() and (error := outcome.exception()):
                if isinstance(error, Error):
                    raise type(error)(f"{job.daemon.label}: {error}") from None
                raise error
        return is_unfinished

"""Which version of a sharded vector is the present one, and where its shards are.

A write commits on one daemon after another, but only once all of its shards are complete. So the
present version is the one with the greatest generation that any daemon has.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ..errors import Error, InvalidError, LostError, NotFoundError, VersionError
from ._cluster import Cluster, Daemon, Survey
from ._layout import Layout
from ._worker import AbsentError


class Located(NamedTuple):
    layout: Layout
    homes: tuple[Daemon, ...]  # One for each shard.
    witnesses: tuple[Daemon, ...]  # All that answered. A later write tells those that it reaches.

    @property
    def split(self) -> list[tuple[Daemon, int]]:
        """Each shard's daemon, and its number of rows."""
        return list(zip(self.homes, (shard.rows for shard in self.layout.shards), strict=True))


def present_layout(survey: Survey, name: str) -> Layout | None:
    texts = {held[name].layout for held in survey.holdings.values() if name in held}
    layouts = [Layout.decode(name, text) for text in texts if text is not None]
    return max(layouts, key=lambda layout: layout.generation, default=None)


def _find_home(survey: Survey, layout: Layout, index: int) -> Daemon:
    shard = layout.shards[index]
    copies = {
        daemon: held[layout.name].vectors[shard.key]
        for daemon, held in survey.holdings.items()
        if layout.name in held and shard.key in held[layout.name].vectors
    }
    for daemon, info in copies.items():
        if (info.version, info.state) == (shard.version, "ok"):
            return daemon

    start, stop = layout.bounds[index : index + 2]
    what = f"the shard of {layout.name!r} with the rows {start}:{stop}"
    for daemon, info in copies.items():
        if info.state != "ok":
            raise LostError(f"{what} is {info.state}, on {daemon.label}")
        raise VersionError(
            f"{what} has been changed: {info.name!r} on {daemon.label} has the version "
            f"{info.version}, and not {shard.version}"
        )
    if any(daemon.label == shard.home for daemon in survey.holdings):
        raise LostError(f"{what} is no longer on {shard.home}")
    raise AbsentError(survey.explain(f"{what} is on {shard.home}, which no worker reaches"))


def locate(survey: Survey, layout: Layout) -> Located:
    homes = tuple(_find_home(survey, layout, i) for i in range(len(layout.shards)))
    return Located(layout, homes, tuple(survey.holdings))


def not_found(survey: Survey, name: str) -> NotFoundError:
    return NotFoundError(survey.explain(f"there is no sharded vector {name!r}"))


def find(cluster: Cluster, names: Iterable[str], guesses: Iterable[str] = ()) -> dict[str, Located]:
    """Locate the vectors, and those of the `guesses` that exist. It waits for absent daemons."""
    needed = set(names)
    asked = needed | set(guesses)
    last_failure = None
    for is_last in cluster.tries():
        survey = cluster.await_daemons(asked)
        layouts = {name: present_layout(survey, name) for name in sorted(asked)}
        try:
            for name in needed:
                if not layouts[name]:
                    raise not_found(survey, name)
            return {name: locate(survey, layout) for name, layout in layouts.items() if layout}
        except Error as error:
            # The daemons answer at different times, so a write can make one survey look wrong.
            failure = str(error), layouts
            if is_last or (failure == last_failure and not isinstance(error, AbsentError)):
                raise
            last_failure = failure
    raise AssertionError("the last try returns or raises")


def check_aligned(vectors: Iterable[Located]) -> None:
    first, *others = vectors
    for other in others:
        if other.split != first.split:
            raise InvalidError(
                f"{first.layout.name!r} and {other.layout.name!r} are not split at the same rows; "
                "store them and append to them together, or store one beside the other"
            )

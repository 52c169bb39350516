"""One request of each kind on a known store, for the tests that interrupt it at every step."""

import contextlib
import dataclasses

import numpy as np

from .arrays import assert_same, sample, to_wire
from .daemon import eventually
from .hooks import Hook

# With these, LARGE gets an allocation of its own, and the pool is full and quiet from the start.
OPTIONS = ("--device-limit", "16M", "--pinned-limit", "64K")
SPILLING = (*OPTIONS, "--spill-limit", "16M")
LARGE = 70_000
FRAME = 6000

START = {
    "small": np.arange(100),
    "large": np.arange(LARGE),
    "records": sample(3, [("pos", "f4", (3,)), ("fit", "f8")]),
}
NEW = np.arange(LARGE + 20_000) * 3

BUSY = "sum(arange(5000000) % 7)"  # Too costly for the express lane, so it takes a turn.
SHORT = "sum(arange(5000000) + 1)"  # The same, but always on the lane of short work.


@dataclasses.dataclass
class Scenario:
    run: object  # Takes a client.
    changes: dict = dataclasses.field(default_factory=dict)  # None removes a name.
    may_tear: str = None
    prepare: object = None  # Takes a client, and changes only how the vectors lie in memory.

    @property
    def end(self):
        return {name: value for name, value in (START | self.changes).items() if value is not None}


def put_from_a_buffer(client):
    buffer, memory = client.lend(64 << 10)  # The whole pool, so that nothing refills it.
    memory[:8000] = NEW[:1000].view("u1")
    client.call("put", name="small", dtype="i64", shape=[1000], buffer=buffer)


def put_from_an_upload(client):
    value = to_wire(NEW)
    client.call("put", name="large", upload=client.upload(value.pop("data")), **value)


def change_many(client):
    client.batch(
        ("put", {"name": "new", **to_wire(START["records"])}),
        ("append", {"name": "small", **to_wire(NEW[:50])}),
        ("mv", {"name": "large", "to": "moved"}),
        ("rm", {"name": "records"}),
        atomic=True,
    )


def read_many(client):
    client.call("hello")
    client.stats()
    client.batch(("ls", {}), ("stat", {"name": "records"}))
    client.call("wait", name="small", version=0, timeout_ms=1000)
    assert np.array_equal(client.get("large", max_inline=0), START["large"])
    total, picked = client.eval("sum(small * k), sort(large[large < 5])", k=np.int64(2))
    assert (total, picked.tolist()) == (9900, [0, 1, 2, 3, 4])
    value = client.call("eval", program="len(small)", max_inline=0)["values"][0]
    assert client.fetch(value) == 100


def spliced(values, at, part):
    return np.concatenate([values[:at], part, values[at + len(part) :]])


def write_in_every_way(client):
    """A program with several writes: by indices, by a mask, and to a slice of another vector."""
    client.eval("large[i] = -1; small[small % 2 == 1] += 1000; large[:3] *= 2", i=np.array([9, 2]))


# Deletes by a swap with the last, appends over what was the last, and writes after a rename.
ROW_EDITS = [
    ("eval", {"program": "small[5] = small[-1]"}),
    ("resize", {"name": "small", "length": 99}),
    ("append", {"name": "small", **to_wire(NEW[7:8])}),
    ("mv", {"name": "large", "to": "moved"}),
    ("write", {"name": "moved", "offset": 32, "data": NEW[:2].tobytes()}),
]


def slide(n_appends):
    """Makes `large` a window, which so many appends have brought to its usual rows."""

    def prepare(client):
        rows = np.append(NEW[: n_appends * FRAME], START["large"])
        client.put("large", rows[:LARGE])
        for at in range(LARGE, rows.size, FRAME):
            client.append("large", rows[at : at + FRAME], keep=LARGE)

    return prepare


def slide_together(client):
    client.batch(
        ("append", {"name": "large", "keep": LARGE, **to_wire(NEW[:FRAME])}),
        ("append", {"name": "small", "keep": 100, **to_wire(NEW[:50])}),
        atomic=True,
    )


SCENARIOS = {
    "append a piece": Scenario(
        lambda c: c.append("large", NEW[:FRAME]), {"large": np.append(START["large"], NEW[:FRAME])}
    ),
    "close a ring": Scenario(
        lambda c: c.append("large", NEW[:FRAME], keep=LARGE),
        {"large": np.append(START["large"][FRAME:], NEW[:FRAME])},
        prepare=slide(2),
    ),
    "slide windows": Scenario(
        slide_together,
        {
            "large": np.append(START["large"][FRAME:], NEW[:FRAME]),
            "small": np.append(START["small"][50:], NEW[:50]),
        },
        prepare=slide(4),
    ),
    "create": Scenario(
        lambda c: c.call("create", name="new", dtype="i64", shape=[LARGE]),
        {"new": np.zeros(LARGE, "i8")},
    ),
    "put inline": Scenario(lambda c: c.put("large", NEW), {"large": NEW}),
    "put from a buffer": Scenario(put_from_a_buffer, {"small": NEW[:1000]}),
    "put from an upload": Scenario(put_from_an_upload, {"large": NEW}),
    "append": Scenario(
        lambda c: c.append("large", NEW[:9]), {"large": np.append(START["large"], NEW[:9])}
    ),
    "resize": Scenario(
        lambda c: c.call("resize", name="small", length=200),
        {"small": np.append(START["small"], np.zeros(100, "i8"))},
    ),
    "write": Scenario(
        lambda c: c.call("write", name="small", offset=80, data=NEW[5:9].tobytes()),
        {"small": spliced(START["small"], 10, NEW[5:9])},
    ),
    "eval": Scenario(
        lambda c: c.eval("large = large + 1; new = small * 2; sum(small)"),
        {"large": START["large"] + 1, "new": START["small"] * 2},
    ),
    "eval in place": Scenario(
        lambda c: c.eval("small[1:] = small[:-1]"),
        {"small": spliced(START["small"], 1, START["small"][:-1])},
    ),
    "several in place": Scenario(
        write_in_every_way,
        {
            "small": START["small"] + START["small"] % 2 * 1000,
            "large": spliced(START["large"], 0, [0, 2, -2, 3, 4, 5, 6, 7, 8, -1]),
        },
    ),
    "atomic rows": Scenario(
        lambda c: c.batch(*ROW_EDITS, atomic=True),
        {
            "small": spliced(spliced(START["small"], 5, [99]), 99, NEW[7:8]),
            "moved": spliced(START["large"], 4, NEW[:2]),
            "large": None,
        },
    ),
    "atomic batch": Scenario(
        change_many,
        {
            "new": START["records"],
            "small": np.append(START["small"], NEW[:50]),
            "moved": START["large"],
            "large": None,
            "records": None,
        },
    ),
    "map": Scenario(lambda c: c.call("map", name="small")),
    "lend": Scenario(lambda c: c.lend(8000)),
    "reads": Scenario(read_many),
}


def evict_all(client):
    client.call("evict", prefix="")


def scatter(client):
    """Leaves `small` and `records` in a slab each."""
    fillers = [f"filler {n}" for n in range(5)]
    for name in fillers:
        client.call("create", name=name, dtype="u8", shape=[500_000])
    client.call("reserve", name="records", capacity=10_000)
    client.batch(*[("rm", {"name": name}) for name in fillers])


def need(size_mib, kind_of_move):
    """Takes memory that can be had only by moving vectors."""

    def run(client):
        before = client.stats()["moves"][kind_of_move]["count"]
        client.call("release", lease=client.call("upload", size=int(size_mib * 2**20))["upload"])
        assert client.stats()["moves"][kind_of_move]["count"] > before

    return run


# These need a daemon with the options SPILLING.
MOVES = {
    "evict": Scenario(evict_all),
    "make room": Scenario(need(15, "evictions")),
    "compact": Scenario(need(11.6, "compactions"), prepare=scatter),
    "prefetch": Scenario(lambda c: c.call("prefetch", prefix=""), prepare=evict_all),
    "read the host": Scenario(
        lambda c: assert_same(c.get("large", max_inline=0), START["large"]), prepare=evict_all
    ),
    "return and write": dataclasses.replace(SCENARIOS["several in place"], prepare=evict_all),
    "return a ring": dataclasses.replace(
        SCENARIOS["slide windows"], prepare=lambda c: (slide(4)(c), evict_all(c))
    ),
}


def reset(client, scenario=None):
    removals = [("rm", {"name": name}) for name in client.names()]
    client.batch(*removals, atomic=True)
    for name, value in START.items():
        client.put(name, value)
    if scenario and scenario.prepare:
        scenario.prepare(client)
    settle(client)


def settle(client):
    """Wait out work in the background, whose sites would shift a hook's count."""
    eventually(lambda: not client.stats()["work"]["calls"])


@contextlib.contextmanager
def device_held(hooks, client, program=BUSY):
    """Within the block, the client's program is stuck on the device. Its reply is not taken."""
    with hooks.armed(Hook.HANG_JOB):
        client.send("eval", program=program)
        eventually(lambda: hooks.site)
        yield


def contents(client):
    """Each vector's type and bytes, or its state where that is not `ok`."""
    return {
        info["name"]: to_wire(client.get(info["name"])) if info["state"] == "ok" else info["state"]
        for info in client.ls()
    }


def outcome(client, scenario):
    """`before`, `after` or `torn`; or `same`, for a scenario that changes nothing."""
    found = contents(client)
    before, after = ({n: to_wire(v) for n, v in s.items()} for s in (START, scenario.end))
    if scenario.may_tear and found == before | {scenario.may_tear: "torn"}:
        return "torn"
    if found not in (before, after):
        odd = {n: v for n, v in found.items() if v not in (before.get(n), after.get(n))}
        raise AssertionError(f"neither before nor after: {list(found)}, with {odd!s:.200}")
    return "same" if before == after else "before" if found == before else "after"


def fill_32_gib(client):
    """Makes v0 to v999, each `base` plus its number, and gives `base`."""
    base = sample(-(-(32 << 30) // 8000), "u64")
    client.put("base", base)
    for n in range(1000):
        client.eval("v = base + n", v=f"v{n}", n=n)
    return base


def check_32_gib(client, base):
    assert_same(client.get("base"), base)
    for n in range(1000):
        assert client.eval("sum(v != base + n)", v=f"v{n}", n=n) == 0

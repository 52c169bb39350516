"""Queries on one matrix that are waiting for the device share a pass over it."""

import random

import numpy as np
import pytest

from harness import BACKEND, SCALARS, DaemonError, User, assert_same, eventually, refused, to_wire
from harness.hooks import Hook
from harness.scenarios import SHORT, device_held, settle

ALICE, BOB = User(61001, 61001), User(61002, 61002)
N_ROWS, N_COLUMNS = 16_400, 56  # Too much for the express lane, and not a whole number of tiles.

TOP = "topk(m @ q, 10)"
WITH_IDS = "_s, _i = topk(m @ q, 10); _s, ids[_i + shift]"
FILTERED = "topk(where(tag == t, m @ q, -inf), 10)"
PROGRAMS = [TOP, WITH_IDS, FILTERED, "m @ q", "argmax(q @ m.T), sum(m @ q / t)", "sort(m @ q)[:3]"]
PROGRAMS += ["topk(stack([q, -q, q * q]) @ m.T, 10)"]


def normal(shape, dtype, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(SCALARS[dtype])


def fill(client, dtype="f16", n_columns=N_COLUMNS):
    """The matrix has few different rows, so that the best scores tie."""
    choices = np.random.default_rng(1).integers(0, 4000, N_ROWS)
    client.put("m", normal((4000, n_columns), dtype)[choices])
    client.put("ids", np.arange(N_ROWS) * 7)
    client.put("tag", (np.arange(N_ROWS) % 5).astype("i4"))


def bindings_of(seed, dtype="f16", n_columns=N_COLUMNS, **more):
    return {"q": to_wire(normal(n_columns, dtype, seed)), "t": 1 + seed % 4, "shift": 0} | more


def values_of(client):
    """The answer to the request that was sent, or its error."""
    try:
        return [client.fetch(value) for value in client.receive()["values"]]
    except DaemonError as error:
        return error


def ask_alone(client, program, bindings):
    client.send("eval", program=program, bindings=bindings)
    return values_of(client)


def assert_same_values(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got, wanted)


class Crowd:
    """Has requests queue up behind a job that is stuck on the device."""

    def __init__(self, start_hooked):
        self.daemon, self.hooks = start_hooked("--pinned-limit", "64K")  # No refills meet a hook.
        self.client, self.blocker = self.daemon.connect(), self.daemon.connect()
        self.blocker.eval(SHORT)

    def merged(self):
        work = self.client.stats()["work"]
        return work["merged_requests"], work["merged_jobs"]

    def queued(self):
        return [request for request in self.client.ps() if request["state"] == "queued"]

    def ask(self, requests, meanwhile=lambda: None):
        """Each request is a client, a program and its bindings."""
        with device_held(self.hooks, self.blocker, SHORT):
            for client, program, bindings in requests:
                client.send("eval", program=program, bindings=bindings)
            eventually(lambda: len(self.queued()) == len(requests))
            meanwhile()
        self.blocker.receive()
        return [values_of(client) for client, _, _ in requests]


@pytest.fixture
def crowd(start_hooked):
    return Crowd(start_hooked)


@pytest.mark.threads
@pytest.mark.parametrize("program", PROGRAMS)
def test_requests_that_wait_together_run_as_one(crowd, program):
    fill(crowd.client)
    requests = [(crowd.daemon.connect(), program, bindings_of(seed)) for seed in range(3)]
    alone = [ask_alone(*request) for request in requests]
    assert crowd.merged() == (0, 0)
    for answer, expected in zip(crowd.ask(requests), alone, strict=True):
        assert_same_values(answer, expected)
    assert crowd.merged() == (3, 1)


def test_batches_of_queries_merge_up_to_32_in_all_and_keep_their_bits(crowd):
    fill(crowd.client)
    batches = [normal((12, N_COLUMNS), "f16", seed) for seed in range(3)]
    requests = [(crowd.daemon.connect(), "q @ m.T", {"q": to_wire(batch)}) for batch in batches]
    for (scores,), batch in zip(crowd.ask(requests), batches, strict=True):
        assert_same(scores, np.stack([crowd.client.eval("m @ q", q=query) for query in batch]))
    assert crowd.merged() == (2, 1)


@pytest.mark.once
@pytest.mark.timeout(600)
@pytest.mark.parametrize("dtypes", [("f16", "f16"), ("f32", "f32"), ("f16", "f32"), ("bf16",) * 2])
def test_an_answer_has_the_same_bits_among_any_neighbours(crowd, dtypes):
    n_queries, n_columns = (2500, 384) if BACKEND == "cuda" else (12, N_COLUMNS)
    fill(crowd.client, dtypes[0], n_columns)
    clients = [crowd.daemon.connect() for _ in range(min(n_queries // 2, 40))]
    chance, n_asked = random.Random(0), 0
    while n_asked < n_queries:
        programs = chance.sample(PROGRAMS, chance.randint(1, 2))
        requests = [
            (client, chance.choice(programs), bindings_of(n_asked + i, dtypes[1], n_columns))
            for i, client in enumerate(clients[: chance.randint(2, len(clients))])
        ]
        alone = [ask_alone(*request) for request in requests]
        for answer, expected in zip(crowd.ask(requests), alone, strict=True):
            assert_same_values(answer, expected)
        n_asked += len(requests)
    assert crowd.merged()[0] > n_queries / 2


def test_a_request_that_fails_leaves_its_neighbours_their_answers(crowd):
    fill(crowd.client)
    poison = to_wire(np.full(N_COLUMNS, np.nan, "f2"))
    bindings = [bindings_of(0, shift=N_ROWS), bindings_of(1), bindings_of(2, q=poison)]
    requests = [(crowd.daemon.connect(), WITH_IDS, each) for each in bindings]
    expected = ask_alone(*requests[1])
    failed, answer, nans = crowd.ask(requests)
    assert crowd.merged() == (3, 1)
    assert "an index is out of range" in str(failed)
    assert_same_values(answer, expected)
    assert np.isnan(nans[0]).all()


@pytest.mark.root
def test_users_merge_on_a_matrix_that_both_may_read_and_no_one_else_does(crowd):
    alice, bob, stranger = crowd.daemon.connect_as(ALICE, User(61003, ALICE.gid), BOB)
    fill(alice)
    alice.call("chmod", name="m", mode=0o640)
    shared = {"m": ALICE.name("m")}
    requests = [(alice, TOP, bindings_of(0)), (bob, TOP, bindings_of(1, **shared))]
    alone = [ask_alone(*request) for request in requests]

    def intrude():
        with refused("DENIED"):
            stranger.call("eval", program=TOP, bindings=bindings_of(2, **shared))

    for answer, expected in zip(crowd.ask(requests, intrude), alone, strict=True):
        assert_same_values(answer, expected)
    assert crowd.merged() == (2, 1)


def test_other_matrices_and_other_shapes_do_not_merge(crowd):
    fill(crowd.client)
    crowd.client.eval("other = -m")
    asked = [(TOP, {}), (TOP, {"m": "other"}), ("topk(m @ q, 9)", {}), ("topk(m[1:] @ q, 10)", {})]
    requests = [(crowd.daemon.connect(), text, bindings_of(0, **more)) for text, more in asked]
    alone = [ask_alone(*request) for request in requests]
    for answer, expected in zip(crowd.ask(requests), alone, strict=True):
        assert_same_values(answer, expected)
    assert crowd.merged() == (0, 0)


@pytest.mark.threads
@pytest.mark.parametrize("cancelled", [(0,), (1,), (0, 1, 2)], ids=["first", "second", "all"])
def test_cancelling_within_a_merged_job_ends_only_those_requests(crowd, cancelled):
    fill(crowd.client)
    requests = [(crowd.daemon.connect(), TOP, bindings_of(seed)) for seed in range(3)]
    alone = [ask_alone(*request) for request in requests]

    def cancel_on_the_device():
        settle(crowd.client)
        ids = [each["id"] for each in sorted(crowd.queued(), key=lambda each: each["connection"])]
        with crowd.hooks.armed(Hook.HANG):  # The stuck job goes on, and the next one sticks.
            eventually(lambda: crowd.hooks.site == "job")
            assert [request["state"] for request in crowd.client.ps()] == ["running"] * 3
            for which in cancelled:
                crowd.client.call("cancel", id=ids[which])

    answers = crowd.ask(requests, cancel_on_the_device)
    ended = [which for which, answer in enumerate(answers) if isinstance(answer, DaemonError)]
    # The task that leads the job delivers its answer, if the job has run to its end for others.
    assert len(cancelled) - 1 <= len(ended) and set(ended) <= set(cancelled)
    for which, answer in enumerate(answers):
        if which in ended:
            assert "cancelled" in str(answer)
        else:
            assert_same_values(answer, alone[which])


def test_stats_and_the_metrics_count_merged_requests(crowd):
    fill(crowd.client)
    requests = [(crowd.daemon.connect(), TOP, bindings_of(seed)) for seed in range(2)]
    ask_alone(*requests[0])
    crowd.ask(requests)
    assert "Merged   2 requests in 1 jobs" in crowd.daemon.gpuctl("stats").stdout
    metrics = crowd.daemon.gpuctl("stats", "--prometheus").stdout.splitlines()
    assert [line[-2:] for line in metrics if line.startswith("gpustage_merged")] == [" 2", " 1"]

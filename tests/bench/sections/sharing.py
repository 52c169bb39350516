"""topk(m @ q, 10) on 2^20 by 384, from Python, beside other clients"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

import asker
from report import duration, figure, heading, ratio
from rig import require, timed

QUERY, SORT = "topk(m @ q, 10)", "sort(x)[0]"
WITH_IDS = "_s, _i = topk(m @ q, 10); _s, ids[_i]"
FILTERED = "topk(where(tag == t, m @ q, -inf), 10)"
VECTORS = {
    "wide": "sin(arange(2**20 * 384) * 0.37).reshape(-1, 384).astype(f32)",
    "narrow": "wide.astype(f16)",
    "second": "narrow",
    "ids": "arange(2**20) * 7",
    "tag": "(arange(2**20) % 10).astype(i32)",
    "x": "sin(arange(2**31) * 0.37).astype(f32)",
}
N_CLIENTS = 32
SECONDS = 1.0
LEAD_SECONDS = 0.1
OTHER_UID = 61002


class Crowd:
    def __init__(self, rig):
        self.rig = rig
        self.clients = [self.start(os.getuid()) for _ in range(N_CLIENTS)]
        for name, value in VECTORS.items():
            rig.gpu.eval(f"{name} = {value}")
            rig.gpu.chmod(name, 0o644)
        self.m = torch.from_numpy(rig.gpu.get("narrow")).cuda()

        q = asker.query_of(0, "f2")
        best = (self.m.float() @ torch.from_numpy(q).cuda().float()).topk(10)[0].cpu()
        require(np.allclose(rig.gpu.eval(QUERY, m="narrow", q=q)[0], best, rtol=2e-3), QUERY)
        require(rig.gpu.eval(SORT) == rig.gpu.eval("min(x)"), SORT)
        for client in self.clients:
            self.read(client)

    @staticmethod
    def start(uid):
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, asker.__file__, str(uid)], env=env, **pipes)

    @staticmethod
    def read(client):
        line = client.stdout.readline()
        require(line, f"{client.args} failed")
        return line

    def task(self, program, seed=0, matrix="narrow", pause=0):
        """What a client is to ask. Each answer must have the bits of this one, asked alone."""
        names = {"m": matrix, "ids": "ids", "tag": "tag", "x": "x"}
        bindings = {key: f"~{os.getuid()}/{name}" for key, name in names.items() if key in program}
        bindings |= {"t": seed % 10} if program == FILTERED else {}
        query = (seed, "f4" if matrix == "wide" else "f2") if "@" in program else None
        arrays = {"q": asker.query_of(*query)} if query else {}
        expected = asker.answer_bytes(self.rig.gpu.eval(program, **bindings, **arrays)).hex()
        task = {"program": program, "bindings": bindings, "query": query}
        return task | {"expected": expected, "pause": pause}

    def run(self, *tasks, first=None):
        """For each task, the times of its requests. `first` is a client for the first task."""
        clients = ([first] if first else []) + self.clients
        start = time.monotonic() + LEAD_SECONDS
        for client, task in zip(clients, tasks, strict=False):
            line = json.dumps(task | {"start": start, "end": start + SECONDS})
            print(line, file=client.stdin, flush=True)
        return [json.loads(self.read(client)) for client in clients[: len(tasks)]]

    def rate(self, n_clients, program, matrix="narrow"):
        tasks = [self.task(program, seed, matrix) for seed in range(n_clients)]
        return sum(map(len, self.run(*tasks))) / SECONDS


def beside_sorts(crowd):
    heading("a query every 5 ms, and another client's sorts of 2^31 f32")
    query, sort = crowd.task(QUERY, pause=0.005), crowd.task(SORT)
    (alone,) = crowd.run(query)
    (sorts_alone,) = crowd.run(sort)
    beside, sorts = crowd.run(query, sort)
    figure("the query alone", duration(np.median(alone)))
    figure("the query beside the sorts", duration(np.median(beside)))
    figure("  its 99th percentile", duration(np.quantile(beside, 0.99)))
    ratio("times its time alone", np.median(beside) / np.median(alone), at_most=3)
    figure("a sort alone", duration(np.mean(sorts_alone)))
    ratio("the sorts' rate, of theirs alone", np.mean(sorts_alone) / np.mean(sorts), at_least=0.8)
    return np.mean(sorts_alone)


def many_clients(crowd):
    heading("queries a second in all, each process with a vector of its own")
    queries = np.stack([asker.query_of(seed, "f2") for seed in range(N_CLIENTS)])
    queries = torch.from_numpy(queries).cuda()
    peer = N_CLIENTS / timed(lambda: (queries @ crowd.m.T).topk(10), 20)[0]
    figure("f16: PyTorch, 32 queries in one call", f"{peer:,.0f}")

    figure("f16: gpustage, from 1", f"{crowd.rate(1, QUERY):,.0f}")
    for title, program in (("", QUERY), (", with ids", WITH_IDS), (", filtered", FILTERED)):
        before = crowd.rig.gpu.stats()["work"]
        total = crowd.rate(N_CLIENTS, program)
        after = crowd.rig.gpu.stats()["work"]
        n_requests, n_jobs = (
            after[key] - before[key] for key in ("merged_requests", "merged_jobs")
        )
        figure(f"f16: gpustage, from 32{title}", f"{total:,.0f}")
        figure("  queries in a merged job", f"{n_requests / max(n_jobs, 1):.1f}")
        ratio("  of PyTorch's rate", total / peer, **({} if title else {"at_least": 0.7}))

    one, total = (crowd.rate(n, QUERY, "wide") for n in (1, N_CLIENTS))
    figure("f32: gpustage, from 1", f"{one:,.0f}")
    figure("f32: gpustage, from 32", f"{total:,.0f}")
    ratio("  times the rate of 1", total / one, at_least=8)


def two_users(crowd, sort_seconds):
    heading("one user with 16 busy connections, and another with one")
    if os.getuid() != 0:
        figure("their shares", "skipped: needs root")
        return
    socket = Path(os.environ["GPUSTAGE_SOCKET"])
    socket.parent.chmod(0o755)
    socket.chmod(0o666)
    other = crowd.start(OTHER_UID)
    crowd.read(other)
    many = [crowd.task(QUERY, seed) for seed in range(16)]

    def device_times():
        times = {user["uid"]: user["device_us"] for user in crowd.rig.gpu.stats()["user_times"]}
        return np.array([times.get(OTHER_UID, 0), times[0]])

    for title, matrix in (("the same matrix", "narrow"), ("a matrix of its own", "second")):
        task, before = crowd.task(QUERY, matrix=matrix), device_times()
        one, *others = crowd.run(task, *many, first=other)
        spent = device_times() - before
        ratio(f"the one's share of the time, on {title}", spent[0] / spent.sum(), at_least=0.4)
        ratio("  its rate, of one of the 16's", len(one) / np.mean(list(map(len, others))))
    sorts, *_ = crowd.run(crowd.task(SORT), *many, first=other)
    ratio("its sorts' rate, of theirs alone", sort_seconds / np.mean(sorts), at_least=0.4)
    crowd.rig.finish(other)


def run(rig):
    crowd = Crowd(rig)
    sort_seconds = beside_sorts(crowd)
    many_clients(crowd)
    two_users(crowd, sort_seconds)
    for client in crowd.clients:
        rig.finish(client)

"""Seeded random histories of requests and restarts, beside a dictionary of NumPy arrays.

GPUSTAGE_TEST_HISTORIES sets how many.
"""

import os
import random

import numpy as np
import pytest

from harness import DaemonError, assert_same, sample, to_wire

pytestmark = pytest.mark.rings

HISTORIES = int(os.environ.get("GPUSTAGE_TEST_HISTORIES", 2))
STEPS, STEPS_PER_RESTART = 600, 200
LENGTHS = [0, 1, 2, 63, 64, 65, 1000, 20_000, 300_000]


class History:
    """Each change gives a request, and applies it to `model`, or raises KeyError if it cannot."""

    def __init__(self, daemon, seed):
        self.daemon, self.client = daemon, daemon.connect()
        self.random = random.Random(seed)
        self.model = {}
        self.held = []  # Handles, with what each must give.

    def name(self):
        return self.random.choice("abcde")

    def value(self, most=LENGTHS[-1]):
        length = min(self.random.choice(LENGTHS), most)
        return sample(length, "u32", seed=self.random.getrandbits(32))

    def create(self, model, name):
        length, capacity = sorted(self.random.choices(LENGTHS, k=2))
        if name in model:
            return self.rm(model, name)
        model[name] = np.zeros(length, "u4")
        return "create", {"name": name, "dtype": "u32", "shape": [length], "capacity": capacity}

    def put(self, model, name):
        model[name] = self.value()
        return "put", {"name": name, **to_wire(model[name])}

    def append(self, model, name):
        rows = self.value()
        model[name] = np.concatenate([model.get(name, rows[:0]), rows])
        return "append", {"name": name, **to_wire(rows)}

    def rm(self, model, name):
        del model[name]
        return "rm", {"name": name}

    def mv(self, model, name):
        to = self.name()
        model[to] = model.pop(name)
        return "mv", {"name": name, "to": to}

    def write(self, model, name):
        changed = model[name] = model[name].copy()
        first = self.random.randint(0, changed.size)
        items = self.value(most=changed.size - first)
        changed[first : first + items.size] = items
        return "write", {"name": name, "offset": 4 * first, "data": items.tobytes()}

    def resize(self, model, name):
        length = self.random.choice(LENGTHS)
        model[name] = np.pad(model[name], (0, length))[:length]
        return "resize", {"name": name, "length": length}

    def reserve(self, model, name):
        return "reserve", {"name": name, "capacity": model[name].size + self.random.choice(LENGTHS)}

    def assign(self, model, name):
        other = self.name()
        model[other], model[name] = model[name], model[name] + 1
        return "eval", {"program": f"_old = {name}; {other} = _old; {name} = _old + 1"}

    def assign_in_place(self, model, name):
        model[name] = np.concatenate([model[name][:1], model[name][:-1]])
        return "eval", {"program": f"{name}[1:] = {name}[:-1]"}

    def map(self, model, name):
        if name not in model:
            raise KeyError(name)
        return "map", {"name": name}

    def atomic_batch(self, model, _):
        kinds = [self.create, self.put, self.append, self.append, self.rm, self.mv]
        requests = [kind(model, self.name()) for kind in self.random.choices(kinds, k=4)]
        if self.random.random() < 0.3:
            requests.append(("rm", {"name": "absent"}))
        return "batch", {"requests": requests, "atomic": True}

    def change(self):
        kinds = [self.create, self.put, self.append, self.rm, self.mv, self.write, self.resize]
        kinds += [self.reserve, self.assign, self.assign_in_place, self.map, self.atomic_batch]
        model = dict(self.model)
        try:
            method, params = self.random.choice(kinds)(model, self.name())
        except KeyError:
            return
        try:
            result = self.client.call(method, **params)
        except DaemonError as error:
            assert error.name == "NO_MEMORY" or "'absent'" in error.message
            return
        self.model = model
        if method == "map":
            os.close(self.client.fds.pop())
            self.client.call("release", lease=result["mapping"])

    def check_a_handle(self):
        opened, expected = self.held.pop(self.random.randrange(len(self.held)))
        try:
            assert_same(self.client.fetch(opened), expected)
        except DaemonError as error:
            assert error.name == "CHANGED"
            self.client.call("release", lease=opened["handle"])

    def check(self, name):
        if name not in self.model:
            return
        assert_same(self.client.get(name), self.model[name])
        self.held.append((self.client.call("get", name=name, max_inline=0), self.model[name]))
        if len(self.held) > 3:
            self.check_a_handle()

    def restart(self):
        listing = self.client.ls()
        self.daemon.kill()
        self.client, self.held = self.daemon.connect(), []
        assert self.client.ls() == listing


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_random_history_agrees_with_numpy(start_daemon, seed):
    history = History(start_daemon("--device-limit", "14M" if seed % 2 else "1G"), seed)
    for step in range(1, STEPS + 1):
        history.change()
        if step % STEPS_PER_RESTART == 0:
            history.restart()
        assert history.client.names() == sorted(history.model)
        history.check(history.name())
    for name in history.model:
        history.check(name)

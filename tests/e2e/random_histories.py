"""Seeded random requests, beside a dictionary of NumPy arrays that says what they should leave."""

import os
import random

import numpy as np

from harness import DaemonError, assert_same, sample, to_wire

LENGTHS = [0, 1, 2, 63, 64, 65, 1000, 20_000, 300_000]


class History:
    """Each change gives a request, and applies it to `model`, or raises KeyError if it cannot."""

    def __init__(self, daemon, seed, lengths=LENGTHS):
        self.lengths = lengths
        self.daemon, self.client = daemon, daemon.connect()
        self.random = random.Random(seed)
        self.model = {}
        self.may_lack_room = False
        self.under_way = None  # The latest change, and the model that it leads to.
        self.held = []  # Handles, with what each must give.

    def name(self):
        return self.random.choice("abcde")

    def value(self, most=LENGTHS[-1]):
        length = min(self.random.choice(self.lengths), most)
        return sample(length, "u32", seed=self.random.getrandbits(32))

    def create(self, model, name):
        length, capacity = sorted(self.random.choices(self.lengths, k=2))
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

    def append_to_window(self, model, name):
        method, params = self.append(model, name)
        keep = self.random.choice(self.lengths[1:])
        model[name] = model[name][-keep:]
        return method, {**params, "keep": keep}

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
        length = self.random.choice(self.lengths)
        model[name] = np.pad(model[name], (0, length))[:length]
        return "resize", {"name": name, "length": length}

    def reserve(self, model, name):
        return "reserve", {
            "name": name,
            "capacity": model[name].size + self.random.choice(self.lengths),
        }

    def assign(self, model, name):
        other = self.name()
        model[other], model[name] = model[name], model[name] + 1
        return "eval", {"program": f"_old = {name}; {other} = _old; {name} = _old + 1"}

    def assign_in_place(self, model, name):
        model[name] = np.concatenate([model[name][:1], model[name][:-1]])
        return "eval", {"program": f"{name}[1:] = {name}[:-1]"}

    def write_rows(self, model, name):
        params = self.write(model, name)[1]
        rows = np.frombuffer(params["data"], "u4")
        return "write", {"name": name, "row": params["offset"] // 4, **to_wire(rows)}

    def indices(self, vector):
        if not vector.size:
            raise KeyError("it has no rows")
        return np.array(self.random.choices(range(vector.size), k=self.random.choice([1, 3, 40])))

    def scatter(self, model, name):
        changed = model[name] = model[name].copy()
        indices = self.indices(changed)
        changed[indices] = items = sample(indices.size, "u32", seed=self.random.getrandbits(32))
        bindings = {"i": to_wire(indices), "v": to_wire(items)}
        return "eval", {"program": f"{name}[i] = v", "bindings": bindings}

    def add_by_mask(self, model, name):
        model[name] = model[name] + (model[name] % 3 == 0)
        return "eval", {"program": "x[x % 3 == 0] += 1", "bindings": {"x": name}}

    def several_in_place(self, model, name):
        other = self.name()
        indices = self.indices(model[name])
        model[name] = model[name].copy()
        model[name][indices] += 7
        model[other] = model[other].copy()
        model[other][::2] *= 3
        program = f"{name}[i] += 7; {other}[::2] *= 3"
        return "eval", {"program": program, "bindings": {"i": to_wire(indices)}}

    def delete_row(self, model, name):
        """By a swap with the last."""
        changed = model[name].copy()
        row = int(self.indices(changed)[0])
        changed[row] = changed[-1]
        model[name] = changed[:-1]
        swap = "eval", {"program": "x[i] = x[-1]", "bindings": {"x": name, "i": row}}
        shorten = "resize", {"name": name, "length": changed.size - 1}
        return "batch", {"requests": [swap, shorten], "atomic": True}

    def map(self, model, name):
        if name not in model:
            raise KeyError(name)
        return "map", {"name": name}

    def atomic_batch(self, model, _):
        kinds = [self.append, self.resize, *self.atomic_kinds()]
        requests = [kind(model, self.name()) for kind in self.random.choices(kinds, k=4)]
        if self.random.random() < 0.3:
            requests.append(("rm", {"name": "absent"}))
        return "batch", {"requests": requests, "atomic": True}

    def atomic_kinds(self):
        kinds = [self.create, self.put, self.append, self.rm, self.mv, self.assign, self.resize]
        kinds += [self.write, self.write_rows, self.assign_in_place, self.scatter]
        return [*kinds, self.add_by_mask, self.several_in_place, self.append_to_window]

    def kinds(self):
        kinds = [self.put, self.reserve, self.map, self.delete_row, *self.atomic_kinds()]
        return [*kinds, *[self.atomic_batch] * 4]

    def may_fail_with(self, method, error):
        return error.name == "NO_MEMORY" or "'absent'" in error.message

    def change(self):
        kind, model = self.random.choice(self.kinds()), dict(self.model)
        try:
            method, params = kind(model, self.name())
        except KeyError:
            return
        is_doomed = ("rm", {"name": "absent"}) in params.get("requests", [])
        self.under_way = kind.__name__, self.model if is_doomed else model
        try:
            result = self.client.call(method, **params)
        except DaemonError as error:
            assert self.may_fail_with(method, error), str(error)
            return
        self.model = model
        if "mapping" in result:
            os.close(self.client.fds.pop())
            self.client.call("release", lease=result["mapping"])

    def check_a_handle(self):
        opened, expected = self.held.pop(self.random.randrange(len(self.held)))
        try:
            assert_same(self.client.fetch(opened), expected)
        except DaemonError as error:
            assert error.name == "CHANGED" and self.may_lack_room
            self.client.call("release", lease=opened["handle"])

    def check(self, name):
        if name not in self.model:
            return
        assert_same(self.client.get(name), self.model[name])
        self.held.append((self.client.call("get", name=name, max_inline=0), self.model[name]))
        if len(self.held) > 3:
            self.check_a_handle()

    def listing(self):
        return self.client.ls()

    def restart(self):
        listing = self.listing()
        self.daemon.kill()
        self.client, self.held = self.daemon.connect(), []
        assert self.listing() == listing


class TieredHistory(History):
    """It also moves vectors between the tiers, and makes most of them durable."""

    def put(self, model, name):
        method, params = super().put(model, name)
        return method, {**params, "durable": self.random.random() < 0.8}

    def set(self, model, name):
        if name not in model:
            raise KeyError(name)
        choices = [{"durable": True}] * 3 + [{"durable": False}, {"mode": 0o640}, {"ttl_ms": 10**9}]
        return "set", {"name": name, **self.random.choice(choices)}

    def evict(self, model, name):
        return "evict", {"name": name} if name in model else {"prefix": ""}

    def prefetch(self, model, name):
        return "prefetch", {"name": name} if name in model else {"prefix": ""}

    def map_prefix(self, model, _):
        if not model:
            raise KeyError("there is nothing to map")
        return "map_prefix", {"prefix": ""}

    def sync(self, model, _):
        return "sync", {}

    def kinds(self):
        moves = [self.evict, self.evict, self.evict, self.prefetch, self.map_prefix]
        return [*super().kinds(), *moves, self.set, self.set, self.sync, self.sync]

    def may_fail_with(self, method, error):
        """A mapping that a kill has cut off holds its vector in place for good."""
        is_mapped = method == "evict" and "may have it mapped" in error.message
        has_no_tier = method == "evict" and error.name == "UNSUPPORTED"
        return is_mapped or has_no_tier or super().may_fail_with(method, error)

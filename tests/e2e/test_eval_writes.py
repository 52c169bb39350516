"""Writes through indices and masks, += and its kin, and several writes in one program."""

import numpy as np
import pytest

from harness import SCALARS, assert_same, in_parallel, refused, sample, to_wire
from harness.hooks import Hook
from language import NAMESPACE

M = np.arange(40 * 24, dtype=np.int32).reshape(40, 24)
OPERANDS = {
    "m": M,
    "x": M[:, 0] * 0.5,
    "i": np.array([3, -1, 7, 3, 39, 0, 3]),
    "b": M[:, 0] % 5 > 2,
}


def check(client, program, **operands):
    """Python runs the same text."""
    for name, array in operands.items():
        client.put(name, array)
    client.eval(program)
    names = {name: array.copy() for name, array in operands.items()}
    exec(program, dict(NAMESPACE), names)
    for name in operands:
        assert client.get(name).tobytes() == names[name].tobytes(), name


@pytest.mark.parametrize(
    "program",
    [
        "x[i] = arange(7)",
        "m[i] = m[:7] * 2",
        "m[i, ::-3] = arange(8)",
        "m[::-1][i, i % 24] = i",
        "m[i[:, None], i % 24] = arange(49).reshape(7, 7)",
        "m[b, i[:2, None] * 0] = m[b, :2].T + 1",
        "m.T[:, i] = -m.T[:, i]",
        "m[b] = m[0]",
        "m[m % 7 == 0] = arange(138)",
        "m.T[m.T % 7 == 0] = arange(138)",
        "m[1::2, 2:][m[1::2, 2:] > 500] //= 3",
        "b[b] = False",
        "i[i % 7] = i",
        "x[x > 1e9] = 1",
        "x[i] += 1",
        "x[i] *= arange(7)",
        "m[3, 4] /= 2",
        "m += m[::-1]",
        "m[:, 1:] -= m[:, :-1]",
        "m <<= 2; m ^= 5; m |= 64; m &= 1023; m >>= 1; m %= 77; m **= 3",
        "m[2] @= m[:24]",
        "x[3] += 1; x[5] -= x[3]; m[i] = x[3]; x[i] = m[i, 0] + x[5]",
        "_t = m[3] * 1; m[3] = m[-1]; m[-1] = _t",
        "_t = x * 2; _t[i] = 0; _t[b] += 1; x[:] = _t",
        "x = x * 2; x[i] = 1",
        "x[i] = 1; x = x[:-1]",
    ],
)
def test_a_write_means_what_it_does_in_numpy(client, program):
    check(client, program, **OPERANDS)


@pytest.mark.parametrize("name", ["bool", "u8", "f16", "f32", "f64"])
@pytest.mark.parametrize("width", [1, 3, 64])
def test_rows_of_every_size_and_alignment_keep_their_bits(client, name, width):
    m, v = (sample(n * width, SCALARS[name]).reshape(n, width) for n in (3000, 700))
    i = np.random.default_rng(1).integers(0, 3000, 700)
    check(client, "m[i] = v[::-1]; m[i[:9] // 2, 1:] = v[:9, 1:]", m=m, v=v, i=i)


def test_records_and_their_packed_fields_are_written_through_indices(client):
    p = np.zeros(50, [("tag", "u1"), ("pos", "f4", (3,)), ("fit", "f8")])
    p["fit"] = p["tag"] = np.arange(50)
    program = "p[i] = p[10:17]; p['pos'][i] += 1.5; p['fit'][p['tag'] > 12] *= -1"
    check(client, program, p=p, i=OPERANDS["i"])


def test_the_last_of_equal_indices_wins_for_every_element_of_a_row(client):
    i = np.random.default_rng(2).integers(-50, 50, 100_000)
    client.put("m", np.zeros((50, 5), np.int64))
    client.put("i", i)
    client.eval("m[i] = arange(len(i))[:, None]")
    last = [np.flatnonzero(i % 50 == row)[-1] for row in range(50)]
    assert_same(client.get("m"), np.repeat(last, 5).reshape(50, 5))


def test_a_value_stays_as_it_was_when_its_source_is_written(client):
    client.put("x", np.arange(4))
    program = """
        _view = x[1:]; _outer = x[:, None] * x; y = x; x
        x[1] = 9; _copy = _view; _copy[0] = -1
        _view, _copy, sum(_outer), x, same
    """
    values = client.eval(program, same="x")
    after = [0, 9, 2, 3]
    assert [each.tolist() for each in values] == [
        [0, 1, 2, 3],
        [1, 2, 3],
        [-1, 2, 3],
        36,
        after,
        after,
    ]
    assert client.get("y").tolist() == [0, 1, 2, 3]


def test_a_large_value_of_a_written_vector_is_the_new_one(client):
    client.put("x", np.zeros(1000))
    (value,) = client.call("eval", program="x += 1; x", max_inline=0)["values"]
    client.eval("x += 1")
    assert_same(client.fetch(value), np.ones(1000))


def test_a_temporary_number_or_scalar_is_replaced_and_not_updated(client):
    number, scalar = client.eval("_k = 1; _k /= 2; _s = sum(arange(3)); _s *= arange(2.0); _k, _s")
    assert (number, scalar.tolist()) == (0.5, [0.0, 3.0])


def test_two_identifiers_may_write_one_vector_unless_one_assigns_it(client):
    client.put("x", np.arange(3))
    result = client.call("eval", program="x[0] = 5; a[1] = x[0] + a[0]", bindings={"a": "x"})
    assert result["versions"] == dict.fromkeys("xa", client.call("stat", name="x")["version"])
    with refused("INVALID", "assigned under one identifier, and written under another"):
        client.eval("a = ones(2); x[0] = 1", a="x")
    with refused("INVALID", "bound to a value"):
        client.eval("k += 1", k=np.arange(3))
    assert client.get("x").tolist() == [5, 10, 2]


def test_a_few_rows_cost_no_more_work_or_memory_than_they_have(start_daemon):
    daemon = start_daemon("--device-limit", "256M", "--work-limit", "100000")
    client = daemon.connect()
    client.call("create", name="m", dtype="f32", shape=[200 << 10, 256])
    i, v = np.array([5, -1, 100_000, 5]), sample(1024, "f32").reshape(4, 256)
    program = "_old = m[i]; m[i] = v; m[i, 7] = 1; m[::50000, 9] += 2; m[6] = m[5]; _old, m[6]"
    old, row = client.eval(program, i=i, v=v)
    v[3, 7] = 1
    assert not old.any()
    assert_same(row, v[3])

    with refused({"NO_MEMORY", "LIMIT"}):
        client.eval("m[6] = 0; m += 1")
    assert_same(client.eval("m[6]"), row)


def test_a_list_that_is_written_is_built_once(start_daemon):
    client = start_daemon("--device-limit", "48M").connect()
    client.eval("m = zeros((2, 8 << 20), u8); a = ones(8 << 20, u8)")
    client.eval("m[:] = [a, a]")
    assert client.eval("sum(m)") == 16 << 20


def test_a_lone_write_to_a_view_needs_no_room(start_daemon):
    client = start_daemon("--device-limit", "16M").connect()
    client.call("create", name="m", dtype="i32", shape=[1 << 14, 256])
    for program in ("m[:, 3] = 1", "m[::100, 4] = 2", "m += 1"):
        client.eval(program)
    assert client.eval("sum(m)") == (1 << 22) + (1 << 14) + 2 * 164


def test_a_program_that_starts_over_for_the_compiler_writes_once(start_hooked):
    daemon, hooks = start_hooked()
    with hooks.armed(Hook.HANG, step=1 << 40):  # It never fires, but each stage must be compiled.
        check(daemon.connect(), "x[i] += 1; m[b] *= 2; x[b] += m[b, 1]; m += 1", **OPERANDS)


@pytest.mark.threads
def test_readers_see_all_of_a_programs_writes_or_none(daemon):
    daemon.connect().eval("a = zeros(1000, i64); b = zeros(1000, i64)")

    def write(client):
        for n in range(60):
            program = "a[i] += 1; a[j] -= 2; b[i] += 1" + "; b[j + 1000] = 0" * (n % 3 == 0)
            request = {"i": to_wire(np.array([n, 999])), "j": to_wire(np.array([n + 1, 500]))}
            yield ("eval", {"program": program, "bindings": request})

    def run(client, writes):
        if writes:
            return sum(isinstance(each, dict) for each in client.pipeline(write(client)))
        return {int(client.eval("sum(a) + sum(b)")) for _ in range(60)}

    jobs = [(daemon.connect(), writes) for writes in (True, True, False)]
    assert in_parallel(lambda job: run(*job), jobs) == [40, 40, {0}]
    assert daemon.connect().eval("b[999]") == 80

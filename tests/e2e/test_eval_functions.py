"""What the random programs do not reach of the functions: long inputs, the prefix, and writes."""

import itertools
import re

import numpy as np
import pytest

from harness import ROOT, SCALARS, DaemonError, assert_same, refused, to_wire
from language import FUNCTIONS, OPERATIONS, OPERATORS, assert_equal, by_numpy


def test_a_scan_by_key_keeps_the_digits_of_each_run(client):
    x, keys = np.array([1e8, 1e8, 1, 1, 1], "f4"), np.array([7, 7, 2, 2, 2])
    assert_same(client.eval("cumsum(x, by=k)", x=x, k=keys), np.array([1e8, 2e8, 1, 2, 3], "f4"))
    assert_same(client.eval("add.reduceat(x, [0, 2])", x=x), np.array([2e8, 3], "f4"))


@pytest.mark.parametrize("dtype", ["i64", "u64", "f32", "f64"])
@pytest.mark.parametrize("op", OPERATORS)
def test_scans_are_right_across_many_blocks(client, op, dtype):
    generator = np.random.default_rng(0)
    x = (
        generator.integers(-1000, 1000, (3, 40_001))
        if op != "multiply"
        else generator.choice([-1, 1], (3, 40_001))
    )
    names = {"x": x.astype(SCALARS[dtype]), "k": np.cumsum(generator.random(40_001) < 2e-4)}
    if op in ("minimum", "maximum") and dtype[0] == "f":
        names["x"][1, 20_000] = np.nan
    for name, array in names.items():
        client.put(name, array)
    for call in (
        "accumulate(x[1])",
        "accumulate(x, 1)",
        "accumulate(x, 1, by=k)",
        "accumulate(x)",
        "reduceat(x, [5, 30000, 30000, 39000], 1)",
        "reduceat(x[0], [9000, 2, 40000, 0])",
    ):
        np.testing.assert_array_equal(
            client.eval(f"{op}.{call}"), by_numpy(f"{op}.{call}", **names), strict=True
        )


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_a_histogram_is_right_at_and_beside_every_edge(client, dtype):
    for n_bins, bounds in [
        (7, (-0.3, 1.1)),
        (100, (0, 1)),
        (256, (-5, 3)),
        (10, (1000, 1010)),
        (3, (0, 1e-4)),
    ]:
        client.put("x", np.zeros(1, SCALARS[dtype]))
        program = f"histogram(x, {n_bins}, {bounds})"
        edges = client.eval(program)[1]
        x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
        client.put("x", np.append(x, np.array([np.nan, np.inf, -np.inf], x.dtype)))
        assert_same(client.eval(program)[0], np.histogram(x.astype("f8"), edges.astype("f8"))[0])


def test_isin_is_exact_between_u64_and_signed_integers(client):
    large, signed = (
        np.array([2**63 + 1, 2**62 + 1, 2**64 - 1], "u8"),
        np.array([2**62, 2**62 + 1, -1]),
    )
    assert client.eval("isin(a, b)", a=large, b=signed).tolist() == [False, True, False]
    assert client.eval("isin(b, a)", a=large, b=signed).tolist() == [False, True, False]


def test_unique_takes_rows_of_any_width(client):
    rows = np.random.default_rng(0).random((40, 1001)).astype("f4")
    rows[:20, :-1] = rows[0, :-1]
    client.put("m", rows[np.arange(200) * 7 % 40])
    program = "unique(m, True, True, True, axis=0)"
    for got, wanted in zip(client.eval(program), by_numpy(program, m=client.get("m")), strict=True):
        assert_equal(got, wanted)


def test_at_writes_to_views_fields_and_temporaries(client):
    client.put("p", np.zeros(4, [("tag", "u1"), ("fit", "f8")]))
    client.put("m", np.zeros((3, 4), "i4"))
    before, after = client.eval("""
        _t = arange(3); _u = _t
        np.add.at(p['fit'], [1, 1, 3], [0.5, 0.25, 2])
        maximum.at(m.T[1:], ([0, 0, 2], [1, 1, 0]), [4, 9, 5])
        multiply.at(_t, [2, 2], 3)
        _u, _t
    """)
    assert (before.tolist(), after.tolist()) == ([0, 1, 2], [0, 1, 18])
    assert client.get("p")["fit"].tolist() == [0, 0.75, 0, 2]
    assert client.get("m").tolist() == [[0, 0, 0, 5], [0, 9, 0, 0], [0, 0, 0, 0]]
    assert client.query_all("add.at(m, 0, 1); m[0]")[0].tolist() == [1, 1, 1, 6]
    assert client.get("m")[0].tolist() == [0, 0, 0, 5]


def test_values_outlive_the_waits_and_writes_within_a_call(client):
    client.put("x", np.array([3, 1, 3, 2]))
    program = """
        _y = sort(x) * 1
        _y[:2] += delete(unique(x), 0)
        [x + 1, _y][0] + cumsum(x)[[True, False] * 2][1], _y
    """
    first, second = client.eval(program)
    assert (first.tolist(), second.tolist()) == ([11, 9, 11, 10], [3, 5, 3, 3])


def test_records_and_narrow_floats_can_be_rearranged(client):
    p = np.array([(1, 0.5), (2, 1.5), (3, 2.5)], [("tag", "u1"), ("fit", "f8")])
    client.put("p", p)
    for program in (
        "tile(p, 2)",
        "repeat(p, [1, 0, 2])",
        "roll(p, 1)",
        "delete(p, 1)",
        "stack([p, flip(p)])",
    ):
        assert client.eval(program).tolist() == by_numpy(program, p=p).tolist()
    assert client.eval("take(array([1, 2], f8_e5m2), [1, 1]).astype(f32)").tolist() == [2, 2]


def test_np_is_a_prefix_only_where_nothing_has_that_name(client):
    m = np.array([[1, 2], [3, 4]])
    assert client.eval("np.sum([1, 2]) + np.sqrt(4)") == 5
    for program in ("np.sum(1)", "np.max((0, 1))", "np.clip(0.5, 1)", "np.cumsum(0)"):
        with refused("NOT_FOUND", "'np'"):
            client.eval(program)
    assert client.eval("np.sum(1)", np=m).tolist() == [3, 7]
    assert client.query_all("np = m; np.sum(1)", m=m)[0].tolist() == [3, 7]
    client.put("np", m)
    assert client.eval("np.sum(1)").tolist() == [3, 7]
    with refused("UNSUPPORTED", "np is no prefix"):
        client.eval("np.pi")
    client.call("rm", name="np")
    assert client.eval("np.pi") == np.pi
    with refused("TYPE", "needs 'a'"):
        client.eval("np.sum()")


def test_np_changes_its_meaning_within_an_atomic_batch(client):
    client.put("f32", np.array(0))
    prefixed = ("eval", {"program": "a = np.sum(arange(3), f32)"})
    method = ("eval", {"program": "b = np.sum(0, f32)"})
    client.batch(prefixed, ("put", {"name": "np", **to_wire(np.arange(5))}), method, atomic=True)
    assert_same(client.get("a"), np.array(3))
    assert_same(client.get("b"), np.array(10, "f4"))
    with refused("UNSUPPORTED"):
        client.batch(("eval", {"program": "np.pi"}), atomic=True)


@pytest.mark.parametrize("name", ["add", "linalg", "maximum", "random"])
def test_a_vector_with_the_name_of_a_module_keeps_its_methods(client, name):
    client.put(name, np.arange(4))
    assert [
        value.tolist()
        for value in client.eval(f"{name}.sum(), {name}.T[1], add.accumulate({name})")
    ] == [6, 1, [0, 1, 3, 6]]


def test_no_function_fails_in_its_own_text_whatever_it_is_given(client):
    """An error within the prelude points at the user's call, and the daemon lives."""
    client.put("p", np.zeros(2, [("fit", "f8")]))
    odd = [
        "None",
        "'text'",
        "p",
        "()",
        "[[]]",
        "-1",
        "2**100",
        "nan",
        "random.default_rng(0)",
        "...",
    ]
    for (form, name), signature in FUNCTIONS.items():
        n_positional = len(signature.split("*")[0].strip(", ").split(","))
        for value, n_good in itertools.product(odd, range(n_positional)):
            arguments = ["zeros((0, 2))"] * min(n_good, 1) + ["0"] * (n_good - 1) + [value]
            arguments += ["0"] * (
                len(re.sub(r"(, )?(\*.*|\w+=.*)", "", signature).split(",")) - len(arguments)
            )
            if "rng" in signature:
                arguments[0] = "random.default_rng(0)" if n_good else value
            program = {
                "CALL": f"{name}({', '.join(arguments)})",
                "METHOD": f"({arguments[0]}).{name}({', '.join(arguments[1:])})",
                "ATTRIBUTE": f"({value}).{name}",
            }[form]
            try:
                client.eval(f"_t = {program}")
            except DaemonError as error:
                assert error.name in ("TYPE", "RANGE", "UNSUPPORTED", "LIMIT"), program
                assert (
                    error.message.splitlines()[1].strip() == f"1 | _t = {program}"
                    or len(program) > 70
                )


def test_the_fuzzers_dictionary_has_every_function():
    words = set(
        re.findall(r'^"\.?(.*?)\(?"$', (ROOT / "tests/fuzz/program.dict").read_text(), re.M)
    )
    assert not ({*OPERATIONS, *(name for _, name in FUNCTIONS)} - words)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1024, 1056), "f32"), ((2**19, 3), "i16"), ((6, 2**18), "f64"), ((4, 512, 520), "u8")],
)
def test_a_large_transpose_is_right_in_tiles(client, shape, dtype):
    m = np.random.default_rng(0).integers(0, 100, shape).astype(SCALARS[dtype])
    client.put("m", m)
    for program in ("m.T", "m.mT[..., ::-1] + arange(m.shape[-2])"):
        assert_same(client.eval(program), by_numpy(program, m=m))
    client.eval("m.T[...] = m.T + 1")
    assert_same(client.get("m"), m + 1)

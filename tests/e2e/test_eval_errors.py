"""A bad program gets an error that names the cause and shows the place, and changes nothing."""

import numpy as np
import pytest

from harness import assert_same, refused

X = np.arange(6, dtype=np.float32)


@pytest.fixture
def client(client):
    client.put("x", X)
    client.put("m", X.reshape(2, 3))
    client.put("i", np.array([0, -1, 9], np.int32))
    client.put("p", np.zeros(2, [("fit", "f8")]))
    return client


# A ▸ stands before the character that the caret must be under.
ERRORS = {
    "SYNTAX": [
        ("x +▸", "expected a value, but the statement ends"),
        ("(x + 1▸", r"expected '\)'"),
        ("x ▸x", "not 'x'"),
        ("x[▸]", "expected a value"),
        ("x ▸$ 1", "unexpected character"),
        ("x + ▸é", "bind it"),
        ("p[▸'fit]", "not closed"),
        ("▸1.2.3", "'1.2.3' is not a number"),
        ("▸1__0", "not a number"),
        ("▸017", "not a number"),
        ("▸1e", "not a number"),
        ("▸1 = x", "a name to assign to"),
        ("▸nan = x", "a name to assign to"),
        ("▸1 += x", "a name to assign to"),
        ("x▸, m += 1", r"expected '\+='"),
        ("x += x ▸+= 1", "expected an operator"),
        ("▸= x", "a name to assign to"),
        ("sum(axis=0, ▸x)", "positional argument follows"),
    ],
    "NOT_FOUND": [
        ("y = x; y + ▸nothing", "nothing"),
        ("▸_t + 1", "'_t' is read before it is assigned"),
        ("_t = ▸_t", "'_t' is read before it is assigned"),
        ("▸nothing[0] = 1", "nothing"),
        ("x * ▸pi", "for the constant, write np.pi"),
        ("▸np.T", "'np'"),
        ("▸_t += 1", "'_t' is read before it is assigned"),
    ],
    "TYPE": [
        ("y = x\nm ▸+ i[:2]", r"cannot broadcast f32\[2, 3\] with i32\[2\]"),
        ("x ▸& 1", r"bitwise_and is not defined on f32\[6\] and an integer"),
        ("▸-(x > 0)", r"negative is not defined on bool\[6\]"),
        ("1.5 ▸<< 1", "left_shift is not defined on floats"),
        ("p ▸+ 1", r"not record\[2\]; pick a field"),
        ("x ▸* None", "expected numbers, not None"),
        ("▸y = 'text'", "not a string"),
        ("p▸['pos']", "no field 'pos'"),
        ("x▸['fit']", r"f32\[6\] has no fields"),
        ("x▸[0, 0]", r"too many indices for f32\[6\]"),
        ("x▸[x]", r"f32\[6\] cannot be an index"),
        ("x▸[:1.5]", "must be an integer, not a float"),
        ("x▸[i > 0]", r"the mask bool\[3\] does not fit f32\[6\]"),
        ("m ▸@ x", r"f32\[2, 3\] @ f32\[6\]"),
        ("x.▸reshape(4, -1)", r"cannot reshape f32\[6\]"),
        ("▸concatenate((x, m))", r"f32\[6\] and f32\[2, 3\]"),
        ("▸concatenate((p, x))", r"record\[2\] and f32\[6\]"),
        ("▸concatenate((x, p))", r"record\[2\]"),
        ("▸cross(x, x)", "last axis of 3"),
        ("▸bincount(x)", "integers"),
        ("▸searchsorted(x, 1, 'up')", "'left' or 'right'"),
        ("▸len(1)", "has no length"),
        ("a, b ▸= i", "cannot unpack 3 values into 2 names"),
        ("▸cross(x)", r"cross\(a, b\) needs 'b'"),
        ("▸where(x > 0, 1)", "in where: give both x and y"),
        ("m ▸@ m", r"f32\[2, 3\] @ f32\[2, 3\]"),
        ("m[None][[0, 0]] ▸@ m.T[None][[0, 0, 0]]", "the shapes do not fit"),
        ("▸array([[1, 2], [3]])", r"i64\[2\] and i64\[1\] of one array differ"),
        ("[1, 2] ▸- 1", "make it an array first"),
        ("▸cumsum(x, by=i)", r"the keys i32\[3\] do not fit an axis of length 6"),
        ("▸repeat(x, i)", r"the repeats i32\[3\] do not fit axis 0 of f32\[6\]"),
        ("▸take(x, x)", "indices must be integers"),
        ("y = ▸add.at(x, 0, 1)", "statement of its own"),
        ("▸add.at(i, 0, 0.5)", "cannot update"),
        ("▸rng = random.default_rng(1)", "keep it in a temporary"),
        ("x.▸normal()", r"expected a generator .* not f32\[6\]"),
        ("▸random.random(3, i32)", "f32 or f64"),
        ("▸random.uniform(x, size=2)", "cannot broadcast"),
        ("sqrt(x, ▸x)", "too many arguments"),
        ("sum(x, 0, ▸axis=0)", "'axis' is given twice"),
        ("x[:2] ▸= x", r"cannot broadcast f32\[6\] to f32\[2\]"),
        ("p[0] ▸= 1", "records of its own layout"),
        ("x[x > 2] ▸= x", r"cannot broadcast f32\[6\] to f32\[3\]"),
        ("x[x > 9] ▸= x", r"cannot broadcast f32\[6\] to f32\[0\]"),
        ("i ▸/= 2", r"the result is f64\[3\], which cannot update i32\[3\] in place"),
        ("m[0] ▸+= m", r"the result is f32\[2, 3\], which cannot update f32\[3\]"),
        ("_t = i * 2; _t ▸*= 0.5", "cannot update"),
        ("_t = 1; ▸_t[0] = 1", "'_t' is a number"),
        ("_t = x, x; ▸_t[0] = 1", "'_t' is a tuple"),
    ],
    "RANGE": [
        ("y = x; x▸[6]", "index 6 is out of range for an axis of length 6"),
        ("x▸[-2**100]", "out of range"),
        ("y = x▸[i]", "out of range for an axis of length 6"),
        ("_unused = x▸[i]; y = x", "out of range"),
        ("x▸[i][:2]", "out of range"),
        ("x▸[i][:0]", "out of range"),
        ("len(x▸[i])", "out of range"),
        ("m[:0]▸[:, i]", "out of range for an axis of length 3"),
        ("x[:0]▸[i]", "out of range for an axis of length 0"),
        ("x▸[i.astype(u64)[:2]]", "out of range"),
        ("i▸[i] < 2**40", "out of range"),
        ("x[:sum(i▸[i])]", "out of range"),
        ("x[:3] = x▸[i]", "out of range"),
        ("_unused = x▸[i]; x[0] = 9", "out of range"),
        ("x▸[i] = 9", "out of range for an axis of length 6"),
        ("m[0] = 7; x▸[i] += i", "out of range for an axis of length 6"),
        ("x[i[:2]] = 9; y = x; x *= 2; x▸[i]", "out of range"),
        ("m[:0]▸[:, i] = 1", "out of range for an axis of length 3"),
        ("x▸[i[2]] = 9", "index 9 is out of range"),
        ("_unused = i ▸** i", "negative power"),
        ("i ▸** -1", "negative power"),
        ("x▸[::0]", "step must not be 0"),
        ("i ▸+ 2**31", "2147483648 is out of range for i32"),
        ("i[0] ▸= nan", "nan is out of range for i32"),
        ("1 ▸/ 0", "division by zero"),
        ("2 ▸** 126", r"2\*\*126"),
        ("▸sum(m, axis=2)", r"f32\[2, 3\] has no axis 2"),
        ("▸sum(m, axis=(0, -2))", "named twice"),
        ("▸min(x[:0])", r"min over an empty axis of f32\[0\]"),
        ("▸topk(x, 7)", "top 7"),
        ("▸zeros(-1)", "must not be negative"),
        ("▸zeros((2**32, 2**32))", "overflows"),
        ("▸zeros((0, 2**40, 2**40))", "overflows"),
        ("zeros((2**40, 1)) ▸+ zeros(2**40)", "overflows"),
        ("▸arange(inf)", "inf elements"),
        ("▸bincount(i)", "from 0"),
        ("1 + ▸median(m, axis=2)", r"in median: f32\[2, 3\] has no axis 2"),
        ("▸quantile(x, 50)", "q must be from 0 to 1"),
        ("▸percentile(x, x * 30)", "q must be from 0 to 100"),
        ("▸take(x, i)", "out of range for an axis of length 6"),
        ("▸add.at(x, i, 1)", "out of range for an axis of length 6"),
        ("x[0] = 5; ▸maximum.at(x, i, 9)", "out of range for an axis of length 6"),
        ("▸add.reduceat(x, i)", "out of range for an axis of length 6"),
        ("▸repeat(i, i)", "must not be negative"),
        ("▸repeat(i, [2**62] * 3)", "nor add up to"),
        ("▸nanargmax(x * nan)", "only NaNs"),
        ("▸array([300], u8)", "300 is out of range for u8"),
        ("▸random.default_rng(2**64)", "below 2"),
        ("▸random.integers(5, 5)", "no integer from 5 to 4"),
        ("▸random.integers(300, dtype=u8)", "299 is out of range for u8"),
        ("▸random.normal(0, -1)", "must not be negative"),
        ("▸histogram(x / 0)", "finite"),
        ("▸histogram(x, -x)", "must not fall"),
        ("▸histogram(x + 2**23, 100)", "that many bins"),
    ],
    "UNSUPPORTED": [
        ("▸convolve(x, x)", "function 'convolve'"),
        ("▸norm(x)", "use linalg.norm"),
        ("▸np.random.randn(3)", "use random.normal"),
        ("▸flatten(x)", r"write a.flatten"),
        ("sum(x, ▸dim=0)", "use axis"),
        ("▸np.euler_gamma", "'np.euler_gamma'"),
        ("▸_draw(x, 1)", "function '_draw'"),
        ("▸y = topk(x, 2)", "unpack it"),
        ("▸quantile(x, 0.5, method='hazen')", "'linear'"),
        ("▸linalg.inv(m)", "function 'linalg.inv'"),
        ("▸float32(x)", "use astype"),
        ("torch.▸sqrt(x)", "no prefix"),
        ("x.▸sort()", "method 'sort'"),
        ("x.▸real", "attribute 'real'"),
        ("sum(x, ▸out=x)", "argument 'out'"),
        ("x.▸astype(complex64)", "type 'complex64'"),
        ("x * ▸2j", "complex"),
        ("▸linalg.norm(x, 3)", "'ord'"),
        ("▸histogram(x, 'auto')", "'auto'"),
        ("x > 0 ▸and x < 2", "'and' is not supported; use &"),
        ("▸not x", "'not'"),
        ("1 ▸if x else 2", "'if'"),
        ("0 < x ▸< 2", "chained comparisons"),
        ("a = b ▸= 1", "chained assignments"),
        ("x▸[True]", "single bool"),
        ("x[i]▸[0] = 1", "would write to a copy"),
        ("m[m > 0]▸[:1] += 1", "would write to a copy"),
        ("x[0]▸, y = 1, 2", "a statement of its own"),
        ("y, x▸[0] = 1, 2", "a statement of its own"),
    ],
    "LIMIT": [
        ("x▸[None, None, None, None, None, None, None, None]", "8 dimensions"),
        ("[0] ▸* 8193", "8192 items"),
        ("▸[[[[[[[[[1]]]]]]]]]", "nests at most 8"),
        ("_t = [0] * 4096; ▸[_t, _t]", "8192 items"),
        ("▸diff(x, 200)", "nest at most 100"),
    ],
}


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_names_its_cause_and_place_and_changes_nothing(client, name):
    before = client.ls()
    for marked, cause in ERRORS[name]:
        program = marked.replace("▸", "")
        *earlier, start = marked.split("▸")[0].split("\n")
        with refused(name, cause) as caught:
            client.eval(program)
        assert caught.value.message.splitlines()[1:] == [
            f"{len(earlier) + 1:5} | {program.splitlines()[len(earlier)]}",
            f"      | {' ' * len(start)}^",
        ]
        assert client.ls() == before, program
    assert_same(client.get("x"), X)
    assert_same(client.get("m"), X.reshape(2, 3))


@pytest.mark.parametrize(
    "program",
    [
        "x + " * 500 + "? + " + "x + " * 500,
        "p['" + "é" * 100 + "']\t+\t?" + "é" * 100,
        "x  # \x1b[2J\r\n\tx ? \x1b[2J\x00",
    ],
    ids=["long", "wide", "control"],
)
def test_the_caret_stays_in_place_in_an_odd_line(client, program):
    with refused("SYNTAX") as caught:
        client.eval(program)
    _, line, caret = caught.value.message.split("\n")
    assert line[caret.index("^")] == "?"
    assert line.isprintable() and len(line) <= 100


LIMITS = {
    "bytes": (65536, lambda n: "x" + " " * (n - 1)),
    "identifier": (255, lambda n: "_" * n + " = 1"),
    "operations": (8192, lambda n: "-" * (n % 2) + "+".join("1" * (n // 2))),
    "brackets": (100, lambda n: "(" * n + "x" + ")" * n),
    "calls": (100, lambda n: "abs(" * n + "1" + ")" * n),
    "signs": (100, lambda n: "-" * n + "1"),
    "powers": (100, lambda n: "1**" * n + "1"),
    "identifiers": (512, lambda n: ";".join(f"_{k}=1" for k in range(n))),
    "values": (256, lambda n: "1," * n),
    "passes": (512, lambda n: f"concatenate([{'x,' * n}])"),
    "waits": (63, lambda n: "_t = x" + "[:sum(i)]" * n),
}


@pytest.mark.parametrize("what", LIMITS)
def test_a_program_runs_at_each_limit_and_is_refused_past_it(client, what):
    limit, program = LIMITS[what]
    client.eval(program(limit))
    with refused("LIMIT", str(limit)):
        client.eval(program(limit + 1))


def test_the_planners_memory_is_bounded(client):
    large_tree = " + ".join(f"-x[{k}]" for k in range(6)) + " + 1" * 54
    with refused("LIMIT", "32 MiB"):
        client.eval(f"({large_tree}){'.T' * 8000}")


def test_work_is_refused_before_it_runs(client):
    with refused("LIMIT"):
        client.eval("sum(sin(arange(2**59)))")
    assert client.eval("sum(x)") == 15


@pytest.mark.parametrize("key", ["", "a b", "1x", "_t", "é"])
def test_a_binding_that_no_program_could_use_is_refused(client, key):
    with refused("INVALID", "no identifier"):
        client.call("eval", program="1", bindings={key: 1})

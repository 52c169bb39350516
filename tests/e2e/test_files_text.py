"""Text as people save it gives the clean file's values, or the line and the cause."""

import os
import subprocess

import numpy as np
import pytest

from harness import SCALARS, assert_same, program, sample, tool

TABLE = np.array([[1.5, -2, 1234.25], [4, 0.125, 6e-7]])
CLEAN = "1.5,-2,1234.25\n4,0.125,6e-7\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(gpuctl, client):
    def read(text, options=""):
        contents = text if isinstance(text, bytes) else text.encode()
        gpuctl("put", "x", "-", *options.split(), input=contents)
        return client.get("x")

    return read


SAME = {
    "commas": CLEAN,
    "padded commas": CLEAN.replace(",", " , "),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": "|1.5|-2|1234.25|\n|4|0.125|6e-7|\n",
    "spaces": "  1.5   -2 \t1234.25 \n  4  0.125  6e-7",
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"1,5",-2,"1234,25"\n4,"0,125",6e-7\n',
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "German thousands": GERMAN.replace("1234", "1.234"),
    "French thousands": GERMAN.replace("1234", "1\u202f234"),
    "Swiss thousands": CLEAN.replace("1234", "1'234"),
    "typeset": CLEAN.replace("-2", "\xa0\u22122").replace("4,", "+4.,"),
    "Fortran": "0.15D+01 -.2E1 1234.25\n4 .125 6d-7\n",
    "BOM": "\ufeff" + CLEAN,
    "UTF-16": ("é\tb\tc\r\n" + CLEAN.replace(",", "\t")).encode("utf-16"),
    "UTF-16BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n") + "\x1a",
    "CR": CLEAN.replace("\n", "\r"),
    "quotes": '"x","y ""2""","z,\nin m"\n"1.5","-2"," 1234.25"\n"4","0.125","6e-7"\n',
    "header": "x1,x2,x3\n" + CLEAN,
    "Latin-1 header": "Höhe;µ;°C\n".encode("latin1") + GERMAN.encode(),
    "units": "x,y,z\nm,m,m/s\n" + CLEAN,
    "title": 'Run 17; the 5" probe, 2024\n\nx,y,z\n' + CLEAN,
    "padded title": "Report,,\nMade,2024-01-05,\n,,\nx,y,z\n" + CLEAN,
    "marked header": "Run 3\n#x\ty\tz\n" + CLEAN.replace(",", "\t"),
    "title alone": "Bunny, scan 3\n" + GERMAN,
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\n,,\n"),
    "comments": "# x y z\n" + CLEAN.replace("\n", '\n# 1, "2\n'),
    "margins": ",,,,\n,x,y,z,\n,1.5,-2,1234.25,\n,4,0.125,6e-7,,\n",
    "hint": "sep=;\n" + GERMAN,
}


@pytest.mark.parametrize("form", SAME)
def test_each_way_of_saving_gives_the_same_table(read, form):
    assert_same(read(SAME[form]), TABLE)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("3 1 2", "", np.int64([3, 1, 2])),
        ("n\n3\n1\n", "", np.int64([3, 1])),
        ("9007199254740993", "", np.int64([9007199254740993])),
        ("1\n" * 9000 + "0.5", "", np.array([1] * 9000 + [0.5])),
        ("-0 inf -Infinity NaN", "", np.array([-0.0, np.inf, -np.inf, np.nan])),
        ("TRUE false 1", "--dtype bool", np.array([True, False, True])),
        ("1.000e+02 -128", "--dtype i8", np.int8([100, -128])),
        ("18446744073709551615", "--dtype u64", np.uint64([2**64 - 1])),
        ("7", "--shape=()", np.int64(7)),
        ("1 2 3 4", "--shape 2,1,2", np.int64([[[1, 2]], [[3, 4]]])),
        ("", "--shape 0 --dtype f32", np.float32([])),
        ("1,5\n2,25\n3\n", "--decimal ,", np.array([1.5, 2.25, 3])),
        ("1,5\n2,25\n", "--delimiter ,", np.int64([[1, 5], [2, 25]])),
        ("1,5\n2,25\n", "--dtype i32", np.int32([[1, 5], [2, 25]])),
        ("from,to\n1,5\n2,25\n", "", np.int64([[1, 5], [2, 25]])),
        ("100,200,300\n", "", np.int64([100, 200, 300])),
        ("1,234;2\n0,5;3\n", "", np.array([[1.234, 2], [0.5, 3]])),
        ("1.234;2\n", "--decimal ,", np.int64([1234, 2])),
        ("2020,2021\n1.5,2\n", "--skip 1", np.array([1.5, 2])),
        (
            'id,x,y\n"a,\n7",1,2\n#4,3,4.5\n',
            "--columns y,x,3",
            np.array([[2, 1, 2], [4.5, 3, 4.5]]),
        ),
        ("a b 1,5 2,5\nc d 3,5 4\n", "--columns 3-4", np.array([[1.5, 2.5], [3.5, 4]])),
        ("X,x,Y\n1,2,3\n", "--columns x,X,y", np.int64([2, 1, 3])),
        ("op,ms\nmax,1\nsum,7\n", "--columns ms", np.int64([1, 7])),
        ("Report\nRun 17\nv\n1\n", "", np.int64([1])),
        ("# t v\n1 2\n3 4\n", "--columns v", np.int64([2, 4])),
        ("t,v\ns,m\n1,2\n", "--columns v --skip 2", np.int64([2])),
        ("a\0b\n1 2\n", "--skip 1", np.int64([1, 2])),
        ("7,5\n" * 100_000, "--skip 99998 --dtype i8", np.int8([[7, 5], [7, 5]])),
        ("# note\r\n" * 50_000 + "\t1\t2\n\t3\t4\n", "", np.int64([[1, 2], [3, 4]])),
        ("t;v\n" + "1;2\n" * 100_000, "--skip 100000 --columns v --delimiter ;", np.int64([2])),
        ("1,0\n2,0\n", "--decimal , --dtype i32", np.int32([1, 2])),
        ("1,5\n2,5\n", "--decimal , --shape -1,1", np.array([[1.5], [2.5]])),
        ("1 " * 300_000 + "\n" + "2 " * 300_000, "", np.int64([[1], [2]]).repeat(300_000, 1)),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_type_shape_and_columns_are_as_inferred_or_told(read, text, options, expected):
    assert_same(read(text, options), expected)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", "", "holds no numbers"),
        ("x,y\n", "", "line 1, column 1: 'x,y' is not a number"),
        ("1,5\n2,25\n", "", "line 1: '1,5' is ambiguous"),
        ("Height, in m\n1,5\n", "", "line 2: '1,5' is ambiguous"),
        ("1 234,5\n", "", "line 1: '1 234,5' is ambiguous"),
        ("1,234;5\n", "", "line 1, column 1: '1,234' is ambiguous"),
        ("5;1.234\n", "", "line 1, column 2: '1.234' is ambiguous"),
        ("0,5;1.234\n", "", "'1.234' is ambiguous"),
        ("100 200;300 400\n", "", "'100 200' is ambiguous"),
        ("1.5;2\n2,5;3\n", "", "line 2, column 1: '2,5' does not fit the file's decimal point"),
        ("1 2 3\r\n\r\n4 5\r\n", "", "line 3 has 2 columns, but the lines above have 3"),
        ("1 2\n3 4 5\n", "", "line 2 has 3 columns"),
        ("1,2,3\n4,,6\n", "--dtype i32", "line 2, column 2: the value is missing"),
        ("1,2,3\n,5,6\n", "--dtype u8", "line 2, column 1: the value is missing"),
        ("x,y,z\n1,2,\n", "--dtype i64", "line 2, column 3: the value is missing"),
        ("\t1\t2\n3\t\t4\n", "--dtype i8", "line 1, column 1: the value is missing"),
        ('v\n""\n1\n', "--dtype bool", "line 2, column 1: the value is missing"),
        ("1.0,2.O,3\n4,5,6\n", "", "line 1, column 2: '2.O' is not a number"),
        ("x,y\nNA,NA\n4,5\n", "--dtype i32", "line 2, column 1: the value is missing"),
        ("#DIV/0!\n1\n", "", "line 1, column 1: '#DIV/0!' is not"),
        (",0,1\n0,0.5,1.5\n", "", "choose with --columns, such as 2-3"),
        ("id,name,v\n7,ann,1.5\n", "", "all such with --numeric-columns"),
        ("price,qty\n", "--columns price", "no rows"),
        ('the 1 2\n"a 3 4\nof 5 6\n', "--columns 2-3", "give --literal"),
        ("\1\2\0\0\n\7\0\0", "", "give --format raw"),
        ("1 2\n", "--records", "needs a header"),
        ("x,x\n1.5,2\n", "--records", "'x'"),
        ("v\nabout 1.5\n2\n", "", "line 2, column 1: 'about' is not"),
        ("v\n\uff11\n2\n", "", "line 2, column 1"),
        ("id,v\na,1\nb,2\nTotal:,3\n", "--columns v", "line 4 is the total"),
        ("$5\n6\n", "", "line 1, column 1: '$5' is not"),
        ("1,2,3\nTotal,2,3\n", "", "line 2, column 1: 'Total' is not"),
        ("id,v\nann,1\n", "", "line 2, column 1: 'ann' is not a number"),
        (",x,y\n0,1.5,2\n", "", "column 1 has no name"),
        ('1,2,"a\n3,4,"b\n', "--columns 1", "line 1: a quote is not closed"),
        ("id,v\nann,unknown\nbob,2\n", "--columns 2", "line 2, column 2: 'unknown' is not"),
        ("id,v\nann,\nb,2\n", "--columns v --dtype i8", "line 2, column 2: the value is missing"),
        ("id,v,w\nann,1,2\nb,ob,3,4\n", "--columns w", "line 3 has 4 columns"),
        ("x,y\n1.5,2\n", "--columns x,z", "no header has a column named 'z'"),
        ("x,x\n1.5,2\n", "--columns x", "two columns are named 'x'"),
        ("1 2\n", "--columns 3", "line 1 has no column 3"),
        ("1 2\n", "--columns 0", "'0' is no column"),
        ("1 2\n", "--columns 1-99999999999", "at most 65536"),
        ("1 2.5", "--dtype i32", "'2.5' is not a whole number, so it does not fit i32"),
        ("128", "--dtype i8", "'128' is out of range for i8"),
        ("-1", "--dtype u8", "out of range for u8"),
        ("65520", "--dtype f16", "out of range for f16"),
        ("1e39", "--dtype f32", "out of range for f32"),
        ("nan", "--dtype i64", "no value of i64"),
        ("9223372036854775808", "", "give --dtype u64"),
        ("9007199254740993 0.5", "", "would round an earlier whole number"),
        ("0.5 9007199254740993", "", "would be rounded"),
        ("1 2 3", "--shape 2", "3 elements, but i64[2] takes 2"),
        ("1\0\2\0", "", "not text"),
        ("PK\3\4", "", "the zip file is damaged"),
        ("7,5\n" * 100_000, "--skip 99998", "line 99999: '7,5' is ambiguous"),
        ("# note\n\n" * 50_000 + "1 2\n3\n", "", "line 100002 has 1 column"),
        ("1,5\n", "--decimal , --dtype i32", "'1,5' is not a whole number"),
    ],
    ids=lambda value: value[:24],
)
def test_a_doubtful_file_is_refused_with_its_cause(gpuctl, client, text, options, cause):
    assert cause in gpuctl("put", "x", "-", *options.split(), input=text, status=1).stderr
    assert client.names() == []


@pytest.mark.parametrize("dtype", SCALARS)
def test_printed_values_read_back_exactly(read, gpuctl, client, dtype):
    every = np.arange(1 << 16, dtype="u2")
    values = every.view(SCALARS[dtype]) if "f16" in dtype else sample(5000, dtype)
    if "f" in dtype:
        with np.errstate(invalid="ignore"):
            values = values[values == values]
    client.put("x", values)
    text = gpuctl("get", "x").stdout

    assert_same(read(text, f"--dtype {dtype}"), values)
    numbers = map(float if "f" in dtype else int, text.split())
    assert_same(np.array(list(numbers), SCALARS[dtype]), values)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_print_in_the_fewest_digits(gpuctl, client, dtype):
    info = np.finfo(dtype)
    powers = np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp)).astype(dtype)
    values = np.concatenate([powers, [info.max], sample(3000, np.dtype(dtype))])
    client.put("x", values := values[np.isfinite(values)])

    shortest = [float(np.format_float_scientific(value)) for value in values]
    assert list(map(float, gpuctl("get", "x").stdout.split())) == shortest


def test_text_has_a_row_a_line_and_the_extensions_delimiter(gpuctl, client, tmp_path):
    client.put("x", np.array([[0.1, 1e16, 1e-5], [-0.0, -np.inf, -np.nan]]))
    client.put("p", np.array([([1, 2], 0.5)], [("pos", "i2", 2), ("fit", "f4")]).repeat(2))
    client.put("pairs", np.int64([[1, 5], [2, 25]]))

    assert gpuctl("get", "x").stdout == "0.1 1e+16 1e-05\n-0 -inf nan\n"
    for name, expected in (("a.csv", "1,2,0.5\n"), ("a.TSV", "1\t2\t0.5\n")):
        gpuctl("get", "p", tmp_path / name)
        assert (tmp_path / name).read_text() == expected * 2
    gpuctl("get", "pairs", tmp_path / "pairs.csv")
    gpuctl("put", "again", tmp_path / "pairs.csv")
    assert_same(client.get("again"), client.get("pairs"))


def test_the_library_ignores_its_callers_locale(daemon, tmp_path):
    # Turkish has a decimal comma, and an I that is not the capital of i.
    define = [tool("localedef"), "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "ours"]
    if subprocess.run(define, capture_output=True).returncode:
        pytest.skip("the locales' sources are not installed")

    env = {**os.environ, "LOCPATH": str(tmp_path), "LC_ALL": "ours"}
    done = subprocess.run(
        [program("text_in_locale")], input=b"1.5 INF 1.25e-7", env=env, capture_output=True
    )
    assert (done.stdout, done.stderr) == (b"0,5\n1.5\ninf\n1.25e-07\n", b"")

"""Text with gaps, comments or two readings: its values, and what the user is told."""

import io
import re
import warnings

import numpy as np
import pytest

from binding import gpuclient
from harness import assert_same

pytestmark = pytest.mark.once

NAN, INF = np.nan, np.inf
WORDS = 'the 1 2\n"a 3 4\nof 5 6\nb" 7 8\nto 9 1\n'
ALL_WORDS = [[1, 2], [3, 4], [5, 6], [7, 8], [9, 1]]
EMPTY_ROW = "x,y\n1.5,2.0\n,\n3.5,4.0\n"
NUMBERED = "0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n"
KEEP, NUMERIC = "--keep-empty-rows", "--numeric-columns"

# The text, the options, its values, and a pattern for its one note, or None if it has no note.
CASES = {
    "clean": ("x,y\n1.5,2\n3,4\n", "", [[1.5, 2], [3, 4]], None),
    "empty cell": ("x,y\n1.5,2\n,3\n", "", [[1.5, 2], [NAN, 3]], "1 missing value .* line 3"),
    "NA": ("x,y\n1.5,2\nNA,3\n", "", [[1.5, 2], [NAN, 3]], "1 missing value .* line 3"),
    "gaps among integers": ("1,,3\n4,5,?\n", "", [[1, NAN, 3], [4, 5, NAN]], "2 missing"),
    "first row missing": ("x,y\nNA,NA\n4,5\n", "", [[NAN, NAN], [4, 5]], "2 missing .* line 2"),
    "quoted gap": ('v\n""\n1\n', "", [NAN, 1], "1 missing value .* line 2"),
    "only a gap": ('""\n', "", [NAN], "1 missing value .* line 1"),
    "picked gap": ("id,v\nann,\nbob,2\n", "--columns v", [NAN, 2], "1 missing"),
    "empty row": (EMPTY_ROW, "", [[1.5, 2], [3.5, 4]], f"line 3 is empty.*{KEEP}"),
    "empty row kept": (EMPTY_ROW, KEEP, [[1.5, 2], [NAN, NAN], [3.5, 4]], "2 missing"),
    "empty rows at the end": ("x,y\n1.5,2\n3,4\n,\n\n", "", [[1.5, 2], [3, 4]], None),
    "empty line": ("x\n1.5\n\n3.5\n", "", [1.5, 3.5], f"line 3 is empty.*{KEEP}"),
    "empty line kept": ("x\n1.5\n\n3.5\n\n", KEEP, [1.5, NAN, 3.5], "1 missing"),
    "MSVC's NaN": ("x,y\n-nan(ind),-nan(ind)\n2.5,3\n", "", [[NAN, NAN], [2.5, 3]], None),
    "MySQL's null": ("x\n\\N\n2\n3\n", "", [NAN, 2, 3], "1 missing value .* line 2"),
    "stars": ("x\n********\n2\n3\n", "", [2, 3], f"line 2 has only stars.*{KEEP}"),
    "stars kept": ("x\n********\n2\n3\n", KEEP, [NAN, 2, 3], "1 missing"),
    "numbered columns": (
        NUMBERED,
        "",
        [[0, 1, 2], [0.5, 1.5, 2.5], [3.5, 4.5, 5.5]],
        "line 1 is read as a row.*--skip 1",
    ),
    "numbers skipped": (NUMBERED, "--skip 1", [[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]], None),
    "a count is no header": ("0,1,2\n3,4,5\n", "", [[0, 1, 2], [3, 4, 5]], None),
    "numbered with an index": (",0,1\n0,0.5,1.5\n", "--columns 2-3", [0.5, 1.5], None),
    "R's row names": ('"x" "y"\n"1" 0.5 1.5\n', "", [1, 0.5, 1.5], "line 1 .*--columns.* 2-3"),
    "quotes as words": (WORDS, "--columns 2-3", [[1, 2], [7, 8], [9, 1]], "line 2 .*--literal"),
    "literal quotes": (WORDS, "--columns 2-3 --literal", ALL_WORDS, None),
    "# as a word": ("a 1 2\n# 3 4\nb 5 6\n", "--columns 2-3", [[1, 2], [5, 6]], "line 2 .*--lit"),
    "literal #": ("a 1 2\n# 3 4\n", "--columns 2-3 --literal", [[1, 2], [3, 4]], None),
    "tight comment": ("1 2\n#note\n3 4\n", "", [[1, 2], [3, 4]], None),
    "late comment": ("1 2 # a\n3 4\n", "", [[1, 2], [3, 4]], None),
    "MATLAB's comment": ("1 2\n% note\n3 4\n", "", [[1, 2], [3, 4]], None),
    "Fortran's exponent": ("0.5-114 1.#INF -1.#IND\n", "", [0.5e-114, INF, NAN], None),
    "numeric": ("id,name,v\n7,ann,1.5\n8,bob,2\n", "--numeric-columns", [[7, 1.5], [8, 2]], None),
    "labels with digits": ("month,v\nJan 2020,150\nFeb 2020,75\n", "--columns 2", [150, 75], None),
    "labels by name": ("name,v\nPlayer 1,10\nPlayer 2,20\n", "--columns v", [10, 20], None),
    "dates": ("day,time,v\n1 Jan 2020,10:00,5\n2 Jan 2020,11:00,7\n", NUMERIC, [5, 7], None),
    "German Excel's error": (
        "x,y\n1.5,2\n#NV,3\n4.5,5\n",
        "",
        [[1.5, 2], [4.5, 5]],
        "line 3 .*--lit",
    ),
    "a row of errors": ("x,y\n#NV,#NV\n4.5,5\n", "", [4.5, 5], "line 2 .*--literal"),
    "a lone error": ("x\n1.5\n#NV\n2\n", "", [1.5, 2], "line 3 .*--literal"),
    "a row commented out": ("x,y\n1,2\n#3,4\n5,6\n", "", [[1, 2], [5, 6]], None),
    "a name in a title": ("V,\nt,v\n0,21.5\n1,22.5\n", "--columns v", [21.5, 22.5], None),
    "a name in a comment": ("# v sweep\nt v\n0 1.5\n1 2.5\n", "--columns v", [1.5, 2.5], None),
    "a name in two": ("# m x\n# kg m\n1 2\n3 4\n", "--columns m", [1, 3], "line 1 .*if line 2 is"),
    "a marked header": ("#x,y\n1.5,2\n3,4\n", "--columns x", [1.5, 3], None),
    "a first gap": ("ann,\nbob,2\ncy,3\n", "--columns 2", [2, 3], f"line 1 .*title.*{KEEP}"),
    "a first gap kept": ("ann,\nbob,2\ncy,3\n", f"--columns 2 {KEEP}", [NAN, 2, 3], "1 missing"),
    "first stars": ("ann,***\nbob,2\ncy,3\n", "--columns 2", [2, 3], f"line 1 .*title.*{KEEP}"),
    "a long label": ("New York 1 2\nRome 5 6\n", "--columns 2-3", [5, 6], "line 1 .*title"),
    "a padded title": ("Towns,\nname,v\nbob,2\ncy,3\n", "--columns 2", [2, 3], None),
    "first row empty": (",\n1.5,2\n3,4\n", "", [[1.5, 2], [3, 4]], f"line 1 is empty.*{KEEP}"),
    "outer rows kept": (",\n1.5,2\n,\n", KEEP, [[NAN, NAN], [1.5, 2], [NAN, NAN]], "4 missing"),
    "empty after a skip": ("x\n\n1.5\n3.5\n", f"--skip 1 {KEEP}", [NAN, 1.5, 3.5], "1 missing"),
    "a label like a total's": ("n,v\na,1\nsum,nan\n", "--columns 2", [1, NAN], None),
    "prices": ("id,price\n7,$12.5\n8,$3\n", NUMERIC, [7, 8], "column 2 is left out.*--columns"),
}

# How else a table may be saved. Each keeps the numbers of the lines.
FORMS = {
    "as it is": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "no last line end": lambda text: text.removesuffix("\n").encode(),
}


def check(done, client, values, note):
    np.testing.assert_array_equal(client.get("x"), values)
    assert client.get("x").shape == np.shape(values)
    assert re.fullmatch(f"gpuctl: note: .*{note}.*\n" if note else "", done.stderr.decode())


@pytest.mark.parametrize("case", CASES)
def test_each_form_of_a_file_gives_its_values_and_its_note(gpuctl, client, case):
    text, options, values, note = CASES[case]
    for save in FORMS.values():
        check(gpuctl("put", "x", "-", *options.split(), input=save(text)), client, values, note)


@pytest.mark.parametrize("case", [name for name, case in CASES.items() if "--skip" not in case[1]])
def test_a_title_changes_only_the_numbers_of_the_lines(gpuctl, client, case):
    text, options, values, note = CASES[case]
    done = gpuctl("put", "x", "-", *options.split(), input=f"# The survey\n\n{text}".encode())
    note = note and re.sub(r"(?<=line )\d|(?<=skip )\d", lambda n: str(int(n[0]) + 2), note)
    check(done, client, values, note)


@pytest.mark.parametrize(
    ("text", "values", "note"),
    [
        ("Tag;Zeit;Wert\n01.02.2020;10:00;21,5\n01.02.2020;11:00;22,75\n", [21.5, 22.75], None),
        ("Run 5\nname,v,w\nann, 1, 2\nbob, 3, 4\n", [[1, 2], [3, 4]], None),
        ("Name Wert\nann 1,5\nbob 2,5\n", [1.5, 2.5], None),
        (
            "Results, early May\nann 1,5\nbob 2,5\n",
            [1.5, 2.5],
            "split at spaces; if commas .*--delimiter",
        ),
        (
            "Jan 2020,15\nFeb 2020,75\n",
            [2020.15, 2020.75],
            "split at spaces; if commas .*--delimiter",
        ),
    ],
)
def test_a_header_settles_two_delimiters_that_fit_alike(gpuctl, client, text, values, note):
    check(gpuctl("put", "x", "-", NUMERIC, input=text.encode()), client, values, note)


def test_a_numeric_column_that_starts_past_the_sample_is_told(gpuctl, client):
    rows = "".join(f"r{i},{i},{7 if i > 25_000 else ''}\n" for i in range(30_000))
    done = gpuctl("put", "x", "-", NUMERIC, input=f"id,a,b\n{rows}".encode())
    check(done, client, np.arange(30_000), "column 3 is left out.*--columns")


def test_a_row_that_is_longer_than_the_sample_still_has_its_header(gpuctl, client):
    names = "".join(f",g{i}" for i in range(15_000))
    text = f"{names}\n0{',0.123456789012345' * 15_000}\n1{',2' * 15_000}\n"

    assert "column 1 has no name" in gpuctl("put", "x", "-", input=text, status=1).stderr
    assert "line 2 is too long" in gpuctl("put", "x", "-", NUMERIC, input=text, status=1).stderr
    gpuctl("put", "x", "-", "--columns", "g14999", input=text)
    assert client.get("x").tolist() == [0.123456789012345, 2]


@pytest.mark.parametrize("text", ["t,v\ns,K\n0,1\n", "# t v\n# s K\n0 1\n"])
def test_records_tell_of_a_second_line_of_names(gpuctl, text):
    told = gpuctl("put", "x", "-", "--records", input=text).stderr
    assert "line 2 is taken for the header; if line 1 is" in told


@pytest.mark.parametrize(
    "rows", ["a,1,1\nc,nan,1\nb,2,1\nTotal,3,3", "a,1,1\nb,2,1\nc,3,1\nTotal,,3"]
)
def test_a_gap_does_not_hide_a_row_of_totals(gpuctl, rows):
    done = gpuctl("put", "x", "-", NUMERIC, input=f"n,v,w\n{rows}\n", status=1)
    assert "line 5 is the total" in done.stderr


def test_a_message_quotes_one_line_of_a_cell(gpuctl):
    assert "'a...' is not" in gpuctl("put", "x", "-", input='1,2\n3,"a\nb"\n', status=1).stderr


def test_python_warns_at_the_callers_line_in_its_own_spelling(daemon, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(EMPTY_ROW)
    with gpuclient.connect() as gpu:
        with pytest.warns(RuntimeWarning, match="line 3 is empty.*keep_empty_rows=True") as told:
            gpu.put_file("x", path)
        assert [warning.filename for warning in told] == [__file__]

        with warnings.catch_warnings(), pytest.raises(RuntimeWarning):
            warnings.simplefilter("error")
            gpu.put_file("y", path)
        assert gpu.get("x").shape == (2, 2)


@pytest.mark.parametrize("extension", [".json", ".arrow"])
def test_text_under_another_formats_name_is_told(gpuctl, client, tmp_path, extension):
    client.put("x", np.int32([1, 2]))
    path = tmp_path / f"out{extension}"
    assert f"text, which is not what {extension}" in gpuctl("get", "x", path).stderr
    assert path.read_text() == "1\n2\n"


def test_parquet_is_not_written(gpuctl, client, tmp_path):
    client.put("x", np.int32([1, 2]))
    assert ".parquet" in gpuctl("get", "x", tmp_path / "out.parquet", status=1).stderr
    assert not (tmp_path / "out.parquet").exists()


def test_a_second_array_in_an_npy_file_is_told(gpuctl, client, tmp_path):
    both = io.BytesIO()
    np.save(both, np.int32([1, 2]))
    np.save(both, np.int32([3]))
    (tmp_path / "two.npy").write_bytes(both.getvalue())

    assert "only the first" in gpuctl("put", "x", tmp_path / "two.npy").stderr
    assert b"only the first" in gpuctl("put", "x", "-", input=both.getvalue()).stderr
    assert_same(client.get("x"), np.int32([1, 2]))

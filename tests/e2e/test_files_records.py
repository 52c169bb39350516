"""Tables with a header, from text, pandas and Arrow, as records and back."""

import warnings

import numpy as np
import pytest

from binding import gpuclient

pytestmark = pytest.mark.once

ID = 2**53 + 1
TABLE = f'id,"price, net",sold\n{ID},2,true\n8,1.5,false\n'


def fields(records):
    return [(name, records.dtype[name].name) for name in records.dtype.names]


def test_each_column_keeps_its_name_and_type_there_and_back(gpuctl, gpu, tmp_path):
    assert gpuctl("put", "t", "-", "--records", input=TABLE).stderr == ""
    records = gpu.get("t")
    assert fields(records) == [("id", "int64"), ("price, net", "float64"), ("sold", "bool")]
    assert records.tolist() == [(ID, 2.0, True), (8, 1.5, False)]

    gpuctl("get", "t", tmp_path / "t.csv", "--header")
    assert (tmp_path / "t.csv").read_text() == f'id,"price, net",sold\n{ID},2,1\n8,1.5,0\n'


def test_appended_columns_are_matched_by_name(gpuctl, gpu):
    gpu.put("t", np.array([(1, 0.5)], [("id", "i2"), ("v", "f4")]))
    gpuctl("append", "t", "-", "--records", input="v,id\n2.5,7\n")
    assert gpu.get("t").tolist() == [(1, 0.5), (7, 2.5)]

    for text, cause in [("v,key\n1.5,2\n", "'key'"), ("v\n1.5\n", "1 of the vector's 2 fields")]:
        assert cause in gpuctl("append", "t", "-", "--records", input=text, status=1).stderr


def test_a_late_fraction_or_gap_widens_its_own_column_alone(gpu, tmp_path):
    (tmp_path / "t.csv").write_text("a,name,b,c\n" + f"1,x,{ID},3\n" * 9000 + "0.5,y,2,\n")
    with pytest.warns(RuntimeWarning, match="1 missing value"):
        gpu.put_file("t", tmp_path / "t.csv", records=True, numeric_columns=True)

    records = gpu.get("t")
    assert fields(records) == [("a", "float64"), ("b", "int64"), ("c", "float64")]
    assert records[:-1].tolist() == [(1.0, ID, 3.0)] * 9000
    assert records[-1].tolist()[:2] == (0.5, 2) and np.isnan(records[-1]["c"])


def test_a_header_needs_records(gpuctl, gpu):
    gpu.put("x", np.zeros(2))
    assert "records" in gpuctl("get", "x", "--header", status=1).stderr


COLUMNS = {"id": np.int64([ID, 2]), "v": np.float32([0.5, np.nan]), "ok": np.array([True, False])}


def test_a_data_frame_comes_back_equal(gpu):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(COLUMNS)
    gpu.put("t", gpuclient.to_records(frame))
    pandas.testing.assert_frame_equal(pandas.DataFrame(gpu.get("t")), frame)

    with pytest.warns(RuntimeWarning, match="to_records"):
        gpu.put("m", frame[["id", "v"]])
    assert gpu.get("m")[0].tolist() == [2.0**53, 0.5]

    for bad, cause in [
        (frame.assign(name=["a", "b"]), "column 'name'"),
        (frame.set_index("id"), "reset_index"),
        (frame.assign(n=pandas.array([1, None])), "missing values"),
    ]:
        with pytest.raises(gpuclient.TypeMismatchError, match=cause):
            gpuclient.to_records(bad)


def test_a_column_of_integers_that_becomes_floats_is_told(gpu):
    pandas, arrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    for column in (lambda items: pandas.Series(items, dtype="Int64"), arrow.array):
        with pytest.warns(RuntimeWarning, match="missing values go up as floats"):
            gpu.put("x", column([1, None]))
        np.testing.assert_array_equal(gpu.get("x"), [1, np.nan])
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            gpu.put("x", column([ID, 2]))
        assert gpu.get("x").tolist() == [ID, 2]


def test_parquet_goes_through_arrow_and_comes_back_equal(gpu, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table({**COLUMNS, "v": np.float32([0.5, 2])})
    parquet.write_table(table, tmp_path / "t.parquet")

    gpu.put("t", gpuclient.to_records(parquet.read_table(tmp_path / "t.parquet")))
    assert arrow.table(gpuclient.to_columns(gpu.get("t"))).equals(table)
    with pytest.raises(gpuclient.TypeMismatchError, match="missing values"):
        gpuclient.to_records(arrow.table({"n": [1, None]}))

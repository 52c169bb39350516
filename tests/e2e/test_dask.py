"""gpuclient.dask on a cluster that works: its answers are NumPy's, or those of one daemon."""

import re
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from binding import python_env
from harness import ROOT, assert_same, in_parallel, sample
from sharding import da, dask, gpuclient, label, sharded, with_ties

M = with_ties((1000, 8))
Q = with_ties((5, 8), seed=1)
RECORD = np.dtype([("flag", "u1"), ("pos", "f4", (2,)), ("id", "i4")], align=True)


@pytest.fixture
def cluster(rig):
    return rig.client


@pytest.fixture
def m(cluster):
    return sharded.store(cluster, "m", da.from_array(M, chunks=(130, 3)))


@pytest.fixture
def one(daemon):
    """A single daemon, to compare with."""
    with gpuclient.connect(daemon.path) as gpu:
        yield gpu


def rows_of(vector, cluster):
    return vector.to_dask_array().compute(scheduler=cluster)


def assert_all_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_same(np.asarray(one), np.asarray(other))


# Storing


def test_shards_are_placed_by_free_memory_and_found_again(rig, cluster, m):
    assert {shard.daemon: len(shard.rows) for shard in m.shards} == dict(
        zip(map(label, rig.daemons), [250, 500, 250], strict=True)
    )
    again = sharded.open(cluster, "m")
    assert (again.shape, again.dtype, again.shards) == (M.shape, M.dtype, m.shards)
    assert_same(rows_of(again, cluster), M)
    assert sharded.ls(cluster) == [("m", M.dtype, M.shape, False, None)]

    rig.daemons[1].connect().call("create", name="ballast", dtype="u8", shape=[384 << 20])
    shares = {shard.daemon: len(shard.rows) for shard in sharded.store(cluster, "n", M).shards}
    assert shares[label(rig.daemons[1])] == pytest.approx(200, abs=2)


@pytest.mark.parametrize(
    "value",
    [
        sample(7, "i16"),
        sample(2, "bool"),
        sample(1, "f64"),
        np.zeros((0, 3), "f4"),
        np.zeros((5, 0), "u1"),
        with_ties((30, 2, 3), ">f8"),
        with_ties((30, 2), ml_dtypes.bfloat16),
        with_ties(30, ml_dtypes.float8_e4m3fn),
        np.frombuffer(bytes(range(160)), RECORD),
    ],
    ids=lambda value: f"{value.dtype.name}{list(value.shape)}",
)
def test_any_array_comes_back_and_takes_appends(cluster, value):
    native = value.astype(value.dtype.newbyteorder("="))
    sharded.store(cluster, "x", value)
    assert_same(rows_of(sharded.open(cluster, "x"), cluster), native)
    for _ in range(2):
        x = sharded.append(cluster, "x", value)
    x = sharded.append(cluster, "x", x.transform("x", to="copy").to_dask_array())
    assert_same(rows_of(x, cluster), native[np.arange(6 * len(value)) % max(len(value), 1)])


def test_a_lazy_array_of_unknown_length_is_computed_on_the_workers(cluster):
    numbers = da.arange(10_000, chunks=999)
    x = sharded.store(cluster, "x", (numbers**2)[numbers % 7 == 0])
    assert_same(rows_of(x, cluster), np.arange(0, 10_000, 7) ** 2)


def test_a_vector_can_be_replaced_by_a_function_of_itself(rig, cluster, m):
    with dask.config.set({"array.chunk-size": "4KiB"}):
        sharded.store(cluster, "m", m.to_dask_array()[::-1][:900] + 1)
    assert_same(m.sum(axis=0), (M[::-1][:900] + 1).sum(axis=0))
    assert m.shape == (900, 8)
    assert [len(names) for names in rig.names()] == [2, 2, 2]  # A shard and the layout.


def test_names_are_text_and_do_not_meet(rig, cluster):
    names = ["a", "a/b", "a/layout", "a/1.claim", "ü 'x'; y"]
    for n, name in enumerate(names):
        sharded.store(cluster, name, np.full(4, n))
    assert [found.name for found in sharded.ls(cluster)] == sorted(names)
    assert [found.name for found in sharded.ls(cluster, "a/")] == sorted(names[1:4])

    sharded.rm(cluster, "a")
    for n, name in enumerate(names[1:], 1):
        x = sharded.open(cluster, name)
        assert x.sum() == x.sum("x", x=x) == x.sum("x", x=name) == 4 * n
        sharded.rm(cluster, name)
    assert rig.names() == [[], [], []]

    sharded.rm(cluster, "a", missing_ok=True)
    for call in (sharded.rm, sharded.open, lambda *both: sharded.append(*both, M)):
        with pytest.raises(gpuclient.NotFoundError, match="no sharded vector 'a'"):
            call(cluster, "a")


def test_what_cannot_be_stored_is_refused_and_the_old_vector_stays(rig, cluster, m):
    before = rig.names()
    lying = da.zeros(10, chunks=5).map_blocks(lambda block: block[:4], dtype="f8")
    for name, rows, options, error, words in [
        ("", M, {}, gpuclient.InvalidError, "a name is text"),
        ("~ann/m", M, {}, gpuclient.InvalidError, "leading ~"),
        ("x" * 201, M, {}, gpuclient.InvalidError, "at most 200 bytes"),
        ("m", np.float32(1), {}, gpuclient.TypeMismatchError, "scalar"),
        ("m", da.zeros(3, dtype="c8"), {}, gpuclient.TypeMismatchError, "complex64"),
        ("m", M.astype(ml_dtypes.float8_e5m2), {}, gpuclient.TypeMismatchError, "Dask cannot"),
        ("m", lying, {}, gpuclient.TypeMismatchError, "shape"),
        ("m", M, {"columns": "x"}, gpuclient.InvalidError, "only files"),
        ("m", M, {"ttl": 5}, gpuclient.InvalidError, "no keyword ttl"),
        ("m", M, {"durable": True}, gpuclient.UnsupportedError, "0.sock: .*--state-dir"),
        ("m", da.zeros(1 << 30, dtype="f4"), {}, gpuclient.NoMemoryError, "0.sock: "),
        ("m", M[:5], {"beside": m}, gpuclient.InvalidError, "5 rows cannot go beside"),
        ({"m": M, "ids": M[:5]}, None, {}, gpuclient.InvalidError, "'ids' has 5"),
    ]:
        with pytest.raises(error, match=words):
            sharded.store(cluster, name, rows, **options)
    with pytest.raises(gpuclient.TypeMismatchError, match=r"append float64\[1000, 8\] to 'm'"):
        sharded.append(cluster, "m", M.astype("f8"))
    assert rig.names() == before
    assert_same(rows_of(m, cluster), M)


# Files


def test_npy_files_are_taken_in_the_order_of_their_numbers(cluster, tmp_path, monkeypatch):
    for n, part in enumerate(np.array_split(M, 11)):
        np.save(
            tmp_path / f"part-{n}.npy", np.asfortranarray(part) if n % 2 else part.astype(">f4")
        )
    np.save(tmp_path / "[all].npy", M)
    monkeypatch.chdir(tmp_path)
    for files in ("part-*.npy", Path("[all].npy"), [f"part-{n}.npy" for n in range(11)]):
        x = sharded.store(cluster, "x", files)
        assert len(x.shards) == 3
        assert_same(rows_of(x, cluster), M)


def test_text_files_are_read_as_one_daemon_reads_them(rig, cluster, tmp_path):
    texts = ["\ufeffx,y\r\n1,2\r\n3,4\r\n", "x,y\n5.5,6\n7,8\n9,10\n", "x,y\n11,12\n"]
    for n, text in enumerate(texts):
        (tmp_path / f"{n}.csv").write_bytes(text.encode())
    x = sharded.store(cluster, "x", [tmp_path / "0.csv", tmp_path / "1.csv"])
    assert_same(rows_of(x, cluster), np.array([[1, 2], [3, 4], [5.5, 6], [7, 8], [9, 10]]))
    assert rows_of(sharded.append(cluster, "x", tmp_path / "2.csv"), cluster)[5].tolist() == [
        11,
        12,
    ]

    y = sharded.store(cluster, "y", tmp_path / "*.csv", columns="y", dtype="f2")
    assert_same(rows_of(y, cluster), np.arange(2, 13, 2, dtype="f2"))
    assert all(name.startswith("sharded/") for names in rig.names() for name in names)


def test_parts_that_differ_only_by_what_they_hold_are_one_table(cluster, tmp_path):
    for n, text in enumerate(["x,y\n1,2.5\n", "x,y\n3.5,4\n5,6\n", "x,y\n7,8\n"]):
        (tmp_path / f"{n}.csv").write_text(text)
    table = np.array([[1, 2.5], [3.5, 4], [5, 6], [7, 8]])
    assert_same(rows_of(sharded.store(cluster, "x", tmp_path / "*.csv"), cluster), table)
    records = rows_of(sharded.store(cluster, "x", tmp_path / "*.csv", records=True), cluster)
    assert_same(np.column_stack([records["x"], records["y"]]), table)


def test_a_readers_note_reaches_the_client(cluster, one, tmp_path):
    (path := tmp_path / "gaps.csv").write_text("x,y\n1,2\n,\n3,4\n")
    with pytest.warns(RuntimeWarning) as alone:
        one.put_file("x", path)
    with pytest.warns(RuntimeWarning, match=re.escape(str(alone[0].message))):
        sharded.store(cluster, "x", path)


def test_a_bad_file_is_named(rig, cluster, tmp_path):
    np.save(tmp_path / "good.npy", M)
    np.save(tmp_path / "narrow.npy", M[:, :3])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "good.npy").read_bytes()[:999])
    (tmp_path / "words.csv").write_text("1,2\n3,four\n")
    for name, error in {
        "narrow.npy": gpuclient.TypeMismatchError,
        "cut.npy": gpuclient.FormatError,
        "words.csv": gpuclient.FormatError,
        "absent.npy": gpuclient.FileError,
    }.items():
        with pytest.raises(error, match=name):
            sharded.store(cluster, "x", [tmp_path / "good.npy", tmp_path / name])
    with pytest.raises(gpuclient.FileError, match=r"no file is called '.*\*\.raw'"):
        sharded.store(cluster, "x", tmp_path / "*.raw")
    assert rig.names() == [[], [], []]


# Programs


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1", "u8", "?"])
def test_reductions_are_numpys(cluster, dtype):
    value = with_ties((500, 3), dtype)
    x = sharded.store(cluster, "x", value)
    for name in ("sum", "mean", "min", "max"):
        for axis in (None, 0):
            found, expected = getattr(x, name)(axis=axis), getattr(np, name)(value, axis=axis)
            assert (type(found), found.dtype) == (type(expected), expected.dtype)
            np.testing.assert_allclose(found, expected, rtol=1e-3 if name == "mean" else 0)


def test_floats_are_summed_wide_and_nan_wins(cluster):
    x = sharded.store(cluster, "x", np.float32([1e8, *[1] * 998, -1e8]))
    assert x.sum() == 998 and x.mean() == np.float32(0.998)
    assert np.isnan([x.min("sqrt(x)"), x.max("sqrt(x)"), x.sum("sqrt(x)")]).all()


def test_an_empty_vector_reduces_as_on_one_daemon(cluster, one):
    x = sharded.store(cluster, "x", M[:0])
    assert_same(x.sum("x * 2", axis=0), np.zeros(8, "f4"))
    assert np.isnan(x.mean())
    assert_all_same(x.histogram("x", 3), one.query("histogram(x, 3)", x=M[:0]))
    assert_all_same(x.topk("x @ q", 0, q=Q[0]), [np.zeros(0, "f4"), np.zeros(0, "i8")])
    with pytest.raises(gpuclient.RangeError):
        x.max()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_histograms_are_numpys(cluster, dtype):
    value = (np.random.default_rng(0).normal(size=(3000, 2)) * 77.7).astype(dtype)
    x = sharded.store(cluster, "x", value)
    for bins, span in [(13, None), (7, (-50, 60.5)), ([-500, 0, 0.5, 90], None)]:
        assert_all_same(x.histogram("x * k", bins, span, k=3), np.histogram(value * 3, bins, span))
    assert_all_same(x.histogram("x * 0"), np.histogram(value * 0))


@pytest.mark.parametrize("dtype", ["f4", "f2", ml_dtypes.bfloat16, "i1", "u8", "?"])
def test_topk_has_one_daemons_order_for_ties_zeros_and_nans(cluster, one, dtype):
    value = with_ties(300, dtype)
    if value.dtype.kind not in "biu":
        value[::17], value[5::31] = np.nan, -0.0
    if dtype == "i1":
        value[::9] = -128
    x = sharded.store(cluster, "x", value)
    for k in (0, 1, 100, 300):
        for largest in (True, False):
            expected = one.query(f"topk(x, k, largest={largest})", x=value, k=k)
            assert_all_same(x.topk("x", k, largest=largest), expected)
    with pytest.raises(gpuclient.RangeError, match="top 301 of 300"):
        x.topk("x", 301)


def test_a_search_takes_one_query_or_a_batch_on_either_axis(m):
    rows = np.argsort(-(Q @ M.T), axis=1, stable=True)[:, :10]
    scores = np.take_along_axis(Q @ M.T, rows, axis=1)
    assert_all_same(m.topk("m @ q", 10, q=Q[0]), (scores[0], rows[0]))
    assert_all_same(m.topk("Q @ m.T", 10, Q=Q), (scores, rows))
    assert_all_same(m.topk("m @ Q.T", 10, Q=Q), (scores.T, rows.T))


def test_a_program_is_one_request_for_each_shard(rig, m):
    def count_queries():
        return [daemon.stats()["methods"]["query"]["count"] for daemon in rig.daemons]

    m.topk("m @ q * n", 3, q=Q[0], n=1)
    before = count_queries()
    m.topk(program="m @ q * n", k=3, q=Q[1], n=2)
    assert count_queries() == [n + 1 for n in before]


def test_vectors_that_are_split_alike_meet_in_one_program(rig, cluster):
    tag, ids = with_ties(1000, "i4", seed=2), np.arange(1000) * 7
    both = sharded.store(cluster, {"m": da.from_array(M, chunks=77), "tag": tag})
    rig.daemons[1].connect().call("create", name="ballast", dtype="u8", shape=[400 << 20])
    beside = sharded.store(cluster, "ids", ids, beside="m")

    masked = np.where(tag == 2, M @ Q[0], -np.inf)
    _, rows = both["m"].topk("where(tag == t, m @ q, -inf)", 20, q=Q[0], t=2)
    assert_same(rows, np.argsort(-masked, stable=True)[:20])
    assert_same(beside.take(rows), ids[rows])
    assert both["m"].sum("a * ids", a=both["tag"]) == (tag * ids).sum()

    sharded.store(cluster, "ids", ids)
    with pytest.raises(gpuclient.InvalidError, match="'tag' and 'ids' are not split at the same"):
        both["m"].sum("a * ids", a=both["tag"])


def test_take_has_numpys_meaning(m):
    for rows in (7, [], [999, 0, -1, 250, 250], np.uint8([[1, 2], [255, 3]])):
        assert_same(m.take(rows), M.take(rows, axis=0) if np.size(rows) else M[:0])
    for rows in ([1000], [-1001], np.uint64([2**63])):
        with pytest.raises(gpuclient.RangeError):
            m.take(rows)
    with pytest.raises(gpuclient.TypeMismatchError):
        m.take([True])


def test_a_transform_stays_on_the_devices(rig, cluster, m):
    before = rig.uploaded_bytes()
    program = """
        # Blank lines, comments and 'quotes; =' are no statements.
        _a, _b = m[:, :2], m[:, n:]
        _a[:, 0] += 1; concatenate(
            [_a, _b], axis=1  # Nor is this = that.
        ).astype('i16') \\
            * k;
    """
    y = m.transform(program, to="y", k=3, n=6)
    expected = np.hstack([M[:, :2] + [1, 0], M[:, 6:]]).astype("i2") * 3
    assert rig.uploaded_bytes() - before < M.nbytes / 4
    assert_same(rows_of(y, cluster), expected)
    assert_same(m.sum("m[:, :4] * y", axis=0), (M[:, :4] * expected).sum(axis=0))

    m.transform("m - centre", to="m", centre=m.min(axis=0))
    assert_same(rows_of(m, cluster), M - M.min(axis=0))
    assert 0.4 < m.mean("random.random(m.shape)") < 0.6


def test_a_program_that_shards_would_answer_wrongly_is_refused(rig, m):
    before = rig.names()
    for program, words in {
        **dict.fromkeys(
            ["m - mean(m)", "cumsum(m, axis=0)", "m @ m[0]", "m / len(m)", "sort(m, axis=0)"],
            "depends on other rows",
        ),
        "m[:, 0] + arange(len(m))": "or on its place",
        "random.default_rng(1).random(m.shape)": "or on its place",
        **dict.fromkeys(["sum(m)", "m[1:]", "m @ m.T", "m.ravel()"], "a result for each row"),
        "m[sum(m, axis=1) < 19]": "in place of a mask",
        **dict.fromkeys(["", "y = m; y", "m[0] = 1; m", "_a, b = m, m; b", "m; m"], "temporaries"),
        "m, m": "one value",
        "arange(3)": "uses no sharded vector",
    }.items():
        with pytest.raises(gpuclient.InvalidError, match=words):
            m.sum(program)
        with pytest.raises(gpuclient.InvalidError, match=words):
            m.transform(program, to="m")
    with pytest.raises(gpuclient.InvalidError, match="first axis"):
        m.transform("m.T", to="m")
    with pytest.raises(gpuclient.InvalidError, match="or 0 for that of the rows"):
        m.sum(axis=1)
    assert rig.names() == before


def test_the_guard_holds_for_tiny_shards_and_for_a_vector_that_was_empty(cluster):
    x = sharded.store(cluster, "x", np.zeros(0))
    assert x.sum("abs(x - mean(x))") == 0
    sharded.store(cluster, "x", np.arange(4.0))
    with pytest.raises(gpuclient.InvalidError, match="depends on other rows"):
        x.sum("abs(x - mean(x))")


def test_an_argument_that_would_be_ignored_is_refused(m):
    assert m.sum(program="m * m") == (M * M).sum()
    for call, words in [
        (lambda: m.sum(dtype="f8"), "dtype: that is no option"),
        (lambda: m.sum(x=1), "x: that is no option"),
        (lambda: m.histogram("m", density=True), "density: that is no option"),
        (lambda: m.histogram(20), "is a program, and not 20"),
        (lambda: m.histogram(bins="auto"), "bins is a number"),
    ]:
        with pytest.raises(gpuclient.InvalidError, match=words):
            call()


def test_a_daemons_own_vector_may_change_and_gives_way_to_a_sharded_one(rig, cluster):
    x = sharded.store(cluster, "x", np.arange(10))
    for w in (np.int64(2), np.float64(0.25)):
        for daemon in rig.daemons:
            daemon.connect().put("w", w)
        assert_same(x.sum("x * w"), 45 * w)
        assert_same(x.transform("x * w", to="y").take([1, 9]), np.array([1, 9]) * w)
    sharded.store(cluster, "w", np.arange(10), beside=x)
    assert x.sum("x * w") == 285


def test_an_error_shows_the_users_own_text(cluster, m):
    with pytest.raises(gpuclient.ProgramSyntaxError, match=r"1 \| m \+ \* 2\n"):
        m.sum("m + * 2")
    with pytest.raises(gpuclient.NotFoundError, match="'w'"):
        m.sum("m * w")
    sharded.store(cluster, "w", M, beside=m)
    assert m.sum("m * w") == (M * M).sum()


# Appending


def test_small_appends_are_joined_and_earlier_handles_and_arrays_go_on(cluster):
    ids = np.arange(1000)
    first = sharded.store(cluster, {"m": M[:400], "ids": ids[:400]})["m"]
    sharded.append(cluster, {"m": M[400], "ids": ids[400]})
    array = first.to_dask_array()
    for start in range(401, 1000, 25):
        sharded.append(cluster, {"m": M[start : start + 25], "ids": ids[start : start + 25]})
        assert first.max("ids + 0 * m[:, 0]") == min(start + 24, 999)

    assert first.shape == M.shape and len(first.shards) <= 8
    assert_same(array.compute(scheduler=cluster), M[:401])
    assert_same(first.topk("m @ q", 500, q=Q[0])[1], np.argsort(-M @ Q[0], stable=True)[:500])

    sharded.store(cluster, "m", M)
    with pytest.raises(gpuclient.ChangedError, match="replaced since"):
        (array + 1).compute(scheduler=cluster)


def test_a_handle_reaches_rows_that_came_after_its_last_call(cluster):
    x = sharded.store(cluster, "x", np.arange(10))
    x.topk("x", 1)
    sharded.append(cluster, "x", np.int64(10))
    assert x.take(10) == 10
    sharded.append(cluster, "x", np.int64(11))
    assert x.topk("x", 12)[1][0] == 11


def test_appends_go_where_there_is_room(rig, cluster):
    x = sharded.store(cluster, "x", np.zeros(1, "u1"))
    assert [shard.daemon for shard in x.shards] == [label(rig.daemons[1])]
    rig.daemons[1].connect().call("create", name="ballast", dtype="u8", shape=[448 << 20])
    assert sharded.append(cluster, "x", np.uint8([1])).shards[-1].daemon != label(rig.daemons[1])
    assert len(sharded.append(cluster, "x", da.ones(40 << 20, dtype="u1")).shards) == 2 + 3
    assert x.sum() == 1 + (40 << 20)


def test_writers_take_turns_and_readers_see_whole_versions(rig, cluster):
    """Every version of `a` and `b` sums to 0, and no mix of two does."""
    a = sharded.store(cluster, {"a": np.arange(90), "b": -np.arange(90)})["a"]
    sharded.store(cluster, "log", np.zeros(0, "i8"))
    done = threading.Event()

    def write(n):
        for value in range(10 * n, 10 * n + 4):
            sharded.store(cluster, {"a": np.full(90, value), "b": np.full(90, -value)})
            sharded.append(cluster, "log", np.array([value]))

    def read():
        sums = []
        while not done.is_set():
            sums.append(a.sum("abs(a + b)"))
        return sums

    def write_all():
        try:
            in_parallel(write, [1, 2])
        finally:
            done.set()

    sums, _ = in_parallel(lambda work: work(), [read, write_all])
    assert set(sums) == {0}
    log = rows_of(sharded.open(cluster, "log"), cluster)
    assert sorted(log) == [*range(10, 14), *range(20, 24)]


# The rest


def test_a_dask_array_is_read_beside_its_shards_or_from_anywhere(rig, cluster, m):
    def count_tasks(dask_scheduler):
        return sum("gpustage-read_rows" in str(step[0]) for step in dask_scheduler.transition_log)

    with dask.config.set({"array.chunk-size": "2KiB"}):
        array = m.to_dask_array()
    assert array.numblocks == (16, 1)
    before = cluster.run_on_scheduler(count_tasks)
    assert cluster.compute((array * 2).sum(), optimize_graph=False).result() == 2 * M.sum()
    assert cluster.run_on_scheduler(count_tasks) == before

    worker = next(iter(cluster.nthreads()))
    with cluster.as_current():
        assert_same(cluster.compute(array, workers=[worker]).result(), M)
        assert_same(array.compute(scheduler="sync"), M)


def test_no_worker_has_cuda_and_the_answer_is_one_daemons(rig, cluster, one):
    matrix, query = np.split(np.random.default_rng(0).normal(size=(4097, 64)).astype("f2"), [4096])
    query = query[0]
    m = sharded.store(cluster, "m", matrix)
    assert_all_same(m.topk("m @ q", 10, q=query), one.query("topk(m @ q, 10)", m=matrix, q=query))
    for worker in rig.dask.workers:
        mapped = Path(f"/proc/{worker.pid}/maps").read_text()
        assert "libgpuclient" in mapped and re.findall(r"\S*libcuda\S*", mapped) == []


def test_the_manuals_code_runs(rig, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.S)
    code = "\n".join(blocks).replace("tcp://head:8786", rig.dask.address)
    assert len(blocks) > 1 and rig.dask.address in code
    subprocess.run([sys.executable, "-c", code], env=python_env(rig.daemons[0]), check=True)


def test_without_dask_the_import_names_the_extra(daemon):
    code = "import sys; sys.modules['distributed'] = None; import gpuclient; gpuclient.dask"
    done = subprocess.run(
        [sys.executable, "-c", code], env=python_env(daemon), capture_output=True, text=True
    )
    assert "install gpuclient[dask]" in done.stderr

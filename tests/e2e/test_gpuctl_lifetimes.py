"""gpuctl's --ttl, set, rm --unused-for, ls -l, and its waits for a removal and a prefix."""

import json
import time

import numpy as np
import pytest

ONE = np.int8([1])
TIMES = {"90": 90, "0.25": 0.25, "500ms": 0.5, "1.5h": 5400, "1h30m": 5400, " 2 Days ": 172_800}
TIMES |= {"1 week 2 min\r": 604_920, ".5d": 43_200, "none": None}


def listed(gpuctl):
    return {info["name"]: info for info in json.loads(gpuctl("ls", "--json").stdout)}


def test_a_time_is_read_as_people_type_it(gpuctl, client):
    for name in TIMES:
        client.put(name.strip(), ONE, ttl_ms=10**9)
        gpuctl("set", name.strip(), "--ttl", name)
        assert listed(gpuctl)[name.strip()]["ttl"] == TIMES[name]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "0",
        "-5",
        "1M",
        "1:30",
        "1,5h",
        "1h30",
        "1m1h",
        "1e3",
        "inf",
        "h",
        "1y",
        "1 000",
        "6000w",
    ],
)
def test_a_time_that_is_not_plain_is_refused(gpuctl, text):
    assert f"'{text}'" in gpuctl("rm", "--unused-for", text, status=2).stderr


def test_each_command_that_makes_vectors_takes_a_ttl_and_set_changes_it(gpuctl, client):
    gpuctl("put", "p/a", "-", "--ttl", "1h", input="1")
    gpuctl("append", "p/b", "-", "--ttl", "2h", input="1")
    gpuctl("eval", "c = 1 + a", "-b", "a=p/a", "--ttl", "3h")
    gpuctl(
        "load",
        "-",
        "--prefix",
        "l",
        "--ttl",
        "4h",
        input=gpuctl("save", "-", "c", text=False).stdout,
    )
    assert [i["ttl"] / 3600 for i in listed(gpuctl).values()] == [3, 4, 1, 2]

    gpuctl("set", "--prefix", "p/", "--ttl", "none", "--mode", "640")
    assert [(i["ttl"], i["mode"]) for i in listed(gpuctl).values()][1:] == [
        (14400, 0o600),
        (None, 0o640),
        (None, 0o640),
    ]
    for wrong in (["c"], ["--ttl", "1h"], ["--prefix", "", "--mode", "666"]):
        gpuctl("set", *wrong, status=2)


def test_set_with_a_prefix_goes_on_after_a_refusal_and_stops_for_a_missing_group(
    start_daemon, tmp_path
):
    daemon = start_daemon("--state-dir", tmp_path)
    client = daemon.connect()
    for name in ("p/a", "p/b", "p/c"):
        client.put(name, np.int8([1]), temporary=name == "p/b")
    assert "'p/b'" in daemon.gpuctl("set", "--prefix", "p/", "--durable", status=1).stderr
    assert [info["name"] for info in client.ls() if info.get("durable")] == ["p/a", "p/c"]

    refusal = daemon.gpuctl("set", "--prefix", "p/", "--group", "no-such", status=1).stderr
    assert refusal.count("no group") == 1


def test_a_prefix_that_a_later_one_overrides_gets_a_note(gpuctl, client):
    for name in "ab":
        client.put(name, np.int8([1]))
    assert "so 'a' does not" in gpuctl("rm", "--prefix", "a", "--prefix", "b").stderr
    assert not gpuctl("rm", "--prefix", "a").stderr


def test_ls_shows_the_history_and_a_command_stays_text(gpuctl, client):
    before = time.time()
    gpuctl("put", "x", "-", "--ttl", "90m", input="1")
    client.call("hello", command='say "hi"\x1b[2J\u202e')
    client.put("y", ONE, temporary=True)

    x, y = listed(gpuctl).values()
    assert before <= x["created"] == x["modified"] <= x["used"] <= time.time()
    assert x["creator"]["command"] == "gpuctl put x - --ttl 90m"
    assert (y["creator"]["command"], y["temporary"]) == ('say "hi"\\x1b[2J\u202e', True)
    _, x_row, y_row = gpuctl("ls", "-l").stdout.splitlines()
    assert "1h30m" in x_row and time.strftime("%F %T", time.localtime(x["created"])) in x_row
    assert "temporary" in y_row and y_row.endswith('say "hi"\\x1b[2J\\xe2\\x80\\xae')


def test_rm_takes_what_has_gone_unused(gpuctl, client):
    client.put("p/x", ONE)
    client.put("y", ONE)
    assert gpuctl("rm", "--unused-for", "1h").stdout == "removed 0 vectors\n"
    gpuctl("rm", "y", "--unused-for", "1ms", status=2)
    assert gpuctl("rm", "--unused-for", "1ms", "--prefix", "p/").stdout == "removed 1 vector\n"
    assert client.names() == ["y"]


def test_wait_follows_a_prefix_from_one_process_to_the_next(gpuctl, client):
    client.put("q/x", ONE)
    version = gpuctl("wait", "--prefix", "q/", "--after", 0).stdout.strip()
    for unmet in (["--prefix", "q/", "--after", version], ["--prefix", "q/"], ["q/x", "--gone"]):
        assert "in time" in gpuctl("wait", *unmet, "--timeout", 0.2, status=1).stderr
    client.call("rm", name="q/x")
    assert int(gpuctl("wait", "--prefix", "q/", "--after", version).stdout) > int(version)
    assert gpuctl("wait", "q/x", "--gone").stdout == ""

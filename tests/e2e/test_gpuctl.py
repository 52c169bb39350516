"""gpuctl's commands on vectors, its usage, and its help."""

import grp
import json
import os
import re
import signal
import subprocess

import numpy as np
import pytest

from harness import assert_same, eventually, program, sample

ODD_NAMES = [
    "a b",
    'q"uo\\te',
    "%s%n",
    "$(x);*",
    "-dash",
    "naïve/日本語",
    "\u202egpj.exe",
    "x" * 255,
]


def listed(gpuctl, *arguments):
    return {info["name"]: info for info in json.loads(gpuctl("ls", "--json", *arguments).stdout)}


def commands(gpuctl):
    return re.findall(r"^  ([a-z]+) ", gpuctl("--help").stdout, re.M)


def test_the_bunny_goes_through_three_processes(gpuctl, bunny, bunny_folder, tmp_path):
    gpuctl("put", "v", bunny_folder / "bunny-vertices.npy")
    total = gpuctl("eval", "w = v * 2 + 1; sum(v * v)").stdout
    gpuctl("get", "w", tmp_path / "w.npy")

    assert float(total) == pytest.approx(505.4256, abs=1e-4)
    assert_same(np.load(tmp_path / "w.npy"), bunny[0] * 2 + 1)
    stats = json.loads(gpuctl("stats", "--json").stdout)
    assert stats["vectors"] == 2
    assert stats["device"]["used_bytes"] >= 2 * bunny[0].nbytes
    assert re.search(r"^Vectors  2;", gpuctl("stats").stdout, re.M)


def test_the_socket_may_be_named_before_or_after_the_command(gpuctl, daemon, client):
    client.put("x", np.int8([7]))
    nowhere = {**daemon.env, "GPUSTAGE_SOCKET": str(daemon.folder / "none.sock")}

    assert gpuctl("--socket", daemon.path, "get", "x", env=nowhere).stdout == "7\n"
    assert gpuctl("get", "x", f"--socket={daemon.path}", env=nowhere).stdout == "7\n"
    assert "none.sock" in gpuctl("get", "x", env=nowhere, status=1).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Usage"),
        ("frob", "'frob' is no command"),
        ("put x", "put needs NAME FILE"),
        ("get x a b", "'b' is one argument too many"),
        ("ls --dtype f32", "ls has no --dtype"),
        ("ls --frob", "'--frob' is no option"),
        ("put x - --dtype", "--dtype needs a value"),
        ("put x - --dtype f33", "--dtype cannot be 'f33'"),
        ("put x - --shape 3,-1", "--shape cannot be"),
        ("put x - --shape 1,1,1,1,1,1,1,1,1", "--shape cannot be"),
        ("put x - --shape 99999999999999999999", "--shape cannot be"),
        ("put x - --format xml", "--format cannot be"),
        ("put x - --if-version -1", "no version"),
        ("chmod 755 x", "'755' is no mode"),
        ("rm", "either names or --prefix"),
        ("rm --prefix=", "would remove all"),
        ("rm --prefix ~", "would remove all"),
        ("rm --prefix ~root/", "would remove all"),
        ("rm x --version 3", "rm has no --version"),
        ("ls --js", "'--js' is no option"),
        ("ls --pre=x", "'--pre=x' is no option"),
        ("ls --pre", "'--pre' is no option"),
        ("eval x -b x=0x10000000000000000", "does not fit 64 bits"),
        ("eval x -b x", "not IDENT=VALUE"),
        ("eval x -b x=18446744073709551616", "does not fit 64 bits"),
        ("wait x --timeout 0", "no number of seconds"),
        ("cancel", "cancel needs ID"),
        ("cancel 7 x", "'x' is no id"),
        ("cancel 0", "'0' is no id"),
        ("stats --json --prometheus", "either"),
    ],
)
def test_wrong_usage_exits_with_2_and_names_the_cause(gpuctl, words, cause):
    done = gpuctl(*words.split(), status=2, input="")
    assert cause in done.stderr
    assert not done.stdout


def test_every_command_has_help_with_an_example_within_80_columns(gpuctl):
    assert len(commands(gpuctl)) == 25
    for command in commands(gpuctl):
        text = gpuctl("help", command).stdout
        assert text == gpuctl(command, "--help").stdout
        assert re.search(rf"Examples:\n.*gpuctl {command}", text)
        assert max(map(len, text.splitlines())) <= 80


def test_version_is_the_daemons_release(gpuctl, client):
    assert gpuctl("--version").stdout == f"gpuctl {client.call('hello')['version']}\n"


def test_ls_describes_each_vector(gpuctl, client):
    assert gpuctl("ls", "--json").stdout == "[]\n"
    client.put("m", sample((300, 2), "f32"), mode=0o640)
    client.put("p", sample(2, [("pos", "f4", 3), ("fit", "f8")]))
    client.put("s", np.float64(1))

    for shown, info in zip(listed(gpuctl).values(), client.ls(), strict=True):
        assert shown.items() >= info.items()
    rows = [line.split() for line in gpuctl("ls").stdout.splitlines()]
    assert rows[1][:7] == ["m", "f32", "300,2", "2.3", "KiB", str(client.ls()[0]["version"]), "640"]
    assert [row[:3] for row in rows[2:]] == [["p", "record", "2"], ["s", "f64", "scalar"]]


def test_ls_and_rm_take_a_prefix_across_pages(gpuctl, client):
    names = [f"run/{i:05}" for i in range(10_001)]
    creations = [("create", {"name": name, "dtype": "u8", "shape": [0]}) for name in names]
    client.call("batch", requests=creations, atomic=True)
    client.put("runner", np.int8(1))

    assert list(listed(gpuctl, "run/")) == names
    assert list(listed(gpuctl, "--prefix", "runn")) == ["runner"]
    gpuctl("rm", "--prefix", "run/")
    assert client.names() == ["runner"]
    assert "starts with 'run/'" in gpuctl("rm", "--prefix", "run/", status=1).stderr


def test_odd_names_stay_text(gpuctl, client):
    for name in ODD_NAMES:
        gpuctl("put", "--", name, "-", input="1")

    assert sorted(listed(gpuctl)) == sorted(ODD_NAMES) == sorted(client.names())
    table = gpuctl("ls").stdout
    assert "\\xe2\\x80\\xaegpj.exe" in table
    assert all(name in table for name in ODD_NAMES if "\u202e" not in name)
    for words in (["get", "\x1b[2J"], ["\x1b[2J"], ["put", "x", "\x1b[2J"]):
        assert "\x1b" not in gpuctl(*words, status=None).stderr
    assert "'\\xe2\\x80\\xaenone'" in gpuctl("get", "\u202enone", status=1).stderr


def test_rm_goes_on_after_a_missing_name(gpuctl, client):
    client.put("a", np.int8(1))
    client.put("b", np.int8(1))

    assert "'nothing'" in gpuctl("rm", "a", "nothing", "b", status=1).stderr
    assert client.names() == []
    gpuctl("rm", "-f", "nothing")


def test_mv_replaces_unless_told_not_to(gpuctl, client):
    client.put("a", np.int8(1))
    client.put("b", np.int8(2))

    gpuctl("mv", "-n", "a", "b", status=1)
    assert client.get("b") == 2
    gpuctl("mv", "a", "b")
    assert (client.names(), client.get("b")) == (["b"], 1)


def test_mode_and_group_can_be_given_and_changed(gpuctl):
    group = grp.getgrgid(os.getgroups()[-1] if os.getgroups() else os.getgid()).gr_name
    gpuctl("put", "a", "-", "--mode", "0", input="1")
    gpuctl("put", "b", "-", "--mode", "644", "--group", group, input="1")
    gpuctl("eval", "c = b", "--mode", "660")
    assert [info["mode"] for info in listed(gpuctl).values()] == [0, 0o644, 0o660]

    gpuctl("chmod", "640", "a", "b", "c")
    gpuctl("chgrp", group, "a", "c")
    assert {(info["mode"], info["group"]) for info in listed(gpuctl).values()} == {(0o640, group)}
    assert "no-such-group" in gpuctl("chgrp", "no-such-group", "a", status=1).stderr


@pytest.mark.parametrize(
    "words", ["put x -", "append x -", "get x", "rm x", "mv x y", "chmod 600 x", "eval x=x+1"]
)
def test_if_version_guards_a_command(gpuctl, client, words):
    version = client.put("x", np.int64([1]))["version"]
    ident = "x=" if "eval" in words else ""

    for wrong in (0, version + 1):
        gpuctl(*words.split(), "--if-version", f"{ident}{wrong}", input="2", status=1)
    assert client.call("stat", name="x")["version"] == version
    gpuctl(*words.split(), "--if-version", f"{ident}{version}", input="2")


def test_wait_prints_the_next_version(gpuctl, client):
    first = client.put("x", np.int8(1))["version"]
    assert gpuctl("wait", "x", "--after", 0).stdout == f"{first}\n"
    gpuctl("wait", "x", "--timeout", 0.05, status=1)

    command = [program("gpuctl"), "wait", "x", "--after", str(first)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as waiter:
        eventually(lambda: client.stats()["clients"] == 2)
        second = client.put("x", np.int8(2))["version"]
        assert int(waiter.stdout.read()) == second


def test_eval_binds_numbers_and_names(gpuctl, client):
    client.put("run/7", np.float32([1, 2]))
    client.put("42", np.float32([10, 20]))

    def value(text, *bindings):
        return gpuctl("eval", text, *(f"-b{binding}" for binding in bindings)).stdout.split()

    assert value("x * k + y", "x=run/7", "k=0.5", "y=@42") == ["10.5", "21"]
    assert value("-x", "x=run/7") == ["-1", "-2"]
    assert value("k + 1", "k=9007199254740992") == ["9007199254740993"]
    assert value("k", "k=-42") == ["-42"]
    for spelling in ("0x20000000000001", "  9007199254740993"):
        assert value("k", f"k={spelling}") == ["9007199254740993"]
    assert value("where(k, x, 0)", "k=False", "x=run/7") == ["0", "0"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-bias", "-2"),
        ("-b * 2", "-6"),
        ("-b==-3", "1"),
        ("-b<=-4", "0"),
        ("-height", "-4"),
        ("-ones(1)", "-1"),
    ],
)
def test_a_program_may_start_like_an_option(gpuctl, tmp_path, text, value):
    bindings = ["-bbias=2", "-b", "b=3", "-bheight=4"]

    assert gpuctl("eval", text, *bindings).stdout == f"{value}\n"
    gpuctl("eval", *bindings, f"-o{tmp_path}/out", text)
    assert (tmp_path / "out").read_text() == f"{value}\n"


def test_eval_says_that_it_assigned_when_only_the_output_fails(gpuctl, client, tmp_path):
    client.put("x", np.int8(1))
    output = ["-o", tmp_path / "none" / "x.npy"]

    assert "assignments" not in gpuctl("eval", "x", *output, status=1).stderr
    assert "assignments were made" in gpuctl("eval", "x = x + 1; x", *output, status=1).stderr
    assert client.get("x") == 2


def test_eval_prints_a_row_a_line_or_writes_each_value(gpuctl, client, tmp_path):
    m = np.arange(6, dtype="i4").reshape(2, 3)
    client.put("m", m)

    assert gpuctl("eval", "m, max(m)").stdout == "0 1 2\n3 4 5\n5\n"
    assert gpuctl("eval", "n = m").stdout == ""
    gpuctl("eval", "m + 1, max(m)", "-o", tmp_path / "a.npy", "-o", tmp_path / "b.txt")
    assert_same(np.load(tmp_path / "a.npy"), m + 1)
    assert (tmp_path / "b.txt").read_text() == "5\n"
    assert "do not match" in gpuctl("eval", "m, m", "-o", tmp_path / "c.npy", status=1).stderr
    assert "^" in gpuctl("eval", "m +* 2", status=1).stderr


@pytest.mark.parametrize("form", ["text", "raw"])
def test_a_reader_that_leaves_ends_gpuctl_quietly(client, form):
    client.put("x", sample(1 << 20, "i32"))
    command = [program("gpuctl"), "get", "x", "--format", form]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as getter:
        getter.stdout.read(1)
        getter.stdout.close()
        assert (getter.stderr.read(), getter.wait()) == (b"", -signal.SIGPIPE)


@pytest.mark.parametrize("words", ["ls --json", "stats", "get x", "eval x", "save -"])
def test_output_that_cannot_be_written_is_a_failure(gpuctl, client, words):
    client.put("x", np.int8(1))
    with open("/dev/full", "w") as full:
        assert "No space left" in gpuctl(*words.split(), stdout=full, status=1).stderr

"""Messages, their limits, and what becomes of bytes that are not one."""

import os
import re
import select
import socket
import struct
import subprocess
import sys

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import BACKEND, ROOT, DaemonError, assert_same, eventually, refused, sample, to_wire

PAGE = (ROOT / "docs" / "protocol.md").read_text()
CODES = {name: int(code) for code, name in re.findall(r"^\| (\d+) \| `(\w+)` \|", PAGE, re.M)}
ATTRIBUTES = "mode group ttl_ms temporary durable"
PARAMETERS = {
    "create": f"name dtype shape capacity {ATTRIBUTES} if_version",
    "put": f"name dtype shape data buffer buffer_offset upload {ATTRIBUTES} if_version",
    "append": f"name dtype shape data buffer buffer_offset upload {ATTRIBUTES} if_version keep",
    "write": "name data buffer buffer_offset upload offset size dtype shape row if_version",
    "reserve": "name capacity if_version",
    "resize": "name length if_version",
    "rm": "name if_version",
    "mv": "name to replace if_version",
    "chmod": "name mode if_version",
    "chgrp": "name group if_version",
    "upload": "size",
    "piece": "upload offset data buffer buffer_offset size",
    "set": f"name {ATTRIBUTES} resident if_version",
    "evict": "name prefix",
    "prefetch": "name prefix",
    "sync": "",
    "snapshot": "prefix names",
    "recall": "name if_version max_inline",
    "prepare": f"name dtype shape data buffer buffer_offset upload {ATTRIBUTES}",
    "fits": "size",
    "publish": "count",
    "purge": "prefix unused_ms",
    "lifeline": "token pipe",
    "stat": "name if_version details",
    "ls": "prefix after limit details snapshot",
    "get": "name offset size row end_row buffer buffer_offset max_inline if_version",
    "read": "handle offset size buffer buffer_offset",
    "query": "program bindings if_version max_inline buffer buffer_offset size",
    "wait": "name prefix gone version timeout_ms",
    "eval": f"program bindings if_version {ATTRIBUTES} max_inline buffer buffer_offset size",
    "batch": "requests atomic",
    "lend": "size min_size segment",
    "rings": "",
    "release": "lease",
    "map": "name writable if_version",
    "map_prefix": "prefix writable",
    "mv_prefix": "prefix to replace",
    "commit": "name allocation offset length if_version",
    "hello": "dtypes command",
    "stats": "",
    "ps": "",
    "cancel": "id request",
}
HEAD = b"\x94\x00\x07"  # [0, 7, ...


def run_script(source):
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_example_in_the_protocol_page_prints_what_the_page_says(daemon):
    source, printed = re.search(r"```python\n(.*?)```\n\nIt prints `(.*?)`", PAGE, re.S).groups()
    assert run_script(source) == printed


def test_a_stock_msgpack_script_puts_evaluates_and_gets(daemon):
    script = """
import array, msgpack, os, socket
sock = socket.socket(socket.AF_UNIX)
sock.connect(os.environ["GPUSTAGE_SOCKET"])
data = array.array("i", range(6)).tobytes()
sock.sendall(
    msgpack.packb([0, 10, "put", [{"name": "m", "dtype": "i32", "shape": [2, 3], "data": data}]])
    + msgpack.packb([0, 11, "eval", [{"program": "n = m * m + k", "bindings": {"k": 1}}]])
    + msgpack.packb([0, 12, "get", [{"name": "n"}]])
)
replies = msgpack.Unpacker(sock.makefile("rb", buffering=0))
for expected_id in (10, 11, 12):
    kind, reply_id, error, result = next(replies)
    assert (kind, reply_id, error) == (1, expected_id, None), error
print(result["dtype"], result["shape"], array.array("i", result["data"]).tolist())
"""
    assert run_script(script) == "i32 [2, 3] [1, 2, 5, 10, 17, 26]"


def test_hello_reports_the_limits_and_methods_of_the_protocol_page(client):
    units = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}
    section = PAGE.split("\n## Limits\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) ?(\w*) \|", section, re.M)
    hello = client.call("hello")
    assert hello["limits"] == {key: int(n.replace(",", "")) * units[u] for key, n, u in rows}
    assert sorted(hello["features"]) == sorted(PARAMETERS)
    assert (hello["protocol"], hello["backend"]) == (1, BACKEND)
    texts = hello["version"], hello["store"], hello["run"], *hello["device"].values()
    assert all(text and isinstance(text, str) for text in texts)


def test_stats_has_every_key_of_the_protocol_page(client):
    stats = client.stats()
    table = PAGE[PAGE.index("`stats` takes no parameters") :]
    rows = re.findall(r"^\| (`.*?`) \| (.*) \|$", table, re.M)
    assert len(rows) > 10
    for keys, meaning in rows:
        keys = re.findall(r"`(\w+)`", keys)
        assert set(keys) <= set(stats)
        if inner := re.search(r"`\[?\{(.*?)\}", meaning):
            value = stats[keys[0]]
            value = value["stats"] if keys == ["methods"] else value
            value = value[0] if isinstance(value, list) else value
            assert set(inner[1].split(", ")) <= set(value), keys


def test_stats_counts_each_methods_calls_and_errors(client):
    client.put("x", sample(4))
    before = client.stats()["methods"]["stat"]
    list(client.pipeline(("stat", {"name": name}) for name in "xxxyy"))
    after = client.stats()["methods"]["stat"]
    assert (after["count"] - before["count"], after["errors"] - before["errors"]) == (5, 2)
    assert after["p50_us"] <= after["p99_us"]
    assert after["max_us"] <= after["total_us"]


@pytest.mark.parametrize("request_id", [0, 127, 1 << 31, (1 << 32) - 1])
def test_an_id_comes_back_unchanged(client, request_id):
    client.socket.sendall(msgpack.packb([0, request_id, "hello", []]))
    assert client.receive_message()[:3] == [1, request_id, None]


def test_an_error_has_the_code_of_its_name_and_no_result(client):
    client.put("x", sample(4))
    provoked = {
        "INVALID": ("stat", {}),
        "NOT_FOUND": ("stat", {"name": "absent"}),
        "EXISTS": ("create", {"name": "x", "dtype": "u8", "shape": [1]}),
        "RANGE": ("get", {"name": "x", "offset": 5}),
        "LIMIT": ("eval", {"program": " " * 65537}),
        "NO_MEMORY": ("create", {"name": "y", "dtype": "u8", "shape": [1 << 50]}),
        "VERSION": ("stat", {"name": "x", "if_version": 0}),
        "SYNTAX": ("eval", {"program": "x +"}),
        "TYPE": ("append", {"name": "x", **to_wire(sample(1, "f32"))}),
        "UNSUPPORTED": ("frobnicate", {}),
        "TIMEOUT": ("wait", {"name": "x", "timeout_ms": 0}),
    }
    errors = list(client.pipeline(provoked.values()))
    assert [(e.name, e.code) for e in errors] == [(name, CODES[name]) for name in provoked]


def test_a_request_may_arrive_a_byte_at_a_time(daemon, client):
    other = daemon.connect()
    message = msgpack.packb([0, 5, "put", [{"name": "x", **to_wire(sample(3, "f32"))}]])
    for at in range(len(message)):
        client.socket.sendall(message[at : at + 1])
        other.call("hello")  # So that the daemon has seen this byte alone.
    assert client.receive_message()[:3] == [1, 5, None]
    assert_same(other.get("x"), sample(3, "f32"))


def test_pipelined_requests_take_effect_in_order_and_go_on_after_an_error(client):
    def round_of(n):
        yield "put", {"name": "x", **to_wire(np.int64(n))}
        yield "stat", {"name": "absent"}
        yield "eval", {"program": "x = x * 2"}
        yield "get", {"name": "x"}

    outcomes = list(client.pipeline(request for n in range(100) for request in round_of(n)))
    assert {error.name for error in outcomes[1::4]} == {"NOT_FOUND"}
    assert [client.fetch(result) for result in outcomes[3::4]] == [2 * n for n in range(100)]


def test_more_requests_than_the_daemon_takes_at_once_are_all_answered(client):
    client.socket.sendall(b"".join(msgpack.packb([0, n, "hello", []]) for n in range(1000)))
    assert [client.receive_message()[1] for _ in range(1000)] == list(range(1000))


def test_a_client_that_does_not_read_is_paused_and_holds_up_no_one(daemon, client):
    value = sample(1 << 20)
    client.put("x", value)
    before = client.stats()["methods"]["get"]["count"]
    deaf = daemon.connect()
    for _ in range(200):
        deaf.send("get", name="x")
    client.put("x", value)
    for _ in range(200):
        client.call("hello")
    assert client.stats()["methods"]["get"]["count"] - before < 100
    for _ in range(200):
        assert deaf.receive()["data"] == value.tobytes()


def test_a_nil_value_is_the_same_as_no_key(client):
    client.put("x", sample(4), buffer=None, mode=None, if_version=None)
    assert_same(client.get("x", offset=None, size=None), sample(4))
    with refused("INVALID", "name"):
        client.call("stat", name=None)


@pytest.mark.parametrize("method", PARAMETERS)
def test_an_unknown_key_is_refused_by_name(client, method):
    with refused("INVALID", "colour"):
        client.call(method, colour="red")


def test_a_repeated_key_is_refused(client):
    client.socket.sendall(HEAD + b"\xa4stat\x91\x82\xa4name\xa1a\xa4name\xa1b")
    assert client.receive_message()[2]["name"] == "INVALID"
    client.call("hello")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("name", value) for value in (7, b"x", ["x"], True)],
        *[("offset", value) for value in ("0", 0.5, b"", [], True)],
        ("if_version", "1"),
        ("max_inline", {}),
    ],
)
def test_a_parameter_of_the_wrong_kind_is_refused_by_name(client, key, value):
    client.put("x", sample(4))
    with refused("INVALID", key):
        client.call("get", **{"name": "x", key: value})


def test_an_error_that_quotes_odd_text_is_still_text(client):
    client.socket.sendall(HEAD + b"\xa6\xff\x1b[2J\x00\x90")
    message = client.receive_message()[2]["message"]  # Unpacking it checks the UTF-8.
    assert message.isprintable()
    with refused("UNSUPPORTED") as caught:
        client.call("é" * 100_000)
    assert len(caught.value.message) < 4096


def assert_closed_with(client, names, request_ids):
    kind, reply_id, error, result = client.receive_message()
    assert (kind, result) == (1, None)
    assert error["name"] in names, error
    assert reply_id in request_ids
    with pytest.raises(ConnectionError):
        client.receive_message()


NOT_REQUESTS = {
    "text": b"GET / HTTP/1.1\r\n\r\n",
    "the byte that msgpack never uses": b"\xc1",
    "nil": b"\xc0",
    "a map": msgpack.packb({"method": "hello"}),
    "an empty array": b"\x90",
    "a notification": msgpack.packb([2, "hello", []]),
    "a reply": msgpack.packb([1, 7, None, {}]),
    "five elements": msgpack.packb([0, 7, "hello", [], None]),
    "a negative id": msgpack.packb([0, -1, "hello", []]),
    "an id past 32 bits": msgpack.packb([0, 1 << 32, "hello", []]),
    "a number for a method": msgpack.packb([0, 7, 3, []]),
    "params outside an array": msgpack.packb([0, 7, "hello", {}]),
}


@pytest.mark.parametrize("message", NOT_REQUESTS.values(), ids=NOT_REQUESTS)
def test_bytes_that_are_no_request_end_the_connection_after_earlier_replies(client, message):
    client.socket.sendall(msgpack.packb([0, 1, "put", [{"name": "x", **to_wire(1.5)}]]) + message)
    assert client.receive_message()[:3] == [1, 1, None]
    assert_closed_with(client, {"PROTOCOL"}, {0, 7})


@pytest.mark.parametrize("params", [[1], [[]], [{}, {}], [{1: 2}], [{b"name": "x"}]], ids=str)
def test_params_must_be_one_map_with_text_keys(client, params):
    client.socket.sendall(msgpack.packb([0, 7, "ls", params]))
    assert client.receive_message()[2]["name"] in {"INVALID", "PROTOCOL"}


OVER_LIMITS = {
    "an array of 2^32-1": b"\xdd\xff\xff\xff\xff",
    "a map of 2^32-1": b"\xdf\xff\xff\xff\xff",
    "text of 4 GiB": b"\xdb\xff\xff\xff\xff",
    "an extension of 4 GiB": b"\xc9\xff\xff\xff\xff\x01",
    "bytes just past the limit": b"\xc6" + struct.pack(">I", 16 << 20),
    "items just past the limit": b"\xdd" + struct.pack(">I", 1 << 20),
    "many arrays, each within the limit": (b"\xdd" + struct.pack(">I", 1 << 19)) * 3,
    "depth just past the limit": b"\x91" * 14 + b"\x00",
}


@pytest.mark.parametrize("value", OVER_LIMITS.values(), ids=OVER_LIMITS)
def test_a_message_past_a_limit_is_refused_from_its_first_bytes(client, value):
    client.socket.sendall(HEAD + b"\xa3put\x91\x81\xa4data" + value)
    assert_closed_with(client, {"LIMIT"}, {0, 7})


def test_a_message_at_the_limits_is_read(client):
    def message(value):
        return HEAD + b"\xa5hello\x91\x81\xa1k" + value

    n_bytes, n_items = (16 << 20) - len(message(b"")) - 5, (1 << 20) - 8
    for value in (
        b"\x91" * 13 + b"\x00",
        b"\xc6" + struct.pack(">I", n_bytes) + bytes(n_bytes),
        b"\xdd" + struct.pack(">I", n_items) + bytes(n_items),
    ):
        client.socket.sendall(message(value))
        assert client.receive_message()[2]["name"] == "INVALID"  # For its key alone.


def test_inline_data_and_programs_go_up_to_their_limits_and_no_further(client):
    limit = 4 << 20
    client.call("put", name="x", **to_wire(sample(limit)))
    assert client.call("get", name="x")["data"] == sample(limit).tobytes()
    with refused("LIMIT"):
        client.call("put", name="x", **to_wire(sample(limit + 1)))
    with refused("LIMIT"):
        client.eval("sum(a) + sum(b)", a=sample(limit // 2), b=sample(limit // 2 + 1))
    assert client.eval("1 + 1".ljust(64 << 10)) == 2
    with refused("LIMIT"):
        client.eval("1 + 1".ljust((64 << 10) + 1))


def test_descriptors_sent_to_the_daemon_are_closed(client):
    read_end, write_end = os.pipe()
    for _ in range(10):
        socket.send_fds(client.socket, [msgpack.packb([0, 1, "hello", []])], [write_end] * 100)
        client.receive_message()
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        assert select.select([pipe], [], [], 30)[0], "the daemon still holds one"
        assert pipe.read() == b""


def test_a_peer_that_closes_in_mid_message_in_either_direction_harms_nothing(daemon, client):
    value = sample(4 << 20)
    client.put("x", value)
    message = msgpack.packb([0, 1, "put", [{"name": "x", **to_wire(value + 1)}]])
    for cut in (1, 20, len(message) // 2, len(message) - 1):
        with daemon.connect() as writer:
            writer.socket.sendall(message[:cut])
        with daemon.connect() as reader:
            reader.send("get", name="x")
            reader.send("get", name="x")
            reader.socket.recv(min(cut, 1000))
    with daemon.connect() as reader:
        reader.socket.shutdown(socket.SHUT_RD)
        reader.send("get", name="x")
        eventually(lambda: client.stats()["clients"] == 1)
    assert_same(client.get("x"), value)


EDGES = [0, 1, 2, 8, -1, (1 << 32) - 1, 1 << 62, (1 << 63) - 1, 1 << 63, (1 << 64) - 1, -(1 << 63)]
PLAUSIBLE = {
    "name": st.sampled_from(["x", "y", "~0/x"]),
    "to": st.sampled_from(["x", "y"]),
    "dtype": st.sampled_from(["u8", "f32", {"size": 4, "fields": [{"name": "a", "dtype": "u8"}]}]),
    "shape": st.lists(st.sampled_from(EDGES[:5] + EDGES[6:]), max_size=3),
    "data": st.sampled_from([b"", bytes(8)]),
    "program": st.sampled_from(["x", "y = x + a"]),
    "requests": st.sampled_from([[["rm", {"name": "y"}]], [["rm"]], [[]], [["get", None]]]),
}
ANYTHING = st.recursive(
    st.sampled_from([*EDGES[:5], None, True, 0.5, "", "x", "~", "\0", b"", bytes(4)]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "x", "dtype", "shape", "data", "fields"]), inner)
    ),
    max_leaves=5,
)


@pytest.mark.parametrize("method", [m for m, keys in PARAMETERS.items() if keys and m != "wait"])
def test_any_parameters_get_a_result_or_a_known_error(start_daemon, method):
    client = start_daemon("--device-limit", "64M", "--pinned-limit", "8M").connect()
    keys = PARAMETERS[method].split()
    likely = {key: PLAUSIBLE.get(key, st.sampled_from(EDGES) | st.none()) for key in keys}
    first = {keys[0]: likely.pop(keys[0])}

    @settings(max_examples=60)
    @given(
        st.fixed_dictionaries(first, optional=likely),
        st.dictionaries(st.sampled_from(keys), ANYTHING, max_size=1),
    )
    def check(params, odd):
        client.put("x", sample(8), ttl_ms=0)  # An earlier example may have given it one of 1 ms.
        try:
            client.call(method, **params | odd)
        except DaemonError as error:
            assert error.code == CODES[error.name]
            assert error.message
            assert_same(client.get("x"), sample(8))

    check()

"""Queries, which change no vector, and values that go from one program to the next."""

import numpy as np
import pytest

from harness import User, assert_same, refused, to_wire

ALICE, BOB = User(61001, 61001), User(61002, 61002)
X = np.arange(1000.0)


def hold(client, program, method="query", **bindings):
    """The program's one value, as a binding."""
    (value,) = client.call(method, program=program, bindings=bindings, max_inline=0)["values"]
    return {key: value[key] for key in ("dtype", "shape", "handle")}


def test_a_query_changes_no_vector_and_no_binding(client):
    client.put("x", X)
    before = client.ls()
    program = "y = x * 2; x[0] = 7; x[x > 7] = 0; k += 1; b[0] = k; b, new = b * 2, 1; sum(x), b"
    result = client.call("query", program=program, bindings={"k": 2, "b": to_wire(X[:2])})
    assert [client.fetch(value).tolist() for value in result["values"]] == [35, [6, 2]]
    assert result["versions"] == {}
    assert client.ls() == before
    assert_same(client.get("x"), X)


def test_one_text_may_be_both_a_query_and_an_eval(client):
    client.put("x", X)
    runs = [client.query_all, client.eval_all] * 2
    assert [run("x = x + 1; x[0]")[0] for run in runs] == [1, 1, 2, 2]


def test_a_query_checks_the_versions_of_what_it_reads(client):
    version = client.put("x", X)["version"]
    client.call("query", program="x = x + 1", if_version={"x": version})
    with refused("VERSION"):
        client.call("query", program="x = x + 1", if_version={"x": version + 1})
    with refused("INVALID", "no vector of the program"):
        client.call("query", program="x = 1", if_version={"x": version})


@pytest.mark.root
def test_a_query_needs_only_permission_to_read(start_daemon):
    alice, bob = start_daemon().connect_as(ALICE, BOB)
    alice.put("x", X, mode=0o604)
    alice.put("secret", X)
    for program in ("x = x + 1; x[0]", "x += 1; x[0]"):
        assert bob.query_all(program, x=ALICE.name("x")) == [1]
        with refused("DENIED"):
            bob.eval(program, x=ALICE.name("x"))
    with refused("DENIED"):
        bob.query_all("x += 1", x=ALICE.name("secret"))


def test_gpuctl_query_prints_values_and_stores_nothing(gpuctl, client):
    client.put("x", X)
    assert gpuctl("query", "x = x * k; max(x)", "-b", "k=2").stdout == "1998\n"
    assert_same(client.get("x"), X)


def test_a_value_goes_into_the_next_program_with_no_copy(start_daemon):
    client = start_daemon("--device-limit", "16M").connect()
    value = hold(client, "ones(10 << 20, u8)")
    assert client.eval("sum(v)", v=value) == 10 << 20
    assert not any(road["up_bytes"] for road in client.stats()["roads"].values())


def test_a_bound_value_stays_as_it_is_and_may_take_another_shape(client):
    client.put("x", X)
    value = hold(client, "x * 2")
    square = value | {"shape": [10, 100]}
    assert client.query_all("v[0] = 1; sum(v), m[1, 0]", v=value, m=square) == [999_001, 200]
    client.eval("y = v", v=value)
    client.eval("y += v", v=value)
    again = hold(client, "v", v=value)
    client.call("release", lease=value["handle"])
    assert_same(client.eval("y + v", v=again), X * 6)


@pytest.mark.parametrize("source", ["x", "x = x + 0; x", "get"])
@pytest.mark.parametrize("atomic", [False, True])
def test_a_value_that_lies_in_a_vector_is_bound_as_it_was(client, source, atomic):
    client.put("x", X)
    if source == "get":
        handle = client.call("get", name="x", offset=8, max_inline=0)["handle"]
        value, held = {"dtype": "f64", "shape": [999], "handle": handle}, X[1:]
    else:
        value, held = hold(client, source, "eval"), X
    client.eval("x[5] = -1")
    request = {"program": "x[:len(v)] = v[::-1]", "bindings": {"v": value}}
    client.batch(("eval", request), ("eval", request), atomic=atomic)
    assert_same(client.get("x")[: len(held)], held[::-1])
    assert client.read(value["handle"], held.nbytes) == held.tobytes()


def test_a_handle_must_be_the_connections_own_and_fit_its_type(daemon, client):
    value = hold(client, "arange(4)")
    with refused("NOT_FOUND", "no handle"):
        daemon.connect().eval("v", v=value)
    with refused("INVALID", r"32 bytes, where i64\[5\] needs 40"):
        client.eval("v", v=value | {"shape": [5]})
    with refused("INVALID", "not both"):
        client.eval("v", v=value | {"data": bytes(32)})
    with refused("INVALID", "bound to a value"):
        client.eval("v[0] = 1", v=value)

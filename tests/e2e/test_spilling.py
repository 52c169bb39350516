"""The host tier: what is evicted and when, how it comes back, and who pays."""

import json
import os

import numpy as np
import pytest

from harness import User, assert_same, eventually, in_parallel, program, refused, sample, to_wire

MIB = 1 << 20
ALICE, BOB = User(61001, 61001), User(61002, 61002)
TIGHT = ("--device-limit", "20M", "--spill-limit", "64M")  # Two sets of 8 MiB fit, but not three.


def value(seed, size=8 * MIB):
    return sample(size // 8, "u64", seed)


def put_sets(client, names, size=8 * MIB):
    values = {name: value(seed, size) for seed, name in enumerate(names)}
    for name in names:
        client.put(name, values[name])
    return values


def tiers(client, prefix=None):
    return {info["name"]: info.get("tier", "device") for info in client.ls(prefix)}


def on_host(client, prefix=None):
    return "".join(name for name, tier in tiers(client, prefix).items() if tier == "host")


def moved(client, kind="evictions"):
    tally = client.stats()["moves"][kind]
    return tally["count"], tally["copied_bytes"]


def test_four_sets_take_turns_and_each_is_copied_out_once(start_daemon):
    client = start_daemon(*TIGHT).connect()
    values = put_sets(client, "abcd")
    assert on_host(client) == "ab"
    for name in "abcd" * 3:
        assert client.eval("sum(v)", v=name) == values[name].sum()
    assert moved(client) == (14, 32 * MIB)
    assert moved(client, "returns") == (12, 96 * MIB)


def test_the_least_recently_used_goes_first(start_daemon):
    client = start_daemon(*TIGHT).connect()
    put_sets(client, "ab")
    client.eval("a[0]")
    client.put("c", value(3))
    assert on_host(client) == "b"


def test_with_no_spill_limit_a_full_device_is_an_error_that_names_the_way_out(start_daemon):
    client = start_daemon("--device-limit", "20M").connect()
    put_sets(client, "ab")
    with refused(
        "NO_MEMORY", "vectors and uploads hold 16.0 MiB; .*give gpustaged a --spill-limit"
    ):
        client.put("c", value(3))
    with refused("UNSUPPORTED", "--spill-limit"):
        client.call("evict", name="a")


def test_reading_and_renaming_leave_a_vector_on_the_host(start_daemon):
    client = start_daemon(*TIGHT).connect()
    a = put_sets(client, "a")["a"]
    version = client.call("stat", name="a")["version"]
    assert [client.call("evict", name="a")["count"] for _ in range(2)] == [1, 0]
    assert client.call("stat", name="a")["version"] == version

    assert_same(client.get("a"), a)
    assert client.call("get", name="a", row=5, end_row=9)["data"] == a[5:9].tobytes()
    buffer, memory = client.lend(MIB)
    client.call("get", name="a", offset=MIB, size=MIB, buffer=buffer)
    assert memory[:MIB].tobytes() == a.tobytes()[MIB : 2 * MIB]
    client.call("mv", name="a", to="b")
    client.call("chmod", name="b", mode=0o644)
    assert (on_host(client), moved(client, "returns")) == ("b", (0, 0))


WRITES = {
    "write": lambda c: c.call("write", name="a", row=1, **to_wire(np.zeros(2, "u8"))),
    "append": lambda c: c.append("a", np.zeros(2, "u8")),
    "window": lambda c: c.append("a", np.zeros(2, "u8"), keep=MIB),
    "shrink": lambda c: c.call("resize", name="a", length=7),
    "grow": lambda c: c.call("resize", name="a", length=MIB + 7),
    "in place": lambda c: c.eval("a[::2] += 1"),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_brings_it_back_and_its_old_copy_is_not_used_again(start_daemon, write):
    client = start_daemon(*TIGHT).connect()
    a = put_sets(client, "a")["a"]
    WRITES[write](client)
    expected = client.get("a")

    client.put("a", a)
    client.call("evict", name="a")
    client.call("prefetch", name="a")
    client.call("evict", name="a")
    WRITES[write](client)
    assert on_host(client) == ""
    client.call("evict", name="a")
    assert_same(client.get("a"), expected)


def test_evicting_everything_gives_the_device_back_and_survives_a_crash(start_daemon):
    daemon = start_daemon(*TIGHT)
    client = daemon.connect()
    values = put_sets(client, "ab") | put_sets(client, "xyz", 800)
    assert client.call("evict", prefix="")["count"] == 5
    assert client.stats()["device"]["reserved_bytes"] == 0

    daemon.kill()
    client = daemon.connect()
    assert on_host(client) == "abxyz"
    for name in values:
        assert_same(client.get(name), values[name])
        assert client.eval("sum(v)", v=name) == values[name].sum()


def test_resident_and_mapped_vectors_stay(start_daemon):
    daemon = start_daemon(*TIGHT)
    client = daemon.connect()
    put_sets(client, "abc")
    assert client.call("set", name="a", resident=True)["resident"]
    mapping = client.call("map", name="c")["mapping"]
    os.close(client.fds.pop())
    assert on_host(client) == "b"

    for name, reason in {"a": "set resident", "c": "mapped"}.items():
        with refused("INVALID", reason):
            client.call("evict", name=name)
    assert client.call("evict", prefix="")["count"] == 0
    with refused("NO_MEMORY", r"16.0 MiB of it mapped or resident.*keep fewer vectors mapped"):
        client.eval("sum(b)")

    client.call("release", lease=mapping)
    client.eval("sum(b)")
    assert on_host(client) == "c"
    daemon.kill()
    assert daemon.connect().call("stat", name="a")["resident"]


def test_a_mapper_that_has_not_unmapped_holds_its_vector_in_place(start_daemon):
    daemon = start_daemon(*TIGHT)
    with daemon.connect() as mapper:
        put_sets(mapper, "a")
        mapper.call("map", name="a")
    client = daemon.connect()
    eventually(lambda: client.stats()["mappings"] == 0)
    put_sets(client, "bcd")
    assert on_host(client) == "bc"


def test_a_pack_that_is_unmapped_is_evicted_and_packed_again(start_daemon):
    client = start_daemon(*TIGHT).connect()
    values = put_sets(client, ["m/a", "m/b", "m/c"], 2 * MIB)
    for _ in range(2):
        client.call("release", lease=client.call("map_prefix", prefix="m/")["mapping"])
        client.call("create", name="large", dtype="u8", shape=[18 * MIB])
        assert on_host(client) == "".join(values)
        client.call("rm", name="large")
    for name in values:
        assert_same(client.get(name), values[name])


def test_nothing_is_evicted_for_a_request_that_could_never_fit(start_daemon):
    client = start_daemon(*TIGHT).connect()
    put_sets(client, "ab")
    with refused("NO_MEMORY", "no value can be larger than the device"):
        client.call("create", name="c", dtype="u8", shape=[21 * MIB])
    assert moved(client) == (0, 0)

    put_sets(client, "c")
    with refused("NO_MEMORY", "use less at once"):
        client.eval("sum(a + b + c)")
    with refused("NO_MEMORY", "24.0 MiB.*prefetch fewer"):
        client.call("prefetch", prefix="")


def test_when_both_tiers_are_full_every_vector_can_still_be_used(start_daemon):
    client = start_daemon("--device-limit", "20M", "--spill-limit", "20M").connect()
    values = {}
    with refused("NO_MEMORY", "raise --spill-limit"):
        for n in range(20):
            client.put(f"v{n}", value(n, 4 * MIB))
            values[f"v{n}"] = value(n, 4 * MIB)
    assert len(values) >= 7
    for name in [*values] * 2:
        assert client.eval("sum(v)", v=name) == values[name].sum()


def test_a_handle_keeps_its_version_through_an_eviction_and_a_write(start_daemon):
    client = start_daemon(*TIGHT).connect()
    a = put_sets(client, "a")["a"]
    before = client.call("get", name="a", max_inline=0)
    client.call("evict", name="a")
    on_the_host = client.call("get", name="a", max_inline=0)
    client.eval("a[:1000] = 0")
    client.call("evict", name="a")
    client.put("a", a[:5])
    assert_same(client.fetch(before), a)
    assert_same(client.fetch(on_the_host), a)


def test_a_file_larger_than_the_device_loads_and_saves(start_daemon, tmp_path):
    daemon = start_daemon(*TIGHT)
    client = daemon.connect()
    values = put_sets(client, "abcde")
    daemon.gpuctl("save", tmp_path / "all.safetensors")
    client.call("purge", prefix="")
    daemon.gpuctl("load", tmp_path / "all.safetensors")
    for name in values:
        assert client.eval("sum(v)", v=name) == values[name].sum()

    refusal = daemon.gpuctl("load", tmp_path / "all.safetensors", "--prefix", "again/", status=1)
    assert "40.0 MiB" in refusal.stderr and "--spill-limit" in refusal.stderr


def test_a_daemon_with_no_host_tier_still_serves_what_an_earlier_one_left_there(
    start_daemon, tmp_path
):
    installed = tmp_path / "gpustaged"
    installed.symlink_to(program("gpustaged"))
    daemon = start_daemon(*TIGHT, executable=installed)
    client = daemon.connect()
    a = put_sets(client, "a")["a"]
    client.call("evict", name="a")

    installed.unlink()
    installed.write_text(f'#!/bin/sh\nexec "{program("gpustaged")}" "$@" --spill-limit 0\n')
    installed.chmod(0o755)
    daemon.kill()
    client = daemon.connect()
    assert (client.stats()["host"]["limit_bytes"], on_host(client)) == (0, "a")
    assert client.eval("sum(a)") == a.sum()
    eventually(lambda: client.stats()["host"]["reserved_bytes"] == 0)


@pytest.mark.threads
@pytest.mark.parametrize("spill_limit", ["32M", "256M"])
def test_clients_that_outgrow_the_device_together_all_finish(start_daemon, spill_limit):
    daemon = start_daemon("--device-limit", "16M", "--spill-limit", spill_limit)

    def work(number):
        client, names = daemon.connect(), [f"{number}/{n}" for n in range(3)]
        values = put_sets(client, names, 2 * MIB)
        for name, other in zip(names * 4, names[1:] * 6, strict=True):
            client.eval("v += w", v=name, w=other)
            values[name] = values[name] + values[other]
            assert client.eval("sum(v)", v=name) == values[name].sum()

    in_parallel(work, range(5))
    assert moved(daemon.connect())[0] > 0


@pytest.mark.root
def test_one_users_load_leaves_anothers_working_set_on_the_device(start_daemon):
    alice, bob = start_daemon("--device-limit", "32M", "--spill-limit", "128M").connect_as(
        ALICE, BOB
    )
    put_sets(alice, "ab", 6 * MIB)
    values = put_sets(bob, "abcdef")
    for name in [*values] * 2:
        assert bob.eval("sum(v)", v=name) == values[name].sum()
    assert on_host(alice) == ""

    # But a request that needs the whole device gets it.
    bob.call("create", name="large", dtype="u8", shape=[30 * MIB])
    assert on_host(alice) == "ab"


@pytest.mark.root
def test_one_user_at_the_limit_on_the_host_keeps_no_others_vectors_on_the_device(start_daemon):
    daemon = start_daemon(*TIGHT, "--user-spill-limit", "2M")
    alice, bob = daemon.connect_as(ALICE, BOB)
    put_sets(alice, "a")
    put_sets(bob, "b", MIB)
    with refused("QUOTA", "cannot evict 'a'"):
        daemon.connect().call("evict", prefix="~")
    assert (on_host(alice), on_host(bob)) == ("", "b")


@pytest.mark.root
def test_an_upload_into_anothers_vector_has_room_made_for_it(start_daemon):
    alice, bob = start_daemon("--user-limit", "10M", "--spill-limit", "64M").connect_as(ALICE, BOB)
    put_sets(alice, "a")
    alice.put("x", value(0, 8), mode=0o666)
    rows = value(1, 3 * MIB)
    upload = bob.upload(rows.tobytes())
    bob.call("put", name=ALICE.name("x"), dtype="u64", shape=rows.shape, upload=upload)
    assert on_host(alice) == "a"
    assert_same(alice.get("x"), rows)


@pytest.mark.root
def test_each_user_has_a_limit_on_the_host_and_may_evict_only_its_own(start_daemon):
    daemon = start_daemon(*TIGHT, "--user-spill-limit", "10M")
    alice, bob = daemon.connect_as(ALICE, BOB)
    put_sets(alice, "ab")
    alice.call("chmod", name="a", mode=0o666)
    with refused("DENIED"):
        bob.call("evict", name=ALICE.name("a"))
    alice.call("evict", name="a")
    with refused("QUOTA", "cannot evict 'b'"):
        alice.call("evict", name="b")
    use = next(user for user in alice.stats()["users"] if user["uid"] == ALICE.uid)
    assert (use["device_bytes"], use["host_bytes"]) == (8 * MIB, 8 * MIB)

    alice.call("chmod", name="a", mode=0o600)
    with refused("DENIED"):
        bob.call("prefetch", name=ALICE.name("a"))


@pytest.mark.root
def test_spare_capacity_comes_back_without_another_users_bytes(start_daemon):
    alice, bob = start_daemon(*TIGHT, backend="cpu").connect_as(ALICE, BOB)
    bob.call("create", name="b", dtype="u8", shape=[1000], capacity=8 * MIB)
    bob.call("evict", name="b")
    for _ in range(2):  # Her bytes are left in idle memory of both tiers.
        alice.put("a", np.full(8 * MIB, 0xA1, "u1"))
        alice.call("evict", name="a")
        alice.call("prefetch", name="a")
    alice.call("rm", name="a")

    bob.call("resize", name="b", length=4 * MIB)
    bob.call("evict", name="b")
    assert not bob.get("b").any()
    assert not bob.take_memory(bob.call("map", name="b")["allocation_bytes"]).any()


def test_gpuctl_moves_vectors_and_shows_the_tiers(start_daemon):
    daemon = start_daemon(*TIGHT)
    gpuctl, client = daemon.gpuctl, daemon.connect()
    put_sets(client, ["m/a", "m/b"])
    gpuctl("set", "m/a", "--resident", "yes")
    assert "takes yes or no" in gpuctl("set", "m/a", "--resident", "maybe", status=2).stderr
    assert gpuctl("evict", "--prefix", "m/").stdout == "evicted 1 vector\n"

    listed = json.loads(gpuctl("ls", "--json").stdout)
    assert [(v["tier"], v["resident"]) for v in listed] == [("device", True), ("host", False)]
    assert "on host" in gpuctl("ls").stdout
    assert "8.0 MiB away" in gpuctl("stats").stdout
    metrics = gpuctl("stats", "--prometheus").stdout
    assert f'kind="evictions"}} {8 * MIB}\n' in metrics

    gpuctl("prefetch", "m/b")
    assert on_host(client) == ""
    assert "no vector" in gpuctl("evict", "absent", status=None).stderr

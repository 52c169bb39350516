"""A file that cannot fit is refused before it is read, spooled or uploaded."""

import io
import json
import struct
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save, save_file

from harness import User, assert_same, program, refused, sample

MIB = 1 << 20
LIMITS = {"--device-limit": "NO_MEMORY", "--user-limit": "QUOTA"}


def bytes_sent_up(client):
    return sum(road["up_bytes"] for road in client.stats()["roads"].values())


def feed_for_ever(daemon, head, *arguments):
    """The error of a gpuctl whose input has no end, and how much of that it took."""
    command = [program("gpuctl"), *arguments]
    with subprocess.Popen(
        command, env=daemon.env, bufsize=0, stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        n_taken = 0
        with pytest.raises(BrokenPipeError):
            process.stdin.write(head)
            while n_taken < 64 * MIB:
                n_taken += process.stdin.write(b"1\n" * 4096)
        message = process.stderr.read().decode()
    assert process.returncode == 1
    return message, n_taken


@pytest.mark.parametrize("limit", LIMITS)
def test_fits_refuses_just_what_a_put_would(start_daemon, limit):
    client = start_daemon(limit, "32M").connect()
    client.call("create", name="held", dtype="u8", shape=[12 * MIB])
    assert client.call("fits", size=20 * MIB) == {}
    with refused(LIMITS[limit], "needed in all.* 20.0 MiB .*of 32.0 MiB"):
        client.call("fits", size=20 * MIB + 1)
    with refused("NO_MEMORY", "EiB is needed in all"):
        client.call("fits", size=2**63 - 1)
    client.call("create", name="rest", dtype="u8", shape=[20 * MIB])


@pytest.mark.parametrize("limit", LIMITS)
def test_a_load_says_what_all_its_shards_need_and_sends_nothing(start_daemon, tmp_path, limit):
    daemon = start_daemon(limit, "16M")
    places = {f"t{n}": f"{n}.safetensors" for n in range(3)}
    for name, part in places.items():
        save_file({name: sample(6 * MIB)}, tmp_path / part)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": places}))

    message = daemon.gpuctl("load", index, status=1).stderr
    assert "18.0 MiB" in message and "16.0 MiB" in message
    assert bytes_sent_up(daemon.connect()) == 0
    daemon.gpuctl("load", tmp_path / places["t0"])
    assert bytes_sent_up(daemon.connect()) == 6 * MIB


@pytest.mark.root
def test_the_vectors_of_many_users_do_not_count_against_one_limit(start_daemon):
    daemon = start_daemon("--user-limit", "1M")
    users = [User(61001 + n, 61001 + n) for n in range(3)]
    tensors = {user.name(f"v{n}"): sample(1000) for user in users for n in range(400)}
    daemon.gpuctl("load", "-", "--all-users", input=save(tensors))
    assert daemon.stats()["vectors"] == len(tensors)


def fortran_head(shape):
    head = io.BytesIO()
    header = {"descr": "|u1", "fortran_order": True, "shape": shape}
    np.lib.format.write_array_header_1_0(head, header)
    return head.getvalue()


def safetensors_head(size):
    text = json.dumps({"t": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}})
    return struct.pack("<Q", len(text)) + text.encode()


PIPES = {
    "raw": (b"", "put x - --format raw --dtype f32 --shape 256,1048576"),
    "raw rows": (b"", "append old - --format raw --shape 268435456"),
    "text": (b"", "put x - --dtype f32 --shape 268435456"),
    "fortran": (fortran_head((1024, MIB)), "put x -"),
    "safetensors": (safetensors_head(1 << 30), "load -"),
}


@pytest.mark.parametrize("kind", PIPES)
def test_a_pipe_that_tells_its_size_is_refused_before_it_is_spooled(start_daemon, kind):
    daemon, (head, words) = start_daemon("--device-limit", "64M"), PIPES[kind]
    daemon.connect().put("old", sample(3, "f32"))
    message, n_taken = feed_for_ever(daemon, head, *words.split())
    assert "1.0 GiB is needed" in message and n_taken < MIB
    assert_same(daemon.connect().get("old"), sample(3, "f32"))


def test_a_raw_pipe_is_not_spooled_far_past_its_shape(daemon, client):
    words = ["put", "x", "-", "--format", "raw", "--dtype", "f32", "--shape", "10"]
    message, n_taken = feed_for_ever(daemon, b"", *words)
    assert "more than the 40 bytes" in message and n_taken < 2 * MIB
    assert client.names() == []

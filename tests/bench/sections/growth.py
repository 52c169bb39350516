"""appends that fill the card, and a window of 1 GiB"""

import contextlib
import os
import signal
import time

import numpy as np

import gpuclient
from report import duration, figure, heading, rate, ratio
from rig import GIB, MIB, drop_idle_memory, require, seconds_for

ROWS_BYTES, WINDOW_BYTES, FRAME_BYTES = 256 * MIB, GIB, 4 * MIB
TURNS, FRAMES_A_TURN = 6, 300


def kill_daemon(gpu):
    pid = gpu.stats()["pid"]
    os.kill(pid, signal.SIGKILL)
    while gpu.stats()["pid"] == pid:
        time.sleep(0.01)


def fill_card(gpu, what, rows, then_kill):
    """Each append is one row, which counts up but for its number in the first place."""
    rows[:] = np.arange(rows.size, dtype=rows.dtype)
    drop_idle_memory(gpu)
    gpu.create("room", 64 * MIB, np.uint8)  # For the check, which must run on the full card.
    times, capacities = [], [0]
    with contextlib.suppress(gpuclient.NoMemoryError):
        while True:
            rows[0, 0] = len(times)
            times.append(seconds_for(gpu.append, "grown", rows))
            capacities.append(gpu.stat("grown").capacity)
    growing = np.array(times)[np.diff(capacities) > 0]
    card_bytes = gpu.stats()["device"]["total_bytes"]

    heading(f"appends of 256 MiB from {what}")
    figure("the median", duration(float(np.median(times))))
    figure(f"the longest, number {np.argmax(times) + 1} of {len(times)}", duration(max(times)))
    figure(f"the longest of the {len(growing)} that took more memory", duration(growing.max()))
    ratio("the vector's share of the card", len(times) * ROWS_BYTES / card_bytes, at_least=0.95)
    ratio("the longest, of the median", max(times) / np.median(times), at_most=3)

    gpu.rm("room")
    if then_kill:
        kill_daemon(gpu)
    n_wrong, numbers = gpu.eval("sum(grown[:, 1:] != grown[0, 1:]), grown[:, 0]")
    require(n_wrong == 0 and numbers.tolist() == list(range(len(times))), "a grown vector")
    gpu.read("grown", rows)
    require(np.array_equal(rows[0], np.arange(rows.size, dtype=rows.dtype)), "its first row")
    gpu.rm("grown")


def slide_window(gpu, what, frame):
    """Puts and appends take turns, so that both meet the same machine."""
    keep, n_frames, peak_bytes = WINDOW_BYTES // FRAME_BYTES, 0, 0
    frame[:] = np.arange(frame.size, dtype=frame.dtype)
    drop_idle_memory(gpu)
    gpu.put("frame", frame)
    others_bytes = gpu.stats()["device"]["reserved_bytes"]  # The slab that the frame lies in.
    puts, appends = [], []
    for _ in range(1 + TURNS):  # The first fills the window.
        puts.append(sum(seconds_for(gpu.put, "frame", frame) for _ in range(FRAMES_A_TURN)))
        appends.append(0)
        for _ in range(FRAMES_A_TURN):
            frame[0, 0], n_frames = n_frames, n_frames + 1
            appends[-1] += seconds_for(gpu.append, "window", frame, keep=keep)
        peak_bytes = max(peak_bytes, gpu.stats()["device"]["reserved_bytes"] - others_bytes)

    n_wrong, numbers = gpu.eval(f"sum(window[:, 1:] != arange(1, {frame.size})), window[:, 0]")
    require(n_wrong == 0 and numbers.tolist() == list(range(n_frames - keep, n_frames)), "a window")
    require(gpu.stat("window").first_row == n_frames - keep, "a window's first row")
    put, append = (float(np.median(turns[1:])) / FRAMES_A_TURN for turns in (puts, appends))

    heading(f"frames of 4 MiB from {what}")
    figure("put", rate(FRAME_BYTES, put))
    figure("append with keep", rate(FRAME_BYTES, append))
    ratio("its rate, of put's", put / append, at_least=0.8)
    ratio("the memory reserved, of the window's size", peak_bytes / WINDOW_BYTES, at_most=1.3)
    gpu.rm("window")


def run(rig):
    gpu, frame_shape, rows_shape = rig.gpu, (1, FRAME_BYTES // 4), (1, ROWS_BYTES // 4)
    slide_window(gpu, "ordinary memory", np.empty(frame_shape, np.int32))
    slide_window(gpu, "pinned memory", gpu.pinned(frame_shape, np.int32))
    fill_card(gpu, "pinned memory", gpu.pinned(rows_shape, np.int32), then_kill=False)
    fill_card(gpu, "ordinary memory", np.empty(rows_shape, np.int32), then_kill=True)

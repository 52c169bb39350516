"""A group-by and k-means on the cities of the IANA time zone database, checked against NumPy.

Usage: cluster.py [zone.tab]    the table is in the public domain, and comes with the package tzdata
"""

import re
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gpuclient

N_CLUSTERS, N_ROUNDS = 6, 20

# Sorted by region, each group is one segment.
GROUP_BY = """
_order = argsort(region)
_keys, _starts, _sizes = unique(region[_order], return_index=True, return_counts=True)
_latitude = latitude[_order]
_sizes, add.reduceat(_latitude, _starts) / _sizes, maximum.reduceat(_latitude, _starts)
"""

# On a sphere, the nearest centre is the one with the greatest dot product.
START = """
_up, _around = latitude * (np.pi / 180), longitude * (np.pi / 180)
points = column_stack([cos(_up) * cos(_around), cos(_up) * sin(_around), sin(_up)])
centres = random.default_rng(1).permutation(points)[:k]
"""

ROUND = """
labels = argmax(points @ centres.T, axis=1)
_sums = zeros_like(centres)
add.at(_sums, labels, points)
centres = _sums / linalg.norm(_sums, axis=1, keepdims=True)
"""


def degrees(text: str, n_digits: int) -> float:
    """From +DDMM or +DDMMSS. A longitude has three digits of degrees."""
    minutes, seconds = text[1 + n_digits :][:2], text[3 + n_digits :] or "0"
    size = int(text[1:][:n_digits]) + int(minutes) / 60 + int(seconds) / 3600
    return -size if text[0] == "-" else size


def group_by(gpu: gpuclient.Connection, names: NDArray[np.str_]) -> None:
    region, latitude = gpu.get("region"), gpu.get("latitude")
    for key, (size, mean, most) in enumerate(zip(*gpu.query(GROUP_BY), strict=True)):
        own = latitude[region == key]
        np.testing.assert_allclose([size, mean, most], [len(own), own.mean(), own.max()])
        print(
            f"{names[key]:12}{size:4} cities, at {mean:5.1f} degrees north, and up to {most:5.1f}"
        )


def k_means(gpu: gpuclient.Connection, zones: list[str]) -> None:
    gpu.eval(START, k=N_CLUSTERS)
    points, centres = gpu.get("points"), gpu.get("centres")
    for _ in range(N_ROUNDS):
        gpu.eval(ROUND)  # Nothing leaves the device.

    for _ in range(N_ROUNDS):
        labels = np.argmax(points @ centres.T, axis=1)
        sums = np.array([points[labels == label].sum(axis=0) for label in range(N_CLUSTERS)])
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    np.testing.assert_array_equal(gpu.get("labels"), labels)
    np.testing.assert_allclose(gpu.get("centres"), centres)

    sizes, nearest = gpu.query("bincount(labels), argmax(centres @ points.T, axis=1)")
    for size, city in zip(sizes, nearest, strict=True):
        print(f"{size:4} cities around {zones[city]}")


def main() -> None:
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/zoneinfo/zone.tab")
    rows = re.findall(r"^\w\S*\t([-+]\d+)([-+]\d+)\t(\S+)", path.read_text("utf-8"), re.M)
    zones = [zone for _, _, zone in rows]
    names, region = np.unique([zone.split("/")[0] for zone in zones], return_inverse=True)

    with gpuclient.connect() as gpu:
        gpu.put("region", region)
        gpu.put("latitude", np.array([degrees(row[0], 2) for row in rows]))
        gpu.put("longitude", np.array([degrees(row[1], 3) for row in rows]))
        group_by(gpu, names)
        k_means(gpu, zones)
    print(f"NumPy agrees on all {len(zones)} cities")


if __name__ == "__main__":
    main()

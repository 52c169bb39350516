"""Checked by mypy, and never run. Each line that it is told to ignore must be an error."""

from typing_extensions import assert_type

import gpuclient
import gpuclient.aio


async def main(gpu: gpuclient.Connection, awaited: gpuclient.aio.Connection) -> None:
    assert_type(gpu.put("x", [1]), gpuclient.Info)
    assert_type(gpu.submit(gpuclient.request.open("x")).result(), gpuclient.Value)
    assert_type(await awaited.put("x", [1]), gpuclient.Info)
    assert_type(await awaited.ls(), list[gpuclient.Info])
    assert_type(await awaited.open("x"), gpuclient.aio.Value)
    gpu.put("x", [1], mood=0)  # type: ignore[call-arg]
    await awaited.resize("x", "3")  # type: ignore[arg-type]
    await gpuclient.aio.connect(timeout="3")  # type: ignore[arg-type]

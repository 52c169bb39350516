"""Today's Python package, with a release's library in $GPUCLIENT_LIBRARY."""

import subprocess
import sys

from binding import python_env
from harness import BUILD

SCRIPT = """
import asyncio, sys, gpuclient, numpy as np, pytest
from gpuclient import request

assert gpuclient._native.LIBRARY_PATH == sys.argv[1]
big = np.arange(1 << 20)
with gpuclient.connect() as gpu:
    assert gpu.put("x", big) == gpu.stat("x") == gpu.ls()[0]
    futures = [gpu.submit(request.get("x")), gpu.submit(request.eval("x + 1, x[1]"))]
    assert (futures[0].result() + 1 == futures[1].result()[0]).all()
    gpu.get_file("x", "x.npy")
    gpu.put_file("y", "x.npy")
    pytest.raises(gpuclient.UnsupportedError, gpu.ps)

async def main():
    async with await gpuclient.aio.connect() as gpu:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(gpu.wait("never"), 0.05)
        await asyncio.gather(gpu.wait("z", 0), gpu.eval("z = x + y"))
        assert (await gpu.get("z") == big * 2).all()

asyncio.run(main())
"""


def test_the_package_works_with_a_released_library(release, daemon, tmp_path):
    (tmp_path / "libgpuclient.so.1").symlink_to(release.build / "lib/libgpuclient.so.1")
    for module in BUILD.glob("lib/_native.*.so"):
        (tmp_path / module.name).symlink_to(module)
    library = str(tmp_path / "libgpuclient.so.1")
    env = {**python_env(daemon), "GPUCLIENT_LIBRARY": library}
    subprocess.run([sys.executable, "-c", SCRIPT, library], cwd=tmp_path, env=env, check=True)

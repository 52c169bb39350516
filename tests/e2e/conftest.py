"""Fixtures and markers. harness/settings.py lists the environment variables."""

import contextlib
import os

import hypothesis
import numpy as np
import pytest

pytest.register_assert_rewrite("harness")

from harness import Client, Daemon, scenarios, settings  # noqa: E402
from harness.hooks import Hooks  # noqa: E402

hypothesis.settings.register_profile(
    "gpustage",
    database=None,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("gpustage")

# No test may reach a daemon that it did not start, or take the tests' supervisor for its own.
os.environ["GPUSTAGE_SOCKET"] = "/dev/null/no-daemon.sock"
for variable in ("GPUSTAGE_GPU", "NOTIFY_SOCKET", "JOURNAL_STREAM"):
    os.environ.pop(variable, None)


def pytest_report_header():
    return f"gpustage: {settings.BUILD}, {settings.BACKEND} backend"


def pytest_collection_modifyitems(items):
    unmet = {
        "gpu": settings.BACKEND != "cuda" and "needs a GPU (GPUSTAGE_TEST_BACKEND=cuda)",
        "large": not settings.LARGE and "large (GPUSTAGE_TEST_LARGE=1)",
        "root": os.geteuid() != 0 and "needs root",
    }
    for item in items:
        for marker, reason in unmet.items():
            if reason and item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(autouse=True)
def rings_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("rings"):
        monkeypatch.setattr(Client, "wants_rings", True)


@pytest.fixture
def start_daemon():
    """Starts private daemons, as in `start_daemon("--pinned-limit", "1M")`; see `Daemon`."""
    with contextlib.ExitStack() as started:

        def start(*options, **keywords):
            daemon = Daemon(*options, **keywords)
            started.callback(daemon.finish)
            return daemon

        yield start


@pytest.fixture
def start_hooked(start_daemon, tmp_path_factory):
    """As `start_daemon`, for the test build. Gives the daemon and its `Hooks`."""

    def start(*options, **keywords):
        hooks = Hooks(tmp_path_factory.mktemp("hooks") / "control")
        keywords |= {"executable": settings.program("gpustaged-hooked")}
        daemon = start_daemon(*options, env={"GPUSTAGE_HOOKS": str(hooks.path)}, **keywords)
        with daemon.connect() as client:
            scenarios.settle(client)
        return daemon, hooks

    return start


@pytest.fixture(scope="session")
def spare_daemons():
    spares = []
    yield spares
    for spare in spares:
        spare.finish()


@pytest.fixture
def daemon(spare_daemons, monkeypatch):
    """An empty daemon with default options, on $GPUSTAGE_SOCKET.

    It is handed from test to test, since a CUDA context is slow to make: its counters do not start
    at 0, and it is not for killing.
    """
    shared = spare_daemons.pop() if spare_daemons else Daemon()
    monkeypatch.setenv("GPUSTAGE_SOCKET", str(shared.path))
    yield shared
    try:
        shared.check_idle(empty=True)
    except BaseException:
        shared.discard()
        raise
    spare_daemons.append(shared)


@pytest.fixture
def client(daemon):
    return daemon.connect()


@pytest.fixture
def gpu(daemon):
    from binding import gpuclient  # It skips where Python cannot load the library.

    with gpuclient.connect() as connection:
        yield connection


@pytest.fixture
def gpuctl(daemon):
    return daemon.gpuctl


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    from sharding import open_rig  # It skips where there is no Dask.

    with open_rig(tmp_path_factory.mktemp("dask")) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    """Empty daemons behind Dask, for a test that leaves every process running; see sharding.py."""
    yield shared_rig
    shared_rig.empty()


@pytest.fixture(scope="session")
def bunny_folder():
    """Holds bunny-vertices.npy and bunny-faces.npy: the Stanford Bunny."""
    if not (settings.DATA / "bunny-vertices.npy").exists():
        pytest.skip(f"the bunny is not in {settings.DATA} (GPUSTAGE_TEST_DATA)")
    return settings.DATA


@pytest.fixture(scope="session")
def bunny(bunny_folder):
    """Vertices, f32 [35947, 3], and faces, i32 [69451, 3]."""
    return tuple(np.load(bunny_folder / f"bunny-{part}.npy") for part in ("vertices", "faces"))

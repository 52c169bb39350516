"""Each release, built from git history, and mixes of its programs with today's."""

import dataclasses
import fcntl
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT

RELEASES = {
    "0.1.0": "92125aa298636638a6ed200d47eb6afa6500185a",
}

# The parts that may be of different releases on one machine, by their files in a build folder.
PARTS = {
    "daemon": ["bin/gpustaged", "bin/gpustaged-hooked"],
    "gpuctl": ["bin/gpuctl", "lib/libfake_nvidia.so"],
    "library": ["lib/libgpuclient.so.1", "lib/libgpuclient.a"],
    "python": [],  # See `mix`.
}

# The release's own C programs. They are always compiled against the release's headers.
C_PROGRAMS = ["library_cases", "example_stream", "text_in_locale"]


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    return done.stdout


def require_history(commit):
    """A copy of the source that has no history cannot run the gate. A wrong commit is a failure."""
    if not (ROOT / ".git").exists():
        pytest.skip("the releases are built from git history, and this is no git checkout")
    git = ["git", "-C", ROOT]
    missing = subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode
    if missing and run(*git, "rev-parse", "--is-shallow-repository") == b"true\n":
        pytest.skip(f"this shallow clone lacks {commit}; run git fetch --unshallow")


@dataclasses.dataclass(frozen=True)
class Tree:
    """A source folder, and a build folder with its programs."""

    source: Path
    build: Path

    def program(self, name):
        return self.build / "bin" / name


TODAY = Tree(ROOT, BUILD)


def build_release(version):
    """With the cpu backend, in a folder beside today's build that is kept for the next run."""
    commit = RELEASES[version]
    require_history(commit)
    folder = BUILD.with_name(f"{BUILD.name}-releases") / commit
    release = Tree(folder / "source", folder / "build")
    folder.mkdir(parents=True, exist_ok=True)

    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (release.build / "build.ninja").exists():
            run("git", "-C", ROOT, "archive", "--output", folder / "source.tar", commit)
            shutil.unpack_archive(folder / "source.tar", release.source, filter="tar")
            run("cmake", "-S", release.source, "-B", release.build, "-GNinja", "-DGPUSTAGE_CUDA=0")
        run("cmake", "--build", release.build)
    return release


def relink(release, name, mixed):
    """Link the objects of one of the release's programs with the mix's static library."""
    commands = run("ninja", "-C", release.build, "-t", "commands", name).decode()
    command = commands.splitlines()[-1]
    for path in (f"bin/{name}", "lib/libgpuclient.a"):
        assert f" {path} " in command
        command = command.replace(f" {path} ", f" {shlex.quote(str(mixed.build / path))} ")
    run("sh", "-c", command, cwd=release.build)


def mix(release, todays_parts, folder):
    """A copy of the release, in `folder`, in which the named parts are today's."""
    mixed = Tree(folder / "source", folder / "build")
    shutil.copytree(release.source, mixed.source)
    for subfolder in ("bin", "lib"):
        (mixed.build / subfolder).mkdir(parents=True)
    if "python" in todays_parts:
        shutil.rmtree(mixed.source / "client/python")
        shutil.copytree(ROOT / "client/python", mixed.source / "client/python")
        for module in BUILD.glob("lib/_native.*.so"):
            shutil.copy(module, mixed.build / "lib")
    for part, paths in PARTS.items():
        origin = TODAY if part in todays_parts else release
        for path in paths:
            (mixed.build / path).symlink_to((origin.build / path).resolve(strict=True))
    shutil.copy(release.build / "lib/libfailing_heap.so", mixed.build / "lib")
    for name in C_PROGRAMS:
        relink(release, name, mixed)
    return mixed

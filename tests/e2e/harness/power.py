"""What a power cut could leave of a state folder, worked out from the trace of hooks/disk_hooks.c.

The model promises no more than POSIX does. Syncing a file keeps its bytes and its size, and syncing
the folder keeps its names. Every other change may be lost, may be torn at any sector, and may land
in any order. Even the two halves of a rename may come apart. Writes that a sync has failed on stay
in doubt for good.
"""

import dataclasses
import os
from pathlib import Path

SECTOR = 512


@dataclasses.dataclass(eq=False)
class Change:
    kind: str  # To a file: write, reserve, punch or truncate. To the folder: link or unlink.
    file: object
    offset: int = 0
    size: int = 0
    name: str = ""
    data: bytes = b""
    synced_at: int = None  # The position of the sync that made it safe.
    is_forsaken: bool = False  # A sync has failed on it.
    position: int = 0


class File:
    def __init__(self, name, start=b""):
        self.name, self.start = name, start


def keep_all(change):
    return "keep"


def drop_all(change):
    return "drop"


class Disk:
    """Make it before the daemon starts. A position is a size that the trace has had."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self._folder_inode = self.folder.stat().st_ino
        self._by_inode, self._start = {}, {}
        for path in self.folder.iterdir():
            file = File(path.name, path.read_bytes())
            self._start[path.name] = self._by_inode.setdefault(path.stat().st_ino, file)
        self.changes, self.positions = [], [0]

    def read_trace(self, trace, ignores_sync=lambda name, before: False):
        """`ignores_sync` gets the name that is synced, or ".", and the change before."""
        names = dict(self._start)
        with open(trace, "rb") as events:
            while (line := events.readline().decode()).endswith("\n"):
                kind, inode, offset, size, name = line.split()
                data = events.read(int(size)) if kind == "write" else b""
                self.positions.append(events.tell())
                if kind == "create":
                    self._by_inode[int(inode)] = File(name)
                file = None if int(inode) == self._folder_inode else self._by_inode[int(inode)]
                if "sync" not in kind:
                    self._note(Change(kind, file, int(offset), int(size), name, data), names)
                elif not (
                    self.changes and ignores_sync(file.name if file else ".", self.changes[-1])
                ):
                    self._sync(file, "sync-all" in (kind, name), has_failed=kind == "failed-sync")

    def _note(self, change, names):
        if change.kind == "rename":
            old, new = change.name.split("/")
            self._note(Change("create", names[old], name=new), names)
            self._note(Change("unlink", None, name=old), names)
            return
        if change.kind == "create":
            change.kind, names[change.name] = "link", change.file
        change.position = self.positions[-1]
        self.changes.append(change)

    def _sync(self, file, is_of_all, has_failed):
        for change in self.changes:
            is_of_names = change.kind in ("link", "unlink")
            is_covered = is_of_all or (file is None if is_of_names else change.file is file)
            if not is_covered or change.synced_at or change.is_forsaken:
                continue
            if not has_failed:
                change.synced_at = self.positions[-1]
            elif not is_of_names:
                change.is_forsaken = True

    def in_doubt(self, position):
        return [
            change
            for change in self.changes
            if change.position <= position and not (change.synced_at or position + 1) <= position
        ]

    def cut(self, position, fate, random):
        """The files by name. `fate` says of each change in doubt: keep, drop or tear."""
        doubtful = self.in_doubt(position)
        late = [change for change in doubtful if not change.is_forsaken]
        early = [c for c in self.changes if c.position <= position and c not in late]
        if fate is not keep_all:
            random.shuffle(late)
        # A file system may lose a change of names, but keeps those of one name in order.
        late.sort(key=lambda change: change.position if change.name != "-" else 0)

        names, contents = dict(self._start), {}
        for change in early + late:
            outcome = fate(change) if change in doubtful else "keep"
            if outcome == "drop":
                continue
            if change.kind == "link":
                names[change.name] = change.file
            elif change.kind == "unlink":
                names.pop(change.name, None)
            else:
                content = contents.setdefault(change.file, bytearray(change.file.start))
                _apply(change, content, random if outcome == "tear" else None)
        whole = {file: bytes(contents.get(file, file.start)) for file in names.values()}
        return {name: whole[file] for name, file in names.items()}


def _apply(change, content, tearing):
    start, end = change.offset, change.offset + change.size
    if change.kind == "truncate":
        del content[start:]
    if change.kind == "punch":
        end = max(start, min(end, len(content)))
    elif len(content) < end:
        content += bytes(end - len(content))
    if change.kind == "reserve":
        return

    data = change.data or bytes(end - start)
    if not tearing:
        content[start:end] = data
        return
    # Some sectors get there, and the one that was being written is left as rubbish.
    first, last = sorted(start + tearing.randint(0, len(data) // SECTOR) * SECTOR for _ in "ab")
    content[first:last] = data[first - start : last - start]
    content[last : min(last + SECTOR, end)] = tearing.randbytes(min(SECTOR, end - last))


def lay_out(files, folder):
    """Make a folder of what `Disk.cut` gave. Two names of one file become links."""
    folder.mkdir()
    first_names = {}
    for name, content in files.items():
        first = first_names.setdefault(id(content), name) if content else name
        if first == name:
            (folder / name).write_bytes(content)
        else:
            os.link(folder / first, folder / name)
    return folder

"""The files that a state names, such as its best checkpoint. Those on a pod's own disk travel with the snapshot."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from .holder import Connection, Found, Holder, Piece

# Any other kind of file system may be shared, and is taken to outlive the pod.
OWN_DISKS = frozenset({"overlay", "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "tmpfs", "ramfs"})
CHUNK_BYTES = 1 << 20


@functools.cache
def mounts() -> dict[Path, str]:
    lines = Path("/proc/self/mounts").read_text(errors="replace").splitlines()
    return {Path(point.replace(r"\040", " ")): kind for _, point, kind, *_ in map(str.split, lines)}


def is_on_own_disk(path: str) -> bool:
    if not path or "://" in path:
        return False
    real = Path(path).resolve()
    return next((mounts()[folder] in OWN_DISKS for folder in (real, *real.parents) if folder in mounts()), False)


def files_in(path: str) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in sorted(names))


def open_all(paths: Sequence[str], rank: int, opened: contextlib.ExitStack) -> dict[str, Piece]:
    """A file is given again only when it has changed."""
    pieces: dict[str, Piece] = {}
    for path in sorted({each for named in paths if is_on_own_disk(named) for each in files_in(named)}):
        file = opened.enter_context(open(path, "rb"))  # noqa: SIM115
        found = os.fstat(file.fileno())
        key = hashlib.sha256(os.fsencode(f"{rank} {path} {found.st_ino} {found.st_mtime_ns}")).hexdigest()[:24]
        write = functools.partial(send, file, found.st_size)
        pieces[path] = Piece(f"file-{len(pieces)}", found.st_size, write, key=key)
    return pieces


def send(file: BinaryIO, size: int, connection: Connection) -> None:
    if size and connection.socket.sendfile(file, count=size) != size:
        raise OSError(f"{file.name} has become shorter")


def put_back(path: str, holder: Holder, found: Found, index: int) -> None:
    """One that exists stays, since the task may have written it later."""
    if os.path.exists(path):
        return
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    aside, buffer = os.path.join(os.path.dirname(path), f".restoring-{holder.rank}"), memoryview(bytearray(CHUNK_BYTES))
    with holder.reading(found, holder.rank, f"file-{index}") as (size, connection), open(aside, "wb") as file:
        for start in range(0, size, CHUNK_BYTES):
            connection.fill(chunk := buffer[: size - start])
            file.write(chunk)
    os.replace(aside, path)


def written_by_this_thread() -> int:
    with contextlib.suppress(OSError):  # not every kernel counts
        return int(Path("/proc/thread-self/io").read_text().split()[3])
    return 0


def moved(path: str, old_folder: str, new_folder: str) -> str:
    """Where a file belongs in a process that has another folder, as with a temporary one or a logger's version_N."""
    if path and is_on_own_disk(old_folder) and Path(path).is_relative_to(old_folder):
        return os.path.join(new_folder, os.path.relpath(path, old_folder)) if old_folder != new_folder else path
    return path

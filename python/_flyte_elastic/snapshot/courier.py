"""Reaches the blob store for the supervisor's holder, in a fork of the launcher, which has the task's clients."""

from __future__ import annotations

import contextlib
import gc
import importlib
import importlib.util
import os
import signal
import sys
from typing import Any

from ..adapters import ADAPTERS
from .holder import Connection

# S3 takes 10,000 of these for one file.
BLOCK_BYTES = 16 << 20


class Couriers:
    def __init__(self) -> None:
        self.pids: list[int] = []

    def start(self) -> None:
        with contextlib.suppress(OSError):  # the holder gives up on one that does not come
            if pid := os.fork():
                self.pids.append(pid)
                return
            try:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                gc.freeze()  # a collection would walk the launcher's objects, and so copy its memory
                serve()
            finally:
                os._exit(0)

    def collect(self) -> None:
        self.pids = [pid for pid in self.pids if not has_ended(pid)]


def has_ended(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == pid
    except ChildProcessError:
        return True


def serve() -> None:
    """It ends at the first error, which may have left it in the middle of a file."""
    if "fsspec.asyn" in sys.modules:
        sys.modules["fsspec.asyn"].reset_lock()  # its thread has not been forked
    with Connection() as holder:
        holder.tell(do="carry")
        while errand := holder.hear():
            try:
                ERRANDS[errand["do"]](filesystem_for(errand["url"]), errand, holder)
            except Exception as error:
                holder.tell(refusal=f"{type(error).__name__}: {error}")
                os._exit(0)


def filesystem_for(url: str) -> Any:
    for adapter in ADAPTERS:
        if adapter.blob_store and all(map(importlib.util.find_spec, adapter.preloads)):
            return importlib.import_module(f"_flyte_elastic.adapters.{adapter.blob_store}").filesystem_for(url)
    import fsspec

    return fsspec.core.url_to_fs(url)[0]


def list_files(files: Any, errand: dict[str, Any], holder: Connection) -> None:
    files.invalidate_cache()
    root = files._strip_protocol(errand["url"]).rstrip("/") + "/"
    holder.tell(paths=[path.removeprefix(root) for path in files.find(errand["url"]) if path.startswith(root)])


def put_file(files: Any, errand: dict[str, Any], holder: Connection) -> None:
    """A file that is cut short is never closed, since that would publish it."""
    url, size = errand["url"], errand.get("size", 0)
    if "file" in files.protocol:
        files.makedirs(os.path.dirname(url), exist_ok=True)
    file, buffer = files.open(url, "wb", block_size=BLOCK_BYTES), memoryview(bytearray(min(size, 1 << 20)))
    for start in range(0, size, 1 << 20):
        holder.fill(chunk := buffer[: size - start])
        file.write(chunk)
    file.close()
    holder.tell()


def get_file(files: Any, errand: dict[str, Any], holder: Connection) -> None:
    """After the size, an error can show only as bytes that fail their checksum."""
    files.invalidate_cache()
    holder.tell(size=(size := files.size(errand["url"])))
    for start in range(0, size, BLOCK_BYTES):
        holder.socket.sendall(files.cat_file(errand["url"], start=start, end=min(start + BLOCK_BYTES, size)))


def remove_files(files: Any, errand: dict[str, Any], holder: Connection) -> None:
    with contextlib.suppress(Exception):  # another pod may have done it, and a role need not have the right
        files.rm(errand["url"], recursive=True)
    holder.tell()


ERRANDS = {"list": list_files, "put": put_file, "get": get_file, "remove": remove_files}

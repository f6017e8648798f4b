"""Has flytekit's ctx.checkpoint restore this attempt's latest whole save, and else the previous attempt's.

A save that the store cannot make in one step goes to FOLDER.saving/ID/ first. The file FOLDER.saving/ID.whole then
says that it is all there, and stays until it has been copied to FOLDER. So FOLDER, with each such save laid over it,
is always whole.
"""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import is_rank
from .patching import replaced

WHOLE = ".whole"


def file_access() -> Any:
    from flytekit.core.context_manager import FlyteContextManager

    return FlyteContextManager.current_context().file_access


def generation() -> str:
    return f"-{os.environ.get('TORCHELASTIC_RESTART_COUNT')}.{os.environ.get('MASTER_PORT')}-"


class Folder:
    """One attempt's place for checkpoints."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.files = file_access().get_filesystem_for_path(url)

    def find(self, url: str) -> list[str]:
        self.files.invalidate_cache()
        root = self.files._strip_protocol(url).rstrip("/") + "/"
        return sorted(path[len(root) :] for path in self.files.find(url) if path.startswith(root))

    def uncopied(self) -> list[str]:
        """The whole saves that earlier generations left behind, oldest first."""
        marks = [name for name in self.find(self.url + ".saving") if name.endswith(WHOLE) and "/" not in name]
        return [f"{self.url}.saving/{mark.removesuffix(WHOLE)}" for mark in marks if generation() not in mark]

    def has_save(self) -> bool:
        return bool(self.uncopied() or self.find(self.url))

    def copy_in(self, save: str) -> None:
        for name in self.find(save):
            if self.is_local():
                os.makedirs(os.path.dirname(self.files._strip_protocol(f"{self.url}/{name}")), exist_ok=True)
            self.files.cp_file(f"{save}/{name}", f"{self.url}/{name}")
        self.files.rm(save + WHOLE)

    def allows_staging(self) -> bool:
        """A role may have the right to write, and none to list or to delete."""
        probe = f"{self.url}.saving/probe{generation()}{os.urandom(4).hex()}"
        try:
            self.files.pipe_file(probe, b"")
            self.find(self.url + ".saving")
            self.files.rm(probe)
            return not self.files.exists(probe)
        except Exception:
            return False

    def is_local(self) -> bool:
        return not file_access().is_remote(self.url)


@functools.cache
def may_stage(url: str) -> bool:
    return Folder(url).allows_staging()


def prepare(checkpoint: Any) -> None:
    """Choose what to restore, before this process has saved anything."""
    if vars(checkpoint).get("_prepared_in") == os.getpid():
        return
    checkpoint._prepared_in = os.getpid()
    try:
        own = Folder(checkpoint._checkpoint_dest)
        if own.has_save():
            checkpoint._checkpoint_src, checkpoint._prev_download_path = own.url, None
    except Exception:
        # A role may lack the right to list. Only after a restart would that hide a save.
        if os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0":
            raise
        return
    if os.environ.get("RANK") == "0":
        for save in own.uncopied():
            own.copy_in(save)  # it stays, since other ranks may be reading it


def prev_exists(plain: Callable[..., Any], checkpoint: Any) -> Any:
    return plain(checkpoint)


def restore(plain: Callable[..., Any], checkpoint: Any, path: Any = None) -> Any:
    if not checkpoint._checkpoint_src or checkpoint._prev_download_path:
        return plain(checkpoint, path)
    folder = Folder(checkpoint._checkpoint_src)
    layers = folder.uncopied()
    if not layers or folder.find(folder.url):
        layers.insert(0, checkpoint._checkpoint_src)
    for layer in layers:
        checkpoint._prev_download_path = None
        with replaced(checkpoint, "_checkpoint_src", layer):
            path = plain(checkpoint, path)
    return path


def save(plain: Callable[..., Any], checkpoint: Any, cp: Any) -> Any:
    folder = Folder(checkpoint._checkpoint_dest)
    is_directory = isinstance(cp, (str, os.PathLike)) and os.path.isdir(cp)
    if not folder.is_local() and not (is_directory and may_stage(folder.url)):
        return plain(checkpoint, cp)
    staged = f"{folder.url}.saving/{time.time_ns()}{generation()}{os.urandom(4).hex()}"
    with replaced(checkpoint, "_checkpoint_dest", staged):
        result = plain(checkpoint, cp)
    if folder.find(staged):
        folder.files.pipe_file(staged + WHOLE, b"")
        folder.copy_in(staged)
        with contextlib.suppress(OSError):
            folder.files.rm(staged, recursive=True)
    return result


def in_ranks(plain: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def method(checkpoint: Any, *args: Any, **kwargs: Any) -> Any:
        known = {"_checkpoint_src", "_checkpoint_dest", "_prev_download_path"} <= vars(checkpoint).keys()
        if not (known and is_rank() and checkpoint._checkpoint_dest):
            return plain(checkpoint, *args, **kwargs)
        prepare(checkpoint)
        return ours(plain, checkpoint, *args, **kwargs)

    return method


def install(module: ModuleType) -> None:
    checkpoint = getattr(module, "SyncCheckpoint", None)
    for ours in (prev_exists, restore, save):
        if plain := getattr(checkpoint, ours.__name__, None):
            setattr(checkpoint, ours.__name__, in_ranks(plain, ours))

"""Has flytekit's ctx.checkpoint restore this attempt's latest whole save, and else the previous attempt's.

A save that the store cannot make in one step goes to FOLDER.saving/ID/ first. The file FOLDER.saving/ID.whole then
says that it is all there, and stays until it has been copied to FOLDER. So FOLDER, with each such save laid over it,
is always whole.

A rank that was frozen may wake up in a save, after its successors have made theirs. So a generation that saves first
leaves a file FOLDER.saving/ID.claim, and removes what earlier ones have staged. Their saves then have nothing to copy,
or find the claim.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import generation_name, is_rank, rank, restarts
from ..patching import replaced, wrap_if_present

WHOLE, CLAIM = ".whole", ".claim"


def file_access() -> Any:
    from flytekit.core.context_manager import FlyteContextManager

    return FlyteContextManager.current_context().file_access


def filesystem_for(url: str) -> Any:
    return file_access().get_filesystem_for_path(url)


def generation() -> str:
    return f"-{generation_name()}-"


def is_successors(claim: str, began_at: int) -> bool:
    """Both its count and its time must be later. A count can start again, and clocks can differ."""
    parts = re.fullmatch(rf"(\d+)-(\d+)\.\w+-{CLAIM}", claim)
    return parts is not None and int(parts[1]) > began_at and int(parts[2]) > restarts()


class Folder:
    """One attempt's place for checkpoints."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.staging = self.url + ".saving"
        self.files = filesystem_for(url)

    def find(self, url: str) -> list[str]:
        self.files.invalidate_cache()
        root = self.files._strip_protocol(url).rstrip("/") + "/"
        return sorted(path[len(root) :] for path in self.files.find(url) if path.startswith(root))

    def uncopied(self) -> list[str]:
        """The whole saves that earlier generations left behind, oldest first."""
        marks = [name for name in self.find(self.staging) if name.endswith(WHOLE) and "/" not in name]
        return [f"{self.staging}/{mark.removesuffix(WHOLE)}" for mark in marks if generation() not in mark]

    def has_save(self) -> bool:
        return bool(self.uncopied() or self.find(self.url))

    def copy_in(self, save: str) -> None:
        for name in self.find(save):
            if self.is_local():
                self.replace_file(f"{save}/{name}", f"{self.url}/{name}", through=f"{save}.copy")
            else:
                self.files.cp_file(f"{save}/{name}", f"{self.url}/{name}")
        self.files.rm(save + WHOLE)

    def replace_file(self, source: str, target: str, through: str) -> None:
        """A copy in place would go on writing to a file that a successor has filled since."""
        os.makedirs(os.path.dirname(self.files._strip_protocol(target)), exist_ok=True)
        self.files.cp_file(source, through)
        self.files.mv(through, target)

    def is_superseded(self, began_at: int) -> bool:
        return any(is_successors(name, began_at) for name in self.find(self.staging))

    def claim(self, began_at: int) -> None:
        """Whole saves stay until rank 0 has copied them in."""
        self.files.pipe_file(f"{self.staging}/{began_at}{generation()}{CLAIM}", b"")
        names = self.find(self.staging)
        whole = tuple(name.removesuffix(WHOLE) for name in names if name.endswith(WHOLE))
        for name in {name.partition("/")[0] for name in names}:
            if generation() not in name and not name.startswith(whole) and not is_successors(name, began_at):
                with contextlib.suppress(OSError):  # other ranks do the same
                    self.files.rm(f"{self.staging}/{name}", recursive=True)

    def allows_staging(self) -> bool:
        """A role may have the right to write, and none to list or to delete."""
        probe = f"{self.staging}/probe{generation()}{os.urandom(4).hex()}"
        try:
            if self.is_local():
                self.files.makedirs(self.staging, exist_ok=True)
            self.files.pipe_file(probe, b"")
            self.find(self.staging)
            self.files.rm(probe)
            return not self.files.exists(probe)
        except Exception:
            return False

    def is_local(self) -> bool:
        return not file_access().is_remote(self.url)


@functools.cache
def may_stage(url: str) -> bool:
    return Folder(url).allows_staging()


@functools.cache
def claim_once(url: str, began_at: int) -> None:
    Folder(url).claim(began_at)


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
        if restarts():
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
    return rank.as_save(save_whole, plain, checkpoint, cp)


def save_whole(plain: Callable[..., Any], checkpoint: Any, cp: Any) -> Any:
    folder, began_at = Folder(checkpoint._checkpoint_dest), rank.began_at
    if not may_stage(folder.url):
        return plain(checkpoint, cp)
    staged, result = f"{folder.staging}/{time.time_ns()}{generation()}{os.urandom(4).hex()}", None
    if not folder.is_superseded(began_at):
        claim_once(folder.url, began_at)
        with replaced(checkpoint, "_checkpoint_dest", staged):
            result = plain(checkpoint, cp)
    if folder.is_superseded(began_at):
        print("flyte-elastic: this save is dropped, since a later generation has saved", file=sys.stderr)
    elif folder.find(staged):
        folder.files.pipe_file(staged + WHOLE, b"")
        folder.copy_in(staged)
    with contextlib.suppress(OSError):
        folder.files.rm(staged, recursive=True)
    return result


def in_ranks(ours: Callable[..., Any], plain: Callable[..., Any], checkpoint: Any, *args: Any, **kwargs: Any) -> Any:
    known = {"_checkpoint_src", "_checkpoint_dest", "_prev_download_path"} <= vars(checkpoint).keys()
    if not (known and is_rank() and checkpoint._checkpoint_dest):
        return plain(checkpoint, *args, **kwargs)
    prepare(checkpoint)
    return ours(plain, checkpoint, *args, **kwargs)


def install(module: ModuleType) -> None:
    checkpoint = getattr(module, "SyncCheckpoint", None)
    for ours in (prev_exists, restore, save):
        wrap_if_present(checkpoint, ours.__name__, functools.partial(in_ranks, ours))


def after_fork(_: int) -> None:
    if "flytekit.interfaces.random" in sys.modules:
        sys.modules["flytekit.interfaces.random"].random.seed()  # it names files with this

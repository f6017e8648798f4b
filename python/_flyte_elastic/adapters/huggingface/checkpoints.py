"""The Trainer's checkpoint-N folders. It writes them in place, and resumes from the newest even if that is not whole.

So a rank has a mark beside the folder while it saves, and then adds its record. Nothing is renamed, and the folder is
where a subclass or a callback expects it.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

from ... import is_rank
from ...patching import wrap_if_present

# This file names the run that made a checkpoint only for a restart.
INTERIM = "flyte_elastic_interim"
STATE_FILE = "trainer_state.json"


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        number = re.fullmatch(r"checkpoint-(\d+)", self.path.name)
        self.step = int(number[1]) if number else None

    def record(self, rank: int, world: int) -> Path:
        return self.path / f"flyte_elastic_{rank}_of_{world}.state"

    def records(self) -> list[Path]:
        return list(self.path.glob("flyte_elastic_*_of_*.state"))

    def ranks(self) -> int:
        """Return how many have saved it last, or 0 if it has no record."""
        latest = max(self.records(), key=os.path.getmtime, default=None)
        return int(latest.stem.rpartition("_")[2]) if latest else 0

    def marks(self) -> list[Path]:
        return list(self.path.parent.glob(f".{self.path.name}.saving-*")) if self.step is not None else []

    @contextlib.contextmanager
    def marked(self, rank: int) -> Iterator[None]:
        """A save that raises keeps its mark."""
        mark = self.path.with_name(f".{self.path.name}.saving-{rank}")
        with contextlib.suppress(OSError):
            mark.touch()
        yield
        with contextlib.suppress(OSError):
            mark.unlink()

    def is_torn(self) -> bool:
        """The Trainer writes its state last. A subclass may write none, and then has finished if all its ranks have."""
        try:
            json.loads((self.path / STATE_FILE).read_bytes())
        except (OSError, ValueError):
            return not self.is_whole()
        return False

    def step_and_time(self) -> tuple[int, float]:
        """Both are 0 for one that has gone, as with the disk of a lost pod."""
        try:
            state = self.path / STATE_FILE
            return json.loads(state.read_bytes())["global_step"], state.stat().st_mtime
        except (OSError, ValueError, KeyError):
            return 0, 0

    def is_whole(self) -> bool:
        ranks = self.ranks()
        return all(self.record(each, ranks).exists() for each in range(ranks)) and not self.marks()

    def is_interim(self, run: str) -> bool:
        with contextlib.suppress(OSError):
            return (self.path / INTERIM).read_text() == run
        return False

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def newest_first(folder: str | os.PathLike[str]) -> list[Checkpoint]:
    found = [Checkpoint(path) for path in Path(folder).glob("checkpoint-*") if path.is_dir()]
    return sorted((each for each in found if each.step is not None), key=lambda each: -(each.step or 0))


def latest(folder: str | os.PathLike[str]) -> str | None:
    """One that lacks only another rank's part still serves, if the one before it has gone or is no better."""
    usable = [each for each in newest_first(folder) if not each.is_torn()][:2]
    chosen = next((each for each in usable if each.is_whole()), usable[0] if usable else None)
    return os.path.join(folder, chosen.path.name) if chosen else None


def to_resume(asked: str | os.PathLike[str] | bool | None, folder: str) -> str | os.PathLike[str] | bool | None:
    """Return the checkpoint that the task has asked for, unless a lost rank has cut that short."""
    if isinstance(asked, bool) or asked is None:
        return latest(folder) if asked and newest_first(folder) else asked
    checkpoint = Checkpoint(asked)
    siblings = newest_first(checkpoint.path.parent)
    is_newest = bool(siblings) and siblings[0].step == checkpoint.step
    return latest(checkpoint.path.parent) if is_newest and not checkpoint.is_whole() else asked


def clear_unfinished(folder: str, resumed_step: int) -> None:
    for each in newest_first(folder):
        if each.marks() and (each.is_torn() or (each.step or 0) > resumed_step):
            each.remove()
    for mark in Path(folder).glob(".checkpoint-*.saving-*"):
        with contextlib.suppress(OSError):
            mark.unlink()


def install(module: ModuleType) -> None:
    def get_last_checkpoint(plain: Callable[..., str | None], folder: str) -> str | None:
        found = plain(folder)
        return latest(folder) if found and is_rank() else found

    wrap_if_present(module, "get_last_checkpoint", get_last_checkpoint)

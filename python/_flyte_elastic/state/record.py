"""What one rank adds to a checkpoint. It is stored data: add fields, and never change the meaning of one."""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

from .. import run_name
from ..rank import CannotSave, Rank
from ..rank.progress import is_repeat
from . import encoding
from .attributes import Changes
from .values import Path

VERSION = 1

# How many fits this process has begun.
fits = 0


def begin_fit() -> None:
    global fits
    fits += 1


@dataclass(frozen=True)
class Record:
    # Where in the framework's loop the checkpoint was made, in its adapter's words.
    moment: str
    random: dict[str, Any]
    loaders: dict[str, Any]
    attributes: dict[Path, bytes]
    # The names of attributes that had changed, and could not be kept.
    lost: list[str]
    # What else the adapter needs.
    extras: dict[str, Any]
    run: str = dataclasses.field(default_factory=run_name)
    changed_in_place: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    fit: int = dataclasses.field(default_factory=lambda: fits)

    def encode(self) -> bytes:
        return encoding.encode({"version": VERSION, **vars(self)})

    @classmethod
    def decode(cls, content: bytes) -> Record | None:
        """Return None for one that is cut short, or of an unknown version."""
        try:
            fields = encoding.decode(content)
        except (pickle.UnpicklingError, EOFError):
            return None
        if fields["version"] != VERSION:
            return None
        return cls(**{each.name: fields[each.name] for each in dataclasses.fields(cls) if each.name in fields})

    def is_from_before_a_restart(self) -> bool:
        """False where the task itself goes on from a checkpoint, as from an earlier execution's."""
        return is_repeat() and self.run == run_name()

    def changes(self) -> Changes:
        return Changes(self.attributes, self.changed_in_place, self.lost)

    def due(self, changes: Changes, is_restart: bool) -> Changes:
        """A task that goes back to an earlier fit's checkpoint, or to another execution's, keeps its own globals."""
        return changes if is_restart and self.fit >= fits else changes.but_variables()


def recorded(capture: Callable[[], Record], current: Rank) -> bytes:
    """Return b"" for a state that cannot be recorded, which must not fail the task's own save."""
    try:
        return capture().encode()
    except Exception as error:
        current.explain(f"its state cannot be added to a checkpoint: {error!r}")
        return b""


def from_all_ranks(value: Any, world: int) -> list[Any]:
    """A collective, unless the training is one rank's own."""
    if world == 1 or not dist.is_initialized():
        return [value]
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def why_lost(names: list[str]) -> str:
    return f"{names[0]} changes as the task trains, and is too large to keep, a credential, or not plain data"


def refuse_if_lost(lost: list[str], world: int, current: Rank) -> None:
    """A collective. A task that loses something in mid-epoch is better off with its own checkpoint, from before it."""
    if anywhere := [name for names in from_all_ranks(lost, world) for name in names]:
        current.explain(f"it is not saved in mid-epoch, because {why_lost(anywhere)}")
        raise CannotSave(why_lost(anywhere))

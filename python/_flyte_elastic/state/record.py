"""What one rank adds to a checkpoint. It is stored data: add fields, and never change the meaning of one."""

from __future__ import annotations

import dataclasses
import os
import pickle
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

from .. import restarts
from . import plain

VERSION = 1


def run_name() -> str:
    """The same in all generations and attempts of a task's execution."""
    return "/".join(os.environ.get(f"FLYTE_INTERNAL_{name}", "") for name in ("EXECUTION_ID", "TASK_NAME"))


@dataclass(frozen=True)
class Record:
    # Where in the framework's loop the checkpoint was made, in its adapter's words.
    moment: str
    random: dict[str, Any]
    loaders: dict[str, Any]
    attributes: dict[tuple[str, str], bytes]
    # The names of attributes that had changed, and could not be kept.
    lost: list[str]
    # What else the adapter needs.
    extras: dict[str, Any]
    run: str = dataclasses.field(default_factory=run_name)

    def encode(self) -> bytes:
        return plain.encode({"version": VERSION, **vars(self)})

    @classmethod
    def decode(cls, content: bytes) -> Record | None:
        """Return None for one that is cut short, or of an unknown version."""
        try:
            fields = plain.decode(content)
        except (pickle.UnpicklingError, EOFError):
            return None
        return (
            cls(**{each.name: fields[each.name] for each in dataclasses.fields(cls)})
            if fields["version"] == VERSION
            else None
        )

    def is_from_before_a_restart(self) -> bool:
        """False where the task itself goes on from a checkpoint, as from an earlier execution's."""
        has_restarted = restarts() > 0 or os.environ.get("FLYTE_ATTEMPT_NUMBER", "0") != "0"
        return has_restarted and self.run == run_name()


def from_all_ranks(value: Any) -> list[Any]:
    """A collective."""
    if not dist.is_initialized():
        return [value]
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def why_lost(names: list[str]) -> str:
    return f"{names[0]} changes as the task trains, and is too large to keep or is not plain data"

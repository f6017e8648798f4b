"""Has a training compute the same with any number of ranks. It is at work only where the launcher has a range."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from .. import RUNTIME_FOLDER

FILE = Path(RUNTIME_FOLDER, "range.json")


class Range(NamedTuple):
    """The workers that the launcher takes, and what earlier generations have said of their global batches."""

    least: int
    most: int
    batches: str

    def leave_for_ranks(self) -> None:
        FILE.write_text(json.dumps(self))


def allowed() -> Range | None:
    with contextlib.suppress(OSError):
        found = Range(*json.loads(FILE.read_text()))
        return found if found.least < found.most else None
    return None


def world() -> int:
    return int(os.environ["WORLD_SIZE"])


def processes() -> int:
    return int(os.environ["LOCAL_WORLD_SIZE"])

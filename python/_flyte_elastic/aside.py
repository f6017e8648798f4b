"""Saves beside a checkpoint's place and then renames, so that a save which is cut short replaces nothing."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable

# No resume looks for this name.
ASIDE = ".saving"


def save_aside(target: str, write: Callable[[str], str], barrier: Callable[[], object], leads: bool) -> None:
    """All ranks call this. write() saves at or below the path that it is given, and returns where.

    One rank on each disk leads: it moves what all have written.
    """
    aside = os.path.join(os.path.dirname(target), ASIDE)
    if leads:
        remove(aside)
    barrier()
    written = write(aside)
    barrier()
    if leads:
        move(written, target)
        remove(aside)
    barrier()


def move(written: str, target: str) -> None:
    if os.path.isdir(written) and os.path.lexists(target):  # a rename replaces only a file
        replaced = os.path.join(os.path.dirname(target), ".replaced")
        remove(replaced)
        os.rename(target, replaced)
        os.rename(written, target)
        remove(replaced)
    else:
        os.replace(written, target)


def remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.remove(path)

"""Saves beside a checkpoint's place and then renames, so that a save which is cut short replaces nothing."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import shutil
from collections.abc import Callable

from .. import generation_name, run_name

# No resume looks for this name.
ASIDE = ".saving"


class Aside:
    def __init__(self, writer: str = "") -> None:
        # Tells apart ranks that each save on their own.
        self.writer = writer
        # Folders such as a bucket's mount, which shows a file only once it is whole anyway.
        self.cannot_rename: set[str] = set()

    def save(
        self,
        target: str,
        write: Callable[[str], object],
        barrier: Callable[[], object] = lambda: None,
        leads: bool = True,
    ) -> None:
        """All ranks that write call this, and the one that leads moves what they have written."""
        folder, name = os.path.split(os.path.abspath(target))
        if folder in self.cannot_rename:
            write(target)
            return
        # Other runs may save to the same folder.
        whose = hashlib.sha256(os.fsencode(f"{run_name()} {self.writer} {name}")).hexdigest()[:12]
        stem = os.path.join(folder, f"{ASIDE}-{whose}-")
        aside = stem + generation_name()
        if leads:
            # That also takes its file from an earlier generation's rank which was frozen, and would yet rename it.
            for earlier in glob.glob(glob.escape(stem) + "*"):
                remove(earlier)
            os.makedirs(aside)
        barrier()
        write(os.path.join(aside, name))
        barrier()
        if leads:
            for written in os.listdir(aside):
                self.move(os.path.join(aside, written), os.path.join(folder, written))
            remove(aside)
        barrier()

    def move(self, written: str, target: str) -> None:
        try:
            rename(written, target)
        except FileNotFoundError:
            raise
        except OSError:
            self.cannot_rename.add(os.path.dirname(target))
            if os.path.isdir(written):
                shutil.copytree(written, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
            else:
                shutil.copyfile(written, target)


def rename(written: str, target: str) -> None:
    if os.path.isdir(written) and os.path.lexists(target):  # a rename replaces only a file
        os.rename(target, written + ".replaced")
    os.replace(written, target)


def remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.remove(path)

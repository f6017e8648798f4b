"""Marks the names of a rank's temporary files, so that the supervisor can remove those that a killed rank leaves."""

from __future__ import annotations

import contextlib
import os
import tempfile

from ..patching import wrap


class TemporaryFiles:
    def __init__(self) -> None:
        self.mark = os.urandom(4).hex()

    def install(self) -> None:
        """multiprocessing names its semaphores in the same way."""
        with contextlib.suppress(KeyError):
            wrap(vars(tempfile)["_RandomNameSequence"], "__next__", lambda plain, names: plain(names) + self.mark)

    def folders(self) -> list[str]:
        """What the task creates in any other folder may be meant to last."""
        return [os.fsdecode(tempfile.tempdir or os.environ.get("TMPDIR") or "/tmp"), "/dev/shm"]

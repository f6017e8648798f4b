"""Marks the names of a rank's temporary files, so that the supervisor can remove those that a killed rank leaves."""

from __future__ import annotations

import os
import tempfile

from ..patching import wrap_if_present


class TemporaryFiles:
    def __init__(self) -> None:
        self.mark = os.urandom(4).hex()

    def install(self) -> None:
        """multiprocessing names its semaphores in the same way."""
        sequence = getattr(tempfile, "_RandomNameSequence", None)
        wrap_if_present(sequence, "__next__", lambda plain, names: plain(names) + self.mark)

    def folders(self) -> list[str]:
        """What the task creates in any other folder may be meant to last."""
        return [os.fsdecode(tempfile.tempdir or os.environ.get("TMPDIR") or "/tmp"), "/dev/shm"]

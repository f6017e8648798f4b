"""Counts its steps in a directory of two files, which it keeps only in ctx.checkpoint."""

import os
import tempfile
import time
from pathlib import Path

import fsspec.implementations.local as local
from flytekit.core.checkpointer import SyncCheckpoint

from steps import RUN, asked, note, train

checkpoint = SyncCheckpoint(str(RUN / "attempt-1"), str(RUN / "attempt-0"))
restored = checkpoint.restore()
note("restored", files=[(restored / name).read_text() for name in ("model", "parts/optimizer")])
step = int((restored / "model").read_text())
copy_file = local.LocalFileSystem.cp_file


def stall_between_files(files, source, target, **options):
    fault = "stall-copy" if ".saving" in source else "stall-upload"
    if asked(fault) and source.endswith("optimizer"):
        (RUN / f"{fault}@0").unlink()
        note("stalled", files=[str(step)], pid=os.getpid())
        while not (RUN / "thawed").exists():
            time.sleep(0.01)
    copy_file(files, source, target, **options)


def save():
    global step
    step += 1
    if os.environ["RANK"] == "0":
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "parts").mkdir()
            for name in ("model", "parts/optimizer"):
                Path(folder, name).write_text(str(step))
            try:
                checkpoint.save(folder)
            finally:
                if (RUN / "thawed").exists():
                    note("woken")


local.LocalFileSystem.cp_file = stall_between_files
train(save)

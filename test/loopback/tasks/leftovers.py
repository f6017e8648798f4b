"""Rank 0 has all that a killed rank leaves behind: leftovers.py [START_METHOD]."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch

import functions
from devices import DEVICE
from steps import RUN, asked, asked_once, note, train


class Batches(torch.utils.data.Dataset):
    """The bytes fill the pipe, and the tensor takes shared memory."""

    def __len__(self):
        return 1000

    def __getitem__(self, _):
        return torch.ones(1 << 16), bytes(1 << 20)


def use_checkpoint():
    from flytekit.core.checkpointer import SyncCheckpoint

    checkpoint = SyncCheckpoint(str(RUN / "attempt-0"))
    checkpoint.read()
    checkpoint.write(bytes(20 << 20))
    return checkpoint


def run():
    if os.environ["RANK"] != "0":
        return train()
    earlier = [pid for pid in (RUN / "workers").read_text().split() if Path("/proc", pid).exists()]
    free, total = torch.cuda.mem_get_info() if DEVICE == "cuda" else (0, 0)
    torch.multiprocessing.set_sharing_strategy("file_system")
    batches = iter(torch.utils.data.DataLoader(Batches(), num_workers=2, multiprocessing_context="fork"))
    next(batches)
    (RUN / "workers").write_text(" ".join(str(worker.pid) for worker in batches._workers))
    kept = [tempfile.mkdtemp(), multiprocessing.Lock(), torch.ones(1 << 28 if DEVICE == "cuda" else 1, device=DEVICE)]
    if asked("checkpoint"):
        kept.append(use_checkpoint())
    while len(list(Path("/dev/shm").glob(f"torch_{batches._workers[1].pid}_*"))) < 2:
        time.sleep(0.01)
    note("prepared", files=earlier, step=(total - free) >> 20)
    return train(lambda: asked_once("abort") and os.kill(os.getpid(), signal.SIGABRT))


if __name__ == "__main__":
    functions.launch(run, sys.argv[1]) if sys.argv[1:] else run()

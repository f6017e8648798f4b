"""The examples' training, with its progress recorded and with faults on request. Variables steer it."""

import ctypes
import json
import os
import sys
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch.distributed as dist

from train import SharedCheckpoint, train

RUN = Path(os.environ["E2E_RUN"])
POD = os.environ["E2E_POD"]
FAULT, _, VICTIM = os.environ.get("E2E_FAULT", "").partition("@")
ECC_ERROR = "CUDA error: uncorrectable ECC error encountered"
# It also bounds how much later than its peers a rank may start.
COLLECTIVE_TIMEOUT = timedelta(seconds=15)


def process_age():
    started = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def note(file, **facts):
    with (RUN / file).open("a") as lines:
        lines.write(json.dumps({"time": time.time(), **facts}) + "\n")


def hang():
    while True:
        time.sleep(60)


def is_victim():
    return POD.endswith(VICTIM) or f"rank-{dist.get_rank()}" == VICTIM


def is_due(step):
    if FAULT.startswith("late-"):
        return (RUN / "released").exists()
    if FAULT.startswith("asked-"):
        return (RUN / "asked").exists()
    # A hang returns in every generation, whichever step that resumes from.
    return step >= 3 if FAULT == "hang" else step == 3


def strike(fault):
    if fault == "bug":
        raise ValueError("the batch has no labels")
    if fault == "ecc":
        raise RuntimeError(ECC_ERROR)
    if fault == "ecc-abort":
        os.write(2, f"terminate called after throwing 'c10::DistBackendError'\n  what():  {ECC_ERROR}\n".encode())
        os.abort()
    if fault == "memory":
        _ = b"x" * (8 << 30)
    if fault in ("hang", "sleep") or (fault == "sleep-once" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"):
        hang()
    if fault == "slow":
        time.sleep(100)
    if fault == "gil":
        keep_the_gil()


def keep_the_gil():
    ctypes.PyDLL(None).sleep(100)


def record_step(step, loss):
    if dist.get_rank() == 0:
        note("progress", step=step, loss=loss, world=dist.get_world_size(), pod=POD, processAge=process_age())


def on_step(step, loss):
    record_step(step, loss)
    if is_due(step) and is_victim():
        (RUN / "asked").unlink(missing_ok=True)
        strike(FAULT.removeprefix("late-").removeprefix("asked-"))
    # While the scenario holds the run, it is paced; once released, it races to its end.
    if not (RUN / "released").exists():
        time.sleep(0.5)


def save_slowly():
    """Rank 0 saves once the last collective is over, so the others return. The first try never ends."""
    if os.environ["RANK"] != "0":
        note("returned", pod=POD)
    elif not (RUN / "saving").exists():
        note("saving", pod=POD)
        hang()
    else:
        note("saved", pod=POD)


def run(checkpoint=None):
    note("starts", pod=POD, pid=os.getpid(), rank=int(os.environ["RANK"]), mark=getattr(sys, "image_mark", ""))
    if FAULT == "slow-start":
        while not (RUN / "released").exists():
            time.sleep(0.1)
    if FAULT == "leftover":
        Path("/tmp/scratch").mkdir()
    if FAULT.endswith("hang"):
        dist.init_process_group = partial(dist.init_process_group, timeout=COLLECTIVE_TIMEOUT)
    try:
        loss = train(int(os.environ["E2E_STEPS"]), checkpoint or SharedCheckpoint(str(RUN / "checkpoint")), on_step)
    except RuntimeError:
        note("interruptions")
        raise
    if FAULT == "slow-save":
        save_slowly()
    return loss


if __name__ == "__main__":
    run()

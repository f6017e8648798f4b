"""Trains until it is released, and records each step. Files in the run's folder ask for faults."""

import ctypes
import errno
import json
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from devices import BACKEND, DEVICE

RUN = Path(os.environ["RUN"])


def note(file, **facts):
    place = {name: int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT")}
    with (RUN / file).open("a") as lines:
        lines.write(json.dumps({"time": time.time(), "pod": os.environ["POD"], **place, **facts}) + "\n")


def asked(fault):
    return (RUN / f"{fault}@{os.environ['RANK']}").exists()


def asked_once(fault):
    due = asked(fault)
    if due and not asked("lasting"):
        (RUN / f"{fault}@{os.environ['RANK']}").unlink()
    return due


def strike():
    if asked_once("sleep"):
        time.sleep(600)
    if asked_once("gil"):
        ctypes.PyDLL(None).sleep(600)
    if asked("bug"):
        raise ValueError("the batch has no labels")
    if asked("segfault"):
        os.kill(os.getpid(), signal.SIGSEGV)
    if asked_once("large-save"):
        with (RUN / "model").open("wb", buffering=0) as model:
            for _ in range(20):
                model.write(bytes(1 << 20))
                time.sleep(0.1)


def refuse_renames():
    """As a bucket's mount does."""

    def rename(source, target, plain=os.rename):
        if str(RUN / "checkpoints") in str(target):
            raise OSError(errno.ENOSYS, "Function not implemented")
        plain(source, target)

    os.rename = os.replace = rename


def save_and_exit(*_):
    time.sleep(1)
    note("saved")
    sys.exit(0)


def train(on_step=lambda: None):
    note("starts", warm="_flyte_elastic.warm.fork_server" in sys.modules, seed=torch.initial_seed(), pid=os.getpid())
    if asked("leftover"):
        (RUN / "scratch").mkdir()
    if asked("handler"):
        signal.signal(signal.SIGTERM, save_and_exit)
    if asked_once("latecomer"):
        time.sleep(600)
    if asked("dawdler"):
        time.sleep(0.5)
    dist.init_process_group(BACKEND, timeout=timedelta(seconds=10 if asked("impatient") else 1800))
    try:
        released = torch.zeros(1, device=DEVICE)
        while not released.item():
            released += (RUN / "released").exists()
            dist.all_reduce(released)
            if dist.get_rank() == 0:
                note("steps")
            on_step()
            strike()
            time.sleep(0.05)
    finally:
        dist.destroy_process_group()
        time.sleep(1 if asked("bug") else 0)  # so that its peers are the first to exit
    if asked_once("slow-save"):
        note("saving")
        time.sleep(600)
    note("returned")
    return 42


if __name__ == "__main__":
    train()

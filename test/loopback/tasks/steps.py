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
    if asked_once("hold-on"):
        note("held")
        while not (RUN / "go-on").exists():
            time.sleep(0.01)
    if asked("bug"):
        raise ValueError("the batch has no labels")
    if asked("segfault"):
        os.kill(os.getpid(), signal.SIGSEGV)
    if asked_once("large-save"):
        with (RUN / "model").open("wb", buffering=0) as model:
            for _ in range(20):
                model.write(bytes(1 << 20))
                time.sleep(0.1)


def strike_machine():
    fault = "CUDA error: uncorrectable ECC error encountered"
    if asked_once("ecc"):
        raise RuntimeError(fault)
    if asked_once("ecc-abort"):
        words = (
            f"[PG ID 0 PG GUID 0(default_pg) Rank 0] Process group watchdog thread terminated with exception: {fault}"
        )
        os.write(
            2, f"terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  {words}\n".encode()
        )
        os.abort()


def strike_link():
    """Each of these is asked of both ranks."""
    rank, one = dist.get_rank(), torch.ones(1, device=DEVICE)
    if asked_once("both-receive"):
        dist.broadcast(one, 1 - rank)
    if asked_once("native-wait"):
        dist.broadcast(one, 1 - rank, async_op=True).wait()
    if asked_once("mismatch"):
        dist.barrier() if rank else dist.broadcast(one, 1)
    if asked_once("returns") and rank:
        if os.fork() == 0:  # Gloo would see the sockets close, which NCCL does not
            time.sleep(600)
        dist.destroy_process_group = lambda: None
        sys.exit(0)
    if asked_once("compile"):
        time.sleep(12)
    if asked_once("large-collective"):
        began = time.time()
        dist.broadcast(torch.ones(300_000, device=DEVICE), 1)
        dist.barrier()
        note("sent", step=int(time.time() - began))
    one.item()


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
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    url = f"tcp://{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}" if asked("by-url") else "env://"
    dist.init_process_group(BACKEND, url, timeout=timedelta(seconds=10 if asked("impatient") else 1800), **place)
    try:
        released = torch.zeros(1, device=DEVICE)
        while not released.item():
            released += (RUN / "released").exists()
            dist.all_reduce(released)
            if dist.get_rank() == 0:
                note("steps")
            on_step()
            strike()
            strike_machine()
            strike_link()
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

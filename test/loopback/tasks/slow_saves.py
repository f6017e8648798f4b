"""A loop of 30 steps whose tenth has a slow save: slow_saves.py pair|in-place|handler|child."""

import multiprocessing
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

from devices import BACKEND, DEVICE
from steps import RUN, asked_once, note

KIND, told = sys.argv[1], []


class Slow:
    def __reduce__(self):
        note("saving")
        time.sleep(3)
        return int, ()


def save_pair(updates, step):
    for name, value in ("updates", updates), ("step", step):
        (RUN / "new").write_text(str(value))
        os.replace(RUN / "new", RUN / name)
        if name == "updates":
            note("saving")
            time.sleep(1)


def save_in_place(updates, step):
    torch.save([updates, step, Slow()], RUN / "model")


def save_in_child(updates, step):
    multiprocessing.get_context("fork").Process(target=save_pair, args=(updates, step)).start()


def load():
    if (RUN / "model").exists():
        return torch.load(RUN / "model", weights_only=False)[:2]
    return [int((RUN / name).read_text()) if (RUN / name).exists() else 0 for name in ("updates", "step")]


if KIND == "handler":
    signal.signal(signal.SIGTERM, lambda *_: told.append(True))
dist.init_process_group(BACKEND)
updates, step = load()
note("loaded", step=step, pid=os.getpid())
while step < 30:
    stops = torch.tensor([float(bool(told))], device=DEVICE)
    dist.all_reduce(stops)
    if stops.item():
        if dist.get_rank() == 0:
            save_in_place(updates, step)
        sys.exit(0)
    updates, step = updates + 1, step + 1
    note("steps", step=step)
    time.sleep(0.1)
    if step == 10 and asked_once("saver"):
        {"pair": save_pair, "in-place": save_in_place, "child": save_in_child}[KIND](updates, step)
note("returned", step=updates)

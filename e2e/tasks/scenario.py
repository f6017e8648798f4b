"""The examples' training, with its progress recorded and with faults on request. Variables steer it."""

import json
import os
import socket
import time
from pathlib import Path

import torch.distributed as dist

from train import SharedCheckpoint, train

RUN = Path(os.environ["E2E_RUN"])


def process_age():
    started = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def note(file, **facts):
    with (RUN / file).open("a") as lines:
        lines.write(json.dumps({"time": time.time(), **facts}) + "\n")


def on_step(step, loss):
    pod = socket.gethostname()
    if dist.get_rank() == 0:
        note("progress", step=step, loss=loss, world=dist.get_world_size(), pod=pod, processAge=process_age())
    fault, _, victim = os.environ.get("E2E_FAULT", "").partition("@")
    due = (RUN / "released").exists() if fault.startswith("late-") else step == 3
    if fault and due and pod.endswith(victim):
        if fault == "memory":
            _ = b"x" * (8 << 30)
        raise ValueError("the batch has no labels")
    # While the scenario holds the run, it is paced; once released, it races to its end.
    if not (RUN / "released").exists():
        time.sleep(0.5)


def run(checkpoint=None):
    try:
        return train(int(os.environ["E2E_STEPS"]), checkpoint or SharedCheckpoint(str(RUN / "checkpoint")), on_step)
    except RuntimeError:
        note("interruptions")
        raise


if __name__ == "__main__":
    run()

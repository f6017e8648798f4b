"""The task's side of the oracle: it records what a run computes, and waits at the points where a fault is to come."""

import hashlib
import json
import os
import random
import sys
import time

import numpy
import torch

from steps import RUN, note, refuse_renames

VARIANT = set(sys.argv[1:])
EPOCHS, BATCH, ACCUMULATION = 3, 2, 2

if "bucket" in VARIANT:
    refuse_renames()


class Samples(torch.utils.data.Dataset):
    """Two ranks get five batches of it each, and so three steps. The last batch and the last step are short."""

    def __init__(self, size=18, noisy=False):
        self.rows, self.noisy, self.scale = (
            torch.randn(size, 8, generator=torch.Generator().manual_seed(size)),
            noisy,
            1.0,
        )
        self.generator = numpy.random.default_rng(size)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        noise = torch.rand(()).item() + random.random() + numpy.random.random() + self.generator.random()
        if "draws" in VARIANT:
            note("draws", point=f"{noise:.12f}")
        inputs = self.scale * self.rows[index] + (0.1 * noise if self.noisy else 0)
        return {"index": index, "inputs": inputs, "labels": self.rows[index].sum(0, keepdim=True)}


def network():
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Dropout(0.3), torch.nn.Linear(16, 1))


def record(event, **facts):
    note(f"trace-{os.environ['RANK']}", point=f"{event} {json.dumps(facts)}")


def reach(point):
    hold = RUN / f"hold@{point}"
    if hold.exists():
        note(f"reached@{point}")
        while hold.exists():
            time.sleep(0.01)


def digest(state):
    return hashlib.sha256(b"".join(state[name].cpu().numpy().tobytes() for name in sorted(state))).hexdigest()


def conclude(model, folder, **facts):
    if os.environ["RANK"] == "0":
        result = {"weights": digest(model.state_dict()), "checkpoints": sorted(os.listdir(folder)), **facts}
        (RUN / "result").write_text(json.dumps(result))
    note("returned")

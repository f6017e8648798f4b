"""What the tasks without checkpoint code share. Their steps take half a second while the file `slow` exists."""

import json
import os
import time

import torch

from oracle import RUN, digest, reach, record
from steps import note

EPOCHS = int(os.environ.get("EPOCHS", "3"))
# The middle layer is large enough for the ranks to share. With 10,000 the state is 1.2 GB.
WIDTH = int(os.environ.get("WIDTH", "160"))


def network(batch_norm=True):
    first = [torch.nn.Linear(8, WIDTH), *([torch.nn.BatchNorm1d(WIDTH)] if batch_norm else []), torch.nn.ReLU()]
    return torch.nn.Sequential(*first, torch.nn.Linear(WIDTH, WIDTH), torch.nn.Dropout(0.3), torch.nn.Linear(WIDTH, 1))


def take_step(step, fit="", **facts):
    """Steps count from 1."""
    record("batch", fit=fit, step=step, **facts)
    note(f"steps-{os.environ['RANK']}", step=step, point=fit)
    reach(f"{fit}step-{step}")
    if (RUN / "slow").exists():
        time.sleep(0.5)


def weights_of(model):
    """All ranks call it, since it gathers shards."""
    state = model.state_dict().items()
    return digest({name: each.full_tensor() if hasattr(each, "full_tensor") else each for name, each in state})


def conclude(**facts):
    if os.environ["RANK"] == "0":
        (RUN / "result").write_text(json.dumps(facts))
    note("returned")

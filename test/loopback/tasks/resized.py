"""What the tasks share whose size changes. They have no dropout. A pass takes longer while the file `slow` exists.

The variants of all three:
adapts    sets its accumulation from WORLD_SIZE; otherwise that is $ACCUMULATION
"""

import json
import os
import time

import torch

from oracle import RUN, VARIANT, reach
from steps import note

EPOCHS, BATCH, WORLD = 12, 3, int(os.environ["WORLD_SIZE"])
FIRST_RANKS, ACCUMULATION = int(os.environ["FIRST_RANKS"]), int(os.environ["ACCUMULATION"])
# No batch divides it. An epoch has five steps, of which the last has one short batch in each rank.
SAMPLES = BATCH * FIRST_RANKS * ACCUMULATION * 4 + FIRST_RANKS + 1
# A prime, so that each size pads it in another way.
VALIDATED = 13
if "adapts" in VARIANT:
    ACCUMULATION = max(ACCUMULATION * FIRST_RANKS // WORLD, 1)


def network():
    """Adam would blow the rounding of a bias before batch statistics up, since its gradient is 0."""
    norm = [torch.nn.BatchNorm1d(160)] if "norm" in VARIANT else []
    first = torch.nn.Linear(8, 160, bias=False), *norm, torch.nn.Tanh()
    return torch.nn.Sequential(*first, torch.nn.Linear(160, 160), torch.nn.Tanh(), torch.nn.Linear(160, 1))


def take_pass(step, samples, optimizer):
    """Steps count from 1."""
    note("passes", step=step, point=f"{samples.tolist()} at {optimizer.param_groups[0]['lr']}")
    reach(f"step-{step}")
    if (RUN / "slow").exists():
        time.sleep(0.4)


def happens(event, step, value=0.0):
    if os.environ["RANK"] == "0":
        note("events", step=step, point=event, value=float(value))


def conclude(model):
    state = [each.full_tensor() if hasattr(each, "full_tensor") else each for each in model.state_dict().values()]
    if os.environ["RANK"] == "0":
        (RUN / "result").write_text(json.dumps(torch.cat([each.flatten().double() for each in state]).tolist()))
    note("returned")

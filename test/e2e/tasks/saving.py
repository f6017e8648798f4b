"""What the scenarios that save on a notice have in common."""

import hashlib
import os
import time

from scenario import FAULT, POD, RUN, hang, note, record_step

STEPS = int(os.environ["E2E_STEPS"])
STEP_SECONDS = float(os.environ.get("E2E_STEP_SECONDS", "0.2"))
FOLDER = str(RUN / "checkpoints")


def on_step(step):
    record_step(step, 0)
    if not (RUN / "released").exists():
        time.sleep(STEP_SECONDS)


def in_mid_save(step):
    """With "slow-save", the first save that is not the task's own never ends."""
    if FAULT == "slow-save" and step % 50 and os.environ["RANK"] == "0" and not (RUN / "saving").exists():
        note("saving", pod=POD)
        hang()


def note_weights(model):
    weights = b"".join(parameter.detach().numpy().tobytes() for parameter in model.parameters())
    note("weights", mark=hashlib.sha256(weights).hexdigest())
    return 0.0

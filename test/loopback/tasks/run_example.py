"""Runs an example for the oracle: run_example.py [released.]lightning_task|trainer_task|train."""

import importlib
import os
import sys
from pathlib import Path

from oracle import RUN, conclude, reach, record
from steps import note

sys.path += [str(Path(__file__).parents[3] / folder) for folder in ("test/e2e/tasks", "examples")]
example, folder = importlib.import_module(sys.argv[1]), RUN / "checkpoints"
folder.mkdir(exist_ok=True)


def on_step(step, *_):
    record("step", step=step)
    if os.environ["RANK"] == "0":
        note("steps", step=step)
    reach(f"step-{step}")


if sys.argv[1].endswith("train"):
    example.train(10, example.SharedCheckpoint(str(folder / "model")), on_step)
    note("returned")
elif sys.argv[1].endswith("lightning_task"):
    steps = example.lightning.pytorch.callbacks.LambdaCallback(
        on_train_batch_end=lambda trainer, *_: on_step(trainer.global_step)
    )
    conclude(example.train(60, str(folder), [steps], accelerator="cpu").model, folder)
else:

    class Steps(sys.modules["transformers"].TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            on_step(state.global_step)

    conclude(example.train(60, str(folder), [Steps()]).model, folder)

"""Runs an example of an earlier release for the oracle: released_examples.py lightning_task|trainer_task|train."""

import importlib
import os
import sys
from pathlib import Path

from oracle import RUN, conclude, reach, record
from steps import note

sys.path.append(str(Path(__file__).parents[2] / "e2e" / "tasks"))
example, folder = importlib.import_module(f"released.{sys.argv[1]}"), RUN / "checkpoints"
folder.mkdir(exist_ok=True)


def on_step(step, *_):
    record("step", step=step)
    if os.environ["RANK"] == "0":
        note("steps", step=step)
    reach(f"step-{step}")


if sys.argv[1] == "train":
    example.train(10, example.SharedCheckpoint(str(folder / "model")), on_step)
    note("returned")
elif sys.argv[1] == "lightning_task":
    steps = example.lightning.pytorch.callbacks.LambdaCallback(
        on_train_batch_end=lambda trainer, *_: on_step(trainer.global_step)
    )
    conclude(example.train(60, str(folder), [steps], accelerator="cpu").model, folder)
else:

    class Steps(sys.modules["transformers"].TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            on_step(state.global_step)

    conclude(example.train(60, str(folder), [Steps()]).model, folder)

"""The Lightning example, with its steps recorded."""

from pathlib import Path

import flytekit
import lightning
from lightning.pytorch.plugins import TorchCheckpointIO

import saving
from lightning_task import train
from scenario_tasks import elastic


class Steps(lightning.Callback):
    def on_train_batch_end(self, trainer, *_):
        saving.on_step(trainer.global_step)


class InPlace(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint, path, storage_options=None):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text("half a checkpoint")
        saving.in_mid_save(checkpoint["global_step"])
        super().save_checkpoint(checkpoint, path, storage_options)


@flytekit.task(task_config=elastic)
def fit() -> float:
    plugins = [InPlace()] if saving.FAULT else None
    return saving.note_weights(train(saving.STEPS, saving.FOLDER, [Steps()], plugins=plugins).model)

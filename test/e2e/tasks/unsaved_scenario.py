"""The Lightning example's model, in a task with no checkpoint code."""

import os

import flytekit
import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

import saving
from lightning_scenario import Steps
from lightning_task import Model
from scenario_tasks import elastic


@flytekit.task(task_config=elastic)
def fit() -> float:
    lightning.seed_everything(1)
    inputs = torch.randn(6400, 8)
    data = DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), 64, shuffle=True)
    trainer = lightning.Trainer(
        strategy="ddp",
        num_nodes=int(os.environ["WORLD_SIZE"]),
        devices=1,
        max_steps=saving.STEPS,
        callbacks=[Steps()],
        limit_val_batches=int(os.environ.get("E2E_VALIDATED_BATCHES", "100")),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(Model(), data, data)
    return saving.note_weights(trainer.model)

"""A Lightning task that resumes from S3 or a shared volume. Nothing in it is specific to the plugin."""

from collections.abc import Sequence
from typing import Any

import lightning
import torch
from flytekit import task
from flytekitplugins.kfpytorch import Elastic
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset, random_split

NODES = 2


class Model(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Dropout(0.1), torch.nn.Linear(32, 1)
        )

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        inputs, labels = batch
        return torch.nn.functional.mse_loss(self.layers(inputs), labels)

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        inputs, labels = batch
        self.log("val_loss", torch.nn.functional.mse_loss(self.layers(inputs), labels), sync_dist=True)

    def configure_optimizers(self) -> dict[str, Any]:
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.01)
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=2)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "val_loss"}}


def train(steps: int, checkpoint: str, callbacks: Sequence[Any] = (), **settings: Any) -> lightning.Trainer:
    lightning.seed_everything(1)
    inputs = torch.randn(6656, 8)  # in place of your data
    training, validation = random_split(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), [6400, 256])
    latest = ModelCheckpoint(checkpoint, every_n_train_steps=50, save_top_k=0, save_last=True)
    best = ModelCheckpoint(checkpoint, monitor="val_loss")
    trainer = lightning.Trainer(
        strategy="ddp",
        num_nodes=NODES,
        devices=1,
        max_steps=steps,
        callbacks=[*callbacks, latest, best],
        logger=False,
        enable_progress_bar=False,
        **settings,
    )
    trainer.fit(Model(), DataLoader(training, 64, shuffle=True), DataLoader(validation, 64), ckpt_path="last")
    return trainer


@task(task_config=Elastic(nnodes=NODES, nproc_per_node=1), interruptible=True)
def fit(steps: int, checkpoint: str) -> float:
    """Train with checkpoints in a folder such as s3://bucket/run, and return the last validation's loss."""
    return float(train(steps, checkpoint).callback_metrics.get("val_loss", "nan"))

"""A Lightning task that resumes from S3 or a shared volume. Nothing in it is specific to the plugin."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import fsspec
import lightning
import torch
from flytekit import task
from flytekitplugins.kfpytorch import Elastic
from lightning.pytorch.callbacks import ModelCheckpoint

# Lightning has to be told the size, so it is a fixed one. The option flyte-elastic/spares adds spares.
NODES = 2


class Model(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))

    def train_dataloader(self) -> Iterator[torch.Tensor]:
        """Lightning starts a plain DataLoader over when it resumes. These batches go on where they were."""
        seeds = (step * 1000 + self.global_rank for step in count(self.global_step))
        return (torch.randn(64, 8, generator=torch.Generator().manual_seed(seed)) for seed in seeds)

    def training_step(self, inputs: torch.Tensor) -> torch.Tensor:
        loss = torch.nn.functional.mse_loss(self.layers(inputs), inputs.sum(dim=1, keepdim=True))
        self.log("loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.02, momentum=0.8)


def train(steps: int, checkpoint: str, callbacks: Sequence[Any] = (), **settings: Any) -> lightning.Trainer:
    lightning.seed_everything(1)
    saver = ModelCheckpoint(
        checkpoint, every_n_train_steps=50, save_top_k=0, save_last=True, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        strategy="ddp",
        num_nodes=NODES,
        devices=1,
        max_steps=steps,
        callbacks=[*callbacks, saver],
        logger=False,
        enable_progress_bar=False,
        **settings,
    )
    # ckpt_path="last" does not find it on S3.
    last = f"{checkpoint}/last.ckpt"
    files, path = fsspec.url_to_fs(last)
    trainer.fit(Model(), ckpt_path=last if files.exists(path) else None)
    return trainer


@task(task_config=Elastic(nnodes=NODES, nproc_per_node=1), interruptible=True)
def fit(steps: int, checkpoint: str) -> float:
    """Train with checkpoints in a folder such as s3://bucket/run, and return the last loss."""
    return float(train(steps, checkpoint).callback_metrics.get("loss", "nan"))

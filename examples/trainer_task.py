"""A Hugging Face Trainer task that resumes from a shared volume. Nothing in it is specific to the plugin."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from flytekit import task
from flytekitplugins.kfpytorch import Elastic
from transformers import Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Dropout(0.1), torch.nn.Linear(32, 1)
        )

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.mse_loss(self.layers(inputs), labels)}


def train(steps: int, checkpoint: str, callbacks: Sequence[Any] = ()) -> Trainer:
    set_seed(1)
    data = [{"inputs": row, "labels": row.sum(dim=0, keepdim=True)} for row in torch.randn(1152, 8)]  # for yours
    arguments = TrainingArguments(
        checkpoint,
        max_steps=steps,
        learning_rate=0.01,
        eval_strategy="steps",
        eval_steps=50,
        save_steps=50,
        save_total_limit=2,
        load_best_model_at_end=True,
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(Model(), arguments, train_dataset=data[128:], eval_dataset=data[:128], callbacks=list(callbacks))
    os.makedirs(checkpoint, exist_ok=True)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(checkpoint))
    return trainer


@task(task_config=Elastic(nnodes=2, nproc_per_node=1), interruptible=True)
def fit(steps: int, checkpoint: str) -> float:
    """Train with checkpoints in a folder that every pod mounts, and return the best model's loss."""
    return float(train(steps, checkpoint).evaluate()["eval_loss"])

"""A Hugging Face Trainer task that resumes from a shared volume. Nothing in it is specific to the plugin."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Optional

import torch
from flytekit import task
from flytekitplugins.kfpytorch import Elastic
from transformers import Trainer, TrainingArguments, set_seed


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.mse_loss(self.layers(inputs), labels)}


def latest_whole(folder: str) -> Optional[str]:
    """The Trainer's own choice is the newest, even if a lost machine cut that short. It writes this file last."""
    whole = [state.parent for state in Path(folder).glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.split("-")[1]))) if whole else None


def train(steps: int, checkpoint: str, callbacks: Sequence[Any] = ()) -> Trainer:
    set_seed(1)
    data = [{"inputs": row, "labels": row.sum(dim=0, keepdim=True)} for row in torch.randn(1024, 8)]
    arguments = TrainingArguments(
        checkpoint,
        max_steps=steps,
        save_steps=50,
        save_total_limit=2,
        optim="sgd",
        learning_rate=0.02,
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(Model(), arguments, train_dataset=data, callbacks=list(callbacks))
    trainer.train(resume_from_checkpoint=latest_whole(checkpoint))
    return trainer


# The Trainer counts its steps by the size, so it is a fixed one. The option flyte-elastic/spares adds spares.
@task(task_config=Elastic(nnodes=2, nproc_per_node=1), interruptible=True)
def fit(steps: int, checkpoint: str) -> float:
    """Train with checkpoints in a folder that every pod mounts, and return the epochs that this took."""
    return float(train(steps, checkpoint).state.epoch)

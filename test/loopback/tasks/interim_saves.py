"""Trainer tasks whose checkpoints are not plain ones: interim_saves.py shared|own-disks."""

import os
import sys
import time
from pathlib import Path

import torch
from transformers import Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

from devices import BACKEND, DEVICE
from oracle import reach
from steps import RUN, note

KIND = sys.argv[1]
FOLDER = Path(os.environ["DISK"] if KIND == "own-disks" else RUN, "checkpoints")


class Model(torch.nn.Linear):
    def forward(self, index):
        note("samples", files=list(map(str, index.tolist())))
        reach(f"step-{trainer.state.global_step + 1}")
        time.sleep(0.01)
        return {"loss": super().forward(index[:, None].float()).square().mean()}


class WithExtras(Trainer):
    def _save_checkpoint(self, *args):
        super()._save_checkpoint(*args)
        if self.args.should_save:
            Path(self.args.output_dir, f"checkpoint-{self.state.global_step}", "extra").write_text("extra")


class Saves(TrainerCallback):
    def on_save(self, args, state, control, **_):
        if args.should_save:
            files = [str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*")]
            note(f"saved-{state.global_step}", files=files)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    settings = {"use_cpu": DEVICE == "cpu", "ddp_backend": BACKEND, "disable_tqdm": True, "num_train_epochs": 1}
    settings |= {"save_steps": 2, "save_total_limit": 1, "save_on_each_node": KIND == "own-disks"}
    arguments = TrainingArguments(FOLDER, per_device_train_batch_size=2, **settings)
    trainer = WithExtras(Model(1, 1), arguments, train_dataset=[{"index": i} for i in range(60)], callbacks=[Saves()])
    trainer.train(get_last_checkpoint(FOLDER))
    note("returned")

"""Saves only on a notice: saves.py lightning|pytorch_lightning|trainer|loop. Files in RUN ask for variants."""

import os
import signal
import sys
import threading
import time
from functools import partial
from importlib import import_module

import torch
import torch.distributed as dist

import flyte_elastic
from devices import BACKEND, DEVICE
from steps import RUN, asked, note, save_and_exit


def on_step(step):
    """Return whether to stop."""
    if dist.get_rank() == 0:
        note("steps", step=step)
    time.sleep(0.05)
    released = torch.tensor([float((RUN / "released").exists())], device=DEVICE)
    dist.all_reduce(released)
    return bool(released.item())


def saved_step():
    return int((RUN / "step").read_text()) if (RUN / "step").exists() else 0


def save_later(step):
    future = torch.futures.Future()
    threading.Timer(0.2, lambda: future.set_result((RUN / "step").write_text(str(step)))).start()
    return future


def loop():
    def save(step):
        if asked("slow-save"):
            note("saving")
            while not (RUN / "save-goes-on").exists():
                time.sleep(0.01)
        if asked("disk-full"):
            raise OSError("no space left")
        if asked("crash") and dist.get_rank() == 0:
            time.sleep(0.5)
            os.kill(os.getpid(), signal.SIGKILL)
        return save_later(step) if dist.get_rank() == 0 else None

    dist.init_process_group(BACKEND)
    step = saved_step()
    while not on_step(step := step + 1):
        flyte_elastic.step(partial(save, step))


def lightning(package):
    pl = import_module(package)

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch, index):
            self.ends_step = index % 2 == 1
            return self.layer(batch).sum()

        def on_train_batch_end(self, *_):
            self.trainer.should_stop = self.ends_step and on_step(self.global_step)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    keeps = not asked("no-checkpoints")
    saver = [pl.callbacks.ModelCheckpoint(RUN / "saves", every_n_train_steps=10**6, save_last=True)] if keeps else []
    nodes, devices = int(os.environ["GROUP_WORLD_SIZE"]), int(os.environ["LOCAL_WORLD_SIZE"])
    trainer = pl.Trainer(
        accelerator=DEVICE,
        strategy=pl.strategies.DDPStrategy(process_group_backend=BACKEND),
        num_nodes=nodes,
        devices=devices,
        max_epochs=-1,
        accumulate_grad_batches=2,
        callbacks=saver,
        enable_checkpointing=keeps,
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(40, 1)), ckpt_path="last" if keeps else None)


def trainer():
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, x):
            return {"loss": super().forward(x).sum()}

    class Steps(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            step = first + state.global_step
            control.should_training_stop = on_step(step)
            if asked("own-save"):
                flyte_elastic.step(partial(save_later, step))

    first = saved_step()
    strategy = "no" if asked("no-checkpoints") or asked("own-save") else "steps"
    arguments = TrainingArguments(
        RUN / "saves",
        max_steps=10**6,
        save_steps=10**6,
        save_strategy=strategy,
        optim="sgd",
        use_cpu=DEVICE == "cpu",
        ddp_backend=BACKEND,
        disable_tqdm=True,
    )
    resumes = any(RUN.glob("saves/checkpoint-*"))
    Trainer(Model(1, 1), arguments, train_dataset=[{"x": torch.ones(1)}] * 100, callbacks=[Steps()]).train(resumes)


if __name__ == "__main__":
    if asked("handler"):
        signal.signal(signal.SIGTERM, save_and_exit)
    forms = {
        "lightning": partial(lightning, "lightning.pytorch"),
        "pytorch_lightning": partial(lightning, "pytorch_lightning"),
    }
    {**forms, "trainer": trainer, "loop": loop}[sys.argv[1]]()
    note("returned")

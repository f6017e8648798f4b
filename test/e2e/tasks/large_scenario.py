"""An ordinary Lightning task with AdamW, whose checkpoints go to a store of 100 MB/s. E2E_WIDTH=10000 makes 1.2 GB."""

import io
import os
import time
from contextlib import contextmanager
from datetime import timedelta

import flytekit
import lightning
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from torch.utils.data import DataLoader, TensorDataset

import saving
from scenario import RUN, note, record_step
from scenario_tasks import elastic

WIDTH = int(os.environ["E2E_WIDTH"])
STORE_RATE = 100e6


def measure(name, began):
    if os.environ["RANK"] == "0":
        note("measures", mark=name, seconds=time.monotonic() - began)


@contextmanager
def measured(name):
    began = time.monotonic()
    yield
    measure(name, began)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        linear = torch.nn.Linear
        self.layers = torch.nn.Sequential(linear(8, WIDTH), torch.nn.ReLU(), linear(WIDTH, WIDTH), linear(WIDTH, 1))

    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.layers(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-5)


class SlowStore(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint, path, *args, **kwargs):
        with measured("checkpoint"):
            super().save_checkpoint(checkpoint, path, *args, **kwargs)
            time.sleep(os.path.getsize(path) / STORE_RATE)

    def load_checkpoint(self, path, *args, **kwargs):
        time.sleep(os.path.getsize(path) / STORE_RATE)
        return super().load_checkpoint(path, *args, **kwargs)


class Steps(lightning.Callback):
    """Its checkpoint at the second step stands for those that a longer run would have by then."""

    def __init__(self):
        self.began = time.monotonic()

    def on_train_start(self, *_):
        measure("set-up", self.began)

    def on_train_batch_end(self, trainer, *_):
        record_step(trainer.global_step, 0)
        if trainer.global_step == 2:
            trainer.save_checkpoint(os.path.join(saving.FOLDER, "last.ckpt"))
        trainer.should_stop = trainer.strategy.reduce_boolean_decision((RUN / "released").exists())
        if trainer.should_stop:  # its last checkpoint would only make the benchmark longer
            trainer.save_checkpoint = lambda *_, **__: None


def time_snapshots():
    """Of the runtime's own work, that for one snapshot, and all that holds a rank up at the end of a step."""
    if os.environ.get("E2E_SNAPSHOTS"):
        from _flyte_elastic.snapshot.snapshots import Snapshots

        Snapshots.take = measured("snapshot")(Snapshots.take)
        Snapshots.pass_boundary = measured("held up")(Snapshots.pass_boundary)


def time_the_alternatives(trainer):
    """Rank 0 does each twice, and so the second time with memory that it has had before."""
    import torch.distributed.checkpoint as dcp

    optimizer = trainer.optimizers[0]
    state = {"model": trainer.lightning_module.state_dict(), "optimizer": optimizer.state_dict()}
    moments = [each for one in optimizer.state.values() for each in one.values()]
    tensors = [*state["model"].values(), *moments]
    copies = [each.clone() for each in tensors]
    for turn in range(2):
        dist.barrier()
        with measured("transfer"):
            for each in copies:
                dist.broadcast(each, 0)
        if dist.get_rank() == 0:
            with measured("copy"):
                torch._foreach_copy_(copies, tensors)
            with measured("torch.save"):
                torch.save(state, io.BytesIO())
        dist.barrier()
        with measured("async_save"):
            written = dcp.async_save(state, checkpoint_id=RUN / f"async-{turn}")
        written.result()


@flytekit.task(task_config=elastic)
def fit() -> float:
    steps = Steps()
    time_snapshots()
    lightning.seed_everything(1)
    inputs = torch.randn(64000, 8)
    trainer = lightning.Trainer(
        strategy="ddp",
        num_nodes=2,
        devices=1,
        max_epochs=1,
        callbacks=[
            steps,
            ModelCheckpoint(saving.FOLDER, train_time_interval=timedelta(minutes=5), save_top_k=0, save_last=True),
        ],
        plugins=[SlowStore()],
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Model(), DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), 4), ckpt_path="last")
    if os.environ.get("E2E_ALTERNATIVES"):
        time_the_alternatives(trainer)
    return 0.0

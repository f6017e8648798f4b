"""A Lightning task that knows nothing of a change of size: resized_lightning.py [VARIANT...].

norm      has batch statistics
workers   loads in another process
sharded   has ModelParallelStrategy
gathers   enters a collective of its own in every third batch
collects  gathers a list of its losses from all ranks after each epoch
unused    has a layer that only some micro-batches use, and an optimizer that would decay it
derives   takes num_nodes from the environment, and leaves the strategy to Lightning
limited   validates half of its batches, and once more after the fit
saves     resumes from its own checkpoints

These cannot follow:
stream    reads an iterable dataset
sampler   has a batch sampler of its own
manual    has manual optimization
counts    warms its loss up by a count of its batches
contrasts has a loss over the outputs of all ranks
lists     averages a list of its validation losses
reports   averages a list of its test losses, after the fit
scales    has a schedule that depends on the number of ranks
"""

import os

import lightning.pytorch as pl
import torch
import torchmetrics
from torch.utils.data import DataLoader, IterableDataset

from devices import BACKEND, DEVICE
from oracle import RUN, VARIANT, Samples
from resized import (
    ACCUMULATION,
    BATCH,
    EPOCHS,
    FIRST_RANKS,
    SAMPLES,
    VALIDATED,
    WORLD,
    conclude,
    happens,
    network,
    take_pass,
)

RANK, DEVICES = int(os.environ["RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers, self.error, self.batches = network(), torchmetrics.MeanAbsoluteError(), 0
        self.losses, self.validated = [], []
        self.val_error, self.val_labels = torchmetrics.MeanAbsoluteError(), torchmetrics.CatMetric()
        self.seldom = torch.nn.Linear(8, 1) if "unused" in VARIANT else None
        self.automatic_optimization = "manual" not in VARIANT

    def training_step(self, batch, index):
        take_pass(self.global_step + 1, batch["index"], self.trainer.optimizers[0])
        outputs = self.layers(batch["inputs"])
        if self.seldom and batch["index"][0] % 5 == 0:
            outputs = outputs + self.seldom(batch["inputs"])
        loss = torch.nn.functional.mse_loss(outputs, batch["labels"])
        self.error(outputs, batch["labels"])
        self.log("error", self.error, on_step=False, on_epoch=True)
        self.log("loss", loss, on_step=True, on_epoch=True, sync_dist=True, batch_size=len(outputs))
        if "gathers" in VARIANT and index % 3 == 2:
            self.all_gather(loss.detach())
        if "contrasts" in VARIANT:
            loss = loss + self.all_gather(outputs, sync_grads=True).var()
        if "collects" in VARIANT:
            self.losses.append(loss.detach())
        if "counts" in VARIANT:
            self.batches += 1
            loss = loss * min(self.batches / 10, 1)
        if not self.automatic_optimization:
            self.manual_backward(loss)
            self.optimizers().step()
            self.optimizers().zero_grad()
        return loss

    def on_before_optimizer_step(self, optimizer):
        """Adam and the clipping would both hide a gradient of another scale."""
        if "sharded" not in VARIANT:
            gradients = [each.grad for each in self.parameters() if each.grad is not None]
            happens("gradient", self.global_step + 1, torch.nn.utils.get_total_norm(gradients))

    def on_train_batch_end(self, outputs, batch, index):
        assert outputs["loss"].isfinite()
        assert len(batch["index"])
        happens(f"batch {index} ends", self.global_step)

    def validation_step(self, batch, index):
        outputs = self.layers(batch["inputs"])
        loss = torch.nn.functional.mse_loss(outputs, batch["labels"])
        self.val_error.update(outputs, batch["labels"])
        self.val_labels.update(batch["labels"])
        self.log("val_loss", loss, sync_dist=True)
        self.log_dict({"own_loss": loss, "val_error": self.val_error})
        if "lists" in VARIANT:
            self.validated.append(loss)

    def on_validation_epoch_end(self):
        happens("validated labels", self.global_step, self.val_labels.compute().sum())
        self.val_labels.reset()
        if self.validated:
            happens("listed loss", self.global_step, torch.stack(self.validated).mean())
            self.validated.clear()

    def on_validation_end(self):
        for name in "val_loss", "own_loss", "val_error":
            happens(name, self.global_step, self.trainer.callback_metrics[name])

    def test_step(self, batch, index):
        loss = torch.nn.functional.mse_loss(self.layers(batch["inputs"]), batch["labels"])
        self.log("test", loss, sync_dist=True)
        if "reports" in VARIANT:
            self.validated.append(loss)

    def on_test_epoch_end(self):
        if self.validated:
            happens("listed test loss", 0, torch.stack(self.validated).mean())

    def on_train_epoch_end(self):
        if self.losses:
            assert self.all_gather(torch.stack(self.losses)).isfinite().all()
            self.losses.clear()
        for name in "error", "loss_epoch":
            happens(name, self.global_step, self.trainer.callback_metrics[name])

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.001, eps=1e-5)
        steps = 5 * EPOCHS if "stream" in VARIANT else self.trainer.estimated_stepping_batches
        span = steps * (WORLD if "scales" in VARIANT else 1)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / span)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class Sharded(Model):
    def configure_model(self):
        from torch.distributed.fsdp import FSDPModule, fully_shard

        if isinstance(self.layers, FSDPModule):
            return
        fully_shard(self.layers[2], mesh=self.device_mesh["data_parallel"])
        fully_shard(self.layers, mesh=self.device_mesh["data_parallel"])


class Logger(pl.loggers.logger.DummyLogger):
    def log_metrics(self, metrics, step):
        happens(f"logs {sorted(metrics)}", step)


class Checkpoint(pl.callbacks.ModelCheckpoint):
    def _save_checkpoint(self, trainer, filepath):
        if trainer.lightning_module._current_fx_name:  # and not before a restart
            happens(f"saves {os.path.basename(filepath)}", trainer.global_step)
        super()._save_checkpoint(trainer, filepath)


class Stream(IterableDataset):
    def __iter__(self):
        return (Samples(5 * BATCH * WORLD)[index] for index in range(RANK, 5 * BATCH * WORLD, WORLD))


def loader():
    if "stream" in VARIANT:
        return DataLoader(Stream(), BATCH)
    if "sampler" in VARIANT:
        return DataLoader(Samples(SAMPLES), batch_sampler=[[RANK, 4 + i] for i in range(5)])
    return DataLoader(Samples(SAMPLES), BATCH, shuffle=True, num_workers=int("workers" in VARIANT))


def main():
    pl.seed_everything(1)
    strategy = pl.strategies.DDPStrategy(process_group_backend=BACKEND, find_unused_parameters="unused" in VARIANT)
    if "sharded" in VARIANT:
        strategy = pl.strategies.ModelParallelStrategy(FIRST_RANKS, 1, process_group_backend=BACKEND)
    trainer = pl.Trainer(
        accelerator=DEVICE,
        strategy="auto" if "derives" in VARIANT and DEVICE == "cpu" else strategy,
        num_nodes=(WORLD if "derives" in VARIANT else FIRST_RANKS) // DEVICES,
        devices=DEVICES,
        max_epochs=EPOCHS,
        accumulate_grad_batches=ACCUMULATION,
        gradient_clip_val=None if VARIANT & {"manual", "sharded"} else 1.0,
        use_distributed_sampler="sampler" not in VARIANT,
        callbacks=[Checkpoint(RUN / "checkpoints", every_n_train_steps=4, save_last="saves" in VARIANT)],
        logger=Logger(),
        log_every_n_steps=3,
        num_sanity_val_steps=0,
        limit_val_batches=0.5 if "limited" in VARIANT else None,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    model = Sharded() if "sharded" in VARIANT else Model()
    trainer.fit(model, loader(), DataLoader(Samples(VALIDATED), 2), ckpt_path="last" if "saves" in VARIANT else None)
    if "limited" in VARIANT:
        trainer.validate(model, trainer.val_dataloaders, verbose=False)
    happens("test", 0, trainer.test(model, DataLoader(Samples(VALIDATED), 2), verbose=False)[0]["test"])
    conclude(model)


if __name__ == "__main__":
    main()

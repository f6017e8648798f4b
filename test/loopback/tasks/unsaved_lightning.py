"""A Lightning task with no code to resume: unsaved_lightning.py [VARIANT...].

sharded   has ModelParallelStrategy
manual    has two optimizers of its own, of which one steps half as often
average   has a callback that averages the weights, and has no state_dict
unseeded  sets no seed
folds     fits three folds of one model in turn; with `skip`, only those that are not done
stages    goes on from the first stage's best checkpoint, which is on rank 0's own disk
nan       has its own checkpoints, and raises once, some steps after its weights have gone bad
"""

import copy
import os
import sys

import torch
import torchmetrics
from torch.utils.data import DataLoader, Subset

from devices import BACKEND, DEVICE
from oracle import RUN, VARIANT, Samples, record
from unsaved import EPOCHS, conclude, network, take_step, weights_of

if "pytorch_lightning" in sys.argv:
    import pytorch_lightning as pl
else:
    import lightning.pytorch as pl


VALIDATED_AT = []


class Model(pl.LightningModule):
    def __init__(self, name=""):
        super().__init__()
        self.name, self.layers = name, network(batch_norm="sharded" not in VARIANT)
        self.error, self.losses, self.validations = torchmetrics.MeanAbsoluteError(), [], 0

    def training_step(self, batch, index):
        step = self.current_epoch * self.trainer.num_training_batches + index + 1
        take_step(
            step, self.name, samples=batch["index"].tolist(), rate=self.trainer.optimizers[0].param_groups[0]["lr"]
        )
        outputs = self.layers(batch["inputs"])
        loss = torch.nn.functional.mse_loss(outputs, batch["labels"])
        self.error(outputs, batch["labels"])
        self.log("error", self.error, on_step=False, on_epoch=True)
        self.losses.append(loss.detach())
        return loss

    def validation_step(self, batch, index):
        loss = torch.nn.functional.mse_loss(self.layers(batch["inputs"]), batch["labels"])
        record("validation", fit=self.name, step=self.global_step, samples=batch["index"].tolist(), loss=loss.item())
        self.log("val_loss", loss + 100 * self.current_epoch, sync_dist=True)  # the first epoch is the best

    def on_validation_end(self):
        """The sanity check counts too."""
        self.validations += 1
        if self.trainer.sanity_checking:
            VALIDATED_AT.clear()
        VALIDATED_AT.append(self.global_step)
        record("validation ends", fit=self.name, count=self.validations, history=VALIDATED_AT)

    def on_train_epoch_end(self):
        error, mean = self.trainer.callback_metrics["error"].item(), torch.stack(self.losses).mean().item()
        record("epoch ends", fit=self.name, epoch=self.current_epoch, error=error, mean=mean)
        self.losses.clear()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.003)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.003, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class Sharded(Model):
    def configure_model(self):
        from torch.distributed.fsdp import fully_shard

        fully_shard(self.layers[2], mesh=self.device_mesh["data_parallel"])
        fully_shard(self.layers, mesh=self.device_mesh["data_parallel"])


class Manual(Model):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch, index):
        self.manual_backward(super().training_step(batch, index))
        for optimizer in self.optimizers()[: 1 + index % 2]:
            optimizer.step()
            optimizer.zero_grad()

    def configure_optimizers(self):
        return [torch.optim.AdamW(part.parameters(), lr=0.003) for part in (self.layers[:3], self.layers[3:])]


RATES = []


class Average(pl.Callback):
    """It has a copy of the layers from the start, makes a dict of tensors only later, and keeps a list in a global."""

    def __init__(self):
        self.count, self.sums = 0, None

    def on_fit_start(self, trainer, model):
        self.layers = copy.deepcopy(model.layers)

    def on_train_batch_end(self, trainer, model, *_):
        self.count += 1
        RATES.append(1 / (len(RATES) + 2))
        for average, weight in zip(self.layers.parameters(), model.layers.parameters()):
            average.data.lerp_(weight.data, RATES[-1])
        if self.count >= 2:
            sums = self.sums or {name: 0 for name, _ in model.named_parameters()}
            self.sums = {name: sums[name] + weight.detach() for name, weight in model.named_parameters()}

    def on_train_end(self, trainer, model):
        for (name, weight), average in zip(model.named_parameters(), self.layers.parameters()):
            weight.data.copy_(average.data + self.sums[name] / self.count)


class GoesBad(pl.Callback):
    def on_train_batch_end(self, trainer, model, *_):
        if (RUN / "goes-bad").exists() and trainer.global_step == 6:
            model.layers[0].bias.data.fill_(float("nan"))
        if trainer.global_step == 9 and model.layers[0].bias.isnan().any():
            (RUN / "goes-bad").unlink(missing_ok=True)
            raise FloatingPointError("the loss is NaN")


def fit(model, data=None, callbacks=(), resume=None, **settings):
    strategy = pl.strategies.DDPStrategy(process_group_backend=BACKEND)
    if "sharded" in VARIANT:
        strategy = pl.strategies.ModelParallelStrategy(2, 1, process_group_backend=BACKEND)
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    trainer = pl.Trainer(
        accelerator=DEVICE,
        strategy=strategy,
        num_nodes=int(os.environ["WORLD_SIZE"]) // devices,
        devices=devices,
        max_epochs=EPOCHS,
        callbacks=list(callbacks),
        enable_checkpointing=any(isinstance(each, pl.callbacks.ModelCheckpoint) for each in callbacks),
        deterministic=True,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **settings,
    )
    training = DataLoader(data or Samples(30, noisy=True), 3, shuffle=True)
    trainer.fit(model, training, DataLoader(Samples(4), 2), ckpt_path=resume)
    return weights_of(model)


def fit_folds():
    for fold in range(3):
        done = RUN / f"fold-{fold}"
        if "skip" in VARIANT and done.exists():
            continue
        weights = fit(Model(f"fold-{fold}-"), Subset(Samples(27), [i for i in range(27) if i % 3 != fold]))
        if os.environ["RANK"] == "0":
            done.write_text(weights)
        torch.distributed.barrier()
    return [(RUN / f"fold-{fold}").read_text() for fold in range(3)]


def fit_stages():
    best = pl.callbacks.ModelCheckpoint(os.path.join(os.environ["DISK"], "first"), monitor="val_loss")
    first, model = fit(Model("first-"), callbacks=[best]), Model("second-")
    if os.environ["RANK"] == "0":
        model.load_state_dict(torch.load(best.best_model_path)["state_dict"])
    return first, os.path.basename(best.best_model_path), fit(model)


def main():
    if "unseeded" not in VARIANT:
        pl.seed_everything(1 + int(os.environ["RANK"]))
    if "folds" in VARIANT:
        return fit_folds()
    if "stages" in VARIANT:
        return fit_stages()
    if "nan" in VARIANT:
        own = pl.callbacks.ModelCheckpoint(RUN / "checkpoints", save_last=True)
        return fit(Model(), callbacks=[GoesBad(), own], resume="last")
    model = Sharded() if "sharded" in VARIANT else Manual() if "manual" in VARIANT else Model()
    return fit(model, callbacks=[Average()] if "average" in VARIANT else [])


if __name__ == "__main__":
    conclude(weights=main())

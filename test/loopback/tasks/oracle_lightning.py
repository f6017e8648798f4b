"""A Lightning task as its tutorials have it: oracle_lightning.py [VARIANT...].

By default it goes by epochs, keeps the best checkpoint and the last, and lowers its rate by the epoch's training loss.

steps       stops at max_steps, validates in mid-epoch, saves every other step, and draws noise as it loads
persistent  keeps its workers, draws its samples by weight, and changes its model and data as epochs start
newest      has the default checkpoint, and resumes from the newest file
early       stops early
sampler     has a sampler of its own
opaque      keeps something on its model that is not plain data
callbacks   averages its weights, and has a schedule for its accumulation
probe       ends with a fit of rank 0's own
manual      optimizes by itself, with batch statistics
bucket      saves to a folder that cannot rename
"""

import collections
import enum
import os
import sys

import torch
import torchmetrics
from torch.utils.data import DataLoader, WeightedRandomSampler

from devices import BACKEND, DEVICE
from oracle import ACCUMULATION, BATCH, EPOCHS, RUN, VARIANT, Samples, conclude, digest, network, reach, record

if "pytorch_lightning" in sys.argv:
    import pytorch_lightning as pl
else:
    import lightning.pytorch as pl


class Names(str, enum.Enum):
    ERROR = "error"


class Slow:
    def __reduce__(self):
        reach("save")
        return collections.OrderedDict, ()


class Warming(torch.nn.Module):
    calls = 0

    def forward(self, outputs):
        self.calls += self.training
        return outputs * min(1, self.calls / 20)


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers, self.error, self.losses = network(), torchmetrics.MeanAbsoluteError(), []
        self.warming, self.journal = Warming(), None
        if "manual" in VARIANT:
            self.automatic_optimization = False
            self.layers.insert(1, torch.nn.BatchNorm1d(16))

    def on_train_epoch_start(self):
        record("epoch starts", epoch=self.current_epoch)
        if "opaque" in VARIANT:
            self.clock = iter(range(100))
        if "persistent" in VARIANT:
            self.layers[2].p /= 2
        if "steps" in VARIANT:
            self.trainer.train_dataloader.dataset.scale *= 0.9

    def training_step(self, batch, index):
        rate = self.optimizers().param_groups[0]["lr"]
        record("batch", step=self.global_step, index=index, samples=batch["index"].tolist(), rate=rate)
        reach(f"step-{self.global_step + 1}")
        if self.journal is None:
            self.journal = open(os.devnull, "w")  # noqa: SIM115
        print(index, file=self.journal)
        outputs = self.warming(self.layers(batch["inputs"]))
        loss = torch.nn.functional.mse_loss(outputs, batch["labels"])
        self.error(outputs, batch["labels"])
        self.log("loss", loss, on_step=True, on_epoch=True, sync_dist=True)
        self.log(Names.ERROR, self.error, on_step=False, on_epoch=True)
        self.losses.append(loss.detach())
        if "manual" in VARIANT:
            self.optimizers().zero_grad()
            self.manual_backward(loss)
            self.optimizers().step()
        return loss

    def validation_step(self, batch, index):
        loss = torch.nn.functional.mse_loss(self.layers(batch["inputs"]), batch["labels"])
        record("validation", step=self.global_step, samples=batch["index"].tolist(), loss=loss.item())
        if not self.trainer.sanity_checking:
            reach(f"validation-{self.current_epoch + 1}")
        # The middle epoch is the best.
        self.log("val_loss", loss + 100 * abs(self.current_epoch - 1), sync_dist=True)

    def on_train_epoch_end(self):
        metrics = {name: value.item() for name, value in sorted(self.trainer.callback_metrics.items())}
        record("epoch ends", epoch=self.current_epoch, mean=torch.stack(self.losses).mean().item(), **metrics)
        reach(f"epoch-{self.current_epoch + 1}")
        self.losses.clear()

    def on_save_checkpoint(self, checkpoint):
        checkpoint["slow"] = Slow() if (RUN / "hold@save").exists() else 0

    def configure_optimizers(self):
        optimizer, schedulers = torch.optim.AdamW(self.parameters(), lr=0.05), torch.optim.lr_scheduler
        if "steps" in VARIANT:
            schedule = {
                "scheduler": schedulers.OneCycleLR(
                    optimizer, 0.05, total_steps=self.trainer.estimated_stepping_batches
                ),
                "interval": "step",
            }
        else:
            plateau = schedulers.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.9)
            schedule = {"scheduler": plateau, "monitor": "loss_epoch"}
        return {"optimizer": optimizer, "lr_scheduler": schedule}


class Probe(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


class Backwards(torch.utils.data.Sampler):
    def __len__(self):
        return 18

    def __iter__(self):
        return reversed(range(18))


def loaders():
    workers = {"num_workers": 0 if "steps" in VARIANT else 1, "persistent_workers": "persistent" in VARIANT}
    order = {"shuffle": True}
    if "persistent" in VARIANT:
        order = {"sampler": WeightedRandomSampler(range(1, 19), 18)}
    if "manual" in VARIANT:
        order["drop_last"] = True
    if "sampler" in VARIANT:
        order = {"sampler": Backwards()}
    training = DataLoader(Samples(noisy="steps" in VARIANT), BATCH, **order, **workers)
    return training, DataLoader(Samples(8), BATCH, **workers)


def main():
    pl.seed_everything(1, workers=True)
    torch.manual_seed(int(os.environ["RANK"]))
    folder, checkpoint = RUN / "checkpoints", pl.callbacks.ModelCheckpoint
    callbacks, length = [checkpoint(folder, monitor="val_loss", save_last=True)], {"max_epochs": EPOCHS}
    resume = "last"
    if "steps" in VARIANT:
        latest = checkpoint(folder, every_n_train_steps=2, save_top_k=0, save_last=True)
        callbacks, length = [latest, checkpoint(folder, monitor="val_loss")], {"max_steps": 8, "val_check_interval": 2}
    if "newest" in VARIANT:
        callbacks, resume = [checkpoint(folder)], max(folder.glob("*.ckpt"), key=os.path.getmtime, default=None)
    best, accumulation = callbacks[-1], 1 if "manual" in VARIANT else ACCUMULATION
    if "callbacks" in VARIANT:
        scheduler = pl.callbacks.GradientAccumulationScheduler({0: ACCUMULATION, 2: 3})
        callbacks, accumulation = [*callbacks, scheduler, pl.callbacks.WeightAveraging()], 1
    if "early" in VARIANT:
        callbacks, length = [*callbacks, pl.callbacks.EarlyStopping("val_loss", patience=1)], {"max_epochs": 9}
    trainer = pl.Trainer(
        accelerator=DEVICE,
        strategy=pl.strategies.DDPStrategy(process_group_backend=BACKEND),
        num_nodes=2,
        devices=1,
        accumulate_grad_batches=accumulation,
        callbacks=callbacks,
        deterministic=True,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **length,
    )
    model = Model()
    trainer.fit(model, *loaders(), ckpt_path=resume)
    if "probe" in VARIANT and trainer.is_global_zero:
        alone = pl.Trainer(accelerator=DEVICE, devices=1, max_epochs=1, default_root_dir=os.environ["DISK"])
        alone.fit(Probe(), DataLoader(torch.ones(2, 1)))
    best_weights = digest(torch.load(best.best_model_path)["state_dict"])
    conclude(model, folder, best=os.path.basename(best.best_model_path), bestWeights=best_weights)


if __name__ == "__main__":
    main()

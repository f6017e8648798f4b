"""A Hugging Face Trainer task as its tutorials have it: oracle_trainer.py [VARIANT...].

By default it evaluates and saves after each epoch, keeps two checkpoints, and loads the best at the end.

steps       stops at max_steps, saves every third step, and draws noise as it loads
persistent  keeps its workers, and has a subclass that groups its samples by length and counts its losses
early       stops early, and lowers its rate by the evaluation's loss
stream      reads a shuffled stream with noise, which runs out and starts again; with `workers`, in a worker
even        has no short step
jit         has enable_jit_checkpoint
bucket      saves to a folder that cannot rename
"""

import collections
import os
import secrets
import time

import torch
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_pt_utils import LengthGroupedSampler
from transformers.trainer_utils import get_last_checkpoint

from devices import BACKEND, DEVICE
from oracle import ACCUMULATION, BATCH, EPOCHS, RUN, VARIANT, Samples, conclude, network, reach, record


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = network()
        self.register_state_dict_pre_hook(lambda *_: reach("save"))

    def forward(self, index, inputs, labels):
        loss, state = torch.nn.functional.mse_loss(self.layers(inputs), labels), trainer.state
        if self.training:
            rate = trainer.optimizer.param_groups[0]["lr"]
            record("batch", step=state.global_step, samples=index.tolist(), rate=rate)
            reach(f"step-{state.global_step + 1}")
            return {"loss": loss}
        record("validation", step=state.global_step, samples=index.tolist(), loss=loss.item())
        reach(f"validation-{round(state.epoch)}")
        return {"loss": loss + 100 * (state.epoch > 2 or state.epoch <= 1)}  # the middle epoch is the best


class Meter:
    __slots__ = ("total",)

    def __init__(self):
        self.total = 0


STEPS_SO_FAR, METERS = [], collections.defaultdict(Meter)
TOKEN, EXPIRES = None, 0


def token():
    global TOKEN, EXPIRES
    if time.time() > EXPIRES:
        TOKEN, EXPIRES = secrets.token_hex(), time.time() + 3600
    return TOKEN


class Hooks(TrainerCallback):
    def __init__(self):
        self.steps = []

    def on_epoch_begin(self, args, state, control, **_):
        self.steps = []

    def on_step_end(self, args, state, control, **_):
        self.steps.append(state.global_step)
        STEPS_SO_FAR.append(state.global_step)
        METERS[state.global_step % 2].total += len(token())

    def on_epoch_end(self, args, state, control, **_):
        record(
            "epoch ends",
            epoch=state.epoch,
            steps=self.steps,
            so_far=STEPS_SO_FAR,
            totals=[each.total for each in METERS.values()],
        )
        reach(f"epoch-{round(state.epoch)}")

    def on_log(self, args, state, control, logs, **_):
        if "loss" in logs:
            record("log", step=state.global_step, loss=logs["loss"])


class Grouping(Trainer):
    losses = 0

    def compute_loss(self, *args, **kwargs):
        self.losses += 1
        record("loss", count=self.losses)
        return super().compute_loss(*args, **kwargs)

    def _get_train_sampler(self, *_):
        return LengthGroupedSampler(BATCH, lengths=[1 + index % 3 for index in range(18)])


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        samples = Samples(24, noisy=True)
        return (samples[index] for index in torch.randperm(24).tolist())


def settings():
    chosen = {"num_train_epochs": EPOCHS, "save_strategy": "epoch", "dataloader_num_workers": 1}
    if "steps" in VARIANT:
        return {"max_steps": 8, "save_steps": 3, "eval_on_start": True}
    if "stream" in VARIANT:
        return {"max_steps": 8, "save_steps": 5, "dataloader_num_workers": int("workers" in VARIANT)}
    if "jit" in VARIANT:
        chosen["enable_jit_checkpoint"] = True
    if "early" in VARIANT:
        plateau = {"lr_scheduler_type": "reduce_lr_on_plateau", "lr_scheduler_kwargs": {"patience": 0}}
        chosen |= {"num_train_epochs": 9, **plateau}
    return {**chosen, "load_best_model_at_end": True, "dataloader_persistent_workers": "persistent" in VARIANT}


if __name__ == "__main__":
    set_seed(1)
    folder = RUN / "checkpoints"
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        gradient_accumulation_steps=ACCUMULATION,
        learning_rate=0.05,
        eval_strategy="epoch",
        logging_steps=2,
        save_total_limit=2,
        use_cpu=DEVICE == "cpu",
        ddp_backend=BACKEND,
        report_to="none",
        disable_tqdm=True,
        **settings(),
    )
    callbacks = [Hooks(), EarlyStoppingCallback(2)] if "early" in VARIANT else [Hooks()]
    data = {"train_dataset": Samples(noisy="steps" in VARIANT), "eval_dataset": Samples(8)}
    if "stream" in VARIANT:
        data["train_dataset"] = Stream()
    if "even" in VARIANT:
        data["train_dataset"] = Samples(24)
    trainer = (Grouping if "persistent" in VARIANT else Trainer)(Model(), arguments, callbacks=callbacks, **data)
    folder.mkdir(exist_ok=True)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(folder))
    conclude(trainer.model, folder, best=os.path.basename(trainer.state.best_model_checkpoint or ""))

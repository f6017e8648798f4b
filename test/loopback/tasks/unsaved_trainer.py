"""A Hugging Face Trainer task with no code to resume: unsaved_trainer.py [VARIANT...].

subclass  has a subclass that weights its loss by a running mean, and a callback that averages the weights
best      loads its best model at the end, from the own disk of its one pod
folds     trains three folds of one model in turn, and skips those that are done
"""

import os

import torch
from torch.utils.data import Subset
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed

from devices import BACKEND, DEVICE
from oracle import RUN, VARIANT, Samples, record
from unsaved import EPOCHS, conclude, network, take_step, weights_of


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = network()

    def forward(self, index, inputs, labels):
        return {"loss": torch.nn.functional.mse_loss(self.layers(inputs), labels)}


class Recording(Trainer):
    def __init__(self, name, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.name, self.mean_loss = name, 1.0

    def compute_loss(self, model, inputs, return_outputs=False, **_):
        step, samples = self.state.global_step, inputs["index"].tolist()
        if model.training:
            take_step(step + 1, self.name, samples=samples, rate=self.optimizer.param_groups[0]["lr"])
        outputs = model(**inputs)
        loss = outputs["loss"]
        if not model.training:
            record("validation", fit=self.name, step=step, samples=samples, loss=loss.item())
            loss = loss + 100 * self.state.epoch  # the first epoch is the best
        elif "subclass" in VARIANT:
            self.mean_loss = 0.9 * self.mean_loss + 0.1 * loss.item()
            loss = loss / self.mean_loss
        return (loss, outputs) if return_outputs else loss


class Average(TrainerCallback):
    def on_train_begin(self, args, state, control, model, **_):
        self.weights = [each.detach().clone() for each in model.parameters()]

    def on_step_end(self, args, state, control, model, **_):
        for average, weight in zip(self.weights, model.parameters()):
            average.lerp_(weight.data, 0.1)

    def on_train_end(self, args, state, control, model, **_):
        for average, weight in zip(self.weights, model.parameters()):
            weight.data.copy_(average)


def train(data, name=""):
    saves = {"save_strategy": "epoch", "load_best_model_at_end": True} if "best" in VARIANT else {"save_strategy": "no"}
    arguments = TrainingArguments(
        os.path.join(os.environ["DISK"], "output"),
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=3,
        learning_rate=0.003,
        eval_strategy="epoch",
        use_cpu=DEVICE == "cpu",
        ddp_backend=BACKEND,
        report_to="none",
        disable_tqdm=True,
        **saves,
    )
    callbacks = [Average()] if "subclass" in VARIANT else []
    trainer = Recording(name, Model(), arguments, train_dataset=data, eval_dataset=Samples(4), callbacks=callbacks)
    loss = trainer.train().training_loss
    return f"{weights_of(trainer.model)} {loss}"


def train_folds():
    for fold in range(3):
        if not (done := RUN / f"fold-{fold}").exists():
            weights = train(Subset(Samples(27), [i for i in range(27) if i % 3 != fold]), f"fold-{fold}-")
            if os.environ["RANK"] == "0":
                done.write_text(weights)
            torch.distributed.barrier()
    return [(RUN / f"fold-{fold}").read_text() for fold in range(3)]


if __name__ == "__main__":
    set_seed(1)
    conclude(weights=train_folds() if "folds" in VARIANT else train(Samples(30, noisy=True)))

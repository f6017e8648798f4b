"""Gives a resumed Trainer what its checkpoint lacks, and does what was yet to follow the save."""

from __future__ import annotations

import contextlib
import inspect
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from ...patching import all_wrapped
from ...sizes.inheritance import Inheritance
from ...state import randomness
from ...state.record import Record, why_lost
from .checkpoints import Checkpoint

if TYPE_CHECKING:
    from .training import Training

# The moments of a checkpoint. After an epoch's last step, its hooks and its evaluation are still to come.
BETWEEN_STEPS, LAST_STEP, BETWEEN_EPOCHS = "between steps", "last step", "between epochs"
RUNNING_LOSS = ("_tr_loss", "_total_loss_scalar", "_globalstep_last_logged")


def has_length(loader: Any) -> bool:
    try:
        return len(loader) > 0
    except TypeError:
        return False


class Resume:
    def __init__(self, training: Training, checkpoint: Checkpoint) -> None:
        self.training, self.trainer, self.args, self.checkpoint = training, training.trainer, training.args, checkpoint
        self.inheritance = training.keeping.saved.inheritance if training.keeping.saved else self.inherit()
        self.record = self.inheritance.record if self.inheritance else None
        self.is_in_mid_epoch = False
        self.is_restart = bool(training.keeping.saved or (self.record and self.record.is_from_before_a_restart()))

    def inherit(self) -> Inheritance | None:
        def read(number: int) -> Record | None:
            with contextlib.suppress(OSError):
                return Record.decode(self.checkpoint.record(number, before).read_bytes())
            return None

        number, ranks = self.args.process_index, self.args.world_size
        before = self.checkpoint.ranks() or ranks
        found = Inheritance.of(number, ranks, before, read)
        return found if found and found.is_usable(ranks, self.training.keeping.sizer) else None

    def leading(self) -> contextlib.AbstractContextManager[None]:
        return all_wrapped(
            (self.trainer.callback_handler, "on_train_begin", self.begin),
            (self.trainer.callback_handler, "on_epoch_begin", self.begin_epoch),
            (self.trainer, "_init_training_state", self.find_place),
            (self.trainer, "_run_epoch", self.run_epoch),
            (self.trainer, "_load_rng_state", self.load_random_state),
            (self.trainer, "_evaluate", self.evaluate),
        )

    def find_place(
        self, plain: Callable[..., tuple[int, int]], max_steps: int, per_epoch: int, *args: Any
    ) -> tuple[int, int]:
        """Return the epoch, and the batches to skip in it. The Trainer assumes that a stream has never run out."""
        place, record = plain(max_steps, per_epoch, *args), self.record
        if record is None or not record.extras["is_stream"] or self.args.ignore_data_skip:
            return place
        epoch, share = divmod(self.trainer.state.epoch, 1)
        if record.moment == BETWEEN_EPOCHS and not record.extras["should_stop"]:
            return int(epoch) + 1, 0
        return int(epoch), round(share * record.extras["max_steps"] * self.args.gradient_accumulation_steps)

    def begin(self, plain: Callable[..., Any], *args: Any) -> Any:
        trainer, training = self.trainer, self.training
        if not self.inheritance or not training.keeping.sizer:
            self.check_size()
        trainer.control = plain(*args)
        if self.record is None:
            if self.checkpoint.records():
                training.rank.explain("its checkpoint lacks a rank's part, or is from another number of ranks")
            return trainer.control
        record = self.record
        is_same_run = self.is_restart and record.extras["max_steps"] == trainer.state.max_steps
        self.restore_loss()
        lost = record.lost + training.attributes.restore(record.due(record.changes(), self.is_restart))
        training.keeping.restore_model(comes_again=record.moment == BETWEEN_STEPS)
        training.loaders.restore(record.loaders, trainer.state.global_step)
        randomness.restore(record.random, self.args.device)
        if lost:
            training.rank.explain(why_lost(lost))
        if is_same_run:
            trainer.control.should_training_stop = record.extras["should_stop"]
        if record.moment == LAST_STEP and (is_same_run or not record.extras["should_stop"]):
            self.finish_epoch()
        self.is_in_mid_epoch = record.moment == BETWEEN_STEPS
        return trainer.control

    def restore_loss(self) -> None:
        """The Trainer logs the mean of the ranks' running losses."""
        assert self.inheritance
        found, ranks = self.inheritance, self.args.world_size
        vars(self.trainer).update(found.record.extras["loss"])
        if found.before != ranks:
            total = sum((each.extras["loss"]["_tr_loss"] for each in found.summed), 0 * self.trainer._tr_loss)
            self.trainer._tr_loss = total * ranks / found.before

    def check_size(self) -> None:
        """The Trainer finds its epoch by its count of steps, and more ranks take fewer steps for one."""
        state, ranks = self.trainer.state, len(list(self.checkpoint.path.glob("rng_state*.pth")))
        if self.args.max_steps > 0 or not 0 < ranks < self.args.world_size:
            return
        steps = math.ceil(len(self.trainer.callback_handler.train_dataloader) / self.args.gradient_accumulation_steps)
        if (state.global_step - 1) / steps >= (epoch := state.epoch or 0):
            raise RuntimeError(
                f"{self.checkpoint.path} is from {ranks} ranks, at epoch {epoch:.2f}. With {self.args.world_size} the "
                f"Trainer would go on from epoch {state.global_step / steps:.2f}, and leave out the data in between. "
                "Give the task a fixed number of nodes, as many as it had, or set max_steps"
            )

    def finish_epoch(self) -> None:
        trainer = self.trainer
        trainer.control = trainer.callback_handler.on_epoch_end(self.args, trainer.state, trainer.control)
        turn = trainer._maybe_log_save_evaluate
        known = {
            "tr_loss": getattr(trainer, "_tr_loss", torch.zeros((), device=self.args.device)),
            "grad_norm": None,
            "model": trainer.model_wrapped,
            "trial": self.training.trial,
            "epoch": math.ceil(trainer.state.epoch) - 1,
            "ignore_keys_for_eval": self.training.ignored_keys,
            "start_time": time.time(),
        }
        names = inspect.signature(self.training.module.Trainer._maybe_log_save_evaluate).parameters
        turn(*(known[name] for name in names if name in known))

    def begin_epoch(self, plain: Callable[..., Any], *args: Any) -> Any:
        """In mid-epoch the hooks run again, for what they set up. What they reset is then put back."""
        trainer, record = self.trainer, self.record
        if record and trainer.control.should_training_stop:
            return trainer.control
        control = plain(*args)
        if record and self.is_in_mid_epoch:
            self.is_in_mid_epoch = False
            self.training.attributes.restore(record.due(record.changes(), self.is_restart))
            self.training.keeping.restore_belongings_again()
            randomness.restore(record.random, self.args.device)
            for order in self.training.loaders.orders if not self.args.ignore_data_skip else ():
                order.go_on(0, record.random)
            # The loader that skips does not pass its epoch on to the sampler.
            if hasattr(loader := trainer.callback_handler.train_dataloader, "set_epoch"):
                loader.set_epoch(int(trainer.state.epoch))
        return control

    def run_epoch(self, plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """A run that had stopped would take one more step."""
        if not (self.record and self.trainer.control.should_training_stop):
            plain(*args, **kwargs)

    def load_random_state(self, plain: Callable[..., None], *args: Any) -> None:
        """The Trainer does it after it has loaded the step's batches, which may have drawn from it."""
        orders = self.training.loaders.orders
        if self.record is None:
            if self.checkpoint.is_whole() or not self.checkpoint.records():  # or the rank's file may be cut short
                plain(*args)
        elif self.record.moment == BETWEEN_STEPS and not any(order.has_caught_up for order in orders):
            randomness.restore(self.record.random, self.args.device)
            for order in orders:
                order.pending = None  # where rank 0 loads for all, the others fetch nothing

    def evaluate(self, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """eval_on_start is for the start of the run."""
        is_repeat = kwargs.get("skip_scheduler") and self.is_restart
        return None if is_repeat else plain(*args, **kwargs)

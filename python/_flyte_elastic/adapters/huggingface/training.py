"""Follows one call of train(): marks its boundaries, and adds to its checkpoints what an exact resume needs."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

from ... import rank, run_name
from ...patching import all_wrapped, replaced, wrapped
from ...snapshot.parcel import State
from ...state import loaders, randomness
from ...state.attributes import Attributes, Changes
from ...state.layers import layers_of
from ...state.owners import by_class, is_the_tasks, set_by
from ...state.record import Record, begin_fit, from_all_ranks, recorded, refuse_if_lost
from . import NAME, checkpoints, resizing
from .checkpoints import Checkpoint
from .keeping import UNTESTED, Keeping, untested_in
from .resume import BETWEEN_EPOCHS, BETWEEN_STEPS, LAST_STEP, RUNNING_LOSS, Resume, has_length


class Training:
    def __init__(self, module: ModuleType, trainer: Any, current: rank.Rank, options: dict[str, Any]) -> None:
        begin_fit()
        self.module, self.trainer, self.args, self.rank = module, trainer, trainer.args, current
        self.trial, self.ignored_keys = options.get("trial"), options.get("ignore_keys_for_eval")
        self.loaders, self.attributes = loaders.Loaders(), Attributes.of_nothing()
        saves_all = not getattr(self.args, "save_only_model", False)
        self.is_able = saves_all and self.args.save_strategy in ("steps", "epoch")
        self.has_place, self.last_step = False, 0
        # The moment of the Trainer's turn to log, evaluate and save, while that lasts.
        self.moment: str | None = None
        # The step and the moment of the latest checkpoint.
        self.saved: tuple[int, str | None] = (0, None)
        self.resizing = resizing.begin(trainer, self.loaders, current)
        self.keeping = Keeping(module, trainer, current, self.resizing.sizer if self.resizing else None)

    @contextlib.contextmanager
    def following(self, resumed: Any) -> Iterator[Any]:
        """Yield what the Trainer is to resume from."""
        trainer, module, progress = self.trainer, self.module, self.rank.progress
        hooks = all_wrapped(
            (trainer.callback_handler, "on_train_begin", self.begin),
            (trainer, "_maybe_log_save_evaluate", self.take_turn),
            (trainer, "_save_checkpoint", self.save_checkpoint),
            (trainer, "_load_optimizer_and_scheduler", load_on_any_cpu),
            (trainer, "_load_optimizer_and_scheduler", progress.while_restoring),
            (trainer, "_load_from_checkpoint", progress.while_restoring),
            (trainer.callback_handler, "on_step_begin", self.begin_step),
            (module, "skip_first_batches", self.skip_batches),
            (module, "rotate_checkpoints", self.rotate),
            (trainer, "_rotate_checkpoints", self.rotate),
        )
        untested = untested_in(trainer, self.trial)
        resized = self.resizing.following(untested) if self.resizing else contextlib.nullcontext()
        try:
            with (
                hooks,
                progress.numbered(lambda: int(trainer.state.global_step) + 1),
                self.loaders.watching(),
                resized,
                self.keeping.following(resumed, untested) as resumed,
            ):
                resumes = resumed and not isinstance(resumed, bool)
                with Resume(self, Checkpoint(resumed)).leading() if resumes else contextlib.nullcontext():
                    yield resumed
        finally:
            self.rank.stopper.wants_sigterm = False
            self.rank.offer(NAME, able=False)

    def folder(self) -> str:
        return str(self.trainer._get_output_dir(trial=self.trial))

    def begin(self, plain: Callable[..., Any], *args: Any) -> Any:
        if self.resizing:
            self.resizing.start()
        control, handler, step = plain(*args), self.trainer.callback_handler, self.trainer.state.global_step
        if len(steps := sorted(set(from_all_ranks(step, self.args.world_size)))) > 1:
            raise RuntimeError(f"the ranks resume from different steps, {steps}: they must see the same checkpoints")
        self.follow_loader(handler.train_dataloader)
        self.rank.stopper.wants_sigterm = getattr(self.args, "enable_jit_checkpoint", False)
        base = self.module.TrainerCallback
        callbacks = [each for each in handler.callbacks if is_the_tasks(each, base) or hasattr(each, "from_state")]
        self.attributes, self.last_step, self.saved = self.watch(callbacks), step, (step, None)
        if self.args.should_save:
            checkpoints.clear_unfinished(self.folder(), step)
        self.rank.offer(NAME, self.is_able)
        self.keeping.start(callbacks, loaders.base_of(handler.train_dataloader), self.finds_its_place())
        return control

    def watch(self, callbacks: list[Any]) -> Attributes:
        """The task's objects whose attributes no checkpoint has. Some strategies keep their own on its layers."""
        trainer, model = self.trainer, self.trainer.model
        owners = by_class([trainer, model, *callbacks])
        layers = {} if any(getattr(trainer, flag, False) for flag in UNTESTED) else layers_of(model)
        others = [*model.modules(), trainer.data_collator, trainer.state, trainer.args, trainer.lr_scheduler]
        others += [trainer.optimizer, self.keeping.optimizer()]
        ignored = {type(each).__name__: set_by("transformers", type(each)) for each in (trainer, model)}
        users = [trainer.data_collator]
        return Attributes.if_possible(
            self.rank, models=[model], owners=owners, others=others, ignored=ignored, layers=layers, users=users
        )

    def begin_step(self, plain: Callable[..., Any], *args: Any) -> Any:
        self.rank.progress.begin_step()
        return plain(*args)

    def follow_loader(self, prepared: Any) -> None:
        loader, args = loaders.base_of(prepared), self.args
        self.loaders.orders = [loaders.Order(loader, reads_ahead(prepared, args))] if loaders.is_plain(loader) else []
        self.has_place = loaders.can_skip(loader, ("accelerate", "transformers")) and not args.ignore_data_skip
        if self.has_place and self.is_version_4() and len(loader) % args.gradient_accumulation_steps:
            self.has_place = False
            self.rank.explain(f"this version of {NAME} loses its place where an epoch ends within an accumulation")

    def finds_its_place(self) -> bool:
        """The Trainer also finds it in a stream, by reading that again."""
        is_stream = any(loaders.is_stream(order.loader) for order in self.loaders.orders)
        return self.has_place or (is_stream and not self.args.ignore_data_skip)

    def is_version_4(self) -> bool:
        return not hasattr(self.trainer, "_run_epoch")

    def skip_batches(self, plain: Callable[..., Any], loader: Any, count: int) -> Any:
        """The Trainer skips by index itself, with a loader that it makes for the rest of the epoch."""
        if self.loaders.dealt:
            self.loaders.orders[0].skip(self.loaders.loaded_before(count))
            return loader
        rest = plain(loader, count)
        if hasattr(loader, "iteration"):
            rest.iteration = loader.iteration  # or with transformers 4 it would have the first epoch's order
        if order := self.loaders.order_of(loaders.base_of(loader)):
            order.stand_in = loaders.base_of(rest)
        return rest

    def take_turn(self, plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """The Trainer has its turn after each step, and once more after an epoch's hooks."""
        state, control = self.trainer.state, self.trainer.control
        ends_epoch = float(state.epoch or 0).is_integer() or control.should_training_stop
        moment: str | None = None
        if state.global_step != self.last_step:
            moment = LAST_STEP if ends_epoch or control.should_epoch_stop else BETWEEN_STEPS
        elif ends_epoch or not has_length(self.trainer.callback_handler.train_dataloader):
            moment = BETWEEN_EPOCHS
        if self.resizing and state.global_step != self.last_step:
            self.resizing.sizer.note_progress(state.global_step, state.max_steps)
        self.last_step = state.global_step
        self.attributes.end_step()
        with replaced(self, "moment", moment):
            plain(*args, **kwargs)
            self.pass_boundary()

    def pass_boundary(self) -> None:
        state, stops = self.trainer.state, self.trainer.control.should_training_stop
        save = self.save_interim if self.is_able and self.is_boundary() else None
        if snapshots := self.keeping.snapshots:
            is_exact = self.moment == BETWEEN_EPOCHS or (self.moment == BETWEEN_STEPS and self.finds_its_place())
            capture = self.snapshot if is_exact else None
            snapshots.pass_boundary(capture, save, is_last=stops or state.global_step >= state.max_steps)
        elif save:
            self.rank.pass_boundary(save)

    def snapshot(self) -> State:
        assert self.moment
        return self.keeping.capture(self.record(self.moment, Changes()))

    def is_boundary(self) -> bool:
        """For the task's own save. A step has only one folder, which is never written twice."""
        step, moment = self.saved
        if self.trainer.control.should_training_stop and self.is_version_4():
            return False  # that version would train on after a resume
        if step == self.trainer.state.global_step:
            return moment is not None and moment == self.moment
        if self.moment == BETWEEN_STEPS:
            return self.has_place or self.args.save_strategy == "steps"
        return self.moment == BETWEEN_EPOCHS

    def save_interim(self) -> None:
        trainer, args = self.trainer, self.args
        if self.saved[0] == trainer.state.global_step:
            return
        if self.moment == BETWEEN_STEPS and args.save_strategy != "steps":
            refuse_if_lost(self.attributes.capture().lost, args.world_size, self.rank)
        with replaced(args, "push_to_hub", False), wrapped(torch.distributed, "barrier", skip_wait_for_best):
            trainer._save_checkpoint(trainer.model_wrapped, self.trial)
        if args.should_save and self.checkpoint().path.is_dir():
            (self.checkpoint().path / checkpoints.INTERIM).write_text(run_name())
        trainer.callback_handler.on_save(args, trainer.state, trainer.control)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(os.path.join(self.folder(), f"checkpoint-{self.trainer.state.global_step}"))

    def save_checkpoint(self, plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """It adds no collective, since a task may have one rank save alone."""
        checkpoint, number = self.checkpoint(), self.args.process_index
        with self.rank.activity.saving(), checkpoint.marked(number):
            plain(*args, **kwargs)
            self.saved = self.trainer.state.global_step, self.moment
            if self.moment and self.is_able and checkpoint.path.is_dir():
                record = recorded(functools.partial(self.capture, self.moment), self.rank)
                checkpoint.record(number, self.args.world_size).write_bytes(record)

    def rotate(self, plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """Once there is a newer, a checkpoint that was only for a restart goes, and takes no other's place."""
        best = self.trainer.state.best_model_checkpoint
        for each in checkpoints.newest_first(self.folder()):
            is_older = (each.step or 0) < self.trainer.state.global_step
            if is_older and each.is_interim(run_name()) and not (best and Checkpoint(best).step == each.step):
                each.remove()
        plain(*args, **kwargs)

    def capture(self, moment: str) -> Record:
        return self.record(moment, self.attributes.capture())

    def record(self, moment: str, attributes: Changes) -> Record:
        trainer = self.trainer
        extras = {
            "max_steps": trainer.state.max_steps,
            "is_stream": not has_length(trainer.callback_handler.train_dataloader),
            "should_stop": bool(trainer.control.should_training_stop),
            "loss": {name: getattr(trainer, name) for name in RUNNING_LOSS if hasattr(trainer, "_tr_loss")},
            **(self.resizing.sizer.capture() if self.resizing else {}),
        }
        random, place = randomness.capture(self.args.device), self.loaders.capture()
        return Record(
            moment, random, place, attributes.contents, attributes.lost, extras, changed_in_place=attributes.in_place
        )


def reads_ahead(loader: Any, args: Any) -> int:
    """accelerate fetches the next batch before it gives one out. Where rank 0 loads for all, that is one for each."""
    loads_for_all = type(loader).__name__ == "DataLoaderDispatcher" and not loader.split_batches
    return int(args.world_size) if loads_for_all else 1


def skip_wait_for_best(plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """In mid-save, ranks wait to learn the best model's folder. A peer's end there would fail the save."""
    caller = sys._getframe(2)
    if (caller.f_globals.get("__name__"), caller.f_code.co_name) != ("transformers.trainer", "_save_checkpoint"):
        plain(*args, **kwargs)


def load_on_any_cpu(plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """On several CPUs the Trainer loads its optimizer onto "cpu:0", which torch does not know."""

    def load(plain: Callable[..., Any], *args: Any, map_location: Any = None, **kwargs: Any) -> Any:
        return plain(*args, map_location="cpu" if str(map_location).startswith("cpu:") else map_location, **kwargs)

    with wrapped(torch, "load", load):
        plain(*args, **kwargs)

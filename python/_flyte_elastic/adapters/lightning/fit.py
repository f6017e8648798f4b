"""Follows one fit: marks its boundaries, and adds to its checkpoints what an exact resume needs."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ... import rank, restarts
from ...patching import all_wrapped, wrap
from ...sizes import sizer
from ...sizes.inheritance import Inheritance
from ...snapshot.parcel import State
from ...state import encoding, randomness
from ...state.attributes import Attributes, Changes
from ...state.layers import layers_of
from ...state.owners import by_class, is_the_tasks
from ...state.record import Record, begin_fit, from_all_ranks, recorded, refuse_if_lost, why_lost
from . import NAME, metrics, resizing, validation
from .checkpoints import Checkpoints, saves_on_exception
from .data import TrainingData
from .epoch_start import EpochStartChanges, has_state
from .keeping import STRATEGIES, Keeping
from .resume import BETWEEN_EPOCHS, BETWEEN_STEPS, HOOKS, Resume, own_buffers

# A checkpoint has each rank's record under this key, as a tensor of bytes, which loads with weights_only.
KEY = "flyte_elastic"
LOADING = ("resume_start", "restore_model", "restore_training_state")
OWN_PLACE = (
    "its loader is an iterable or has a sampler of its own, so a resume in mid-epoch leaves it to find its place"
)
NEW_FOLDER = "it has started over, since its logger gives each process a new version_N: give ModelCheckpoint a dirpath"


def install(package: str, module: ModuleType) -> None:
    def run(plain: Callable[..., Any], trainer: Any, *args: Any, **kwargs: Any) -> Any:
        current, is_within_another = rank.current, hasattr(type(trainer)._run_stage, "__wrapped__")
        if current is None or is_within_another:
            return plain(trainer, *args, **kwargs)
        if not trainer.training:
            with validation.following(package, trainer, sizer.outside_training(current, NAME)):
                return plain(trainer, *args, **kwargs)
        begin_fit()
        data, connector, records = TrainingData(trainer.fit_loop), trainer._checkpoint_connector, list[Any]()
        resized = resizing.begin(package, trainer, data, current)
        keeping = Keeping(package, trainer, current, resized.sizer if resized else None)

        def restore_loops(plain: Callable[[], None]) -> None:
            plain()
            records[:] = (connector._loaded_checkpoint or {}).get(KEY, [])

        def run_stage(plain: Callable[[], Any]) -> Any:
            keeping.restore_training_state()
            with Fit(package, trainer, data, keeping, resized).following(records):
                return plain()

        with (
            data.following(),
            resized.following() if resized else contextlib.nullcontext(),
            validation.following(package, trainer, keeping.sizer),
            keeping.following(),
            all_wrapped((connector, "restore_loops", restore_loops), (trainer, "_run_stage", run_stage)),
            all_wrapped(*((connector, name, current.progress.while_restoring) for name in LOADING)),
            current.progress.numbered(lambda: int(trainer.global_step) + 1),
        ):
            return plain(trainer, *args, **kwargs)

    wrap(module.Trainer, "_run", run)


class Fit:
    def __init__(
        self, package: str, trainer: Any, data: TrainingData, keeping: Keeping, resized: resizing.Resizing | None
    ) -> None:
        self.package, self.trainer, self.data, self.keeping, self.rank = package, trainer, data, keeping, keeping.rank
        self.resizing = resized
        self.checkpoints = Checkpoints(trainer, self.part("plugins").TorchCheckpointIO)
        self.epoch_start = EpochStartChanges(trainer, self.part("callbacks").Callback)
        # What the sanity check has left, such as a history's first entry. A resume skips it, and puts that back.
        self.sanity_changes = Changes()
        # None until on_train_start has run.
        self.attributes: Attributes | None = None
        self.last_step = trainer.global_step
        # The save before a restart has its records ready. One of the task's own gathers them, if it may.
        self.records: list[bytes] = []
        self.gathers = False

    def part(self, name: str) -> Any:
        return sys.modules[f"{self.package}.{name}"]

    @contextlib.contextmanager
    def following(self, records: list[Any]) -> Iterator[None]:
        trainer, loop = self.trainer, self.trainer.fit_loop
        self.rank.stopper.wants_sigterm = saves_on_exception(trainer)
        self.rank.offer(NAME, able=bool(self.checkpoints.resumable))
        hooks = all_wrapped(
            (trainer, "_run_sanity_check", self.check_sanity),
            (loop, "run", self.runner(records)),
            (loop, "on_run_start", self.start),
            (loop, "on_advance_start", self.start_epoch),
            (loop.epoch_loop, "advance", self.run_batch),
            (loop, "on_advance_end", self.end_epoch),
            (trainer, "save_checkpoint", self.save_checkpoint),
            (trainer._checkpoint_connector, "dump_checkpoint", self.dump_checkpoint),
        )
        try:
            with hooks, self.checkpoints.watching():
                yield
            self.checkpoints.remove_interim()
        finally:
            self.rank.stopper.wants_sigterm = False
            self.rank.offer(NAME, able=False)

    def runner(self, records: list[Any]) -> Callable[..., None]:
        if self.keeping.saved:
            return Resume(self, self.keeping.saved.inheritance, self.keeping.saved.taken_at / 1000).run
        if records and (found := self.inherit(records)):
            return Resume(self, found).run
        if records:
            self.rank.explain("its checkpoint is from another number of ranks, or a later version of the runtime")
        return lambda plain: plain()

    def inherit(self, records: list[Any]) -> Inheritance | None:
        def read(number: int) -> Record | None:
            return Record.decode(encoding.to_bytes(records[number]))

        found = Inheritance.of(self.trainer.global_rank, self.trainer.world_size, len(records), read)
        return found if found and found.is_usable(self.trainer.world_size, self.keeping.sizer) else None

    def watch(self) -> Attributes:
        """The task's objects whose attributes no checkpoint has. Some strategies keep their own on its layers."""
        trainer, model, base = self.trainer, self.trainer.lightning_module, self.part("callbacks").Callback
        callbacks = [each for each in trainer.callbacks if is_the_tasks(each, base) and not has_state(each, base)]
        owners = by_class([model, *callbacks])
        layers = layers_of(model) if type(trainer.strategy).__name__ in STRATEGIES else metrics.of(model)
        others = [*model.modules(), trainer, trainer.datamodule, *trainer.callbacks, *trainer.optimizers]
        others += [each.scheduler for each in trainer.lr_scheduler_configs]
        ignored = dict.fromkeys([*owners, *layers], vars(self.part("core.module").LightningModule()).keys())
        return Attributes.if_possible(
            self.rank,
            models=[model],
            owners=owners,
            others=others,
            ignored=ignored,
            layers=layers,
            users=trainer.callbacks,
        )

    def check_sanity(self, plain: Callable[[], None]) -> None:
        trainer = self.trainer
        if (
            trainer.enable_validation
            and trainer.num_sanity_val_steps
            and not trainer.fit_loop.epoch_loop.val_loop.restarting
        ):
            watched = self.watch()
            plain()
            self.sanity_changes = watched.capture().but_raised_flags()
        else:
            plain()

    def start(self, plain: Callable[..., None]) -> None:
        if self.resizing:
            self.resizing.start()
        plain()
        self.attributes = self.watch()
        if not self.data.keeps_place() and self.checkpoints.come_in_mid_epoch():
            self.rank.explain(OWN_PLACE)
        self.keeping.start(self.data)
        if (
            restarts()
            and not (self.trainer.ckpt_path or self.keeping.snapshots)
            and self.checkpoints.move_with_each_process()
        ):
            self.rank.explain(NEW_FOLDER)

    def start_epoch(self, plain: Callable[..., None]) -> None:
        self.trainer.fit_loop.setup_data()  # first, or a loader that is made anew would seem to be the hooks' doing
        with self.epoch_start.noting():
            plain()

    def run_batch(self, plain: Callable[..., None], *args: Any) -> None:
        """The boundary is before a batch, so that all which follows the last one has been done."""
        if self.trainer.global_step != self.last_step and (
            self.data.keeps_place() or self.checkpoints.come_in_mid_epoch()
        ):
            self.pass_boundary(BETWEEN_STEPS)
        self.rank.progress.begin_step()
        plain(*args)
        if self.attributes:
            self.attributes.end_step()

    def end_epoch(self, plain: Callable[..., None]) -> None:
        plain()
        if self.trainer.global_step != self.last_step:
            self.pass_boundary(BETWEEN_EPOCHS)

    def pass_boundary(self, moment: str) -> None:
        self.last_step = self.trainer.global_step
        save = functools.partial(self.save_interim, moment) if self.checkpoints.resumable else None
        if snapshots := self.keeping.snapshots:
            is_exact = moment == BETWEEN_EPOCHS or self.data.keeps_place()
            capture = functools.partial(self.snapshot, moment) if is_exact else None
            snapshots.pass_boundary(capture, save, is_last=moment == BETWEEN_EPOCHS and self.is_done())
        elif save:
            self.rank.pass_boundary(save)

    def is_done(self) -> bool:
        """Lightning's own `done` logs why."""
        trainer = self.trainer
        reached = (trainer.current_epoch, trainer.max_epochs), (trainer.global_step, trainer.max_steps)
        return bool(trainer.should_stop) or any(limit is not None and 0 <= limit <= count for count, limit in reached)

    def snapshot(self, moment: str) -> State:
        self.checkpoints.finish_writing()
        if self.rank.is_at_its_last_boundary():  # the task's own save may follow
            self.checkpoints.plan_interim()
        record = self.record(moment, Changes())
        if record.lost and moment == BETWEEN_STEPS:
            raise rank.CannotSave(why_lost(record.lost))
        return self.keeping.capture(record)

    def save_interim(self, moment: str) -> None:
        self.checkpoints.plan_interim()
        if moment == BETWEEN_STEPS and not self.checkpoints.come_in_mid_epoch():
            refuse_if_lost(self.capture(moment).lost, self.trainer.world_size, self.rank)
        self.records = self.gather(moment)
        if not self.records and not self.checkpoints.come_in_mid_epoch():
            raise rank.CannotSave("a rank's state cannot be added to the checkpoint")
        self.checkpoints.save_interim()

    def gather(self, moment: str) -> list[bytes]:
        records = from_all_ranks(recorded(functools.partial(self.capture, moment), self.rank), self.trainer.world_size)
        return records if all(records) else []

    def save_checkpoint(self, plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """Outside these hooks, as for an exception, the other ranks may not come to a collective."""
        moment = self.trainer.lightning_module._current_fx_name
        self.gathers = moment in HOOKS and self.attributes is not None and not self.trainer.sanity_checking
        try:
            plain(*args, **kwargs)
        finally:
            self.gathers = False

    def dump_checkpoint(self, plain: Callable[..., dict[str, Any]], *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint, records = plain(*args, **kwargs), self.records
        if self.gathers and "optimizer_states" in checkpoint:
            records = self.gather(self.trainer.lightning_module._current_fx_name)
        if records:
            checkpoint[KEY] = [encoding.to_tensor(record) for record in records]
        return checkpoint

    def capture(self, moment: str) -> Record:
        assert self.attributes
        return self.record(moment, self.attributes.capture())

    def record(self, moment: str, attributes: Changes) -> Record:
        trainer = self.trainer
        changes, lost_changes = self.epoch_start.capture()
        extras = {
            "batches": trainer.num_training_batches,
            "length": (trainer.max_epochs, trainer.max_steps),
            "should_stop": bool(trainer.should_stop),
            "reloaded_in": trainer.fit_loop._last_train_dl_reload_epoch,
            "has_validation_data": trainer.val_dataloaders is not None,
            "sanity_check": self.sanity_changes.contents,
            "sanity_changed_in_place": self.sanity_changes.in_place,
            "epoch_start": changes,
            "buffers": own_buffers(trainer),
            "metrics": metrics.capture(trainer),
            "checkpoints": self.checkpoints.capture(),
            **({**self.resizing.sizer.capture(), "tallies": metrics.tallies(trainer)} if self.resizing else {}),
        }
        random = randomness.capture(trainer.strategy.root_device)
        lost, in_place = attributes.lost + lost_changes, attributes.in_place
        return Record(moment, random, self.data.capture(), attributes.contents, lost, extras, changed_in_place=in_place)

"""Follows one fit: marks its boundaries, and adds to its checkpoints what an exact resume needs."""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ... import rank
from ...patching import all_wrapped, wrap
from ...state import loaders, plain, randomness
from ...state.attributes import Attributes, Settings, by_class, is_the_tasks
from ...state.record import Record, from_all_ranks, why_lost
from . import NAME, metrics
from .checkpoints import Checkpoints, saves_on_exception
from .resume import BETWEEN_EPOCHS, BETWEEN_STEPS, HOOKS, Resume

# A checkpoint has each rank's record under this key, as a tensor of bytes, which loads with weights_only.
KEY = "flyte_elastic"
OWN_PLACE = (
    "its loader is an iterable or has a sampler of its own, so a resume in mid-epoch leaves it to find its place"
)


def install(package: str, module: ModuleType) -> None:
    restored: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()

    def restore_loops(plain: Callable[..., None], connector: Any) -> None:
        plain(connector)
        restored[connector.trainer] = (connector._loaded_checkpoint or {}).get(KEY, [])

    def run_stage(plain: Callable[..., Any], trainer: Any) -> Any:
        records, current = restored.pop(trainer, []), rank.current
        # A callback may run a fit of its own within the task's.
        if current is None or not trainer.training or hasattr(type(trainer.fit_loop).run, "__wrapped__"):
            return plain(trainer)
        with Fit(package, trainer, current).following(records):
            return plain(trainer)

    wrap(module._CheckpointConnector, "restore_loops", restore_loops)
    wrap(module.Trainer, "_run_stage", run_stage)


class Fit:
    def __init__(self, package: str, trainer: Any, current: rank.Rank) -> None:
        self.package, self.trainer, self.rank = package, trainer, current
        self.checkpoints = Checkpoints(trainer, self.part("plugins").TorchCheckpointIO)
        self.loaders, self.settings = loaders.Loaders(), Settings(self.configurables)
        # None until on_train_start has run.
        self.attributes: Attributes | None = None
        self.last_step = trainer.global_step
        # The save before a restart has its records ready. One of the task's own gathers them, if it may.
        self.records: list[bytes] | None = None
        self.gathers = False

    def part(self, name: str) -> Any:
        return sys.modules[f"{self.package}.{name}"]

    @contextlib.contextmanager
    def following(self, records: list[Any]) -> Iterator[None]:
        trainer, loop = self.trainer, self.trainer.fit_loop
        self.rank.stopper.wants_sigterm = saves_on_exception(trainer)
        self.rank.offer(NAME, able=bool(self.checkpoints.resumable))
        hooks = all_wrapped(
            (loop, "run", self.runner(records)),
            (loop, "_load_combined_loader_states", self.follow_loaders),
            (loop, "on_run_start", self.start),
            (loop, "on_advance_start", self.start_epoch),
            (loop.epoch_loop, "advance", self.run_batch),
            (loop, "on_advance_end", self.end_epoch),
            (trainer, "save_checkpoint", self.save_checkpoint),
            (trainer._checkpoint_connector, "dump_checkpoint", self.dump_checkpoint),
        )
        try:
            with hooks, self.loaders.watching(), self.checkpoints.watching():
                yield
            self.checkpoints.remove_interim()
        finally:
            self.rank.offer(NAME, able=False)

    def runner(self, records: list[Any]) -> Callable[..., None]:
        fits = len(records) == self.trainer.world_size
        if record := fits and Record.decode(plain.to_bytes(records[self.trainer.global_rank])):
            return Resume(self, record).run
        if records:
            self.rank.explain("its checkpoint is from another number of ranks, or a later version of the runtime")
        return lambda plain: plain()

    def train_loaders(self) -> list[Any]:
        combined = self.trainer.fit_loop._combined_loader
        return list(combined.flattened) if combined is not None else []

    def can_skip(self, loader: Any) -> bool:
        return loaders.can_skip(loader, ("lightning", "lightning_fabric", "pytorch_lightning"))

    def follow_loaders(self, plain: Callable[..., None]) -> None:
        plain()
        self.loaders.orders = [loaders.Order(each) for each in self.train_loaders() if self.can_skip(each)]

    @property
    def keeps_place(self) -> bool:
        return all(self.loaders.order_of(each) or hasattr(each, "state_dict") for each in self.train_loaders())

    def start(self, plain: Callable[..., None]) -> None:
        plain()
        model, base = self.trainer.lightning_module, self.part("callbacks.callback").Callback
        callbacks = [each for each in self.trainer.callbacks if is_the_tasks(each, base) and not each.state_dict()]
        owners = {**by_class([model, *callbacks]), **metrics.of(model)}
        self.attributes = Attributes(owners, ignored=vars(self.part("core.module").LightningModule()).keys())
        if not self.keeps_place and self.checkpoints.come_in_mid_epoch():
            self.rank.explain(OWN_PLACE)

    def configurables(self) -> dict[str, Any]:
        model = self.trainer.lightning_module
        owners = {
            "datamodule": self.trainer.datamodule,
            **dict(model.named_parameters()),
            **dict(model.named_modules()),
        }
        for i, loader in enumerate(self.train_loaders()):
            name, dataset = f"loader {i}", loader
            while (dataset := getattr(dataset, "__dict__", {}).get("dataset")) is not None:
                owners[name := f"{name}.dataset"] = dataset
        for name in "", *metrics.of(model):  # all their attributes are kept
            del owners[name]
        return owners

    def start_epoch(self, plain: Callable[..., None]) -> None:
        self.trainer.fit_loop.setup_data()  # first, or a loader that is made anew would seem to be the hooks' doing
        with self.settings.noting():
            plain()

    def run_batch(self, plain: Callable[..., None], *args: Any) -> None:
        """The boundary is before a batch, so that all which follows the last one has been done."""
        if self.trainer.global_step != self.last_step and (self.keeps_place or self.checkpoints.come_in_mid_epoch()):
            self.pass_boundary(BETWEEN_STEPS)
        plain(*args)

    def end_epoch(self, plain: Callable[..., None]) -> None:
        plain()
        if self.trainer.global_step != self.last_step:
            self.pass_boundary(BETWEEN_EPOCHS)

    def pass_boundary(self, moment: str) -> None:
        self.last_step = self.trainer.global_step
        if self.checkpoints.resumable:
            self.rank.pass_boundary(functools.partial(self.save_interim, moment))

    def save_interim(self, moment: str) -> None:
        self.checkpoints.plan_interim()
        record = self.capture(moment)
        lost = [name for names in from_all_ranks(record.lost) for name in names]
        if lost and moment == BETWEEN_STEPS and not self.checkpoints.come_in_mid_epoch():
            self.rank.explain(f"it is not saved in mid-epoch, because {why_lost(lost)}")
            raise rank.CannotSave(why_lost(lost))
        self.records = from_all_ranks(record.encode())
        self.checkpoints.save_interim()

    def save_checkpoint(self, plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """Outside these hooks, as for an exception, the other ranks may not come to a collective."""
        moment = self.trainer.lightning_module._current_fx_name
        self.gathers = moment in HOOKS and self.attributes is not None and not self.trainer.sanity_checking
        try:
            plain(*args, **kwargs)
        finally:
            self.gathers = False

    def dump_checkpoint(self, dump: Callable[..., dict[str, Any]], *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint, records = dump(*args, **kwargs), self.records
        if self.gathers and "optimizer_states" in checkpoint:
            records = from_all_ranks(self.capture(self.trainer.lightning_module._current_fx_name).encode())
        if records:
            checkpoint[KEY] = [plain.to_tensor(record) for record in records]
        return checkpoint

    def capture(self, moment: str) -> Record:
        assert self.attributes
        trainer, (attributes, lost) = self.trainer, self.attributes.capture()
        extras = {
            "batches": trainer.num_training_batches,
            "length": (trainer.max_epochs, trainer.max_steps),
            "should_stop": bool(trainer.should_stop),
            "reloaded_in": trainer.fit_loop._last_train_dl_reload_epoch,
            "has_validation_data": trainer.val_dataloaders is not None,
            "settings": self.settings.changes,
            "metrics": metrics.capture(trainer),
            "checkpoints": self.checkpoints.capture(),
        }
        random = randomness.capture(trainer.strategy.root_device)
        return Record(moment, random, self.loaders.capture(), attributes, [*lost, *sorted(self.settings.lost)], extras)

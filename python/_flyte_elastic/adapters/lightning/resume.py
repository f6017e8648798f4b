"""Takes a fit from the moment of its checkpoint to the end of that epoch, as if it had never stopped.

Lightning's own resume starts the loader over, and leaves out what was yet to follow the save: a validation, the epoch's
hooks, a scheduler's step. So its loops are told that they are not restarting, and are led through that one epoch.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...patching import replaced, skip, wrapped
from ...sizes.inheritance import Inheritance
from ...sizes.sizer import OWN_SETTINGS
from ...state import randomness
from ...state.attributes import Changes
from ...state.record import why_lost
from . import metrics

if TYPE_CHECKING:
    from .fit import Fit

# The moments of a checkpoint. The task's own are made in hooks, and that before a restart in between.
BATCH_END, VALIDATION_END, EPOCH_END = HOOKS = "on_train_batch_end", "on_validation_end", "on_train_epoch_end"
BETWEEN_STEPS, BETWEEN_EPOCHS = "between steps", "between epochs"
# A larger buffer is a constant, such as a mask.
MAX_BUFFER = 1 << 14


def own_buffers(trainer: Any) -> dict[str, Any]:
    """DDP gives each rank the buffers of rank 0, such as batch statistics, but not under manual optimization."""
    if getattr(trainer.model, "require_forward_param_sync", True) or trainer.lightning_module.automatic_optimization:
        return {}
    return {name: buffer for name, buffer in trainer.lightning_module.named_buffers() if buffer.numel() <= MAX_BUFFER}


class Resume:
    def __init__(self, fit: Fit, inheritance: Inheritance, snapshot_at: float | None = None) -> None:
        """snapshot_at is when that was taken, if the record is a snapshot's."""
        self.inheritance, record = inheritance, inheritance.record
        self.fit, self.record, self.extras, self.snapshot_at = fit, record, record.extras, snapshot_at
        self.trainer, self.loop, self.epoch_loop = fit.trainer, fit.trainer.fit_loop, fit.trainer.fit_loop.epoch_loop
        self.is_restart = snapshot_at is not None or record.is_from_before_a_restart()
        self.epoch_loop.val_loop.restarting = True  # the sanity check has been done

    def run(self, plain: Callable[[], None]) -> None:
        loop = self.loop
        self.epoch_loop.val_loop.restarting = self.epoch_loop.restarting
        self.set_up_data()
        has_other_data = self.trainer.num_training_batches != self.extras["batches"]
        if has_other_data and self.is_restart and (sizer := self.fit.keeping.sizer) and sizer.is_resized():
            sizer.keep(OWN_SETTINGS)
        if has_other_data and self.snapshot_at:
            self.fit.keeping.give_up("the task has another number of batches now")
        if has_other_data or (not self.is_restart and loop.skip):
            if loop._data_fetcher is not None:
                iter(loop._data_fetcher)
            plain()  # the task has other data now, or there is nothing left to do
            return
        self.rewind()
        left = Changes(self.extras["sanity_check"], self.extras.get("sanity_changed_in_place", {}))
        self.fit.sanity_changes = self.record.due(left, self.is_restart)
        if self.fit.sanity_changes.contents or self.fit.sanity_changes.in_place:
            self.fit.watch().restore(self.fit.sanity_changes)
        loop.reset()
        loop.on_run_start()
        self.restore()
        if self.record.moment == EPOCH_END:
            self.finish_hooks_of_epoch()
        elif self.record.moment != BETWEEN_EPOCHS:
            self.finish_epoch()
        if loop.done:
            loop.on_run_end()
        else:
            with wrapped(loop, "on_run_start", skip):
                plain()

    def set_up_data(self) -> None:
        """Lightning starts its loaders as it sets them up, which is before they know their epoch or their place."""
        fetchers, loop = self.fit.part("loops.fetchers"), self.loop
        if was_set_up := loop._combined_loader is not None:
            loop._combined_loader.reset()
            loop._load_combined_loader_states()
        with (
            replaced(self.fit.part("utilities.combined_loader")._ModeIterator, "__iter__", lambda iterator: iterator),
            replaced(fetchers._PrefetchDataFetcher, "__iter__", fetchers._DataFetcher.__iter__),
        ):
            loop.setup_data()
            if was_set_up:  # a fit with nothing left to do still asks for their length as it ends
                iter(loop._combined_loader)

    def rewind(self) -> None:
        loops = [self.loop]
        for loop in loops:
            loop._restarting = loop._loaded_from_state_dict = loop._resuming_from_checkpoint = False
            loops += [each for each in vars(loop).values() if hasattr(each, "_restarting")]
        if self.record.moment == EPOCH_END:  # on_advance_end is run again, and counts this first
            self.loop.epoch_progress.total.processed -= 1
            self.loop.epoch_progress.current.processed -= 1

    def restore(self) -> None:
        fit, trainer, record = self.fit, self.trainer, self.record
        if self.extras["has_validation_data"] and trainer.val_dataloaders is None:
            trainer.validating = True
            self.epoch_loop.val_loop.setup_data()
            trainer.training = True
        self.loop._last_train_dl_reload_epoch = self.extras["reloaded_in"]
        if self.is_restart and self.extras["length"] == (trainer.max_epochs, trainer.max_steps):
            trainer.should_stop = self.extras["should_stop"]
        assert fit.attributes
        fit.epoch_start.restore(self.extras["epoch_start"])
        lost = record.lost + fit.attributes.restore(record.due(record.changes(), self.is_restart))
        fit.keeping.restore_model()
        fit.data.restore(record.loaders, trainer.global_step)
        fit.checkpoints.restore(self.extras["checkpoints"], self.is_restart, self.snapshot_at)
        metrics.restore(trainer, self.extras["metrics"], fit.part("trainer.connectors.logger_connector.result"))
        if self.inheritance.before != trainer.world_size:
            metrics.add_up(trainer, [each.extras for each in self.inheritance.summed])
        for name, buffer in self.extras["buffers"].items():
            trainer.lightning_module.get_buffer(name).copy_(buffer)
            trainer.model.require_forward_param_sync = False
        if lost:
            fit.rank.explain(why_lost(lost))
        randomness.restore(record.random, trainer.strategy.root_device)

    def finish_epoch(self) -> None:
        epoch_loop, fetcher = self.epoch_loop, self.loop._data_fetcher
        if not epoch_loop._is_training_done:
            self.open_loaders(fetcher)
        if self.record.moment == BATCH_END:
            self.finish_batch(fetcher)
        elif self.record.moment == VALIDATION_END:
            self.finish_validation(fetcher)
        with contextlib.suppress(StopIteration):
            while not epoch_loop.done:
                epoch_loop.advance(fetcher)
                epoch_loop.on_advance_end(fetcher)
        self.loop.on_advance_end()

    def open_loaders(self, fetcher: Any) -> None:
        batches = self.epoch_loop.batch_progress.current.ready
        for loader in self.fit.data.all():
            self.fit.part("loops.fit_loop")._set_sampler_epoch(loader, self.loop.epoch_progress.current.processed)
        self.fit.data.go_on_after(batches)
        with randomness.undone():
            iter(fetcher)
        fetcher.fetched += batches

    def finish_batch(self, fetcher: Any) -> None:
        self.call_later_checkpoints(BATCH_END, None, None, self.epoch_loop.batch_idx)
        self.trainer._logger_connector.on_batch_end()
        self.epoch_loop.batch_progress.increment_completed()
        self.trainer._logger_connector.update_train_step_metrics()
        self.epoch_loop.on_advance_end(fetcher)

    def finish_validation(self, fetcher: Any) -> None:
        self.call_later_checkpoints(VALIDATION_END)
        self.fit.part("trainer.call")._call_lightning_module_hook(self.trainer, VALIDATION_END)
        self.trainer._logger_connector._first_loop_iter = False
        with wrapped(self.epoch_loop, "_should_check_val_fx", skip):
            self.epoch_loop.on_advance_end(fetcher)

    def finish_hooks_of_epoch(self) -> None:
        """Checkpoints come last among an epoch's hooks, but before the schedulers that go by a metric."""
        call = self.fit.part("trainer.call")

        def call_hook(plain: Callable[..., Any], trainer: Any, hook: str, *args: Any, **kwargs: Any) -> Any:
            if hook != EPOCH_END:
                return plain(trainer, hook, *args, **kwargs)
            return self.call_later_checkpoints(hook) if kwargs.get("monitoring_callbacks") else None

        with wrapped(call, "_call_callback_hooks", call_hook), wrapped(call, "_call_lightning_module_hook", call_hook):
            self.loop.on_advance_end()

    def call_later_checkpoints(self, hook: str, *args: Any) -> None:
        model = self.trainer.lightning_module
        with replaced(model, "_current_fx_name", hook):
            for checkpoint in self.fit.checkpoints.yet_to_save(self.extras["checkpoints"]):
                getattr(checkpoint, hook)(self.trainer, model, *args)

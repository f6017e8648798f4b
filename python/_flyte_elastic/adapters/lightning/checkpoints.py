"""The task's ModelCheckpoints. A restart leaves them with the files that they would have had without it."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable
from typing import Any

from ... import is_rank
from ...patching import all_wrapped, has, replaced, wrap, wrapped
from ...state.aside import Aside

# What a ModelCheckpoint goes by, and leaves out of its state_dict.
UNSAVED = ("_last_global_step_saved", "_last_checkpoint_saved", "_defer_save_until_validation")


def keeps_latest(checkpoint: Any) -> bool:
    by_step = checkpoint.monitor == "step" and checkpoint.mode == "max"
    return checkpoint.save_top_k != 0 and (checkpoint.monitor is None or by_step)


def saves_on_exception(trainer: Any) -> bool:
    """Such a task counts on the exception that Lightning makes of SIGTERM."""
    return any(
        type(each).__name__ == "OnExceptionCheckpoint" or getattr(each, "save_on_exception", False)
        for each in trainer.checkpoint_callbacks
    )


def local(path: object) -> str | None:
    """An object store shows an upload only once it is whole."""
    name = str(path).removeprefix("file://")
    return None if "://" in name else name


def install(model_checkpoint: type) -> None:
    def find_last(plain: Callable[..., set[str]], checkpoint: Any, trainer: Any) -> set[str]:
        """Lightning lists them without their protocol, and so ckpt_path="last" would find none in a bucket."""
        found = plain(checkpoint, trainer)
        if not is_rank() or local(checkpoint.dirpath):
            return found
        return {f"{checkpoint.dirpath.rstrip('/')}/{os.path.basename(path)}" for path in found}

    wrap(model_checkpoint, "_find_last_checkpoints", find_last)


class Checkpoints:
    def __init__(self, trainer: Any, torchs_writer: type) -> None:
        self.trainer, self.aside = trainer, Aside(os.environ["RANK"])
        self.all = [each for each in trainer.checkpoint_callbacks if has(each, "_save_last_checkpoint", "monitor")]
        # Those that have the latest state, and all of it.
        whole = [each for each in self.all if not each.save_weights_only and not trainer.fast_dev_run]
        self.resumable = [each for each in whole if each.save_last or keeps_latest(each)]
        writer = trainer.strategy.checkpoint_io
        inner = getattr(writer, "checkpoint_io", writer)
        self.plain_writer = inner if type(inner) is torchs_writer else None

        # The callback that is saving, by its index, and its file.
        self.saving: tuple[int, str] | None = None
        # The files that were saved only for a restart, each with its callback's index.
        self.interim: dict[str, int] = {}
        self.planned: dict[str, int] = {}
        # After a restart: when the checkpoint that it resumed from was made, and the files saved since.
        self.resumed_at: float | None = None
        self.saved: set[str] = set()

    def watching(self) -> contextlib.AbstractContextManager[None]:
        return all_wrapped(
            *((each, "_save_checkpoint", functools.partial(self.save, i)) for i, each in enumerate(self.all)),
            *((each, "file_exists", functools.partial(self.file_exists, each)) for each in self.all),
            *((each, "_should_remove_checkpoint", self.should_remove) for each in self.all),
            (self.plain_writer, "save_checkpoint", self.write_whole),
        )

    def come_in_mid_epoch(self) -> bool:
        trainer = self.trainer
        validates_in_mid_epoch = (
            trainer.enable_validation and (trainer.val_check_batch or 0) < trainer.num_training_batches
        )
        return any(
            each._every_n_train_steps
            or each._train_time_interval
            or (validates_in_mid_epoch and not each._save_on_train_epoch_end)
            for each in self.resumable
        )

    def move_with_each_process(self) -> bool:
        return any(re.search(r"/version_[1-9]\d*/checkpoints$", str(each.dirpath)) for each in self.resumable)

    def write_whole(self, plain: Callable[..., None], checkpoint: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        """Lightning writes to TMPDIR and then moves the file, which onto another file system is a copy in place."""
        if target := local(path):
            self.aside.save(target, lambda where: plain(checkpoint, where, *args, **kwargs))
        else:
            plain(checkpoint, path, *args, **kwargs)

    def save(self, index: int, plain: Callable[..., None], trainer: Any, filepath: str) -> None:
        with replaced(self, "saving", (index, filepath)):
            plain(trainer, filepath)
        self.saved.add(filepath)
        self.interim.pop(filepath, None)
        self.remove_interim(index)

    def file_exists(self, checkpoint: Any, plain: Callable[..., bool], filepath: str, trainer: Any) -> bool:
        """A file from steps that are being redone is replaced. Lightning would add -v1 to the new one's name."""
        if filepath in self.interim or not plain(filepath, trainer):
            return False
        known = {*self.saved, *checkpoint.best_k_models, checkpoint.best_model_path, checkpoint.last_model_path}
        is_left_over = False
        if trainer.is_global_zero and self.resumed_at and filepath not in known:
            is_left_over = checkpoint._fs.modified(filepath).timestamp() > self.resumed_at
        return not trainer.strategy.broadcast(is_left_over)

    def should_remove(self, plain: Callable[..., bool], *args: Any) -> bool:
        """Lightning spares the file that it resumed from, which without the restart it would have removed."""
        connector = self.trainer._checkpoint_connector
        with replaced(connector, "_ckpt_path", None if self.resumed_at else connector._ckpt_path):
            return plain(*args)

    def plan_interim(self) -> None:
        """Name the files for callbacks without save_last. Each lies beside the task's own, until that has a newer."""
        for each in self.resumable if not self.planned else ():
            if not each.save_last:
                candidates = each._monitor_candidates(self.trainer)
                path = each._get_metric_interpolated_filepath_name(candidates, self.trainer, each.best_model_path)
                self.planned[path] = self.all.index(each)

    def save_interim(self) -> None:
        trainer = self.trainer
        self.finish_writing()
        with wrapped(trainer.strategy, "save_checkpoint", self.save_whole):
            for each in self.resumable:
                if each.save_last:
                    with replaced(each, "save_last", True):  # a link would lead to the best, and not to this step
                        each._save_last_checkpoint(trainer, each._monitor_candidates(trainer))
            for path, index in self.planned.items():
                self.all[index]._save_checkpoint(trainer, path)

    def save_whole(self, plain: Callable[..., None], checkpoint: Any, filepath: Any, **kwargs: Any) -> None:
        """Where rank 0 writes alone it waits for no peer, whose grace period may have ended."""

        def write(where: Any) -> None:
            plain(checkpoint, where, **kwargs)
            self.finish_writing()

        strategy, target = self.trainer.strategy, local(filepath)
        is_sharded = type(strategy).save_checkpoint.__qualname__ != "Strategy.save_checkpoint"
        if target and is_sharded:
            Aside().save(target, write, strategy.barrier, leads=self.trainer.is_global_zero)
        elif target and self.trainer.is_global_zero and not self.plain_writer:
            self.aside.save(target, write)
        else:
            write(filepath)

    def finish_writing(self) -> None:
        """AsyncCheckpointIO has one thread. Its teardown would wait too, but in some versions ends it for good."""
        writer = self.trainer.strategy.checkpoint_io
        if executor := getattr(writer, "_executor", None):
            executor.submit(int).result()
            if error := getattr(writer, "_error", None):
                raise error

    def remove_interim(self, index: int | None = None) -> None:
        for path in [path for path, owner in self.interim.items() if index in (None, owner)]:
            self.finish_writing()
            with contextlib.suppress(FileNotFoundError):  # a snapshot may have taken its place
                self.trainer.strategy.remove_checkpoint(path)
            del self.interim[path]

    def capture(self) -> dict[str, Any]:
        unsaved = [{name: vars(each)[name] for name in UNSAVED if name in vars(each)} for each in self.all]
        interim = {path: i for path, i in self.planned.items() if path != self.all[i].best_model_path}
        done = 0
        if self.saving:
            index, path = self.saving
            unsaved[index].update(_last_global_step_saved=self.trainer.global_step, _last_checkpoint_saved=str(path))
            done = index + 1
        earlier = {path: i for path, i in self.interim.items() if not self.saving or path != self.saving[1]}
        return {"unsaved": unsaved, "done": done, "interim": {**earlier, **interim}}

    def restore(self, state: dict[str, Any], is_restart: bool, snapshot_at: float | None) -> None:
        if len(state["unsaved"]) != len(self.all):
            return
        for each, unsaved in zip(self.all, state["unsaved"]):
            vars(each).update(unsaved)
        if is_restart and self.all:
            self.interim, path = dict(state["interim"]), self.trainer.ckpt_path
            with contextlib.suppress(OSError, NotImplementedError):
                self.resumed_at = snapshot_at or self.all[0]._fs.modified(path).timestamp()

    def yet_to_save(self, state: dict[str, Any]) -> list[Any]:
        """Those whose turn in the hook had not come."""
        return self.all[state["done"] :] if len(state["unsaved"]) == len(self.all) else []

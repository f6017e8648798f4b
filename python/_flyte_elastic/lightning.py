"""Makes each optimizer step of a Lightning task a boundary, at which its own ModelCheckpoints can save."""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any

from . import rank
from .aside import save_aside
from .patching import afterwards, has, replaced

NAME = "Lightning"
NEEDED = ["_monitor_candidates", "_save_topk_checkpoint", "_save_last_checkpoint"]


class Steps:
    """Hooks into the loop, since a callback would run before the module's own on_train_batch_end."""

    def __init__(self) -> None:
        self.last: int | None = None

    def fit_starts(self, loop: Any) -> None:
        able = bool(resumable(loop.trainer))
        self.last = loop.trainer.global_step if able else None
        rank.offer(able, NAME, needs_sigterm=not able and saves_on_exception(loop.trainer))
        rank.announce_handler()

    def batch_ends(self, connector: Any) -> None:
        trainer = connector.trainer
        if self.last is None or not trainer.training or trainer.global_step == self.last:
            return
        if 0 <= trainer.max_steps <= trainer.global_step:
            self.fit_ends(None)  # a fit that resumed from here would skip its last validation and hooks
        else:
            self.last = trainer.global_step
            rank.pass_boundary(functools.partial(save, trainer))

    def fit_ends(self, _: Any) -> None:
        self.last = None
        rank.offer(able=False, framework=NAME)


def install(module: ModuleType) -> None:
    package = module.__name__.removesuffix(".trainer.trainer")
    loop = getattr(sys.modules.get(package + ".loops.fit_loop"), "_FitLoop", None)
    connector = getattr(module, "_LoggerConnector", None)
    if has(loop, "on_run_start", "on_run_end") and has(connector, "on_batch_end"):
        steps = Steps()
        afterwards(loop, "on_run_start", steps.fit_starts)
        afterwards(connector, "on_batch_end", steps.batch_ends)
        afterwards(loop, "on_run_end", steps.fit_ends)


def resumable(trainer: Any) -> list[Any]:
    """The task's checkpoints that are the latest state, and all of it."""
    whole = [each for each in trainer.checkpoint_callbacks if has(each, *NEEDED) and not each.save_weights_only]
    return [each for each in whole if each.save_last or keeps_latest(each)]


def keeps_latest(checkpoint: Any) -> bool:
    by_step = checkpoint.monitor == "step" and checkpoint.mode == "max"
    return checkpoint.save_top_k != 0 and (checkpoint.monitor is None or by_step)


def saves_on_exception(trainer: Any) -> bool:
    """Such a task counts on the exception that Lightning makes of SIGTERM."""
    return any(
        type(each).__name__ == "OnExceptionCheckpoint" or getattr(each, "save_on_exception", False)
        for each in trainer.checkpoint_callbacks
    )


def save(trainer: Any) -> None:
    finish_writing(trainer)
    with replaced(trainer, "save_checkpoint", functools.partial(save_whole, trainer, trainer.save_checkpoint)):
        for checkpoint in resumable(trainer):
            if checkpoint._last_global_step_saved == trainer.global_step:
                continue
            candidates = checkpoint._monitor_candidates(trainer)
            if keeps_latest(checkpoint):
                checkpoint._save_topk_checkpoint(trainer, candidates)
            elif checkpoint.save_last == "link":
                checkpoint.save_last = True  # the link would lead to the best, not to this step
            checkpoint._save_last_checkpoint(trainer, candidates)


def save_whole(trainer: Any, plain: Any, path: Any, *args: Any, **kwargs: Any) -> None:
    def write(where: str) -> str:
        plain(where, *args, **kwargs)
        finish_writing(trainer)
        return where

    local = str(path).removeprefix("file://")
    if "://" in local:
        write(path)  # an object store shows an upload only once it is whole
    else:
        save_aside(local, write, trainer.strategy.barrier, leads=trainer.is_global_zero)


def finish_writing(trainer: Any) -> None:
    if type(writer := trainer.strategy.checkpoint_io).__name__ == "AsyncCheckpointIO":
        writer.teardown()

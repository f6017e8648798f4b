"""Makes each optimizer step of the Hugging Face Trainer a boundary, at which it can save its usual checkpoint-N."""

from __future__ import annotations

import functools
import inspect
import os
from types import ModuleType
from typing import Any

from . import rank
from .aside import save_aside
from .patching import afterwards, has, replaced

# The Trainer calls this after each step and each epoch. A callback would run before the evaluation that is due.
STEP_ENDS = "_maybe_log_save_evaluate"

last_saved = (0, 0)


def install(module: ModuleType) -> None:
    trainer = getattr(module, "Trainer", None)
    if not has(trainer, STEP_ENDS, "_save_checkpoint", "_get_output_dir"):
        return
    signature = inspect.signature(getattr(trainer, STEP_ENDS))
    if {"model", "trial"} <= signature.parameters.keys():
        afterwards(trainer, STEP_ENDS, functools.partial(step_ends, signature))
        afterwards(trainer, "_save_checkpoint", note_save)


def note_save(trainer: Any, *_: Any, **__: Any) -> None:
    global last_saved
    last_saved = (id(trainer), trainer.state.global_step)


def step_ends(signature: inspect.Signature, trainer: Any, *args: Any, **kwargs: Any) -> None:
    able = is_resumable(trainer.args) and not trainer.control.should_training_stop
    rank.offer(able, "the Hugging Face Trainer")
    if able:
        rank.pass_boundary(lambda: save(trainer, signature.bind(trainer, *args, **kwargs).arguments))


def is_resumable(args: Any) -> bool:
    return args.save_strategy in ("steps", "epoch") and not getattr(args, "save_only_model", False)


def save(trainer: Any, arguments: dict[str, Any]) -> None:
    """The Trainer writes a checkpoint in place, and resumes from the newest even if that is not whole."""
    if last_saved == (id(trainer), trainer.state.global_step):
        return
    name, args = f"checkpoint-{trainer.state.global_step}", trainer.args

    def write(aside: str) -> str:
        with replaced(trainer, "_get_output_dir", lambda trial: aside), replaced(args, "push_to_hub", False):
            trainer._save_checkpoint(arguments["model"], arguments["trial"])
        return os.path.join(aside, name)

    target = os.path.join(trainer._get_output_dir(trial=arguments["trial"]), name)
    save_aside(target, write, trainer.accelerator.wait_for_everyone, leads=args.should_save)
    trainer.callback_handler.on_save(args, trainer.state, trainer.control)

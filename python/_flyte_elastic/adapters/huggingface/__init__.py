"""The Hugging Face Trainer and its subclasses: a snapshot or a save at any optimizer step, and an exact resume."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ... import rank
from ...patching import first_missing, wrap
from . import checkpoints

NAME = "the Hugging Face Trainer"

# The names that the adapter leans on. Most are private.
NEEDED = [
    "Trainer._maybe_log_save_evaluate",
    "Trainer._save_checkpoint",
    "Trainer._get_output_dir",
    "Trainer._load_rng_state",
    "Trainer._load_optimizer_and_scheduler",
    "Trainer._evaluate",
    "CallbackHandler.on_train_begin",
    "skip_first_batches",
]


def install(module: ModuleType) -> None:
    missing = first_missing({module.__name__: NEEDED})

    def train(
        plain: Callable[..., Any], trainer: Any, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if rank.current is None or missing:
            return plain(trainer, resume_from_checkpoint, *args, **kwargs)
        from .training import Training

        resumed = checkpoints.to_resume(resume_from_checkpoint, trainer.args.output_dir)
        options = {**dict(zip(("trial", "ignore_keys_for_eval"), args)), **kwargs}
        with Training(module, trainer, rank.current, options).following(resumed) as resumed:
            return plain(trainer, resumed, *args, **kwargs)

    def note_draws(plain: Callable[..., None], trainer: Any, *args: Any, **kwargs: Any) -> None:
        if rank.current:
            from . import keeping

            keeping.note_draws(trainer)
        plain(trainer, *args, **kwargs)

    def evaluate(plain: Callable[..., Any], trainer: Any, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if rank.current is None or missing:
            return plain(trainer, dataloader, *args, **kwargs)
        from .evaluation import as_at_first_size

        with as_at_first_size(trainer, dataloader, rank.current):
            return plain(trainer, dataloader, *args, **kwargs)

    wrap(module.Trainer, "__init__", rank.of_unknown_version(NAME, missing) if missing else note_draws)
    wrap(module.Trainer, "train", train)
    wrap(module.Trainer, "evaluation_loop", evaluate)
    wrap(module.Trainer, "save_model", rank.as_save)

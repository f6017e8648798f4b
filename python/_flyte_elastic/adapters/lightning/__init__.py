"""Lightning, under either of its names: a snapshot or a save at any optimizer step, and an exact resume."""

from __future__ import annotations

import sys
from types import ModuleType

from ... import rank
from ...patching import first_missing, wrap

NAME = "Lightning"

# The names below the package that the adapter leans on. Most are private.
NEEDED = {
    "trainer.trainer": [
        "Trainer._run",
        "Trainer._run_stage",
        "_CheckpointConnector.restore_loops",
        "_CheckpointConnector._restore_modules_and_callbacks",
        "_CheckpointConnector.restore_training_state",
        "_LoggerConnector.on_batch_end",
    ],
    "loops.fit_loop": [
        "_process_dataloader",
        *(f"_FitLoop.{name}" for name in ("_load_combined_loader_states", "on_advance_end", "on_run_end")),
    ],
    "loops.training_epoch_loop": ["_TrainingEpochLoop._should_check_val_fx", "_TrainingEpochLoop.on_advance_end"],
    "loops.evaluation_loop": ["_parse_num_batches", "_EvaluationLoop.setup_data", "_EvaluationLoop._evaluation_step"],
    "loops.optimization.automatic": [
        "Closure",
        "_AutomaticOptimization._make_closure",
        "_AutomaticOptimization._make_zero_grad_fn",
    ],
    "loops.fetchers": ["_DataFetcher", "_PrefetchDataFetcher"],
    "utilities.combined_loader": ["_ModeIterator"],
    "trainer.connectors.logger_connector.result": ["_Metadata", "_ResultMetric", "_Sync"],
    "callbacks.model_checkpoint": [
        f"ModelCheckpoint.{name}"
        for name in (
            "_save_checkpoint",
            "_save_last_checkpoint",
            "_find_last_checkpoints",
            "_get_metric_interpolated_filepath_name",
        )
    ],
}


def install(module: ModuleType) -> None:
    package = module.__name__.removesuffix(".trainer.trainer")
    missing = first_missing({f"{package}.{name}": names for name, names in NEEDED.items()})

    wrap(module.Trainer, "save_checkpoint", rank.as_save)
    if missing:
        wrap(module.Trainer, "__init__", rank.of_unknown_version(NAME, missing))
    else:
        from . import checkpoints, fit, resizing

        wrap(module.Trainer, "__init__", resizing.create_trainer)
        checkpoints.install(sys.modules[f"{package}.callbacks.model_checkpoint"].ModelCheckpoint)
        fit.install(package, module)


def after_fork(number: int) -> None:
    """Lightning reads RANK as it is imported."""
    if "lightning_utilities.core.rank_zero" in sys.modules:
        sys.modules["lightning_utilities.core.rank_zero"].rank_zero_only.rank = number

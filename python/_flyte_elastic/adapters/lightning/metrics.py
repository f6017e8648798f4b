"""The running metrics of an epoch, which drive schedulers, early stopping and the choice of the best model."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

import torch

CONNECTOR = ("_first_loop_iter", "_current_fx", "_callback_metrics", "_logged_metrics", "_progress_bar_metrics")
SUMS = ("value", "cumulated_batch_size", "has_reset", "_forward_cache", "_computed", "_update_count")


def of(model: Any) -> dict[str, Any]:
    """Its torchmetrics, which keep their sums in attributes."""
    return {
        name: each for name, each in model.named_modules() if hasattr(each, "_defaults") and hasattr(each, "compute")
    }


def capture(trainer: Any) -> dict[str, Any]:
    results = trainer.fit_loop.epoch_loop._results
    logged = {key: describe(each) for key, each in results.items() if each.meta.sync.group is None}
    connector = {name: plain_part(getattr(trainer._logger_connector, name)) for name in CONNECTOR}
    return {"logged": logged, "connector": connector}


def plain_part(value: Any) -> Any:
    """A task may put anything into callback_metrics."""
    if isinstance(value, dict):
        return {plain_part(name): part for name, each in value.items() if (part := plain_part(each)) is not None}
    if isinstance(value, torch.Tensor):
        return value.detach().as_subclass(torch.Tensor)
    if isinstance(value, str):
        return str.__str__(value)  # a name may be a member of an enum
    return value if type(value) in (bool, int, float) else None


def describe(logged: Any) -> dict[str, Any]:
    meta, sync = logged.meta, logged.meta.sync
    return {
        "meta": {
            **{k: plain_part(v) for k, v in vars(meta).items() if k != "_sync"},
            "reduce_fx": meta.reduce_fx.__name__,
        },
        "sync": {"_should": sync.should, "rank_zero_only": sync.rank_zero_only},
        "is_tensor": logged.is_tensor,
        "sums": {name: plain_part(vars(logged)[name]) for name in SUMS if name in vars(logged)},
    }


def restore(trainer: Any, state: dict[str, Any], result: ModuleType) -> None:
    for key, saved in state["logged"].items():
        meta = result._Metadata(**saved["meta"])
        meta.sync = result._Sync(fn=trainer.strategy.reduce, **saved["sync"])
        logged = result._ResultMetric(meta, saved["is_tensor"]).to(trainer.strategy.root_device)
        vars(logged).update(saved["sums"])
        if not logged.is_tensor:
            path = meta.metric_attribute.split(".")
            logged.value = functools.reduce(
                lambda owner, name: getattr(owner, name, None), path, trainer.lightning_module
            )
        if logged.value is not None:
            trainer.fit_loop.epoch_loop._results[key] = logged
    vars(trainer._logger_connector).update(state["connector"])

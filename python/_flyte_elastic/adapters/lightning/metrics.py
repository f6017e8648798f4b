"""The running metrics of an epoch, which drive schedulers, early stopping and the choice of the best model."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import torch

CONNECTOR = ("_first_loop_iter", "_current_fx", "_callback_metrics", "_logged_metrics", "_progress_bar_metrics")
SUMS = ("value", "cumulated_batch_size", "has_reset", "_forward_cache", "_computed", "_update_count")
# A metric's larger sum is not added up across ranks.
MAX_TALLY = 1 << 16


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


def tallies(trainer: Any) -> dict[tuple[str, str], Any]:
    """The states that its torchmetrics add up across ranks."""
    return {
        (path, name): state
        for path, metric in of(trainer.lightning_module).items()
        for name, reduce in metric._reductions.items()
        if getattr(reduce, "__name__", "") == "dim_zero_sum"
        and isinstance(state := getattr(metric, name), torch.Tensor)
        and state.numel() <= MAX_TALLY
    }


def add_up(trainer: Any, inherited: Sequence[dict[str, Any]]) -> None:
    """Give a rank the sums of all whose place it takes, and a newcomer none. So a sample counts once."""
    for key, state in tallies(trainer).items():
        state.copy_(
            sum((each["tallies"][key] for each in inherited if key in each["tallies"]), torch.zeros_like(state))
        )
    for key, logged in trainer.fit_loop.epoch_loop._results.items():
        if not (logged.is_tensor and logged.meta.on_epoch and logged.meta.sync.should):
            continue
        parts = [each["metrics"]["logged"][key]["sums"] for each in inherited if key in each["metrics"]["logged"]]
        if logged.meta.is_max_reduction or logged.meta.is_min_reduction:
            logged.value = functools.reduce(logged.meta.reduce_fx, (each["value"] for each in parts), logged.value)
        else:
            for name in logged._defaults:
                setattr(logged, name, sum((each[name] for each in parts), torch.zeros_like(getattr(logged, name))))
    count_in_fractions(trainer.fit_loop.epoch_loop._results)


def count_in_fractions(results: Any) -> None:
    """Lightning averages the ranks' counts of samples, and would round the mean of unequal ones down."""
    for logged in results.values():
        if logged.is_tensor and logged.meta.is_mean_reduction:
            logged.cumulated_batch_size = logged.cumulated_batch_size.to(logged.value.dtype)


def kept_by(trainer: Any, each_rank: bool = True, all_ranks: bool = True) -> list[Any]:
    """The running loop's metrics: those that each rank has for itself, and those that all ranks add up."""
    logged = ((each, each.meta.sync.should and not each.meta.sync.rank_zero_only) for each in trainer._results.values())
    measured = ((each, each.sync_on_compute) for each in within([trainer.lightning_module, *trainer.callbacks]))
    return [each for each, is_synced in (*logged, *measured) if (all_ranks if is_synced else each_rank)]


def within(owners: Sequence[Any]) -> list[Any]:
    """Their torchmetrics, also those in a plain dict or list."""
    held = [*owners, *(each for owner in owners for each in vars(owner).values())]
    held += [
        item for each in held if type(each) in (dict, list) for item in (each.values() if type(each) is dict else each)
    ]
    return [metric for each in held if isinstance(each, torch.nn.Module) for metric in of(each).values()]


@contextlib.contextmanager
def undone(metrics: Callable[[], list[Any]]) -> Iterator[None]:
    """What they take in meanwhile does not count. A list stays as long as the other ranks', with empty items."""
    before = {(id(each), name): copied(getattr(each, name)) for each, name in states_of(metrics())}
    yield
    for each, name in states_of(metrics()):
        now, state = getattr(each, name), before.get((id(each), name), each._defaults[name])
        if isinstance(state, list):
            setattr(
                each,
                name,
                state + [torch.atleast_1d(item)[:0] for item in now[len(state) :] if isinstance(item, torch.Tensor)],
            )
        else:
            setattr(each, name, copied(state.to(now.device)))


def states_of(metrics: Sequence[Any]) -> list[tuple[Any, str]]:
    return [(each, name) for each in metrics for name in each._defaults]


def copied(state: Any) -> Any:
    """Under NCCL Lightning validates in inference mode, whose tensors the training could not update."""
    with torch.inference_mode(False):
        return state.detach().clone() if isinstance(state, torch.Tensor) else list(state)

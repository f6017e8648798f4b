"""Has Lightning validate and test as at the run's first size: the same batches, with the same padding and limits."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from torch.utils.data import RandomSampler, SequentialSampler

from ... import sizes
from ...patching import all_wrapped, wrapped
from ...sizes import samplers, sizer
from ...sizes.models import amount_of, attributes_in
from ...state.owners import by_class, is_the_tasks
from ...state.variables import variables_of
from . import metrics

COLLECTS = "it collects its batches' results by itself, and a rank would have other batches"


def following(package: str, trainer: Any, settled_by: sizer.Sizer | None) -> contextlib.AbstractContextManager[None]:
    if not settled_by or trainer.predicting or trainer.world_size != sizes.world():
        return contextlib.nullcontext()
    own = Validation(package, trainer, settled_by)
    return all_wrapped((own.loop, "setup_data", own.set_up), (own.loop, "_evaluation_step", own.run_batch))


def is_whole_in_each_rank(loader: Any) -> bool:
    sampler = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
    return type(sampler) in (SequentialSampler, RandomSampler)


def is_dealt(loader: Any) -> bool:
    return isinstance(getattr(loader, "batch_sampler", None), samplers.Validated)


class Validation:
    def __init__(self, package: str, trainer: Any, settled_by: sizer.Sizer) -> None:
        self.package, self.trainer, self.sizer = package, trainer, settled_by
        self.loop = trainer.fit_loop.epoch_loop.val_loop if trainer.training else trainer._active_loop
        # The loaders, by their index, of which a batch has shown what the task keeps of it.
        self.watched: set[int] = set()

    def loaders(self) -> list[Any]:
        return list(self.loop._combined_loader.flattened)

    def keep(self, why: str) -> None:
        if not self.sizer.keeps:
            self.sizer.keep(sizer.IN_VALIDATION + why)

    def obstacle(self, loader: Any) -> str:
        step = getattr(self.trainer.lightning_module, "test_step" if self.trainer.testing else "validation_step")
        if "dataloader_iter" in inspect.signature(step).parameters:
            return "its step fetches its own batches"
        if not self.loop._is_sequential:
            return "it combines several loaders into one batch"
        return samplers.why_not_distributed(loader, self.trainer.global_rank)

    def set_up(self, plain: Callable[[], None]) -> None:
        """Lightning asks how many batches to run once for each loader that it has made anew."""
        loaders: list[Any] = []

        def count_batches(plain: Callable[..., float], stage: Any, length: float, limit: float) -> float:
            loaders.append(self.dealt(self.loaders()[len(loaders)], lambda batches: plain(stage, batches, limit)))
            return len(loaders[-1]) if is_dealt(loaders[-1]) else plain(stage, length, limit)

        with wrapped(sys.modules[f"{self.package}.loops.evaluation_loop"], "_parse_num_batches", count_batches):
            plain()
        if loaders:
            self.loop._combined_loader.flattened = loaders

    def dealt(self, loader: Any, limited: Callable[[int], float]) -> Any:
        if is_whole_in_each_rank(loader) or is_dealt(loader):
            return loader
        if why := self.obstacle(loader):
            self.keep(why)
        if why or (first := self.sizer.batch.ranks) == sizes.world():
            return loader
        batches = samplers.Validated(loader.batch_sampler, first, self.trainer.global_rank, limited)
        return samplers.with_batches(loader, batches)

    def run_batch(self, plain: Callable[..., None], batch: Any, index: int, loader_index: int, *args: Any) -> None:
        loader = self.loaders()[loader_index]
        run = functools.partial(plain, batch, index, loader_index, *args)
        is_usual = index > 0 or self.loop.batch_progress.is_last_batch  # many tasks keep the first as an example
        if is_usual and loader_index not in self.watched and not is_whole_in_each_rank(loader):
            self.watched.add(loader_index)
            run = functools.partial(self.watch, run)
        if not is_dealt(loader):
            run()
            return
        visit = loader.batch_sampler.visits[index]
        if visit.is_own and visit.is_counted:
            run()
        else:
            with metrics.undone(lambda: metrics.kept_by(self.trainer, not visit.is_own, not visit.is_counted)):
                run()
        metrics.count_in_fractions(self.loop._results)

    def watch(self, run: Callable[[], None]) -> None:
        base, model = sys.modules[f"{self.package}.callbacks"].Callback, self.trainer.lightning_module
        callbacks = by_class([each for each in self.trainer.callbacks if is_the_tasks(each, base)])
        variables = variables_of([model, *callbacks.values()])

        def amounts() -> dict[str, object]:
            return {name: amount_of(value) for name, value in (*attributes_in([model], callbacks), *variables.items())}

        before = amounts()
        run()
        if amounts() != before:
            self.keep(COLLECTS)

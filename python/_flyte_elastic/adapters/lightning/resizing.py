"""Has a fit keep its global batch at any size. Lightning's loop goes through the batches of the first size, with its
hooks, and in each of them a rank runs as many micro-batches as it has been dealt.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils._pytree import tree_leaves

from ... import rank, sizes
from ...patching import all_wrapped, replaced, skip, wrapped
from ...sizes import models, samplers, sizer
from ...sizes.deal import GlobalBatch, Pass
from ...sizes.passes import Passes
from . import NAME, metrics
from .data import TrainingData
from .keeping import STRATEGIES

# The ranks that each trainer's num_nodes would have had.
stated_ranks: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


def create_trainer(plain: Callable[..., None], trainer: Any, *args: Any, **settings: Any) -> None:
    """Give it the nodes that there are, unless it is a helper on one device."""
    if rank.current and (allowed := sizes.allowed()) and isinstance(nodes := settings.get("num_nodes", 1), int):
        first, is_auto = sizer.first_ranks(rank.current), settings.get("strategy", "auto") == "auto"
        is_parallel = not is_auto or (sizes.processes() > 1 and settings.get("devices") != 1)
        if allowed.least <= nodes <= allowed.most and (nodes > 1 or (is_parallel and first == sizes.processes())):
            settings["num_nodes"], stated_ranks[trainer] = sizes.world() // sizes.processes(), nodes * sizes.processes()
        if is_auto and sizes.world() == 1 and max(nodes, first or 1) > 1:
            settings["strategy"] = "ddp"
    plain(trainer, *args, **settings)


def begin(package: str, trainer: Any, data: TrainingData, current: rank.Rank) -> Resizing | None:
    found = sizer.begin(current, NAME, stated_ranks.get(trainer))
    return Resizing(package, trainer, data, found) if found else None


def versions_in(batch: Any) -> list[tuple[int, int]]:
    parts = dict(batch) if isinstance(batch, Mapping) else getattr(batch, "__dict__", batch)
    found = (each for each in tree_leaves(parts) if isinstance(each, torch.Tensor))
    return [(id(each), 0 if each.is_inference() else each._version) for each in found]


class Resizing:
    def __init__(self, package: str, trainer: Any, data: TrainingData, settled_by: sizer.Sizer) -> None:
        self.package, self.trainer, self.data, self.sizer = package, trainer, data, settled_by
        self.epoch_loop = trainer.fit_loop.epoch_loop
        self.own_size: int | None = None
        # None until the first pass.
        self.passes: Passes | None = None
        # The present batch's passes, and the last batch and result, which the hooks see again in one that has none.
        self.loaded: list[tuple[Pass, Any]] = []
        self.fetched: Any = None
        self.result: Any = None
        self.versions: list[tuple[int, int]] = []

    def part(self, name: str) -> Any:
        return sys.modules[f"{self.package}.{name}"]

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        if why := self.fit_strategy():
            self.sizer.keep(why)
            yield
            return
        with all_wrapped(
            (self.part("loops.fit_loop"), "_process_dataloader", self.take_loader),
            (self.epoch_loop, "advance", self.run_batch),
            (self.trainer._logger_connector, "on_batch_start", self.note_batch),
            (self.epoch_loop.automatic_optimization, "_make_closure", self.make_closure),
        ):
            yield
        self.sizer.end()

    def fit_strategy(self) -> str:
        """Return why it cannot follow."""
        strategy = self.trainer.strategy
        if (name := type(strategy).__name__) not in STRATEGIES:
            return f"a change of size is not tested with {name}"
        if self.trainer.world_size != sizes.world():
            return sizer.SOME_RANKS
        if name == "ModelParallelStrategy":
            if (sizes.processes() if (tensor := strategy._tensor_parallel_size) == "auto" else tensor) != 1:
                return "its model is tensor-parallel"
            if self.sizer.is_resized():
                strategy._data_parallel_size = sizes.world()
        return ""

    def obstacle(self, loader: Any) -> str:
        model = self.trainer.lightning_module
        if not model.automatic_optimization:
            return "it has manual optimization"
        if "dataloader_iter" in inspect.signature(model.training_step).parameters:
            return "its training_step fetches its own batches"
        if any(type(each).__name__ == "GradientAccumulationScheduler" for each in self.trainer.callbacks):
            return sizer.CHANGING_BATCH
        return samplers.why_not_distributed(loader, self.trainer.global_rank)

    def take_loader(self, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """It is called again for a loader that is made anew, and for each of several."""
        trainer, loader = self.trainer, plain(*args, **kwargs)
        why = self.obstacle(loader)
        size = 0 if why else loader.batch_sampler.batch_size
        if self.own_size is None:
            self.own_size, own = size, GlobalBatch(sizes.world(), trainer.accumulate_grad_batches, size)
            self.sizer.settle(own, why, why or samplers.order_of(loader))
        elif why or size != self.own_size:
            self.sizer.keep(why or sizer.CHANGING_BATCH)
        if self.sizer.is_resized():
            trainer.accumulate_grad_batches = self.sizer.batch.accumulation
            self.data.deal(loader, samplers.Dealt.of_distributed(loader, self.sizer.batch, trainer.global_rank))
        return loader

    def start(self) -> None:
        """It is called once the model and the data are set up."""
        trainer = self.trainer
        if (
            why := "it has several training loaders"
            if len(self.data.all()) > 1
            else models.obstacle_in([trainer.model])
        ):
            self.sizer.keep(why)
        limits = trainer.max_epochs, trainer.max_steps, trainer.num_training_batches, trainer.val_check_batch
        self.sizer.mark(limits, (each.scheduler for each in trainer.lr_scheduler_configs))

    def run_batch(self, plain: Callable[..., None], fetcher: Any) -> None:
        trainer, step = self.trainer, self.trainer.global_step
        if not self.sizer.keeps and trainer.accumulate_grad_batches != self.sizer.batch.accumulation:
            self.sizer.keep(sizer.CHANGING_BATCH)
        with wrapped(fetcher.combined_loader, "__next__", self.fetch) if self.data.dealt else contextlib.nullcontext():
            plain(fetcher)
        if trainer.global_step != step and not self.sizer.keeps:
            self.sizer.note_progress(trainer.global_step, trainer.estimated_stepping_batches)

    def fetch(self, plain: Callable[[], Any]) -> Any:
        assert self.data.dealt
        passes = self.data.dealt.passes_at(self.epoch_loop.batch_progress.current.ready)
        fetched = [plain() for _ in passes]
        self.loaded = [(each, batch) for each, (batch, *_) in zip(passes, fetched)]
        self.fetched = fetched[0] if fetched else self.fetched
        return self.fetched

    def note_batch(self, plain: Callable[..., None], batch: Any, *args: Any, **kwargs: Any) -> None:
        if self.trainer.training:
            self.versions = versions_in(batch)
        plain(batch, *args, **kwargs)

    def make_closure(self, plain: Callable[..., Any], kwargs: Any, optimizer: Any, index: int) -> Any:
        def make(batch: Any) -> Any:
            return plain(type(kwargs)(kwargs, batch=batch), optimizer, index)

        if not self.sizer.keeps and versions_in(kwargs["batch"]) != self.versions:
            self.sizer.keep("its on_train_batch_start changes the batch")
        if self.sizer.keeps or (self.passes and not self.data.dealt):
            return plain(kwargs, optimizer, index)
        return self.part("loops.optimization.automatic").Closure(functools.partial(self.run, make, kwargs["batch"]))

    def run(self, make: Callable[[Any], Any], batch: Any) -> Any:
        if self.passes is None:
            self.passes = Passes([self.trainer.model], self.sizer, {})
        if not self.data.dealt:
            with self.passes.learning():
                return make(batch).closure()
        all_metrics = functools.partial(metrics.kept_by, self.trainer)
        with contextlib.closing(self.passes.through(self.loaded)) as passes:
            for number, (each, loaded) in enumerate(passes):
                with metrics.undone(all_metrics) if each.is_filler else contextlib.nullcontext():
                    self.run_later_pass(make, loaded) if number else self.run_first_pass(make, batch)
        metrics.count_in_fractions(self.epoch_loop._results)
        return self.result

    def logs_synced_by(self, sync: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
        kind = self.part("trainer.connectors.logger_connector.result")._Sync
        return replaced(kind, "__call__", property(lambda own: functools.partial(sync, own._fn)))

    def run_first_pass(self, make: Callable[[Any], Any], batch: Any) -> None:
        def sync(plain: Callable[[Any], Any], value: Any) -> Any:
            assert self.passes
            with self.passes.excused():
                return plain(value)

        with self.logs_synced_by(sync):
            self.result = make(batch).closure()

    def run_later_pass(self, make: Callable[[Any], Any], batch: Any) -> None:
        """What it logs counts for the epoch. The step's values stay those of the first pass, which all ranks have."""
        trainer, results = self.trainer, self.epoch_loop._results
        batch = trainer.lightning_module._on_before_batch_transfer(trainer.precision_plugin.convert_input(batch))
        batch = self.part("trainer.call")._call_strategy_hook(trainer, "batch_to_device", batch, dataloader_idx=0)
        results.batch, results.batch_size = batch, None
        of_step = [(each, each._forward_cache) for each in results.values()]
        with (
            wrapped(self.epoch_loop.automatic_optimization, "_make_zero_grad_fn", skip),
            self.logs_synced_by(lambda _, value: value),
        ):
            make(batch).closure()
        for each, value in of_step:
            each._forward_cache = value

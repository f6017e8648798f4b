"""Has the Trainer keep its global batch at any size. Its loop goes through the batches of the first size, and in each
of them a rank runs as many micro-batches as it has been dealt.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import BatchSampler

from ... import rank, sizes
from ...patching import all_wrapped, replaced, wrapped
from ...sizes import models, samplers, sizer
from ...sizes.deal import GlobalBatch, Pass
from ...sizes.passes import Passes
from ...snapshot.identity import outline
from ...state import loaders
from . import NAME
from .batches import Drawn, counting_as, emptied, lane_of, whole_batches, why_not_dealt


def begin(trainer: Any, data: loaders.Loaders, current: rank.Rank) -> Resizing | None:
    found = sizer.begin(current, NAME)
    return Resizing(trainer, data, found) if found else None


class Resizing:
    def __init__(self, trainer: Any, data: loaders.Loaders, settled_by: sizer.Sizer) -> None:
        self.trainer, self.args, self.data, self.sizer = trainer, trainer.args, data, settled_by
        self.has_loader, self.while_dealt = False, contextlib.ExitStack()
        # None until the first pass.
        self.passes: Passes | None = None
        # The passes of each turn that is yet to come in the step, and those of the present one.
        self.turns = collections.deque[list[tuple[Pass, Any]]]()
        self.loaded: list[tuple[Pass, Any]] = []

    @contextlib.contextmanager
    def following(self, untested: str) -> Iterator[None]:
        if why := self.obstacle(untested):
            self.sizer.keep(why)
            yield
            return
        trainer = self.trainer
        hooks = all_wrapped(
            (trainer, "get_train_dataloader", self.take_loader),
            (trainer, "training_step", self.run),
            (trainer, "evaluation_loop", self.evaluate),
        )
        with hooks, self.while_dealt:
            yield
        self.sizer.end()

    def accumulation(self) -> int:
        return int(self.args.gradient_accumulation_steps)

    def obstacle(self, untested: str) -> str:
        trainer, args = self.trainer, self.args
        if untested:
            return f"a change of size is not tested with {untested}"
        if args.world_size != sizes.world() or args.n_gpu > 1:
            return sizer.SOME_RANKS
        if getattr(trainer.accelerator, "parallelism_config", None):
            return "it has a parallelism_config"
        if args.auto_find_batch_size or trainer.accelerator.gradient_accumulation_steps != 1:
            return "accelerate decides on its batch size or its accumulation"
        if (trainer.model_accepts_loss_kwargs or trainer.compute_loss_func) and not args.average_tokens_across_devices:
            return "it averages its loss over each rank's tokens: set average_tokens_across_devices"
        return "it has ignore_data_skip" if args.ignore_data_skip else ""

    def take_loader(self, plain: Callable[[], Any]) -> Any:
        prepared = plain()
        if self.has_loader:
            return prepared
        self.has_loader, loader = True, loaders.base_of(prepared)
        if why := why_not_dealt(self.trainer.accelerator, prepared):
            self.sizer.settle(GlobalBatch(sizes.world()), why, None)
            return prepared
        now = whole_batches(loader)
        order = outline(loader.dataset), getattr(now.sampler, "initial_seed", None)
        self.sizer.settle(GlobalBatch(sizes.world(), self.accumulation(), now.batch_size), "", order)
        if self.sizer.is_resized():
            self.deal(loader, self.sizer.batch)
        return prepared

    def deal(self, loader: Any, first: GlobalBatch) -> None:
        trainer, now = self.trainer, whole_batches(loader)
        batches = BatchSampler(now.sampler, first.size, now.drop_last)

        def lanes() -> Callable[[int], samplers.Lane]:
            return functools.partial(lane_of, Drawn(batches), first.ranks)

        length = len(lane_of(batches, first.ranks, 0))
        self.data.deal(loader, samplers.Dealt(first, self.args.process_index, length, lanes))
        hooks = all_wrapped(
            (trainer, "get_batch_samples", self.fetch),
            (trainer, "floating_point_ops", self.count_operations),
            (trainer, "_track_num_input_tokens", self.count_tokens),
        )
        self.while_dealt.enter_context(hooks)
        self.while_dealt.enter_context(replaced(self.args, "gradient_accumulation_steps", first.accumulation))

    def evaluate(self, plain: Callable[..., Any], dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if why := why_not_dealt(self.trainer.accelerator, dataloader):
            self.sizer.keep(sizer.IN_VALIDATION + why)
        return plain(dataloader, *args, **kwargs)

    def start(self) -> None:
        """It is called once the model and the data are set up."""
        trainer = self.trainer
        if why := models.obstacle_in([trainer.model_wrapped]):
            self.sizer.keep(why)
        self.sizer.mark(self.args.max_steps, [trainer.lr_scheduler])

    def fetch(self, plain: Callable[..., Any], iterator: Any, turns: int, *args: Any) -> tuple[list[Any], Any]:
        """Return a batch for each turn, which only stands for its passes."""
        assert self.data.dealt
        passes = self.data.dealt.step_of(turns)

        def count_items(plain: Callable[..., Any], batches: list[Any], *args: Any) -> Any:
            return plain([emptied(batch) if each.is_filler else batch for each, batch in zip(passes, batches)], *args)

        with wrapped(self.trainer, "_get_num_items_in_batch", count_items):
            batches, items = plain(iterator, len(passes), *args)
        loaded = list(zip(passes, batches))
        self.turns = collections.deque([one for one in loaded if one[0].at == turn] for turn in range(turns))
        return [batches[0]] * turns, items

    def run(self, plain: Callable[..., Any], model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        trainer, first_ranks = self.trainer, self.sizer.batch.ranks
        if self.sizer.keeps:
            return plain(model, inputs, *args, **kwargs)
        if self.accumulation() != self.sizer.batch.accumulation:
            self.sizer.keep(sizer.CHANGING_BATCH)
        if self.passes is None:
            self.passes = Passes([model], self.sizer, {type(trainer).__name__: trainer})
        if not self.data.dealt:
            with self.passes.learning():
                return plain(model, inputs, *args, **kwargs)
        self.loaded, total = self.turns.popleft(), torch.zeros((), device=self.args.device)
        with (
            counting_as(trainer.accelerator, first_ranks),
            contextlib.closing(self.passes.through(self.loaded)) as passes,
        ):
            for each, batch in passes:
                total += plain(model, batch, *args, **kwargs) * self.passes.weight_of(each)
        return total

    def count_operations(self, plain: Callable[[Any], int], _: object) -> int:
        return sum(plain(batch) for each, batch in self.loaded if not each.is_filler)

    def count_tokens(self, plain: Callable[[Any], None], _: object) -> None:
        for each, batch in self.loaded:
            plain(emptied(batch) if each.is_filler else batch)

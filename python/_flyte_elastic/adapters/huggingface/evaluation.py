"""Has the Trainer evaluate as at the run's first size.

There the ranks take one batch each in a round. Which batches share a round decides a mean over tokens, what is padded
and what is dropped. So the rounds stay, and the ranks that are there take as many turns for each as they need.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from ... import rank, sizes
from ...patching import all_wrapped, replaced
from ...sizes import samplers, sizer
from . import NAME
from .batches import Drawn, counting_as, emptied, lane_of, whole_batches, why_not_dealt


@contextlib.contextmanager
def as_at_first_size(trainer: Any, prepared: Any, current: rank.Rank) -> Iterator[None]:
    """It also serves an evaluation before or after the training."""
    resized = sizer.outside_training(current, NAME)
    if not resized or trainer.args.world_size != sizes.world():
        yield
        return
    if why := why_not_dealt(trainer.accelerator, prepared):
        resized.keep(sizer.IN_VALIDATION + why)
    with Rounds(trainer, prepared, resized.batch.ranks).following():
        yield


class Rounds:
    def __init__(self, trainer: Any, prepared: Any, first_ranks: int) -> None:
        self.trainer, self.prepared, self.first_ranks = trainer, prepared, first_ranks
        self.drawn = Drawn(whole_batches(prepared.base_dataloader))
        self.rounds = list(zip(*(lane_of(self.drawn, first_ranks, lane) for lane in range(first_ranks))))
        # This rank's lane in each turn of a round. One beyond the first size's is a filler.
        self.lanes = range(
            trainer.args.process_index, math.ceil(first_ranks / sizes.world()) * sizes.world(), sizes.world()
        )
        # The present round's tokens, and how many of the present turn's rows count, of all ranks.
        self.tokens: Any = None
        self.rows = 0

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        trainer, prepared = self.trainer, self.prepared
        own = [batches[lane % self.first_ranks] for batches in self.rounds for lane in self.lanes]
        self.count_tokens, self.gather_all = (
            getattr(trainer, "_get_num_items_in_batch", lambda *_: None),
            trainer.gather_function,
        )
        trainer.gather_function = self.gather  # the Trainer resets it at the end
        hooks = all_wrapped(
            (prepared, "__iter__", self.turns),
            (trainer, "_get_num_items_in_batch", lambda *_: self.tokens),
            (trainer, "compute_loss", self.compute_loss),
        )
        try:
            with hooks, replaced(prepared, "base_dataloader", samplers.with_batches(prepared.base_dataloader, own)):
                yield
        finally:
            if trainer.gather_function == self.gather:
                trainer.gather_function = self.gather_all

    def turns(self, plain: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """A turn that has only padding adds its tokens, and is not run."""
        loaded, size, world = plain(), self.drawn.batch_size, sizes.world()
        left = min(len(self.prepared.dataset), len(self.rounds) * self.first_ranks * size)
        for _ in self.rounds:
            batches = list(itertools.islice(loaded, len(self.lanes)))
            counted = [each if lane < self.first_ranks else emptied(each) for lane, each in zip(self.lanes, batches)]
            self.tokens = self.count_tokens(counted, self.trainer.args.device)
            for turn, batch in enumerate(batches):
                self.rows = min(left, min(world, self.first_ranks - turn * world) * size)
                left -= self.rows
                if self.rows:
                    self.prepared.end_of_dataloader = not left
                    yield batch
        yield from loaded  # nothing is left, but accelerate has to see the end

    def compute_loss(self, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with counting_as(self.trainer.accelerator, self.first_ranks):
            return plain(*args, **kwargs)

    def gather(self, data: Any) -> Any:
        """accelerate cuts what it gathers to the remainder, in what it takes for the last batch."""
        with replaced(self.prepared, "end_of_dataloader", True), replaced(self.prepared, "remainder", self.rows):
            return self.gather_all(data)

"""Has a loader load a rank's share of the micro-batches that the run has at its first size."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from torch.utils.data import BatchSampler, DistributedSampler

from ..snapshot.identity import outline
from ..state import loaders
from . import world
from .deal import GlobalBatch, Pass, deal, deal_validation

STREAM = "its dataset is an iterable, which shares itself out among the ranks"
OWN_LOADER = "its loader is not torch's plain DataLoader"
OWN_SAMPLER = "it has a sampler or a batch sampler of its own"


class Lane(Protocol):
    """An epoch's batches of one rank, as lists of indices."""

    def __iter__(self) -> Iterator[list[int]]: ...

    def __len__(self) -> int: ...


def why_not_dealt(loader: Any) -> str:
    if hasattr(loader, "dataset") and loaders.is_stream(loader):
        return STREAM
    return "" if loaders.is_plain(loader) and getattr(loader, "in_order", True) else OWN_LOADER


def why_not_distributed(loader: Any, rank: int) -> str:
    """Return "" for a loader that torch's own sampler shares out among all ranks."""
    if why := why_not_dealt(loader):
        return why
    sampler: Any = getattr(loader.batch_sampler, "sampler", None)
    if type(loader.batch_sampler) is not BatchSampler or type(sampler) is not DistributedSampler:
        return OWN_SAMPLER if world() > 1 else "it began on one rank, with no DistributedSampler"
    return "" if (sampler.num_replicas, sampler.rank) == (world(), rank) else OWN_SAMPLER


def order_of(loader: Any) -> object:
    """What decides an epoch's order under a DistributedSampler."""
    sampler = loader.batch_sampler.sampler
    return outline(loader.dataset), sampler.shuffle and sampler.seed


def with_batches(loader: Any, batches: Lane) -> Any:
    """Return a copy, since the task may use its loader elsewhere too."""
    other = copy.copy(loader)
    vars(other).update(batch_sampler=batches, _iterator=None)
    return other


def distributed_lane(batches: Any, first: GlobalBatch, lane: int) -> Lane:
    now = batches.sampler
    sampler = DistributedSampler(now.dataset, first.ranks, lane, now.shuffle, now.seed, now.drop_last)
    sampler.set_epoch(now.epoch)
    return BatchSampler(sampler, first.size, batches.drop_last)  # type: ignore[no-any-return]


class Dealt:
    """Stands for a loader's batch sampler. It has the length of one at the first size, and yields one for each pass."""

    def __init__(self, batch: GlobalBatch, rank: int, length: int, lanes: Callable[[], Callable[[int], Lane]]) -> None:
        """`lanes` is called as an epoch begins."""
        self.batch, self.rank, self.length, self.lanes = batch, rank, length, lanes
        # The framework may end an epoch after fewer batches.
        self.limit = length

    @classmethod
    def of_distributed(cls, loader: Any, batch: GlobalBatch, rank: int) -> Dealt:
        lane = functools.partial(distributed_lane, loader.batch_sampler, batch)
        return cls(batch, rank, len(lane(0)), lambda: lane)

    def __len__(self) -> int:
        return self.length

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[list[int]]:
        lane = self.lanes()
        batches_of = functools.cache(lambda number: list(lane(number)))
        for first in range(0, self.limit, self.batch.accumulation):
            yield from (batches_of(each.lane)[first + each.turn] for each in self.step_with(first))

    def step_with(self, index: int) -> list[Pass]:
        """The passes of the step that has the epoch's batch of that index."""
        first = index - index % self.batch.accumulation
        return self.step_of(min(self.batch.accumulation, self.limit - first)) if first < self.limit else []

    def step_of(self, turns: int) -> list[Pass]:
        return deal(self.batch.ranks, turns, world(), self.rank)

    def passes_at(self, index: int) -> list[Pass]:
        return [each for each in self.step_with(index) if each.at == index % self.batch.accumulation]

    def loaded_before(self, index: int) -> int:
        steps, turn = divmod(index, self.batch.accumulation)
        return steps * len(self.step_with(0)) + sum(each.at < turn for each in self.step_with(index))


class Validated:
    """Stands for the batch sampler of a validation."""

    def __init__(self, batches: Any, first_ranks: int, rank: int, limited: Callable[[int], float]) -> None:
        """`limited` says how many of its batches a rank of the first size validates."""
        self.lane = functools.partial(distributed_lane, batches, GlobalBatch(first_ranks, size=batches.batch_size))
        turns = int(limited(len(self.lane(0))))
        self.visits = deal_validation(first_ranks, turns, world(), rank)

    def __len__(self) -> int:
        return len(self.visits)

    def __iter__(self) -> Iterator[list[int]]:
        batches_of = functools.cache(lambda number: list(self.lane(number)))
        return (batches_of(each.lane)[each.turn] for each in self.visits)

"""A loader's batches, epoch after epoch. It does not need the runtime."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ...sizes.deal import deal

if TYPE_CHECKING:
    from ...sizes.passes import Passes
    from ...sizes.samplers import Dealt

END = object()


def length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except TypeError:
        return None


class Batches:
    def __init__(self, loader: Any, first_step: int, accumulation: int, kept: Sequence[Any]) -> None:
        """With an accumulation of 0, a step has one batch, and the loop takes it as it is."""
        self.loader, self.length, self.first_step, self.accumulation = (
            loader,
            length_of(loader),
            first_step,
            accumulation,
        )
        # The epoch, and how many of its batches have been given out, as counted at the first size.
        self.epoch, self.taken = self.first_place()
        self.iterator: Iterator[Any] | None = None
        self.open = self.open_by_reading
        self.dealt: Dealt | None = None
        self.passes: Passes | None = None
        self.micro_batches: Generator[Any, None, None] | None = None
        if accumulation:
            from ...sizes import passes

            self.passes = passes.Passes([each for each in kept if hasattr(each, "named_modules")], None, {})

    def first_place(self) -> tuple[int, int]:
        turns = self.accumulation or 1
        epoch, steps = divmod(self.first_step, math.ceil(self.length / turns)) if self.length else (0, 0)
        return epoch, steps * turns

    def follow(self, dealt: Dealt) -> None:
        self.dealt, self.length, self.accumulation = dealt, len(dealt), dealt.batch.accumulation
        self.epoch, self.taken = self.first_place()

    def loaded(self) -> int:
        return self.dealt.loaded_before(self.taken) if self.dealt else self.taken

    def set_epoch(self) -> None:
        samplers = getattr(self.loader, "sampler", None), getattr(self.loader, "batch_sampler", None)
        for each in self.loader, *samplers, getattr(self.loader, "dataset", None):
            if hasattr(each, "set_epoch"):
                each.set_epoch(self.epoch)  # type: ignore[union-attr]

    def open_by_reading(self) -> Iterator[Any]:
        iterator: Iterator[Any] = iter(self.loader)
        collections.deque(itertools.islice(iterator, self.loaded()), maxlen=0)
        return iterator

    def next(self) -> Any:
        """Return a step's batch, or its micro-batches."""
        if not self.passes:
            (batch,) = self.load(1)
            self.taken += 1
            return batch
        if self.dealt:
            passes = self.dealt.step_with(self.taken)
            batches, turns = self.load(len(passes)), min(self.accumulation, len(self.dealt) - self.taken)
        else:
            batches = self.load(self.accumulation)
            passes, turns = deal(1, len(batches), 1, 0), len(batches)
        self.taken += turns
        self.micro_batches = (batch for _, batch in self.passes.through(list(zip(passes, batches))))
        return self.micro_batches

    def load(self, most: int) -> list[Any]:
        """A step does not reach into the next epoch."""
        while True:
            if self.iterator is None:
                self.set_epoch()
                self.iterator = self.open()
            if batches := list(itertools.islice(self.iterator, most)):
                return batches
            if not self.taken:
                raise ValueError("the data have no batch")
            self.end_epoch()

    def end_step(self) -> None:
        """A sampler may draw once more as it runs out, which must come before the boundary."""
        if self.micro_batches and next(self.micro_batches, END) is not END:
            raise RuntimeError("a step must go through all of its micro-batches")
        if self.iterator is not None and self.taken == self.length:
            next(self.iterator, END)
            self.end_epoch()

    def close(self) -> None:
        """The loop may have left in mid-step."""
        if self.micro_batches:
            self.micro_batches.close()

    def end_epoch(self) -> None:
        self.epoch, self.taken, self.iterator = self.epoch + 1, 0, None

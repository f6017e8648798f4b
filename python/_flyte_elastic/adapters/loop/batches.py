"""A loader's batches, epoch after epoch. It needs neither torch nor the runtime."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from typing import Any

END = object()


def length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except TypeError:
        return None


class Batches:
    def __init__(self, loader: Any, first_step: int) -> None:
        self.loader, self.length = loader, length_of(loader)
        # The epoch, and how many of its batches have been given out.
        self.epoch, self.taken = divmod(first_step, self.length) if self.length else (0, 0)
        self.iterator: Iterator[Any] | None = None
        self.open = self.open_by_reading

    def set_epoch(self) -> None:
        samplers = getattr(self.loader, "sampler", None), getattr(self.loader, "batch_sampler", None)
        for each in self.loader, *samplers, getattr(self.loader, "dataset", None):
            if hasattr(each, "set_epoch"):
                each.set_epoch(self.epoch)  # type: ignore[union-attr]

    def open_by_reading(self) -> Iterator[Any]:
        iterator: Iterator[Any] = iter(self.loader)
        collections.deque(itertools.islice(iterator, self.taken), maxlen=0)
        return iterator

    def next(self) -> Any:
        while True:
            if self.iterator is None:
                self.set_epoch()
                self.iterator = self.open()
            if (batch := next(self.iterator, END)) is not END:
                self.taken += 1
                return batch
            if not self.taken:
                raise ValueError("the data have no batch")
            self.end_epoch()

    def end_step(self) -> None:
        """A sampler may draw once more as it runs out, which must come before the boundary."""
        if self.iterator is not None and self.taken == self.length:
            next(self.iterator, END)
            self.end_epoch()

    def end_epoch(self) -> None:
        self.epoch, self.taken, self.iterator = self.epoch + 1, 0, None

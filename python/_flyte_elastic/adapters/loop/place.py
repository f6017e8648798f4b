"""A loop's place in its batches, and the way back to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...state import loaders, randomness
from .batches import Batches


class Place:
    """It skips by index where it can. Any other loader is read again, from its epoch's first random state."""

    def __init__(self, batches: Batches) -> None:
        self.batches, self.loaders, base = batches, loaders.Loaders(), loaders.base_of(batches.loader)
        # accelerate fetches the next batch before it gives one out. Its other loaders fetch for all ranks.
        is_prepared = type(batches.loader).__name__ == "DataLoaderShard"
        if (is_prepared or base is batches.loader) and loaders.can_skip(base, ("accelerate",)):
            self.loaders.orders = [loaders.Order(base, reads_ahead=int(is_prepared))]
        self.has_state = hasattr(base, "load_state_dict")
        self.began: randomness.State | None = None
        # What the next pass is to go on from, if it is the rest of one.
        self.resumed: tuple[object, randomness.State] | None = None
        batches.open = self.open

    def is_exact(self) -> bool:
        return bool(self.loaders.orders) or self.has_state

    def open(self) -> Iterator[Any]:
        loader, resumed, self.resumed = self.batches.loader, self.resumed, None
        if resumed is None or self.began is None:
            self.began = randomness.on_host()
            return self.batches.open_by_reading()
        own_state, random = resumed
        if self.loaders.orders:
            self.loaders.orders[0].go_on(self.batches.loaded(), random)
            return iter(loader)
        with randomness.undone():
            randomness.restore(self.began)
            if not self.has_state:
                return self.batches.open_by_reading()
            loader.load_state_dict(own_state)
            return iter(loader)

    def capture(self) -> dict[str, Any]:
        batches = self.batches
        own_state = batches.loader.state_dict() if self.has_state and batches.taken else None
        return {"epoch": batches.epoch, "taken": batches.taken, "began": self.began, "own": own_state}

    def restore(self, state: dict[str, Any], random: randomness.State) -> None:
        self.batches.epoch, self.batches.taken, self.began = state["epoch"], state["taken"], state["began"]
        self.resumed = (state["own"], random) if state["taken"] else None

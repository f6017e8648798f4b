"""A fit's training loaders. They may be set up before the fit's loop, as by trainer.estimated_stepping_batches."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ...patching import wrapped
from ...state import loaders

PACKAGES = ("lightning", "lightning_fabric", "pytorch_lightning")


class TrainingData(loaders.Loaders):
    def __init__(self, loop: Any) -> None:
        super().__init__()
        self.loop = loop

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        def before_first_pass(plain: Callable[..., None]) -> None:
            plain()
            if self.dealt:
                self.dealt.limit = self.loop._combined_loader.limits[0]
            orders = [loaders.Order(each) for each in self.all() if loaders.can_skip(each, PACKAGES)]
            for order, earlier in zip(orders, self.orders):
                order.dataset.go_on_from(earlier.dataset)
            self.orders = orders

        with self.watching(), wrapped(self.loop, "_load_combined_loader_states", before_first_pass):
            yield

    def all(self) -> list[Any]:
        combined = self.loop._combined_loader
        return list(combined.flattened) if combined is not None else []

    def keeps_place(self) -> bool:
        return all(self.order_of(each) or hasattr(each, "state_dict") for each in self.all())

    def go_on_after(self, batches: int) -> None:
        """Of several loaders, a shorter one may have started over."""
        cycles = self.loop._combined_loader._mode == "max_size_cycle"
        for order in self.orders:
            order.go_on(self.loaded_before((batches - 1) % len(order.loader) + 1 if cycles else batches))

"""A rank's place in its training data, and the seeds of its loaders' workers.

To get an epoch's order again, its sampler is run from the random state that it first had. No sample is loaded for that.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ..patching import around, replaced
from . import randomness


def samplers(loader: Any) -> list[Any]:
    """The loader's sampler, and those that it draws from in turn."""
    chain = [loader.sampler if loader.batch_sampler is None else loader.batch_sampler]
    for outer in chain:
        behind_dataset = getattr(getattr(outer, "dataset", None), "_sampler", None)
        inners = getattr(outer, "batch_sampler", None), getattr(outer, "sampler", None), behind_dataset
        chain += [inner for inner in inners if inner is not None and all(inner is not each for each in chain)]
    return chain


def has_order(loader: Any) -> bool:
    is_plain = isinstance(loader, DataLoader) and type(loader).__iter__ is DataLoader.__iter__
    return is_plain and not isinstance(loader.dataset, IterableDataset) and not hasattr(loader, "state_dict")


def can_skip(loader: Any, packages: Sequence[str]) -> bool:
    """An iterable, or a sampler that is neither torch's nor from these packages, may find its own place."""
    if not has_order(loader) or not getattr(loader, "in_order", True):
        return False
    return all(type(each).__module__.partition(".")[0] in ("torch", *packages) for each in samplers(loader))


class Order:
    """Stands for a loader's sampler, and notes how each of its passes begins.

    With reads_ahead, the loader's user has fetched one batch more than it has trained on.
    """

    def __init__(self, loader: Any, reads_ahead: bool = False) -> None:
        self.loader, self.reads_ahead = loader, reads_ahead
        # A copy of the loader may serve the rest of one pass.
        self.stand_in: Any = None
        self.began: dict[str, Any] | None = None
        self.before_fetch: randomness.State | None = None
        # What the next pass is to go on from: the batches to skip, and the random state, if not the present.
        self.pending: tuple[int, randomness.State | None] | None = None

    def generators(self) -> dict[int, Any]:
        found = (getattr(owner, "generator", None) for owner in [self.loader, *reversed(samplers(self.loader))])
        return {i: generator for i, generator in enumerate(found) if hasattr(generator, "get_state")}

    def generator_states(self) -> dict[int, Any]:
        return {i: generator.get_state() for i, generator in self.generators().items()}

    def set_generators(self, states: dict[int, Any]) -> None:
        for i, generator in self.generators().items():
            if i in states:
                generator.set_state(states[i])

    def capture(self) -> dict[str, Any]:
        return {"began": self.began, "before_fetch": self.before_fetch, "generators": self.generator_states()}

    def restore(self, state: dict[str, Any]) -> None:
        self.began, self.before_fetch = state["began"], state["before_fetch"]
        self.set_generators(state["generators"])

    def go_on(self, skip: int, random: randomness.State | None = None) -> None:
        """Have the next pass be the rest of the one that was restored."""
        self.pending = (skip, random) if self.began else None

    def indices(self, sampler: Any) -> Iterator[Any]:
        if self.pending:
            indices = self.rest(sampler, *self.pending)
        else:
            self.began, indices = {"random": randomness.on_host(), "generators": self.generator_states()}, sampler
        for index in indices:
            if self.reads_ahead and not self.loader.num_workers:
                self.before_fetch = randomness.on_host()
            yield index

    def rest(self, sampler: Any, skip: int, random: randomness.State | None) -> Iterator[Any]:
        assert self.began
        self.pending, before_fetch, random = None, self.before_fetch, random or randomness.on_host()
        randomness.restore(self.began["random"])
        self.set_generators(self.began["generators"])
        indices = itertools.islice(sampler, skip, None)
        first = list(itertools.islice(indices, 1))
        randomness.restore(before_fetch or random)
        yield from first
        if before_fetch:  # that batch had been loaded already, and is now loaded with the same draws
            randomness.restore(random)
        yield from indices


class Followed:
    def __init__(self, order: Order, sampler: Any) -> None:
        self.order, self.sampler = order, sampler

    def __iter__(self) -> Iterator[Any]:
        return self.order.indices(self.sampler)

    def __len__(self) -> int:
        return len(self.sampler)


class Loaders:
    """Watches all DataLoaders for the length of one training."""

    def __init__(self) -> None:
        self.orders: list[Order] = []
        # A loader with persistent workers draws their seed only once. The awaited ones had done so before the resume.
        self.persistent: weakref.WeakSet[Any] = weakref.WeakSet()
        self.awaited: collections.Counter[str] = collections.Counter()
        self.salt = 0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        plain = DataLoader._index_sampler.fget

        def index_sampler(loader: Any) -> Any:
            order = self.order_of(loader)
            return Followed(order, plain(loader)) if order else plain(loader)

        with (
            replaced(DataLoader, "_index_sampler", property(index_sampler)),
            replaced(_BaseDataLoaderIter, "__init__", around(_BaseDataLoaderIter.__init__, self.begin_pass)),
        ):
            yield

    def order_of(self, loader: Any) -> Order | None:
        return next((order for order in self.orders if loader is order.loader or loader is order.stand_in), None)

    def begin_pass(self, plain: Callable[..., None], iterator: Any, loader: Any) -> None:
        order, had_drawn = self.order_of(loader), False
        if loader.persistent_workers and loader.num_workers:
            self.persistent.add(loader)
            had_drawn = self.awaited[kind(loader)] > 0
            self.awaited -= collections.Counter([kind(loader)])
        generator = had_drawn and loader.generator and loader.generator.get_state()
        with randomness.undone() if had_drawn else contextlib.nullcontext():
            plain(iterator, loader)
        if had_drawn and loader.generator:
            loader.generator.set_state(generator)
        if had_drawn or (order and order.pending):  # or its workers would draw what others have, or will
            iterator._base_seed = (iterator._base_seed ^ self.salt) % (1 << 62)

    def capture(self) -> dict[str, Any]:
        persistent = list((collections.Counter(map(kind, self.persistent)) | self.awaited).elements())
        return {"orders": [order.capture() for order in self.orders], "persistent": persistent}

    def restore(self, state: dict[str, Any], step: int) -> None:
        self.awaited, self.salt = collections.Counter(state["persistent"]), (step + 1) * 0x9E3779B97F4A7C15
        for order, saved in zip(self.orders, state["orders"]):
            order.restore(saved)


def kind(loader: Any) -> str:
    """Tells a loader from the task's others, in any process."""
    try:
        return f"{type(loader.dataset).__name__} {len(loader.dataset)} {len(loader)}"
    except (TypeError, NotImplementedError):
        return type(loader.dataset).__name__

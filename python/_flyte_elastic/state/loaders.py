"""A rank's place in its training data, and the seeds of its loaders' workers.

To get an epoch's order again, its sampler is run from the random state that it first had. No sample is loaded for that.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter, _SingleProcessDataLoaderIter

from ..patching import around, replaced
from ..rank import LIBRARIES
from . import randomness
from .datasets import DatasetState

if TYPE_CHECKING:
    from ..sizes.samplers import Dealt


def samplers(loader: Any) -> list[Any]:
    """The loader's sampler, and those that it draws from in turn."""
    chain = [loader.sampler if loader.batch_sampler is None else loader.batch_sampler]
    for outer in chain:
        behind_dataset = getattr(getattr(outer, "dataset", None), "_sampler", None)
        inners = getattr(outer, "batch_sampler", None), getattr(outer, "sampler", None), behind_dataset
        chain += [inner for inner in inners if inner is not None and all(inner is not each for each in chain)]
    return chain


def own_samplers(loader: Any) -> list[Any]:
    """Those that are not torch's, and may keep state from one epoch to the next."""
    found = samplers(loader) if isinstance(loader, DataLoader) else []
    return [each for each in found if type(each).__module__.partition(".")[0] not in ("torch", *LIBRARIES, "builtins")]


def base_of(loader: Any) -> Any:
    """The DataLoader inside one that a library has prepared."""
    return getattr(loader, "base_dataloader", loader)


def is_plain(loader: Any) -> bool:
    iterates_as_torch = isinstance(loader, DataLoader) and type(loader).__iter__ is DataLoader.__iter__
    return iterates_as_torch and not hasattr(loader, "state_dict")


def is_stream(loader: Any) -> bool:
    return isinstance(loader.dataset, IterableDataset)


def can_skip(loader: Any, packages: Sequence[str]) -> bool:
    """An iterable, or a sampler that is neither torch's nor from these packages, may find its own place."""
    if not is_plain(loader) or is_stream(loader) or not getattr(loader, "in_order", True):
        return False
    return all(type(each).__module__.partition(".")[0] in ("torch", *packages) for each in samplers(loader))


class Order:
    """Stands for a loader's sampler, and notes how each of its passes begins.

    The loader's user may have fetched more batches than it has trained on, as many as reads_ahead. It skips in a stream
    by itself, by reading that again.
    """

    def __init__(self, loader: Any, reads_ahead: int = 0) -> None:
        self.loader = loader
        # A stream is read again, and persistent workers go on with the dataset as it was at first.
        self.dataset = DatasetState(None if is_stream(loader) or loader.persistent_workers else loader.dataset)
        self.restored_dataset: dict[str, Any] | None = None
        # A copy of the loader may serve the rest of one pass.
        self.stand_in: Any = None
        self.began: dict[str, Any] | None = None
        # Of the present pass: its workers' seed, its fetches, and the random state before each of the last.
        self.seed, self.fetched = 0, 0
        self.ahead = collections.deque[randomness.State](maxlen=0 if loader.num_workers else reads_ahead)
        # What the next pass is to go on from: the batches to skip, and the random state, if not the present.
        self.pending: tuple[int, randomness.State | None] | None = None
        # True once a resumed pass has put the random state back.
        self.has_caught_up = False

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
        place = {"began": self.began, "seed": self.seed, "fetched": self.fetched, "ahead": list(self.ahead)}
        return {**place, "generators": self.generator_states(), "dataset": self.dataset.capture()}

    def restore(self, state: dict[str, Any]) -> None:
        self.began, self.seed, self.fetched = state["began"], state["seed"], state["fetched"]
        self.ahead.extend(state["ahead"])
        self.set_generators(state["generators"])
        self.restored_dataset = state["dataset"]
        self.dataset.restore(state["dataset"])

    def go_on(self, skip: int, random: randomness.State | None = None) -> None:
        """Have the next pass be the rest of the one that was restored."""
        self.pending = (skip, random) if self.began else None

    def skip(self, count: int) -> None:
        self.pending = count, self.pending[1] if self.pending else None

    def begin(self) -> None:
        """Called just before a pass draws its order."""
        self.dataset.begin_pass()
        if self.pending and self.began:
            randomness.restore(self.began["random"])
            self.set_generators(self.began["generators"])
        else:
            self.began = {"random": randomness.on_host(), "generators": self.generator_states()}

    def indices(self, sampler: Any) -> Iterator[Any]:
        indices = self.rest(sampler, *self.pending) if self.pending else sampler
        if not self.pending and not is_stream(self.loader):
            self.begin()
        for count, index in enumerate(indices, 1):
            self.fetched = count
            if self.ahead.maxlen:
                self.ahead.append({**randomness.on_host(), "dataset": self.dataset.draws()})
            yield index

    def rest(self, sampler: Any, skip: int, random: randomness.State | None) -> Iterator[Any]:
        random, ahead, stream = random or randomness.on_host(), list(self.ahead), is_stream(self.loader)
        if not stream:
            self.begin()
        self.pending, indices = None, itertools.islice(sampler, skip, None)
        if stream:
            yield from itertools.islice(indices, self.fetched - len(ahead))
            yield from self.catching_up(indices, ahead, random) if ahead else indices
        else:
            first = list(itertools.islice(indices, 1))  # this draws the order
            yield from self.catching_up(itertools.chain(first, indices), ahead, random)

    def catching_up(
        self, indices: Iterator[Any], ahead: list[randomness.State], random: randomness.State
    ) -> Iterator[Any]:
        for state, index in zip(ahead, indices):
            randomness.restore(state)
            self.dataset.set_draws(state["dataset"])
            yield index
        randomness.restore(random)
        self.has_caught_up = True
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
        # In a world of another size than the first, what stands for the batch sampler of the training's loader.
        self.dealt: Dealt | None = None
        self.dealt_for: object = None

    def deal(self, loader: Any, dealt: Dealt) -> None:
        self.dealt_for, self.dealt = loader, dealt
        loader._iterator = None  # persistent workers would go on with the sampler that they have

    def loaded_before(self, index: int) -> int:
        """How many batches the loader has given before the framework's of that index."""
        return self.dealt.loaded_before(index) if self.dealt else index

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        plain, in_process = DataLoader._index_sampler.fget, _SingleProcessDataLoaderIter

        def index_sampler(loader: Any) -> Any:
            order, sampler = self.order_of(loader), self.dealt if loader is self.dealt_for else plain(loader)
            return Followed(order, sampler) if order else sampler

        with (
            replaced(DataLoader, "_index_sampler", property(index_sampler)),
            replaced(_BaseDataLoaderIter, "__init__", around(_BaseDataLoaderIter.__init__, self.begin_pass)),
            replaced(in_process, "_next_data", around(in_process._next_data, self.load)),
        ):
            yield

    def load(self, plain: Callable[[Any], Any], iterator: Any) -> Any:
        """Another loader may have a part of the same dataset."""
        with contextlib.ExitStack() as stack:
            for order in self.orders:
                stack.enter_context(order.dataset.loading())
            return plain(iterator)

    def order_of(self, loader: Any) -> Order | None:
        return next((order for order in self.orders if loader is order.loader or loader is order.stand_in), None)

    def begin_pass(self, plain: Callable[..., None], iterator: Any, loader: Any) -> None:
        order, had_drawn = self.order_of(loader), False
        if order and order.pending and order.restored_dataset:  # a hook for the epoch's start may have run again
            order.dataset.restore(order.restored_dataset)
        if loader.persistent_workers and loader.num_workers:
            self.persistent.add(loader)
            had_drawn = self.awaited[kind(loader)] > 0
            self.awaited -= collections.Counter([kind(loader)])
        generator = had_drawn and loader.generator and loader.generator.get_state()
        with randomness.undone() if had_drawn else contextlib.nullcontext():
            plain(iterator, loader)
        if had_drawn and loader.generator:
            loader.generator.set_state(generator)
        if order and order.pending and is_stream(loader):  # its workers read it again, and must do so as they did
            iterator._base_seed = order.seed
        elif had_drawn or (order and order.pending):  # or its workers would draw what others have, or will
            iterator._base_seed = (iterator._base_seed ^ self.salt) % (1 << 62)
        if order:
            order.seed = iterator._base_seed
        if order and is_stream(loader):
            order.begin()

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

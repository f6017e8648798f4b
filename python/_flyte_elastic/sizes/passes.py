"""Runs a rank's passes so that a step's gradient is that of the first size."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only

from ..patching import replaced, wrapped
from ..rank import observe
from ..snapshot.tensors import is_sharded
from .deal import Pass

T = TypeVar("T")


def wrappers_in(models: Sequence[Any]) -> list[Any]:
    return [each for model in models for each in model.modules() if isinstance(each, DistributedDataParallel)]


def collectives() -> int:
    return sum(observe.collectives().values())


@contextlib.contextmanager
def weighted(weight: float) -> Iterator[None]:
    """Scale the task's backward pass, but not one within it, as activation checkpointing makes."""

    def backward(plain: Callable[..., None], tensors: Any, grad_tensors: Any = None, *args: Any, **kwargs: Any) -> None:
        seeds = tree_map_only(torch.Tensor, torch.ones_like, tensors) if grad_tensors is None else grad_tensors
        with replaced(torch.autograd, "backward", plain):
            plain(tensors, tree_map_only(torch.Tensor, lambda seed: seed * weight, seeds), *args, **kwargs)

    with contextlib.nullcontext() if weight == 1 else wrapped(torch.autograd, "backward", backward):
        yield


class Passes:
    def __init__(self, models: Sequence[Any], weight: float, rank: int) -> None:
        """The models have their DDP around them, if any. It averages over the ranks, which `weight` makes up for."""
        self.models, self.weight, self.rank, self.wrappers = models, weight, rank, wrappers_in(models)
        is_whole = not any(is_sharded(each) for model in models for each in model.parameters())
        self.needs_fillers = len(self.wrappers) != 1 or not is_whole
        # The names of the buffers that a pass changes, such as batch statistics, in each model.
        self.moving: list[tuple[Any, str]] = []
        # What watches the first pass, and finds those.
        self.first: contextlib.AbstractContextManager[list[tuple[Any, str]]] | None = None
        # The collectives that the task has entered in the present pass, as far as they are known to need no filler.
        self.harmless = 0
        self.has_run_in_step = False

    def through(self, loaded: Sequence[tuple[Pass, T]]) -> Generator[tuple[Pass, T], None, None]:
        """The caller runs each pass as it is yielded."""
        watches = any(each.is_filler for each, _ in loaded)
        for each, batch in loaded:
            if each.is_filler and self.has_run_in_step and not self.needs_fillers and self.can_join():
                self.join()
            else:
                with self.learning(), self.running(each), self.watching() if watches else contextlib.nullcontext():
                    yield each, batch
            self.has_run_in_step = not each.is_last

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        first, self.first = self.first, None
        with first or contextlib.nullcontext(self.moving) as self.moving:
            yield

    def weight_of(self, each: Pass) -> float:
        return 0 if each.is_filler else self.weight

    @contextlib.contextmanager
    def running(self, each: Pass) -> Iterator[None]:
        """DDP gives all ranks the buffers of rank 0, which at the first size has seen only its own micro-batches."""
        is_foreign = self.rank == 0 and each.lane != 0
        before = [(model, name, model.get_buffer(name).clone()) for model, name in self.moving if is_foreign]
        with contextlib.ExitStack() as stack:
            for wrapper in self.wrappers:
                stack.enter_context(replaced(wrapper, "require_backward_grad_sync", each.is_last))
            stack.enter_context(weighted(self.weight_of(each)))
            yield
        for model, name, content in before:
            model.get_buffer(name).data.copy_(content)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Find out whether the task enters a collective in a pass. DDP's own come first, so that they do not count."""
        for wrapper in self.wrappers:
            wrapper.reducer._rebuild_buckets()
            if wrapper.will_sync_module_buffers():
                wrapper._sync_buffers()
                wrapper.require_forward_param_sync = False
        before, self.harmless = collectives(), 0
        yield
        self.needs_fillers |= self.has_another_pass() and collectives() - before > self.harmless

    def has_another_pass(self) -> bool:
        return not any(wrapper.require_backward_grad_sync for wrapper in self.wrappers)

    @contextlib.contextmanager
    def excused(self) -> Iterator[None]:
        """For collectives that the caller leaves out of any pass in which some ranks have a filler."""
        before = collectives()
        yield
        self.harmless += collectives() - before

    def with_gradients(self) -> list[Any]:
        return [each for each in self.wrappers[0].parameters() if each.requires_grad and each.grad is not None]

    def can_join(self) -> bool:
        found = self.with_gradients()
        return bool(found) and not any(each.grad.is_sparse for each in found)

    def join(self) -> None:
        """Take part in DDP's average with the gradients so far, while the other ranks run their last pass."""
        wrapper = self.wrappers[0]
        with torch.enable_grad():
            outputs = [each.view_as(each) for each in self.with_gradients()]
        wrapper.reducer.prepare_for_forward()
        wrapper.reducer.prepare_for_backward(outputs if wrapper.find_unused_parameters else [])
        torch.autograd.backward(outputs, [each.new_zeros(()).expand_as(each) for each in outputs])
        wrapper.require_forward_param_sync = True

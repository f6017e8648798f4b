"""Runs a rank's passes so that a step's gradient is that of the first size."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_map_only

from ..patching import replaced, wrapped
from ..rank import observe
from ..state.tensors import is_sharded
from . import exchanges, world
from .deal import Pass
from .models import Traces, wrappers_in
from .sizer import Sizer

T = TypeVar("T")

NO_BACKWARD = "it does not run each micro-batch's backward pass before it takes the next"
OWN_SYNC = "it decides by itself when DDP averages its gradients, as with no_sync"
GATHERS = "its step gathers the samples of all ranks, as a contrastive loss does"


def collectives() -> int:
    return sum(observe.collectives().values())


@contextlib.contextmanager
def weighted(weight: float) -> Iterator[list[float]]:
    """Scale the task's backward passes, but not one within another, as activation checkpointing makes.

    What is yielded gets an item for each.
    """
    calls: list[float] = []

    def backward(plain: Callable[..., None], tensors: Any, grad_tensors: Any = None, *args: Any, **kwargs: Any) -> None:
        calls.append(weight)
        if weight != 1:
            seeds = tree_map_only(torch.Tensor, torch.ones_like, tensors) if grad_tensors is None else grad_tensors
            grad_tensors = tree_map_only(torch.Tensor, lambda seed: seed * weight, seeds)
        with replaced(torch.autograd, "backward", plain):
            plain(tensors, grad_tensors, *args, **kwargs)

    with wrapped(torch.autograd, "backward", backward):
        yield calls


class Passes:
    def __init__(self, models: Sequence[Any], sizer: Sizer | None, others: Mapping[str, Any], scale: float = 1) -> None:
        """The models have their DDP around them, if any. A pass may also change the others. `scale` is the loss's."""
        self.models, self.sizer, self.others, self.wrappers = models, sizer, others, wrappers_in(models)
        # DDP averages over the ranks that there are.
        self.weight = scale * (world() / sizer.batch.ranks if sizer else 1)
        is_whole = not any(is_sharded(each) for model in models for each in model.parameters())
        self.needs_fillers = len(self.wrappers) != 1 or not is_whole
        # The buffers that a pass changes, such as batch statistics. It is None until one has run.
        self.moving: list[tuple[Any, str]] | None = None
        # The collectives that the task has entered in the present pass, as far as they are known to need no filler.
        self.harmless = 0
        self.has_run_in_step = False

    def through(self, loaded: Sequence[tuple[Pass, T]]) -> Generator[tuple[Pass, T], None, None]:
        """The caller runs each pass as it is yielded."""
        is_resized = self.sizer is not None and self.sizer.is_resized()
        for each, batch in loaded:
            if each.is_filler and self.has_run_in_step and not self.needs_fillers and self.can_join():
                self.join()
            else:
                with (
                    self.learning(),
                    self.running(each),
                    self.watching(each) if is_resized else contextlib.nullcontext(),
                ):
                    yield each, batch
            self.has_run_in_step = not each.is_last

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """Find out from the first pass what each does beside its gradients."""
        if self.moving is not None or not self.sizer:
            yield
            return
        before = Traces(self.models, self.others)
        with exchanges.noting() as exchanged:
            yield
        after = Traces(self.models, self.others)
        self.moving = after.moving_since(before)
        self.needs_fillers |= after.collects_since(before)
        if why := GATHERS if any(exchanged) else after.obstacle_since(before):
            self.sizer.keep(why)
        elif self.moving:
            self.sizer.stay_within_first_size()

    def weight_of(self, each: Pass) -> float:
        return 0 if each.is_filler else self.weight

    @contextlib.contextmanager
    def running(self, each: Pass) -> Iterator[None]:
        """DDP gives all ranks the buffers of rank 0, which at the first size has seen only its own micro-batches."""
        is_foreign = self.sizer is not None and self.sizer.rank.number == 0 and each.lane != 0
        before = [(model, name, model.get_buffer(name).clone()) for model, name in self.moving or () if is_foreign]
        with contextlib.ExitStack() as stack:
            for wrapper in self.wrappers:
                stack.enter_context(replaced(wrapper, "require_backward_grad_sync", each.is_last))
            backward_passes = stack.enter_context(weighted(self.weight_of(each)))
            yield
        for model, name, content in before:
            model.get_buffer(name).data.copy_(content)
        has_obeyed = all(wrapper.require_forward_param_sync == each.is_last for wrapper in self.wrappers)
        if self.sizer and not self.sizer.keeps and not (backward_passes and has_obeyed):
            self.sizer.keep(OWN_SYNC if backward_passes else NO_BACKWARD)

    @contextlib.contextmanager
    def watching(self, each: Pass) -> Iterator[None]:
        """Find out whether the task enters a collective in a pass. DDP's own come first, so that they do not count."""
        for wrapper in self.wrappers:
            wrapper.reducer._rebuild_buckets()
            if wrapper.will_sync_module_buffers():
                wrapper._sync_buffers()
                wrapper.require_forward_param_sync = False
        before, self.harmless = collectives(), 0
        yield
        self.needs_fillers |= not each.is_last and collectives() - before > self.harmless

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

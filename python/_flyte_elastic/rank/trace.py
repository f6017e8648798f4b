"""Records what each step computes, for `flyte-elastic try`, and waits at the steps at which that brings a fault."""

from __future__ import annotations

import collections
import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .. import restarts
from ..patching import wrap
from ..state import tensors
from . import Rank

POLL_SECONDS = 0.005
# More than a loop reads ahead.
MAX_REMEMBERED = 1024


def tensors_in(value: Any) -> Iterator[Any]:
    """What needs a gradient comes from the weights, and is no sample."""
    if isinstance(value, torch.Tensor):
        if tensors.is_plain(value) and value.dim() and value.numel() and not value.requires_grad:
            yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(each)


def mark_of(tensor: Any) -> str:
    return tensors.digest(tensors.dense(tensor).contiguous())


def generator_states() -> list[Any]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]


class Trace:
    def __init__(self, rank: Rank, folder: Path) -> None:
        self.rank, self.folder = rank, folder
        self.count, self.depth, self.draws = 0, 0, False
        self.samples: set[str] = set()
        self.weights_before: list[float] = []
        # A loader's workers may draw other noise after a resume. So what they have loaded goes by its indices.
        self.indices: dict[str, str] = {}

    def install(self) -> None:
        wrap(torch.nn.Module, "__call__", self.call)
        wrap(_BaseDataLoaderIter, "_next_index", self.draw_indices)
        wrap(_BaseDataLoaderIter, "__next__", self.load)
        register_optimizer_step_pre_hook(self.before_step)
        register_optimizer_step_post_hook(self.after_step)

    def call(self, plain: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or self.depth or not (module.training and torch.is_grad_enabled()):
            return plain(module, *args, **kwargs)
        if marks := [mark_of(each) for each in tensors_in((args, kwargs))]:
            loaded = [self.indices[each] for each in marks if each in self.indices]
            self.samples.add(hashlib.sha256(str(loaded[:1] or marks).encode()).hexdigest()[:12])
        before, self.depth = generator_states(), 1
        try:
            return plain(module, *args, **kwargs)
        finally:
            self.depth, self.draws = 0, self.draws or not all(map(torch.equal, before, generator_states()))

    def draw_indices(self, plain: Callable[[Any], Any], iterator: Any) -> Any:
        indices = plain(iterator)
        if iterator._num_workers and not isinstance(iterator._dataset, torch.utils.data.IterableDataset):
            vars(iterator).setdefault("traced", collections.deque()).append(indices)
        return indices

    def load(self, plain: Callable[[Any], Any], iterator: Any) -> Any:
        batch = plain(iterator)
        if drawn := vars(iterator).get("traced"):
            self.indices.update(dict.fromkeys(map(mark_of, tensors_in(batch)), str(drawn.popleft())))
            self.indices = dict(list(self.indices.items())[-MAX_REMEMBERED:])
        return batch

    def counts(self, optimizer: Any) -> bool:
        return self.rank.progress.is_training() and self.rank.progress.optimizer in (0, id(optimizer))

    def weights(self, optimizer: Any) -> list[float]:
        """Sums that add up, over all ranks, to those of the whole model."""
        every = (each for group in optimizer.param_groups for each in group["params"])
        own = (tensors.local(each).double() for each in every if tensors.is_sharded(each) or self.rank.number == 0)
        parts = [torch.stack([each.sum(), each.abs().sum(), each.square().sum()]).cpu() for each in own]
        return list(sum(parts, torch.zeros(3, dtype=torch.float64)).nan_to_num(0, 1e300, -1e300).tolist())

    def before_step(self, optimizer: Any, *_: object) -> None:
        if not self.counts(optimizer):
            return
        if not self.count:
            self.weights_before = self.weights(optimizer)
        if not restarts() and (hold := self.folder / f"hold-{self.count + 1}").exists():
            hold.with_name(f"reached-{self.count + 1}-{self.rank.number}").touch()
            while hold.exists():
                time.sleep(POLL_SECONDS)

    def after_step(self, optimizer: Any, *_: object) -> None:
        if not self.counts(optimizer):
            return
        step = {"samples": sorted(self.samples), "weights": self.weights(optimizer), "draws": self.draws}
        with (self.folder / f"steps-{restarts() + 1}-{self.rank.number}").open("a") as lines:
            lines.write(json.dumps({**step, "before": self.weights_before}) + "\n")
        self.count, self.samples, self.draws, self.weights_before = self.count + 1, set(), False, []

"""How accelerate shares a loader's batches out among ranks."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import BatchSampler

from ...patching import replaced
from ...sizes import samplers
from ...state import loaders

SAMPLERS = ("SeedableRandomSampler", "SequentialSampler")


def why_not_dealt(accelerator: Any, prepared: Any) -> str:
    if why := samplers.why_not_dealt(loader := loaders.base_of(prepared)):
        return why
    if type(batches := whole_batches(loader)) is not BatchSampler or type(batches.sampler).__name__ not in SAMPLERS:
        return samplers.OWN_SAMPLER
    if type(prepared).__name__ != "DataLoaderShard" or accelerator.split_batches or not accelerator.even_batches:
        return "accelerate splits its batches, dispatches them or leaves them uneven"
    return ""


def whole_batches(loader: Any) -> Any:
    """The batch sampler from which accelerate shares out."""
    batches = loader.batch_sampler
    return batches.batch_sampler if type(batches).__name__ == "BatchSamplerShard" else batches


class Drawn(list[list[int]]):
    """An epoch's batches. accelerate fills the last one up in place, so each reader gets its own."""

    def __init__(self, batches: Any) -> None:
        super().__init__(batches)
        self.batch_size, self.drop_last = batches.batch_size, batches.drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return map(list, super().__iter__())


def lane_of(batches: Any, ranks: int, lane: int) -> Any:
    return sys.modules["accelerate.data_loader"].BatchSamplerShard(batches, ranks, lane) if ranks > 1 else batches


def emptied(batch: Mapping[str, Any]) -> dict[str, Any]:
    """A filler has no token that counts."""
    return {name: each[:0] if isinstance(each, torch.Tensor) and each.dim() else each for name, each in batch.items()}


def counting_as(accelerator: Any, ranks: int) -> contextlib.AbstractContextManager[None]:
    """The Trainer multiplies a loss that is averaged over all tokens by the number of processes."""
    return replaced(type(accelerator), "num_processes", property(lambda _: ranks))

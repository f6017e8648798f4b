"""Has a loop of the task's own keep its global batch at any size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch.distributed as dist

from ... import sizes
from ...sizes import models, samplers
from ...sizes.deal import GlobalBatch
from ...sizes.passes import Passes
from ...sizes.sizer import SOME_RANKS, Sizer
from ...state.loaders import Loaders
from .batches import Batches

NO_MICRO_BATCHES = "its loop takes one batch in each step: give resumable a number to accumulate"


def settle(sizer: Sizer, kept_models: Sequence[Any], batches: Batches | None, data: Loaders) -> None:
    if batches is None or not batches.accumulation:
        sizer.keep(NO_MICRO_BATCHES)
        return
    if (dist.get_world_size() if dist.is_initialized() else 1) != sizes.world():
        sizer.keep(SOME_RANKS)
        return
    loader, number, own = batches.loader, sizer.rank.number, batches.accumulation
    why = samplers.why_not_distributed(loader, number) or models.obstacle_in(kept_models)
    size = 0 if why else loader.batch_sampler.batch_size
    sizer.settle(GlobalBatch(sizes.world(), own, size), why, why or samplers.order_of(loader))
    if sizer.keeps:
        return
    # The loop divides its loss by its own number, which it may have adapted to the size.
    batches.passes = Passes(kept_models, sizer, {}, scale=own / sizer.batch.accumulation)
    if sizer.is_resized():
        data.deal(loader, dealt := samplers.Dealt.of_distributed(loader, sizer.batch, number))
        batches.follow(dealt)

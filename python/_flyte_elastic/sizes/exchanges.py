"""Notices a pass that exchanges its samples' features with the other ranks, as a contrastive loss does."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.distributed import ProcessGroup
from torch.utils._pytree import tree_leaves

from ..patching import around, replaced
from ..rank.waits import FLIGHT_RECORDERS, read_recorder

# A group's methods, as the versions of torch name them. The last tensor that one is given is its input.
METHODS = (
    "allgather",
    "_allgather_base",
    "all_gather_single",
    "allreduce",
    "alltoall",
    "alltoall_base",
    "all_to_all_single",
)
RECORDED = ("all_gather", "all_reduce", "all_to_all")
FLOATS = ("Float", "Half", "BFloat16", "Double")


@contextlib.contextmanager
def noting() -> Iterator[list[bool]]:
    """What is yielded says of each exchange whether it had rows, and not a loss, a count or a flat bucket of weights.

    A functional or a compiled collective passes no method, and shows only where torch has a flight recorder.
    """
    found: list[bool] = []

    def exchange(plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = [each for each in tree_leaves(args) if isinstance(each, torch.Tensor)]
        found.extend(each.is_floating_point() and each.dim() > 1 and not each.is_sparse for each in given[-1:])
        return plain(*args, **kwargs)

    before = recorded()
    with contextlib.ExitStack() as stack:
        for name in METHODS & vars(ProcessGroup).keys():
            stack.enter_context(replaced(ProcessGroup, name, around(getattr(ProcessGroup, name), exchange)))
        yield found
    found.extend(has_rows(entry) for key, entry in recorded().items() if key not in before)


def recorded() -> dict[tuple[str, int], dict[str, Any]]:
    recorders = FLIGHT_RECORDERS if torch.distributed.is_initialized() else ()
    entries = (
        (name, each) for name in recorders for each in read_recorder(name, entries=True, ended=True).get("entries", [])
    )
    return {(name, each["record_id"]): each for name, each in entries}


def has_rows(entry: dict[str, Any]) -> bool:
    inputs = zip(entry["input_sizes"], entry["input_dtypes"])
    is_exchange = entry["profiling_name"].partition(":")[2].lstrip("_").startswith(RECORDED)
    return is_exchange and any(len(size) > 1 and dtype in FLOATS for size, dtype in inputs)

"""What in a model would make a step depend on the number of ranks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from ..snapshot import reshard
from ..snapshot.belongings import is_a_librarys
from ..snapshot.tensors import is_sharded
from . import processes, world
from .passes import wrappers_in
from .sizer import Sizer

# A larger buffer is a constant, such as a mask.
MAX_BUFFER = 1 << 20
# The coordinator names the holders of no more shards.
MAX_SHARDED_WORKERS = 128


def obstacle_in(models: Sequence[Any]) -> str:
    """The models have their DDP around them, or their shards."""
    if any(isinstance(each, torch.nn.SyncBatchNorm) for model in models for each in model.modules()):
        return "its SyncBatchNorm takes its statistics from all ranks"
    if any(each.static_graph or each.process_group.size() != world() for each in wrappers_in(models)):
        return "its DDP has a static graph, or only some of the ranks"
    sharded = [each for model in models for each in model.parameters() if is_sharded(each)]
    if any(each.device_mesh.size() != world() or not reshard.is_possible(each) for each in sharded):
        return "its model is not sharded along one dimension over all ranks"
    if sharded and world() // processes() > MAX_SHARDED_WORKERS:
        return f"its model is sharded over more than {MAX_SHARDED_WORKERS} workers"
    return ""


def counters_in(models: Sequence[Any], others: Mapping[str, Any]) -> dict[str, int]:
    """A metric counts its updates, and batch statistics their batches, to no effect on the training."""
    layers = (each for model in models for each in model.named_modules())
    owners = {name: each for name, each in layers if not is_a_librarys(type(each)) and not hasattr(each, "_defaults")}  # type: ignore[arg-type]
    found = {}
    for path, owner in {**owners, **others}.items():
        for name, value in {**vars(owner), **getattr(owner, "_buffers", {})}.items():
            is_count = isinstance(value, torch.Tensor) and value.numel() == 1 and not value.is_floating_point()
            if type(value) is int or is_count:
                found[f"{path or type(owner).__name__}.{name}"] = int(value)
    return found


@contextlib.contextmanager
def first_pass(sizer: Sizer, models: Sequence[Any], others: Mapping[str, Any]) -> Iterator[list[tuple[Any, str]]]:
    """Learn from a pass what it does beside its gradients. What is yielded then has the buffers that it changes."""
    buffers = [(model, *each) for model in models for each in model.named_buffers() if each[1].numel() <= MAX_BUFFER]
    copies, counters = [buffer.clone() for _, _, buffer in buffers], counters_in(models, others)
    moving: list[tuple[Any, str]] = []
    yield moving
    counted = [name for name, value in counters_in(models, others).items() if value - 1 == counters.get(name)]
    if counted:
        sizer.keep(f"{counted[0]} counts its batches, of which a rank would have another number")
    for (model, name, _), copy in zip(buffers, copies):
        if (now := model.get_buffer(name)).shape == copy.shape and not torch.equal(now, copy):
            moving.append((model, name))
    if moving:
        sizer.stay_within_first_size()

"""What in a model would make a step depend on the number of ranks."""

from __future__ import annotations

import collections
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import Dataset

from ..snapshot import reshard
from ..snapshot.identity import sample
from ..state.layers import MODULE_HOOKS, MODULE_PARTS
from ..state.tensors import is_plain, is_sharded, plain_part
from ..state.values import is_a_librarys, tensor_in
from ..state.variables import is_installed, package_of
from . import processes, world

# A larger buffer is taken not to change.
MAX_WATCHED_BUFFER = 1 << 20
# The coordinator names the holders of no more shards.
MAX_SHARDED_WORKERS = 128


def wrappers_in(models: Sequence[Any]) -> list[Any]:
    return [each for model in models for each in model.modules() if isinstance(each, DistributedDataParallel)]


def obstacle_in(models: Sequence[Any]) -> str:
    """The models have their DDP around them, or their shards."""
    if any(isinstance(each, torch.nn.SyncBatchNorm) for model in models for each in model.modules()):
        return "its SyncBatchNorm takes its statistics from all ranks"
    if any(type(each).__name__ == "FullyShardedDataParallel" for model in models for each in model.modules()):
        return "it has the first FSDP, whose shards cannot be cut anew"
    if any(each.static_graph or each.process_group.size() != world() for each in wrappers_in(models)):
        return "its DDP has a static graph, or only some of the ranks"
    sharded = [each for model in models for each in model.parameters() if is_sharded(each)]
    if any(each.device_mesh.size() != world() or not reshard.is_possible(each) for each in sharded):
        return "its model is not sharded along one dimension over all ranks"
    if sharded and world() // processes() > MAX_SHARDED_WORKERS:
        return f"its model is sharded over more than {MAX_SHARDED_WORKERS} workers"
    return ""


class Traces:
    """What a pass may change beside the gradients. Two of them, from before and after one, are compared."""

    def __init__(self, models: Sequence[Any], others: Mapping[str, Any]) -> None:
        self.counts: dict[str, int] = {}
        self.lengths: dict[str, int] = {}
        for name, value in attributes_in(models, others):
            if type(value) is int or (is_plain(value) and value.numel() == 1 and not value.is_floating_point()):
                self.counts[name] = int(value)
            elif isinstance(value, (list, dict)):
                inner = value.values() if isinstance(value, dict) else ()
                self.lengths[name] = len(value) + sum(len(each) for each in inner if isinstance(each, list))
        buffers = (((model, name), each) for model in models for name, each in model.named_buffers())
        self.buffers = {
            key: each.clone() for key, each in buffers if is_plain(each) and each.numel() <= MAX_WATCHED_BUFFER
        }
        parameters = (each for model in models for each in model.named_parameters())
        frozen = ((name, plain_part(each)) for name, each in parameters if not each.requires_grad)
        self.frozen = {name: sample(part) for name, part in frozen if part is not None}

    def obstacle_since(self, before: Traces) -> str:
        counted = [name for name, count in self.counts.items() if count - 1 == before.counts.get(name)]
        moved = [name for name, some in self.frozen.items() if before.frozen.get(name, some) != some]
        if counted:
            return f"{counted[0]} counts its batches, of which a rank would have another number"
        return f"{moved[0]} changes with each batch, of which a rank would have another number" if moved else ""

    def collects_since(self, before: Traces) -> bool:
        """A task may gather such a list from all ranks, and then needs it as long in each."""
        return any(length > before.lengths.get(name, length) for name, length in self.lengths.items())

    def moving_since(self, before: Traces) -> list[tuple[Any, str]]:
        """One that has another form now is a cache."""
        pairs = ((key, now, before.buffers.get(key, now)) for key, now in self.buffers.items())
        return [key for key, now, then in pairs if form_of(now) == form_of(then) and not torch.equal(now, then)]


def amount_of(value: Any, depth: int = 3) -> object:
    """What grows if the task adds its batches' results up in a value, or collects them there."""
    if isinstance(value, numbers.Real):
        return repr(value)
    if isinstance(value, (list, set, collections.deque)):
        return len(value)
    if (tensor := tensor_in(value)) is not None:
        return repr(tensor.sum().item()) if tensor.numel() <= MAX_WATCHED_BUFFER else None
    is_the_tasks = not (is_installed(package_of(value)) or isinstance(value, (torch.nn.Module, Dataset)))
    inner = value if isinstance(value, dict) else getattr(value, "__dict__", {}) if is_the_tasks else {}
    return [amount_of(each, depth - 1) for each in list(inner.values())] if depth and inner else None


def form_of(tensor: Any) -> object:
    return tensor.shape, tensor.dtype, tensor.device


def attributes_in(models: Sequence[Any], others: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A metric counts its updates, and batch statistics their batches, to no effect on the training."""
    layers = (each for model in models for each in model.named_modules())
    owners = {name: each for name, each in layers if not is_a_librarys(type(each)) and not hasattr(each, "_defaults")}  # type: ignore[arg-type]
    return [
        (f"{path.removeprefix('module').lstrip('.') or type(owner).__name__}.{name}", value)
        for path, owner in {**owners, **others}.items()
        for name, value in {**vars(owner), **getattr(owner, "_buffers", {})}.items()
        if name not in MODULE_HOOKS and name not in MODULE_PARTS
    ]

"""A model's layers, and what torch keeps on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

# The attributes that torch gives every module. Only these of them are state.
MODULE_PARTS = ("_modules", "_parameters", "_buffers", "training")
MODULE_HOOKS = vars(torch.nn.Module()).keys() - {*MODULE_PARTS}


def layers_of(model: Any) -> dict[str, Any]:
    return {name: each for name, each in model.named_modules() if name}


def weights_of(models: Sequence[Any]) -> set[int]:
    found = {id(each) for model in models for each in model.parameters()}
    for module in (each for model in models for each in model.modules()):
        found.update(id(module._buffers[name]) for name in module._buffers.keys() - module._non_persistent_buffers_set)
    return found - {id(None)}


def structure_of(models: Sequence[Any]) -> set[tuple[str, str]]:
    """What pruning or a hook adds to a layer is code, which a new process does not get."""
    found: set[tuple[str, str]] = set()
    for name, layer in (each for model in models for each in model.named_modules()):
        hooks = layer._forward_hooks, layer._forward_pre_hooks, layer._backward_hooks, layer._backward_pre_hooks
        parts = type(layer).__name__, *layer._parameters, *(key for each in hooks for key in each)
        found.update((name, str(part)) for part in parts)
    return found

"""Makes a change that a watch has found again, in the new process."""

from __future__ import annotations

from typing import Any

import torch

from . import randomness, tensors, values
from .values import tensor_in
from .variables import Variables

# Its kind, and what apply() needs for that. It is stored data: add kinds, and change none.
Change = tuple[str, Any]


def to_keep(node: Any) -> Any:
    """A shard stays one, so that it can be laid out for another number of ranks."""
    return node.detach() if tensors.is_sharded(node) else tensor_in(node)


def put_into(node: Any, saved: Any) -> None:
    """One that is as it should be is not written, since it may be a file that is mapped."""
    live, saved = tensor_in(node), tensors.local(saved)
    if (live.shape, live.dtype) != (saved.shape, saved.dtype):
        node.data = saved
    elif not torch.equal(live, saved := saved.to(live.device)):
        with torch.inference_mode(live.is_inference()):
            live.copy_(saved)


@torch.no_grad()
def apply(kind: str, node: Any, change: Any) -> None:
    if kind == "some" and isinstance(node, (dict, Variables)):
        for name, value in change[0].items():
            node[name] = value
        for name in change[1]:
            node.pop(name, None)
    elif kind == "some":
        values.set_attributes(node, *change)
    elif kind in ("entries", "items"):
        node.clear()
        (node.extend if hasattr(node, "extend") else node.update)(dict(change) if kind == "entries" else change)
    elif kind == "tensor":
        put_into(node, change)
    elif kind == "array":
        node[...] = change
    elif kind == "requires_grad":
        node.requires_grad_(change)
    else:
        randomness.set_state(node, change)

"""What changes on a model and its callbacks outside any state_dict: a counter, a list, an average of the weights.

All that can be reached from them, or from the variables that their code uses, is a node, named by its path. A snapshot
has what has changed in each node since training began. That is put back in place, so whatever else refers to a node
sees it too. What has not changed is left to the new process, which sets it up by itself.
"""

from __future__ import annotations

import collections
import contextlib
import datetime
import enum
import functools
import io
import numbers
import pathlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from ..rank import LIBRARIES, CannotSave
from ..state import randomness, tensors
from ..state.values import MAX_BYTES, MAX_ITEMS, NAMESPACES, is_array, is_function
from ..state.variables import NOT_THE_TASKS, VARIABLES, Variables, is_installed, package_of, variables_of
from .skeleton import ATOMS, Packed, pack, unpack

Path = tuple[object, ...]

VALUES = (numbers.Number, str, enum.Enum, pathlib.PurePath, datetime.date, datetime.timedelta, range, frozenset)
SEQUENCES = (list, collections.deque, set)
# The attributes that torch gives every module. Only these of them are state.
MODULE_PARTS = ("_modules", "_parameters", "_buffers", "training")
MAX_NODES = 100_000
# A tensor of up to this size is kept also if it has not changed, since it may be random. A larger one is only compared.
ALWAYS_KEPT_BYTES = 1 << 20
# This bounds the memory that a snapshot takes in the rank, for what has no tensors.
MAX_SKELETON_BYTES = 64 << 20
MODULE_HOOKS = vars(torch.nn.Module()).keys() - {*MODULE_PARTS}


def is_value(item: object) -> bool:
    return type(item) in ATOMS or isinstance(item, VALUES) or (isinstance(item, tuple) and all(map(is_value, item)))


def tensor_in(node: Any) -> Any:
    """Return a tensor's or an array's memory, or None where that cannot be written element by element."""
    if is_array(node) and node.flags.writeable:
        with contextlib.suppress(TypeError, ValueError):
            node = torch.from_numpy(node)
    part = tensors.plain_part(node)
    return part if part is not None and (tensors.is_dense(part) or 0 not in part.stride()) else None


def to_keep(node: Any) -> Any:
    """A shard stays one, so that it can be laid out for another number of ranks."""
    return node.detach() if tensors.is_sharded(node) else tensor_in(node)


def token(value: object) -> object:
    """Is equal for as long as a container has the same item. It keeps no tensor alive."""
    if type(value) in ATOMS or isinstance(value, VALUES):
        return type(value), value
    if isinstance(value, tuple):
        return tuple(map(token, value))
    if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
        return object()  # nothing shows whether it has moved
    return id(value), type(value)


def tokens_of(items: Mapping[object, object]) -> object:
    if len(items) > MAX_ITEMS:
        return hash(tuple(map(id, items.values())))
    return {name: token(value) for name, value in items.items()}


def weights_of(models: Sequence[Any]) -> set[int]:
    found = {id(each) for model in models for each in model.parameters()}
    for module in (each for model in models for each in model.modules()):
        found.update(id(module._buffers[name]) for name in module._buffers.keys() - module._non_persistent_buffers_set)
    return found - {id(None)}


def structure_of(models: Sequence[Any]) -> set[tuple[str, str]]:
    """What pruning or a hook adds to a layer is code, which a new process does not get from a snapshot."""
    found: set[tuple[str, str]] = set()
    for name, layer in (each for model in models for each in model.named_modules()):
        hooks = layer._forward_hooks, layer._forward_pre_hooks, layer._backward_hooks, layer._backward_pre_hooks
        parts = type(layer).__name__, *layer._parameters, *(key for each in hooks for key in each)
        found.update((name, str(part)) for part in parts)
    return found


@functools.cache
def is_a_librarys(kind: type) -> bool:
    return all(each.__module__.partition(".")[0] in NOT_THE_TASKS for each in kind.__mro__)


def attributes_of(node: object) -> list[tuple[str, object]]:
    """What a library's layer keeps to itself is a cache."""
    found = [(name, value) for name, value in list(getattr(node, "__dict__", {}).items()) if not is_function(value)]
    if not isinstance(node, torch.nn.Module):
        return found
    if is_a_librarys(type(node)):  # type: ignore[arg-type]
        return [(name, value) for name, value in found if name in MODULE_PARTS or not name.startswith("_")]
    return [(name, value) for name, value in found if name not in MODULE_HOOKS]


def name_for(key: object, position: int) -> object:
    """An optimizer's keys are parameters, which another process knows by their order."""
    return key if type(key) in ATOMS else ("item", position)


class Belongings:
    def __init__(
        self,
        models: Sequence[Any],
        owners: Mapping[str, object],
        others: Sequence[object],
        ignored: Mapping[str, Collection[str]],
    ) -> None:
        """The models' weights are kept apart. So are the others, and each owner's attributes with the ignored names."""
        self.models, self.others, self.ignored = models, others, ignored
        self.packages = {package_of(each) for each in owners.values()} - NOT_THE_TASKS
        for model in models:
            model.state_dict()  # this has a sharded one put back its shards, as it has them at each snapshot
        layers = [each for model in models for each in model.modules()]
        self.variables = variables_of([*owners.values()], layers)
        self.variables.leave_out(self.is_data)
        self.owners = {**owners, VARIABLES: self.variables}
        self.weights, self.structure = weights_of(models), structure_of(models)
        self.at_first: dict[Path, object] = {}
        # The nodes that cannot be looked into stay alive, so that no other object gets their id.
        self.kept_alive: list[object] = []
        for path, node, items in self.walk(only_old=False):
            self.at_first[path] = self.content_of(node) if items is None else tokens_of(items)
            if self.at_first[path] is None and not isinstance(node, torch.Tensor):
                self.kept_alive.append(node)

    def is_open(self, value: object) -> bool:
        """Whether its attributes are the task's state. Those of a logger, a client or a dataset are not."""
        if isinstance(value, (torch.nn.Module, torch.optim.Optimizer, *NAMESPACES)):
            return True
        if isinstance(value, (type, Dataset, DataLoader, torch.Tensor)) or not hasattr(type(value), "__weakref__"):
            return False
        package = package_of(value)
        has_state = hasattr(type(value), "load_state_dict") and package not in LIBRARIES
        return hasattr(value, "__dict__") and (has_state or package in self.packages or not is_installed(package))

    def is_data(self, value: object) -> bool:
        """Whether a variable has more items, at any depth, than state would. A model counts as one."""
        queue, seen = [value], {id(value), *map(id, self.others)}
        for node in queue:
            items = None if isinstance(node, (torch.nn.Module, torch.optim.Optimizer)) else self.items_of((), node)
            fresh = {id(each): each for each in (items or {}).values() if not is_value(each) and id(each) not in seen}
            seen.update(fresh)
            queue.extend(fresh.values())
            if max(len(queue), len(items or ())) > MAX_ITEMS:
                return True
        return False

    def is_resource(self, value: object) -> bool:
        """A file, a logger or a client. A new process makes its own."""
        is_state = is_value(value) or tensor_in(value) is not None or randomness.state_of(value) is not None
        has_moved = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
        return not (is_state or has_moved) and self.items_of((), value) is None

    def items_of(self, path: Path, node: Any) -> dict[object, object] | None:
        if isinstance(node, (dict, Variables)):
            return {name_for(key, i): value for i, (key, value) in enumerate(list(node.items()))}
        if isinstance(node, (*SEQUENCES, tuple)):
            return dict(enumerate(list(node)))
        is_owner = len(path) == 1
        if not is_owner and not self.is_open(node):
            return None
        ignored = self.ignored.get(str(path[0]), ()) if is_owner else ()
        own = ((name, value) for name, value in attributes_of(node) if name not in self.variables.signalled)
        return {name: value for name, value in own if name in MODULE_PARTS or name not in ignored}

    def content_of(self, node: Any) -> object:
        """Return None for a node that is not seen to change."""
        if id(node) in self.weights:
            return "weight", node.requires_grad
        if (part := tensor_in(node)) is not None:
            return tensors.digest(tensors.dense(part))
        return None if randomness.state_of(node) is None else object()

    def walk(self, only_old: bool) -> Iterator[tuple[Path, Any, dict[object, object] | None]]:
        """Yield all nodes, or those that have been there from the start. Each has its items, unless it is a leaf."""
        queue: list[tuple[Path, Any]] = [((name,), owner) for name, owner in self.owners.items()]
        seen = {*map(id, self.others), *map(id, self.owners.values())}
        for path, node in queue:
            items = self.items_of(path, node)
            yield path, node, items
            for name, value in (items or {}).items():
                if len(queue) > MAX_NODES:
                    raise CannotSave(f"{in_words(path)} has too many objects to watch")
                if not is_value(value) and id(value) not in seen and (not only_old or self.is_old(path, name, value)):
                    seen.add(id(value))
                    queue.append(((*path, name), value))

    def is_old(self, parent: Path, name: object, value: object) -> bool:
        before = self.at_first[parent]
        return (*parent, name) in self.at_first and (not isinstance(before, dict) or before.get(name) == token(value))

    def changes_in(self, path: Path, node: Any, items: dict[object, object] | None) -> tuple[str, object] | None:
        before = self.at_first[path]
        if items is None:
            if before is None or self.content_of(node) == before:
                return None
            if id(node) in self.weights:
                return "requires_grad", node.requires_grad
            return (
                ("tensor", to_keep(node)) if tensor_in(node) is not None else ("generator", randomness.state_of(node))
            )
        if (now := tokens_of(items)) == before:
            return None
        if isinstance(node, SEQUENCES):
            return "items", list(node)
        if not (isinstance(now, dict) and isinstance(before, dict)) or any(type(name) is tuple for name in now):
            return "entries", list(node.items())
        changed = {name: items[name] for name in now if now[name] != before.get(name)}
        if node is self.variables:
            changed = self.variables.but_set_up(changed, self.is_resource)
        return "some", (changed, list(before.keys() - now.keys()))

    def capture(self) -> tuple[Packed, bool]:
        """Also return whether a checkpoint's record would lack any of it. Raise CannotSave for what cannot be kept."""
        if added := structure_of(self.models) - self.structure:
            raise CannotSave(f"{min(added)[0] or 'the model'} gets layers, parameters or hooks as the task trains")
        self.weights = weights_of(self.models)
        names: dict[int, Path] = {id(each): (i,) for i, each in enumerate(self.others)}
        changes, kept, size = {}, dict[Path, tuple[str, object]](), 0
        for path, node, items in self.walk(only_old=True):
            if self.is_named(node, items):
                names[id(node)] = path
            if change := self.changes_in(path, node, items):
                changes[path] = kept[path] = change
            elif isinstance(digest := self.at_first[path], str) and node.nbytes > ALWAYS_KEPT_BYTES:
                kept[path] = "same", digest
            elif isinstance(digest, str):
                kept[path], size = ("tensor", to_keep(node)), size - tensor_in(node).nbytes
        self.variables.is_in_first_step = False

        def name_of(value: object) -> Path | None:
            if id(value) not in names and isinstance(value, (Dataset, DataLoader)):
                raise CannotSave("it is data")
            return names.get(id(value))

        try:
            packed = pack(kept, name_of)
        except Exception as error:
            raise CannotSave(f"{blame(changes, name_of)} changes as the task trains, and cannot be kept") from error
        if len(packed.skeleton) > MAX_SKELETON_BYTES:
            raise CannotSave(f"{blame(changes, name_of)} changes as the task trains, and is too large to keep")
        size += len(packed.skeleton) + sum(each.nbytes for each in packed.tensors)
        return packed, size > MAX_BYTES or any(kind == "tensor" for kind, _ in changes.values())

    def is_named(self, node: object, items: object) -> bool:
        """Plain data within a change is kept by value. The framework may have loaded other data at its path."""
        if items is None:
            is_data = type(node) is torch.Tensor and id(node) not in self.weights
            return not (is_data or is_array(node) or isinstance(node, Iterator)) or isinstance(node, io.IOBase)
        return not isinstance(node, (dict, tuple, *SEQUENCES))

    def restorer(self, packed: Packed, sharded: Sequence[Any] = ()) -> Callable[[], None]:
        """What it returns may be called a second time, after hooks that have reset some of it."""
        known = {path: node for path, node, _ in self.walk(only_old=False)}
        known.update(((i,), each) for i, each in enumerate(self.others))

        def restore() -> None:
            nodes = {**known, **{path: node for path, node, _ in self.walk(only_old=False)}}
            for path, (kind, change) in unpack(packed, sharded, known).items():
                if kind == "same" and path[0] != VARIABLES and self.at_first.get(path, change) != change:
                    raise CannotSave(
                        f"{in_words(path)} is set up differently in each process, and is too large to keep"
                    )
                if kind != "same" and path in nodes:
                    apply(kind, nodes[path], change)

        return restore


def in_words(path: Path) -> str:
    return ".".join(str(each) for each in path if each is not None and each not in MODULE_PARTS)


def blame(changes: Mapping[Path, tuple[str, Any]], name_of: Any) -> str:
    """Name the change that cannot be packed, or else the largest."""
    sizes = {}
    for path, (kind, change) in changes.items():
        for name, value in change[0].items() if kind == "some" else [(None, change)]:
            words = in_words((*path, name))
            try:
                sizes[words] = len(pack(value, name_of).skeleton)
            except Exception:
                return words
    return max(sizes, key=sizes.__getitem__, default="an attribute")


def put_into(node: Any, saved: Any) -> None:
    """One that is as it should be is not written, since it may be a file that is mapped."""
    live, saved = tensor_in(node), tensors.local(saved)
    if (live.shape, live.dtype) != (saved.shape, saved.dtype):
        node.data = saved
    elif not torch.equal(live, saved := saved.to(live.device)):
        live.copy_(saved)


@torch.no_grad()
def apply(kind: str, node: Any, change: Any) -> None:
    if kind == "some":
        entries = node if isinstance(node, (dict, Variables)) else vars(node)
        for name, value in change[0].items():
            entries[name] = value
        for name in change[1]:
            entries.pop(name, None)
    elif kind in ("entries", "items"):
        node.clear()
        (node.extend if hasattr(node, "extend") else node.update)(dict(change) if kind == "entries" else change)
    elif kind == "tensor":
        put_into(node, change)
    elif kind == "requires_grad":
        node.requires_grad_(change)
    else:
        randomness.set_state(node, change)

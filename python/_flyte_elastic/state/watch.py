"""Finds what changes on a model and its callbacks outside any state_dict: a counter, a list, an average of the weights.

All that can be reached from them, or from the variables that their code uses, is a node, named by its path. What has
changed in a node since training began is put back in place, so whatever else refers to the node sees it too. What has
not changed is left to the new process, which sets it up by itself.
"""

from __future__ import annotations

import functools
import io
import pickle
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset

from ..rank import LIBRARIES, CannotSave
from . import randomness, tensors, values
from .changes import Change, to_keep
from .layers import MODULE_HOOKS, MODULE_PARTS, structure_of, weights_of
from .sources import Sources
from .values import ATOMS, MAX_ITEMS, SEQUENCES, Path, is_value, tensor_in, token
from .variables import (
    CONTAINERS,
    NOT_THE_TASKS,
    VARIABLES,
    Variables,
    functions_in,
    is_installed,
    package_of,
    variables_of,
)

# An attribute with more in it is data, as a variable with over MAX_ITEMS is.
MAX_NODES = 100_000


class Node(NamedTuple):
    path: Path
    value: Any
    # None for a leaf.
    items: dict[object, object] | None


class Watch:
    max_nodes: float = MAX_NODES

    def __init__(
        self,
        models: Sequence[Any],
        owners: Mapping[str, object],
        others: Sequence[object],
        ignored: Mapping[str, Collection[str]],
        layers: Mapping[str, object] | None = None,
        users: Sequence[object] = (),
    ) -> None:
        """The models' weights are kept apart. So are the others, and each owner's attributes with the ignored names.

        The layers count as owners, but their packages not as the task's. Of the users, only the variables count.
        """
        self.models, self.others, self.ignored = models, others, ignored
        self.packages = {package_of(each) for each in owners.values()} - NOT_THE_TASKS
        self.variables = variables_of([*owners.values()], [*(each for one in models for each in one.modules()), *users])
        self.owners = {**(layers or {}), **owners, VARIABLES: self.variables}
        self.weights, self.structure = weights_of(models), structure_of(models)
        self.at_first: dict[Path, object] = {}
        # Where a node was reached first, by each other path to it.
        self.aliases: dict[Path, Path] = {}
        # The containers that have too much in them to look at each part, by their id, and whether each can be encoded.
        self.wholes: dict[int, bool] = {}
        # The nodes that cannot be looked into stay alive, so that no other object gets their id.
        self.kept_alive: list[object] = []
        self.classes: set[type] = set()
        for path, node, items in self.walk(is_first=True):
            self.at_first[path] = self.content_of(node) if items is None else values.tokens_of(items)
            if self.at_first[path] is None and not isinstance(node, torch.Tensor):
                self.kept_alive.append(node)
            elif items is not None and len(path) > 1:
                self.classes.add(type(node))

    @functools.cached_property
    def sources(self) -> Sources:
        helpers = (each for each in self.classes if self.is_the_tasks(each))
        return Sources([*self.variables.functions, *(function for each in helpers for function in functions_in(each))])

    def is_the_tasks(self, kind: type) -> bool:
        package = str(kind.__module__).partition(".")[0]
        return package in self.packages or not is_installed(package)

    def is_open(self, value: object) -> bool:
        """Whether its attributes are the task's state. Those of a logger, a client or a dataset are not."""
        kind = type(value)
        if isinstance(value, (torch.nn.Module, torch.optim.Optimizer, *values.NAMESPACES)):
            return True
        if isinstance(value, (type, Dataset, DataLoader, torch.Tensor)):
            return False
        if not (hasattr(kind, "__weakref__") and hasattr(value, "__dict__")) and not values.is_all_in_python(kind):
            return False
        has_state = hasattr(kind, "load_state_dict") and package_of(value) not in LIBRARIES
        return has_state or self.is_the_tasks(kind) or values.is_a_tally(value)

    def is_data(self, path: Path, container: Any) -> bool:
        """Whether it has more in it than state would. A model within it counts as one, and so does a long container."""
        limit = MAX_ITEMS if path[0] == VARIABLES else MAX_NODES
        queue, seen = [container], {id(container), *map(id, self.others), *map(id, self.owners.values())}
        for node in queue:
            is_long = isinstance(node, CONTAINERS) and len(node) > limit
            if len(queue) > limit or (is_long and node is container):
                return True
            if not is_long and not isinstance(node, (torch.nn.Module, torch.optim.Optimizer)):
                items = (self.items_of((), node) or {}).values()
                fresh = {id(each): each for each in items if not is_value(each) and id(each) not in seen}
                seen.update(fresh)
                queue.extend(fresh.values())
        return False

    def is_whole(self, node: object) -> bool:
        return id(node) in self.wholes and isinstance(node, CONTAINERS)

    def is_resource(self, value: object) -> bool:
        """A file, a logger or a client. A new process makes its own."""
        if is_value(value) or values.is_iterator(value) or isinstance(value, CONTAINERS):
            return False
        return tensor_in(value) is None and randomness.state_of(value) is None and not self.is_open(value)

    def is_set_up(self, path: Path, value: object) -> bool:
        """A library's object that can be pickled may be state, and making a dataset may draw random numbers."""
        if not self.is_resource(value) or isinstance(value, (Dataset, DataLoader)):
            return False
        return path[0] == VARIABLES or values.is_function(value) or not can_be_pickled(value)

    def is_watched(self, path: Path, node: object, name: str) -> bool:
        """What a library's layer keeps to itself is a cache."""
        if isinstance(node, torch.nn.Module):
            if name in MODULE_PARTS or name in MODULE_HOOKS:
                return name in (*MODULE_PARTS, "_non_persistent_buffers_set")
            if name.startswith("_") and values.is_a_librarys(type(node)):  # type: ignore[arg-type]
                return False
        return name not in self.variables.signalled and not (len(path) == 1 and name in self.ignored.get(path[0], ()))

    def items_of(self, path: Path, node: Any) -> dict[object, object] | None:
        """A function is an item only where the task assigns it, since frameworks wrap methods."""
        if self.is_whole(node):
            return None
        if isinstance(node, (dict, Variables)):
            return {name_for(key, i): value for i, (key, value) in enumerate(list(node.items()))}
        if isinstance(node, (*SEQUENCES, tuple)):
            return dict(enumerate(list(node)))
        if len(path) != 1 and not self.is_open(node):
            return None
        before = first if isinstance(first := self.at_first.get(path), dict) else {}
        watched = (item for item in values.attributes_of(node).items() if self.is_watched(path, node, item[0]))
        return {
            name: value
            for name, value in watched
            if name in before or name in self.variables.assigned or not values.is_function(value)
        }

    def content_of(self, node: Any) -> object:
        """Return None for a leaf that is not seen to change."""
        if id(node) in self.weights:
            return "weight", node.requires_grad
        if self.is_whole(node):
            return None if isinstance(node, tuple) else (self.content_of_whole(node),)
        if (part := tensor_in(node)) is not None:
            return self.digest(part)
        if (
            values.is_array(node)
            and node.flags.writeable
            and not node.dtype.hasobject
            and node.nbytes <= values.MAX_BYTES
        ):
            return hash(node.tobytes())
        return None if randomness.state_of(node) is None else object()

    def digest(self, tensor: Any) -> str:
        return tensors.digest(tensors.dense(tensor))

    def content_of_whole(self, container: Any) -> int:
        return hash(values.encoded(container)) if self.wholes[id(container)] else values.hash_of(container)

    def walk(self, is_first: bool = False, only_old: bool = False) -> Iterator[Node]:
        """Yield all nodes, or those that have been there from the start."""
        queue: list[tuple[Path, Any]] = [((name,), owner) for name, owner in self.owners.items()]
        apart, paths = {*map(id, self.others), *map(id, self.owners.values())}, dict[int, Path]()
        for path, node in queue:
            if is_first and len(path) > 1 and isinstance(node, CONTAINERS) and self.is_data(path, node):
                self.wholes[id(node)] = len(node) < values.MAX_BYTES // 16 and values.encoded(node) is not None
            items = self.items_of(path, node)
            yield Node(path, node, items)
            for name, value in (items or {}).items():
                if len(queue) > self.max_nodes:
                    raise CannotSave(f"{in_words(path)} has too many objects to watch")
                if is_value(value) or id(value) in apart or (only_old and not self.is_old(path, name, value)):
                    continue
                if id(value) not in paths:
                    paths[id(value)] = self.aliases.get((*path, name), (*path, name)) if only_old else (*path, name)
                    queue.append((paths[id(value)], value))
                elif is_first:
                    self.aliases[(*path, name)] = paths[id(value)]

    def is_old(self, parent: Path, name: object, value: object) -> bool:
        before, path = self.at_first[parent], (*parent, name)
        was_there = path in self.at_first or path in self.aliases
        return was_there and (not isinstance(before, dict) or before.get(name) == token(value))

    def change_in(self, path: Path, node: Any, items: dict[object, object] | None) -> Change | None:
        before = self.at_first[path]
        now = self.content_of(node) if items is None else values.tokens_of(items)
        if isinstance(node, dict) and path[-1] not in MODULE_PARTS and is_in_another_order(before, now):
            return "entries", list(node.items())
        if before is None or now is None or now == before:
            return None
        if isinstance(node, SEQUENCES):
            return "items", list(node)
        if items is None and id(node) in self.weights:
            return "requires_grad", node.requires_grad
        if tensor_in(node) is not None:
            return "tensor", to_keep(node)
        if items is None and not isinstance(node, dict):
            return ("array", node.copy()) if values.is_array(node) else ("generator", randomness.state_of(node))
        if isinstance(node, tuple):
            return None
        if not (items is not None and isinstance(now, dict) and isinstance(before, dict)) or tuple in map(type, now):
            return "entries", list(node.items())
        changed = {name: items[name] for name in now if now[name] != before.get(name)}
        return "some", (changed, list(before.keys() - now.keys()))

    def changes_in(self, nodes: Iterable[Node]) -> dict[Path, Change]:
        """What a new process is to set up by itself is not among them."""
        changes = {node.path: change for node in nodes if (change := self.change_in(*node))}
        entries = {path: change[0] for path, (kind, change) in changes.items() if kind == "some"}
        assigned = {(*path, name): value for path, some in entries.items() for name, value in some.items()}
        if set_up := {path for path, value in assigned.items() if self.is_set_up(path, value)}:
            for path in self.sources.made_on_demand(assigned, set_up):
                del entries[path[:-1]][path[-1]]
        if variables := entries.get((VARIABLES,)):
            for name in variables.keys() - self.variables.but_set_up(variables, self.is_resource).keys():
                del variables[name]
        return changes

    def paths_of(self, nodes: Iterable[Node]) -> dict[int, Path]:
        """By their ids, the objects that a change refers to, since the new process has them too.

        Plain data that is known by a position is kept by value. The framework may have loaded other data there.
        """
        paths: dict[int, Path] = {id(each): (i,) for i, each in enumerate(self.others)}
        for path, node, items in nodes:
            is_tensor = (type(node) is torch.Tensor and id(node) not in self.weights) or values.is_array(node)
            is_plain = is_tensor or (items is not None and isinstance(node, CONTAINERS))
            if not values.is_iterator(node) and (not is_plain or all(type(name) is str for name in path)):
                paths[id(node)] = path
        return paths

    def nodes_by_path(self) -> dict[Path, Any]:
        return {**{(i,): each for i, each in enumerate(self.others)}, **{path: node for path, node, _ in self.walk()}}


def is_in_another_order(before: object, now: object) -> bool:
    """Whether the names are not the old ones, followed by the new."""
    if not (isinstance(before, dict) and isinstance(now, dict)):
        return False
    still_there = [name for name in before if name in now]
    return still_there != list(now)[: len(still_there)]


def can_be_pickled(value: object) -> bool:
    try:
        return not isinstance(value, io.IOBase) and bool(pickle.dumps(value))
    except Exception:
        return False


def name_for(key: object, position: int) -> object:
    """An optimizer's keys are parameters, which another process knows by their order."""
    return key if type(key) in ATOMS else ("item", position)


def in_words(path: Path) -> str:
    return ".".join(str(each) for each in path if each is not None and each not in MODULE_PARTS)

"""What a checkpoint gets of the changes that a watch finds: plain data that is small, and no credential."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch

from ..rank import Rank
from . import credentials, encoding, values
from .descriptions import Describer, Maker
from .sources import name_of
from .values import Path
from .variables import VARIABLES
from .watch import MODULE_HOOKS, MODULE_PARTS, Node, Watch, apply, in_words, structure_of, weights_of

# Each rank's record goes to all of them, so the largest attributes are left out of one that would be larger.
MAX_TOTAL_BYTES = 8 * values.MAX_BYTES
# A layer's buffers that no state_dict has, such as a cache of positions, go with any of its attributes.
BUFFERS = ("_buffers", "_non_persistent_buffers_set")
REMOVAL = "", "removed", None


@dataclasses.dataclass(frozen=True)
class Changes:
    # The values that have been assigned, by their paths.
    contents: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    # Each node that has changed in another way: the name of its class, and the change.
    in_place: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    # The names of the attributes that cannot be kept.
    lost: list[str] = dataclasses.field(default_factory=list)

    def but_variables(self) -> Changes:
        contents, in_place = (
            {path: each for path, each in part.items() if path[0] != VARIABLES}
            for part in (self.contents, self.in_place)
        )
        return Changes(contents, in_place, self.lost)

    def but_raised_flags(self) -> Changes:
        """A flag says that the process has been set up, which a new one has yet to be."""
        raised = encoding.encode(True)
        return dataclasses.replace(self, contents={key: each for key, each in self.contents.items() if each != raised})


class Attributes(Watch):
    """Each of an owner's attributes is kept with all that is in it, or not at all."""

    max_nodes = math.inf

    def is_open(self, value: object) -> bool:
        """A sampler is the loaders' concern."""
        return not isinstance(value, torch.utils.data.Sampler) and super().is_open(value)

    def is_watched(self, path: Path, node: object, name: str) -> bool:
        if len(path) == 1 and isinstance(node, torch.nn.Module) and (name in MODULE_PARTS or name in MODULE_HOOKS):
            return name in BUFFERS
        return super().is_watched(path, node, name)

    def is_set_up(self, path: Path, value: object) -> bool:
        return super().is_set_up(path, value) or credentials.may_be_one(name_of(path), value)

    def end_step(self) -> None:
        if self.variables.is_in_first_step:
            self.changes_in(self.walk(only_old=True))  # this notes the flags that the step has raised
            self.variables.is_in_first_step = False

    def capture(self) -> Changes:
        self.weights = weights_of(self.models)
        nodes = list(self.walk(only_old=True))
        describer, pieces, sizes = Describer(self.paths_of(nodes), self.is_the_tasks), [], dict[Path, float]()
        for path, is_assigned, value in self.pieces_of(nodes):
            if (size := sizes.get(path[:2], 0)) <= values.MAX_BYTES:
                content = content_for(path, value, describer)
                sizes[path[:2]] = size + len(content) if content else math.inf
                pieces.append((path, is_assigned, content))
        lost = too_large(sizes)
        kept, changes = sizes.keys() - lost - self.going_with(lost, sizes), Changes(lost=sorted(map(in_words, lost)))
        for path, is_assigned, content in pieces:
            if path[:2] in kept:
                (changes.contents if is_assigned else changes.in_place)[path] = content
        return changes.but_raised_flags() if structure_of(self.models) - self.structure else changes

    def pieces_of(self, nodes: Sequence[Node]) -> Iterator[tuple[Path, bool, object]]:
        """Yield each value that has been assigned, and each other change, with whether it is the former."""
        classes = {node.path: type(node.value).__name__ for node in nodes}
        for path, (kind, change) in self.changes_in(nodes).items():
            if kind != "some":
                yield path, False, (classes[path], kind, dict(change) if kind == "entries" else change)
                continue
            for name, value in change[0].items():
                if path[-1] != "_buffers" or id(value) not in self.weights:
                    yield (*path, name), True, value
            yield from (((*path, name), False, REMOVAL) for name in change[1])

    def going_with(self, lost: Collection[Path], changed: Collection[Path]) -> set[Path]:
        """They are left out too, or a flag could say that what is lost is there."""
        found = set()
        for each in lost:
            goes_with = self.sources.goes_with(name_of(each))
            found |= {
                path for path in changed if path[0] == each[0] and (path[1] in BUFFERS or goes_with(name_of(path)))
            }
        return found

    def restore(self, changes: Changes) -> list[str]:
        """Return the names of the attributes that this process cannot make. Their owners keep what they have."""
        nodes, lost = self.nodes_by_path(), set[Path]()
        maker = Maker(nodes, self.is_the_tasks)
        steps: dict[str, list[tuple[str, Any, Any]]] = collections.defaultdict(list)
        pieces = [(True, *each) for each in changes.contents.items()] + [
            (False, *each) for each in changes.in_place.items()
        ]
        for is_assigned, path, content in pieces:
            try:
                made = maker.make(encoding.decode(content))
            except (LookupError, encoding.NotPlain):
                lost.add(path[:2])
            else:
                steps[path[0]] += self.steps_for(path, is_assigned, made, nodes)
        for owner in steps.keys() - {each[0] for each in lost}:
            for kind, node, change in steps[owner]:
                apply(kind, node, change)
        return sorted(map(in_words, lost))

    def steps_for(
        self, path: Path, is_assigned: bool, made: Any, nodes: Mapping[Path, Any]
    ) -> list[tuple[str, Any, Any]]:
        """There are none for a node that the task no longer has, as when its code has changed."""
        if is_assigned or made[1] == REMOVAL[1]:
            parent, name = nodes.get(path[:-1]), path[-1]
            has_names = isinstance(parent, Mapping) or (parent is not None and (len(path) == 2 or self.is_open(parent)))
            return [("some", parent, ({name: made}, []) if is_assigned else ({}, [name]))] if has_names else []
        return [(made[1], nodes[path], made[2])] if path in nodes and type(nodes[path]).__name__ == made[0] else []


def watch(current: Rank, begin: functools.partial[Attributes]) -> Attributes:
    """Something that cannot be looked into must not fail the task."""
    try:
        return begin()
    except Exception as error:
        current.explain(f"its attributes cannot be added to a checkpoint: {error!r}")
        return Attributes([], {}, [], {})


def own_layers(model: Any) -> dict[str, Any]:
    """Those whose class is not wholly from torch or a framework, by their names."""
    return {name: each for name, each in model.named_modules() if name and not values.is_a_librarys(each.__class__)}


def content_for(path: Path, value: object, describer: Describer) -> bytes:
    """Return b"" for a value that cannot be kept."""
    try:
        content = encoding.encode(described := describer.describe_one(value), values.MAX_BYTES)
    except (encoding.NotPlain, RuntimeError):
        return b""
    named = functools.reduce(lambda inner, name: {name: inner}, reversed(path[1:]), described)
    return b"" if credentials.is_among("", named) else content


def too_large(sizes: Mapping[Path, float]) -> set[Path]:
    found, total = set(), 0.0
    for path in sorted(sizes, key=sizes.__getitem__):
        total += sizes[path]
        if sizes[path] > values.MAX_BYTES or total > MAX_TOTAL_BYTES:
            found.add(path)
    return found

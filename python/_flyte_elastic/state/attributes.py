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
from . import credentials, encoding, tensors, values
from .changes import apply
from .descriptions import Describer, Maker
from .layers import MODULE_PARTS, structure_of, weights_of
from .sources import assigns_first, name_of
from .values import Path
from .variables import VARIABLES
from .watch import Node, Watch, in_words

# Each rank's record goes to all of them, so the largest attributes are left out of one that would be larger.
MAX_TOTAL_BYTES = 8 * values.MAX_BYTES
# Of a larger tensor only a sample is compared, since that only tells whether it is lost.
MAX_COMPARED_BYTES = 64 << 20
REMOVAL = "", "removed", None


@dataclasses.dataclass(frozen=True)
class Changes:
    # The values that have been assigned, by their paths.
    contents: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    # Each node that has changed in another way: the name of its class, and the change.
    in_place: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    # The names of the attributes that cannot be kept.
    lost: list[str] = dataclasses.field(default_factory=list)

    def pieces(self) -> Iterator[tuple[Path, bool, bytes]]:
        yield from ((path, True, content) for path, content in self.contents.items())
        yield from ((path, False, content) for path, content in self.in_place.items())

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

    @classmethod
    def of_nothing(cls) -> Attributes:
        return cls(models=[], owners={}, others=[], ignored={})

    @classmethod
    def if_possible(cls, current: Rank, **watched: Any) -> Attributes:
        """Something that cannot be looked into must not fail the task."""
        try:
            return cls(**watched)
        except Exception as error:
            current.explain(f"its attributes cannot be added to a checkpoint: {error!r}")
            return cls.of_nothing()

    def is_open(self, value: object) -> bool:
        """A sampler is the loaders' concern."""
        return not isinstance(value, torch.utils.data.Sampler) and super().is_open(value)

    def digest(self, tensor: Any) -> str:
        if tensor.nbytes <= MAX_COMPARED_BYTES or not tensors.is_dense(tensor):
            return super().digest(tensor)
        sample = tensors.bytes_of(tensor)[:: tensor.nbytes // MAX_COMPARED_BYTES * tensors.ROW]
        return f"{super().digest(sample)} {0 if tensor.is_inference() else tensor._version}"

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
            if (size := sizes.get(attribute_at(path), 0)) <= values.MAX_BYTES:
                content = content_for(path, value, describer)
                sizes[attribute_at(path)] = size + len(content) if content else math.inf
                pieces.append((path, is_assigned, content))
        left_out = too_large(sizes)
        lost = {each for each in left_out if not self.is_computed_anew(each)}
        kept = sizes.keys() - left_out - self.going_with(lost, sizes)
        changes = Changes(lost=sorted(map(in_words, lost)))
        for path, is_assigned, content in pieces:
            if attribute_at(path) in kept:
                (changes.contents if is_assigned else changes.in_place)[path] = content
        return changes.but_raised_flags() if structure_of(self.models) - self.structure else changes

    def pieces_of(self, nodes: Sequence[Node]) -> Iterator[tuple[Path, bool, object]]:
        """Yield each value that has been assigned, and each other change, with whether it is the former."""
        classes, changes = {node.path: type(node.value).__name__ for node in nodes}, self.changes_in(nodes)
        entries = {path: change[0] for path, (kind, change) in changes.items() if kind == "some"}
        models = [(name,) for name, owner in self.owners.items() if any(owner is each for each in self.models)]
        if any("training" in entries.get(path, ()) for path in models):  # the framework has switched all its layers
            for each in entries.values():
                each.pop("training", None)
        for path, (kind, change) in changes.items():
            if kind != "some":
                yield path, False, (classes[path], kind, dict(change) if kind == "entries" else change)
            elif path[1:] != ("_parameters",):
                assigned = (((*path, name), each) for name, each in change[0].items())
                yield from ((at, True, each) for at, each in assigned if not self.is_a_weight(at, each))
                yield from (((*path, name), False, REMOVAL) for name in change[1])

    def is_a_weight(self, path: Path, value: object) -> bool:
        """A buffer that the checkpoint has, or a weight that a hook derives from parameters, as pruning does."""
        if len(path) > 2:
            return path[1] == "_buffers" and id(value) in self.weights
        layer = self.owners[path[0]]
        is_hooked = isinstance(layer, torch.nn.Module) and layer._forward_pre_hooks and isinstance(value, torch.Tensor)
        return bool(is_hooked) and any(each.startswith(f"{path[1]}_") for each in vars(layer)["_parameters"])

    def is_computed_anew(self, attribute: Path) -> bool:
        """Whether each forward pass sets it before it is used, as for a map of attention."""
        layer = self.owners[attribute[0]]
        return isinstance(layer, torch.nn.Module) and assigns_first(type(layer).forward, name_of(attribute))

    def going_with(self, lost: Collection[Path], changed: Collection[Path]) -> set[Path]:
        """They are left out too, or a flag could say that what is lost is there."""
        tests = {each: self.sources.goes_with(name_of(each)) for each in lost}
        return {path for path in changed for each in lost if path[0] == each[0] and tests[each](name_of(path))}

    def restore(self, changes: Changes) -> list[str]:
        """Return the names of the attributes that this process cannot make. Their owners keep what they have."""
        nodes, lost = self.nodes_by_path(), set[Path]()
        maker = Maker(nodes, self.is_the_tasks)
        steps: dict[str, list[tuple[str, Any, Any]]] = collections.defaultdict(list)
        for path, is_assigned, content in changes.pieces():
            try:
                made = maker.make(encoding.decode(content))
            except (LookupError, encoding.NotPlain):
                lost.add(attribute_at(path))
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


def attribute_at(path: Path) -> Path:
    """The owner's attribute in which a path ends. Torch keeps some of them in dicts."""
    return path[: 3 if path[1:2] and path[1] in MODULE_PARTS else 2]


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

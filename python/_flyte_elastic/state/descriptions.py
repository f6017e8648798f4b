"""Describes in plain data a value that has helpers or generators in it, and makes it again with none of their code.

A description is stored data: add kinds, and change none.
"""

from __future__ import annotations

import copy
import enum
import random
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch

from . import encoding, randomness, values
from .values import Path
from .variables import PLAIN_CONTAINERS

# A description is a tuple that starts with this, and goes on with its kind.
MARK = "<described>"
GENERATORS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("random", "Random"): lambda _: random.Random(),
    ("torch._C", "Generator"): torch.Generator,
    ("numpy.random.mtrand", "RandomState"): lambda _: sys.modules["numpy.random"].RandomState(),
    ("numpy.random._generator", "Generator"): lambda _: sys.modules["numpy.random"].default_rng(),
}


class Describer:
    def __init__(self, paths: Mapping[int, Path], is_the_tasks: Callable[[type], bool]) -> None:
        """An object that has a path, by its id, is one that the new process has too."""
        self.paths, self.is_the_tasks = paths, is_the_tasks
        self.done: dict[int, tuple[object, object]] = {}
        self.items_left = 0

    def describe_one(self, value: object) -> Any:
        """Raise NotPlain for one that is far too large, and RecursionError for one that contains itself."""
        self.items_left = values.MAX_BYTES // 4
        return self.describe(value)

    def describe(self, value: Any) -> Any:
        """Each object gets a number, by which all that refer to it get the same one back."""
        if type(value) in values.ATOMS:
            return value
        if id(value) not in self.done:
            described = self.describe_anew(value)
            self.done[id(value)] = value, (MARK, "numbered", len(self.done), described)
        return self.done[id(value)][1]

    def describe_anew(self, value: Any) -> Any:
        """What cannot be described is left as it is."""
        kind = type(value)
        name = kind.__module__, kind.__qualname__
        if id(value) in self.paths:
            return MARK, "known", self.paths[id(value)]
        self.items_left -= len(value) if kind in PLAIN_CONTAINERS else 1
        if self.items_left < 0:
            raise encoding.NotPlain
        if kind in PLAIN_CONTAINERS:
            return with_items(value, self.describe)
        if isinstance(value, enum.Enum) and value.name in kind.__members__:
            return MARK, "member", name, value.name
        if kind in (torch.Size, torch.device, torch.dtype):
            return MARK, kind.__name__.lower(), tuple(value) if kind is torch.Size else str(value)
        if name in GENERATORS and is_of_the_usual_kind(value):
            return MARK, "generator", name, str(getattr(value, "device", "")), randomness.state_of(value)
        if can_be_made(value, self.is_the_tasks):
            return MARK, "helper", name, self.describe(values.attributes_of(value))
        return value


class Maker:
    def __init__(self, known: Mapping[Path, object], is_the_tasks: Callable[[type], bool]) -> None:
        self.known, self.is_the_tasks = known, is_the_tasks
        self.done: dict[int, object] = {}

    def make(self, described: Any) -> Any:
        """Raise LookupError for what this process lacks, and NotPlain for what it will not make."""
        if is_a_description(described):
            return getattr(self, f"make_{described[1]}")(*described[2:])
        return with_items(described, self.make) if type(described) in PLAIN_CONTAINERS else described

    def make_numbered(self, number: int, described: object) -> object:
        if number not in self.done:
            self.done[number] = self.make(described)
        return self.done[number]

    def make_known(self, path: Path) -> object:
        return self.known[path]

    def make_member(self, name: tuple[str, str], member: str) -> object:
        return class_named(*name, enum.Enum).__members__[member]

    def make_size(self, lengths: tuple[int, ...]) -> object:
        return torch.Size(lengths)

    def make_device(self, name: str) -> object:
        """The rank may have another of the node's devices now."""
        return torch.device(name.partition(":")[0])

    def make_dtype(self, name: str) -> object:
        return {str(each): each for each in vars(torch).values() if isinstance(each, torch.dtype)}[name]

    def make_generator(self, name: tuple[str, str], device: str, state: object) -> object:
        generator = GENERATORS[name](device)
        randomness.set_state(generator, state)
        return generator

    def make_helper(self, name: tuple[str, str], attributes: object) -> object:
        kind = class_named(*name)
        if not has_only_attributes(kind):
            raise encoding.NotPlain
        helper = kind() if kind in values.NAMESPACES else object.__new__(kind)
        values.set_attributes(helper, self.make(attributes))
        if not can_be_made(helper, self.is_the_tasks):
            raise encoding.NotPlain
        return helper


def is_a_description(value: object) -> bool:
    """Its last item has all that is from the task's value."""
    return type(value) is tuple and bool(value) and type(value[0]) is str and value[0] == MARK


def is_of_the_usual_kind(generator: object) -> bool:
    state = randomness.state_of(generator)
    return not isinstance(state, dict) or (state["bit_generator"] == "PCG64" and hasattr(generator, "bit_generator"))


def has_only_attributes(kind: type) -> bool:
    is_kept_apart = issubclass(kind, (torch.nn.Module, torch.utils.data.Dataset))
    return kind in values.NAMESPACES or not (
        is_kept_apart or hasattr(kind, "__del__") or not values.is_all_in_python(kind)
    )


def can_be_made(helper: object, is_the_tasks: Callable[[type], bool]) -> bool:
    kind = type(helper)
    return has_only_attributes(kind) and (kind in values.NAMESPACES or is_the_tasks(kind) or values.is_a_tally(helper))


def with_items(container: Any, convert: Callable[[Any], Any]) -> Any:
    """A set's items and a dict's keys stay as they are."""
    if isinstance(container, tuple):
        return tuple(map(convert, container))
    converted = copy.copy(container)
    if isinstance(container, dict):
        for key, item in list(converted.items()):
            converted[key] = convert(item)
    elif not isinstance(container, set):
        converted.clear()
        converted.extend(map(convert, list(container)))
    return converted


def class_named(module: str, name: str, base: type = object) -> Any:
    """It imports nothing. A Flyte task often defines its classes inside its function, where no import finds them."""
    classes = [base]
    for each in classes:
        classes += type.__subclasses__(each)
    return [each for each in classes if each.__qualname__ == name and each.__module__ == module][-1]

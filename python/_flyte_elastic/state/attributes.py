"""What a task keeps in attributes and globals, outside any state_dict: an epoch's losses, a counter, a history."""

from __future__ import annotations

import dataclasses
import dis
import functools
import inspect
import types
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch

from . import credentials, encoding, values
from .variables import VARIABLES, Variables, variables_of

# An attribute's owner, and its name.
Key = tuple[str, str]


@dataclasses.dataclass(frozen=True)
class Changes:
    contents: dict[Key, bytes] = dataclasses.field(default_factory=dict)
    # The parts of those that are still the object that they were at first, to which other names may refer.
    in_place: list[values.Path] = dataclasses.field(default_factory=list)
    # The names of those that cannot be kept.
    lost: list[str] = dataclasses.field(default_factory=list)

    def but_variables(self) -> Changes:
        contents = {key: each for key, each in self.contents.items() if key[0].partition(".")[0] != VARIABLES}
        return dataclasses.replace(self, contents=contents)

    def but_raised_flags(self) -> Changes:
        """A flag says that the process has been set up, which a new one has yet to be."""
        raised = encoding.encode(True)
        return dataclasses.replace(self, contents={key: each for key, each in self.contents.items() if each != raised})


class Attributes:
    """Those that have changed since training began. What a new process sets up by itself is left to it."""

    def __init__(
        self,
        owners: Mapping[str, object],
        ignored: Mapping[str, Collection[str]] | None = None,
        parts: Sequence[object] = (),
    ) -> None:
        """The variables that the owners' or the parts' code uses are an owner too, and so is each helper of one."""
        self.variables, self.ignored = variables_of([*owners.values()], parts), ignored or {}
        self.variables.leave_out(values.is_data)
        self.owners = {**owners, VARIABLES: self.variables}
        self.layers = [each for each in parts if isinstance(each, torch.nn.Module)]
        self.first_hooks = hooks_on(self.layers)
        # Where each helper is. Another object of its class may take its place.
        self.helpers: dict[str, Key] = {}
        self.at_first: dict[Key, object] = {}
        self.originals: dict[values.Path, object] = {}
        queue, seen = list(self.owners), set(map(id, self.owners.values()))
        for owner in queue:
            for key, value in self.items_of(owner):
                content = values.content_of(value)
                self.at_first[key] = mark_of(value, content)
                if content is not None:
                    self.originals.update(values.mutable_parts(key, value))
                elif values.is_helper(value) and id(value) not in seen:
                    seen.add(id(value))
                    self.helpers[".".join(key)] = key
                    queue.append(".".join(key))

    def entries_of(self, owner: str) -> Any:
        instance = self.owners.get(owner)
        if owner in self.helpers:
            parent, name = self.helpers[owner]
            instance = helper if values.is_helper(helper := self.entries_of(parent).get(name)) else None
        return instance if isinstance(instance, Variables) else getattr(instance, "__dict__", {})

    def items_of(self, owner: str) -> Iterator[tuple[Key, object]]:
        """A function counts only where it has taken the place of something else."""
        for name, value in list(self.entries_of(owner).items()):
            is_ignored = name in self.ignored.get(owner, ()) or name in self.variables.signalled
            if not is_ignored and ((owner, name) in self.at_first or not values.is_function(value)):
                yield (owner, name), value

    def end_step(self) -> None:
        if self.variables.is_in_first_step:
            self.changed()  # this notes the flags that the step has raised
            self.variables.is_in_first_step = False

    def changed(self) -> dict[Key, tuple[object, bytes | None]]:
        items = (item for owner in (*self.owners, *self.helpers) for item in self.items_of(owner))
        found = ((key, value, values.content_of(value)) for key, value in items)
        changed = {key: (value, now) for key, value, now in found if mark_of(value, now) != self.at_first.get(key)}
        variables = {name: value for (owner, name), (value, _) in changed.items() if owner == VARIABLES}
        state = self.variables.but_set_up(variables, values.is_resource)
        return {key: each for key, each in changed.items() if key[0] != VARIABLES or key[1] in state}

    def but_set_up(self, changed: dict[Key, tuple[object, bytes | None]]) -> dict[Key, tuple[object, bytes | None]]:
        """Leave out a helper that has opened a resource, and code that has been loaded, with the flags that say so."""
        resources = {key for key, (value, _) in changed.items() if values.is_resource(value)}
        opened = {owner for owner, _ in resources if owner in self.helpers}
        loaded = {key for key in resources if callable(changed[key][0])}
        set_up, has_new_hooks = {owner for owner, _ in loaded}, hooks_on(self.layers) > self.first_hooks
        flags = {key for key, (value, _) in changed.items() if value is True and (has_new_hooks or key[0] in set_up)}
        return {key: each for key, each in changed.items() if key[0] not in opened and key not in loaded | flags}

    def capture(self) -> Changes:
        contents, in_place, lost = {}, [], []
        for key, (value, content) in self.but_set_up(self.changed()).items():
            is_new_generator = values.is_generator(value) and value is not self.originals.get(key)
            if content is None or is_new_generator or credentials.is_among(key[1], value):
                lost.append(key)
            else:
                contents[key] = content
                in_place += [
                    path for path, part in values.mutable_parts(key, value) if part is self.originals.get(path)
                ]
        kept, names = all_or_none(contents, lost)
        return Changes(kept, [path for path in in_place if path[:2] in kept], names)

    def restore(self, changes: Changes) -> None:
        in_place = set(changes.in_place)
        for (owner, name), content in changes.contents.items():
            entries = self.entries_of(owner)
            entries[name] = values.put_back((owner, name), entries.get(name), encoding.decode(content), in_place)


def mark_of(value: object, content: bytes | None) -> object:
    """Is equal for as long as a value has not changed. A helper's attributes have marks of their own."""
    if values.is_helper(value):
        return type(value)
    return values.fingerprint(value, content), values.writes_to(value) if content is None else []


def hooks_on(layers: Sequence[Any]) -> int:
    return sum(len(each._forward_hooks) + len(each._forward_pre_hooks) + len(each._backward_hooks) for each in layers)


def all_or_none(changes: Mapping[Key, bytes], lost: Collection[Key]) -> tuple[dict[Key, bytes], list[str]]:
    """An owner that has lost one change keeps none, or a flag could say that what is lost is there."""
    spoilt = {owner for owner, _ in lost}
    return {key: content for key, content in changes.items() if key[0] not in spoilt}, sorted(map(".".join, lost))


def by_class(instances: Collection[object]) -> dict[str, object]:
    """Names for callbacks, which are the same in another process."""
    named: dict[str, object] = {}
    for instance in instances:
        name = type(instance).__name__
        while name in named:
            name += "'"
        named[name] = instance
    return named


def set_by(framework: str, kind: type) -> frozenset[str]:
    """The attributes that a class's bases from a framework assign to themselves."""
    return assigned_in(tuple(each for each in kind.__mro__ if each.__module__.partition(".")[0] == framework))


@functools.cache
def assigned_in(bases: tuple[type, ...]) -> frozenset[str]:
    functions = [getattr(each, "fset", None) or each for base in bases for each in vars(base).values()]
    codes = [code for each in functions if (code := getattr(inspect.unwrap(each), "__code__", None))]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return frozenset(
        step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"
    )


def is_the_tasks(callback: object, base: type) -> bool:
    """False for a framework's callback, and for one that is derived from such."""
    package = base.__module__.partition(".")[0]
    return all(each in base.__mro__ or each.__module__.partition(".")[0] != package for each in type(callback).__mro__)

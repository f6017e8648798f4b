"""What a task keeps in attributes and globals, outside any state_dict: an epoch's losses, a counter, a history."""

from __future__ import annotations

import dataclasses
import dis
import functools
import inspect
import types
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from . import credentials, encoding
from .values import content_of, fill, fingerprint, is_data, is_generator, is_helper, is_resource
from .variables import VARIABLES, Variables, variables_of

# An attribute's owner, and its name.
Key = tuple[str, str]


@dataclasses.dataclass(frozen=True)
class Changes:
    contents: dict[Key, bytes] = dataclasses.field(default_factory=dict)
    # Those that are still the object that they were at first, to which other names may refer.
    in_place: list[Key] = dataclasses.field(default_factory=list)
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
        self.variables.leave_out(is_data)
        self.owners = {**owners, VARIABLES: self.variables}
        self.helpers: set[str] = set()
        self.at_first: dict[Key, object] = {}
        self.originals: dict[Key, object] = {}
        queue = list(self.owners)
        for owner in queue:
            for key, value in self.items_of(owner):
                content = content_of(value)
                self.at_first[key] = fingerprint(value, content)
                if content is not None:
                    self.originals[key] = value
                elif is_helper(value) and all(value is not each for each in self.owners.values()):
                    self.owners[".".join(key)] = value
                    self.helpers.add(".".join(key))
                    queue.append(".".join(key))

    def entries_of(self, owner: str) -> Any:
        instance = self.owners[owner]
        return instance if isinstance(instance, Variables) else getattr(instance, "__dict__", {})

    def items_of(self, owner: str) -> Iterator[tuple[Key, object]]:
        for name, value in list(self.entries_of(owner).items()):
            if name not in self.ignored.get(owner, ()) and (is_helper(value) or not callable(value)):
                yield (owner, name), value

    def end_step(self) -> None:
        if self.variables.is_in_first_step:
            self.changed()  # this notes the flags that the step has raised
            self.variables.is_in_first_step = False

    def changed(self) -> dict[Key, tuple[object, bytes | None]]:
        found = ((key, value, content_of(value)) for owner in self.owners for key, value in self.items_of(owner))
        changed = {key: (value, now) for key, value, now in found if fingerprint(value, now) != self.at_first.get(key)}
        variables = {name: value for (owner, name), (value, _) in changed.items() if owner == VARIABLES}
        state = self.variables.but_set_up(variables, is_resource)
        return {key: each for key, each in changed.items() if key[0] != VARIABLES or key[1] in state}

    def capture(self) -> Changes:
        """A helper that has opened a file or a client is left to the new process."""
        changed, contents, in_place, lost = self.changed(), {}, [], []
        opened = {owner for (owner, _), (value, _) in changed.items() if owner in self.helpers and is_resource(value)}
        for key, (value, content) in changed.items():
            is_original = key in self.originals and value is self.originals[key]
            if key[0] in opened:
                continue
            if content is None or credentials.is_among(key[1], value) or (is_generator(value) and not is_original):
                lost.append(key)
                continue
            contents[key] = content
            in_place += [key] if is_original else []
        kept, names = all_or_none(contents, lost)
        return Changes(kept, in_place, names)

    def restore(self, changes: Changes) -> None:
        for (owner, name), content in changes.contents.items():
            if owner in self.owners:
                entries, saved = self.entries_of(owner), encoding.decode(content)
                if (owner, name) not in changes.in_place or not fill(entries.get(name), saved):
                    entries[name] = saved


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

"""What a task keeps in plain attributes, outside any state_dict: an epoch's losses, a counter, a metric's sums."""

from __future__ import annotations

import contextlib
import dis
import hashlib
import inspect
import types
from collections.abc import Collection, Iterator, Mapping, Sized

from . import encoding

MAX_BYTES = 4 << 20

# An attribute's owner, and its name.
Key = tuple[str, str]


def encoded(value: object) -> bytes | None:
    try:
        return encoding.encode(value, MAX_BYTES)
    except encoding.NotPlain:
        return None


def fingerprint(value: object, content: bytes | None) -> object:
    if content is not None:
        return hashlib.sha256(content).digest()
    with contextlib.suppress(Exception):
        return id(value), len(value) if isinstance(value, Sized) else 0
    return id(value)


class Attributes:
    """Those that have changed since training began. What a new process sets up by itself is left to it."""

    def __init__(self, owners: Mapping[str, object], ignored: Collection[str] = ()) -> None:
        self.owners, self.ignored = owners, ignored
        self.at_first = {key: fingerprint(value, encoded(value)) for key, value in self.items()}

    def items(self) -> Iterator[tuple[Key, object]]:
        for owner, instance in self.owners.items():
            entries = instance if isinstance(instance, Mapping) else getattr(instance, "__dict__", {})
            for name, value in list(entries.items()):
                if name not in self.ignored and not callable(value):
                    yield (owner, name), value

    def capture(self) -> tuple[dict[Key, bytes], list[str]]:
        """Return the changes, and the names of those that cannot be kept."""
        changes, lost = {}, []
        for key, value in self.items():
            content = encoded(value)
            if fingerprint(value, content) == self.at_first.get(key):
                continue
            if content is None:
                lost.append(key)
            else:
                changes[key] = content
        return all_or_none(changes, lost)

    def restore(self, changes: Mapping[Key, bytes]) -> None:
        for (owner, name), content in changes.items():
            if owner in self.owners:
                vars(self.owners[owner])[name] = encoding.decode(content)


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
    bases = [each for each in kind.__mro__ if each.__module__.partition(".")[0] == framework]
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

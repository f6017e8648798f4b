"""What a task keeps in plain attributes, outside any state_dict: an epoch's losses, a counter, a metric's sums."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sized
from typing import Any

from . import plain

MAX_BYTES = 4 << 20


def encoded(value: object) -> bytes | None:
    try:
        return plain.encode(value, MAX_BYTES)
    except plain.NotPlain:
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

    def items(self) -> Iterator[tuple[tuple[str, str], object]]:
        for owner, instance in self.owners.items():
            for name, value in list(getattr(instance, "__dict__", {}).items()):
                if name not in self.ignored and not callable(value):
                    yield (owner, name), value

    def capture(self) -> tuple[dict[tuple[str, str], bytes], list[str]]:
        """Return the changes, and the names of those that cannot be kept. An owner with one of those keeps none."""
        changes, lost = {}, []
        for key, value in self.items():
            content = encoded(value)
            if fingerprint(value, content) == self.at_first.get(key):
                continue
            if content is None:
                lost.append(key)
            else:
                changes[key] = content
        spoilt = {owner for owner, _ in lost}
        return {key: content for key, content in changes.items() if key[0] not in spoilt}, list(map(".".join, lost))

    def restore(self, changes: Mapping[tuple[str, str], bytes]) -> None:
        for (owner, name), content in changes.items():
            if owner in self.owners:
                vars(self.owners[owner])[name] = plain.decode(content)


class Settings:
    """What hooks set as an epoch starts, such as a layer's dropout. A resume in mid-epoch does not run them again."""

    def __init__(self, owners: Callable[[], Mapping[str, Any]]) -> None:
        self.owners = owners
        self.changes: dict[tuple[str, str], bytes] = {}
        self.lost: set[str] = set()

    def look(self) -> dict[tuple[str, str], object]:
        seen: dict[tuple[str, str], object] = {}
        for owner, instance in self.owners().items():
            if hasattr(instance, "is_leaf"):
                seen[owner, "requires_grad"] = instance.requires_grad
            else:
                seen.update(((owner, name), value) for name, value in getattr(instance, "__dict__", {}).items())
        return seen

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        before = self.look()
        yield
        for key, value in self.look().items():
            if key in before and value is before[key]:
                continue
            if (content := encoded(value)) is None:
                self.lost.add(".".join(key))
            else:
                self.changes[key] = content

    def restore(self, changes: Mapping[tuple[str, str], bytes]) -> None:
        self.changes, owners = dict(changes), self.owners()
        for (owner, name), content in changes.items():
            if owner in owners:
                setattr(owners[owner], name, plain.decode(content))


def by_class(instances: Collection[object]) -> dict[str, object]:
    """Names for callbacks, which are the same in another process."""
    named: dict[str, object] = {}
    for instance in instances:
        name = type(instance).__name__
        while name in named:
            name += "'"
        named[name] = instance
    return named


def is_the_tasks(callback: object, base: type) -> bool:
    """False for a framework's callback, and for one that is derived from such."""
    package = base.__module__.partition(".")[0]
    return all(each in base.__mro__ or each.__module__.partition(".")[0] != package for each in type(callback).__mro__)

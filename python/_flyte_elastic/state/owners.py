"""Which objects are the task's, what they are called, and which of their attributes are a framework's."""

from __future__ import annotations

import dis
import functools
import inspect
import types
from collections.abc import Collection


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

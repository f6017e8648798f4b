"""Puts the shim's code around that of torch and the frameworks."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

# It is called with the plain function, and then with that function's arguments.
Wrapper = Callable[..., Any]


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    is_own, original = name in vars(owner), vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if is_own:
            setattr(owner, name, original)
        else:
            delattr(owner, name)


def around(plain: Callable[..., Any], wrapper: Wrapper) -> Callable[..., Any]:
    @functools.wraps(plain)
    def function(*args: Any, **kwargs: Any) -> Any:
        return wrapper(plain, *args, **kwargs)

    return function


def wrap(owner: object, name: str, wrapper: Wrapper) -> None:
    """Wrap a function of a module or a class, for good."""
    setattr(owner, name, around(getattr(owner, name), wrapper))


def wrap_if_present(owner: object, name: str, wrapper: Wrapper) -> None:
    if hasattr(owner, name):
        wrap(owner, name, wrapper)


def wrapped(instance: object, name: str, wrapper: Wrapper) -> contextlib.AbstractContextManager[None]:
    """Wrap a module's function, or one object's method, for a while.

    That is done in the object's class, so that it can still be pickled.
    """
    if isinstance(instance, ModuleType):
        return replaced(instance, name, around(getattr(instance, name), wrapper))

    def dispatch(plain: Callable[..., Any], self: object, *args: Any, **kwargs: Any) -> Any:
        bound = functools.partial(plain, self)
        return wrapper(bound, *args, **kwargs) if self is instance else bound(*args, **kwargs)

    return replaced(type(instance), name, around(getattr(type(instance), name), dispatch))


@contextlib.contextmanager
def all_wrapped(*wrappings: tuple[object, str, Wrapper]) -> Iterator[None]:
    """A method that the installed version lacks is left out."""
    with contextlib.ExitStack() as stack:
        for instance, name, wrapper in wrappings:
            if hasattr(instance, name):
                stack.enter_context(wrapped(instance, name, wrapper))
        yield


def skip(*_: object, **__: object) -> None:
    """A wrapper under which nothing is done."""


def has(owner: object, *names: str) -> bool:
    return all(hasattr(owner, name) for name in names)


def first_missing(needed: Mapping[str, Sequence[str]]) -> str | None:
    """Return the first of the dotted names that its module lacks."""
    for module, names in needed.items():
        for name in names:
            found: object = sys.modules.get(module)
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is None:
                return name
    return None

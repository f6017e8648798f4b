from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def has(owner: object, *names: str) -> bool:
    return all(hasattr(owner, name) for name in names)


def afterwards(owner: object, name: str, action: Callable[..., None]) -> None:
    """Have each call of a method end with an action, which gets the same arguments."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def method(*args: object, **kwargs: object) -> object:
        result = plain(*args, **kwargs)
        action(*args, **kwargs)
        return result

    setattr(owner, name, method)

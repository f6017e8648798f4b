"""One value of an attribute or a global: what kind it is, its content, and how that is put back."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import types
from collections.abc import Sized
from typing import Any

import torch

from . import encoding, randomness
from .variables import CONTAINERS, NOT_THE_TASKS, is_installed

MAX_BYTES = 4 << 20
# A global that is longer than this from the start is data, and a snapshot compares a longer container as a whole.
MAX_ITEMS = 10_000


def encoded(value: object) -> bytes | None:
    try:
        return encoding.encode(value, MAX_BYTES)
    except encoding.NotPlain:
        return None


def content_of(value: object) -> bytes | None:
    return encoded(randomness.state_of(value) if is_generator(value) else value)


def is_generator(value: object) -> bool:
    return randomness.state_of(value) is not None


def fingerprint(value: object, content: bytes | None) -> object:
    if content is not None:
        return hashlib.sha256(content).digest()
    with contextlib.suppress(Exception):
        return id(value), len(value) if isinstance(value, Sized) else 0
    return id(value)


def is_data(value: object) -> bool:
    return isinstance(value, CONTAINERS) and len(value) > MAX_ITEMS


def is_helper(value: object) -> bool:
    """An object of the task's own, such as a meter. Its data and its samplers are the loaders' concern."""
    kind = type(value)
    packages = {each.__module__.partition(".")[0] for each in kind.__mro__} - {"builtins", "abc", "typing"}
    is_own = not any(each in (*NOT_THE_TASKS, "_flyte_elastic") or is_installed(each) for each in packages)
    has_items = hasattr(kind, "__getitem__") or hasattr(kind, "__iter__")
    return kind is types.SimpleNamespace or (
        bool(packages) and is_own and not has_items and not isinstance(value, type)
    )


def is_resource(value: object) -> bool:
    """A file, a logger or a client. A new process makes its own."""
    return not (isinstance(value, Sized) or is_helper(value)) and content_of(value) is None


def fill(live: Any, saved: Any) -> bool:
    """Return False where the saved data does not fit in."""
    if is_generator(live):
        randomness.set_state(live, saved)
    elif type(live) is not type(saved):
        return False
    elif isinstance(live, (list, collections.deque, dict, set)):
        live.clear()
        (live.extend if isinstance(live, (list, collections.deque)) else live.update)(saved)
    elif getattr(live, "shape", None) is not None and (live.shape, live.dtype) == (saved.shape, saved.dtype):
        with torch.no_grad():
            live[...] = saved
    else:
        return False
    return True

"""One value of an attribute or a global: what kind it is, its content, and how that is put back."""

from __future__ import annotations

import argparse
import collections
import contextlib
import hashlib
import sys
import types
from collections.abc import Collection, Iterator, Sized
from typing import Any

import torch

from . import encoding, randomness
from .variables import CONTAINERS, NOT_THE_TASKS, is_installed, package_of

MAX_BYTES = 4 << 20
# A global that is longer than this from the start is data, and a snapshot compares a longer container as a whole.
MAX_ITEMS = 10_000
MAX_DEPTH = 6
NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
SEQUENCES = (list, tuple, collections.deque)

# An owner, a name, and the keys that lead to an item.
Path = tuple[Any, ...]


def encoded(value: object) -> bytes | None:
    try:
        return encoding.encode(value, MAX_BYTES)
    except encoding.NotPlain:
        return None


def content_of(value: object) -> bytes | None:
    return encoded(randomness.state_of(value) if is_generator(value) else value)


def is_array(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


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


def is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, torch.nn.Module) and package_of(value) in ("builtins", "functools")


def is_helper(value: object) -> bool:
    """An object of the task's own, such as a meter. Its data and its samplers are the loaders' concern."""
    kind = type(value)
    packages = {each.__module__.partition(".")[0] for each in kind.__mro__} - {"builtins", "abc", "typing"}
    is_own = not any(each in NOT_THE_TASKS or is_installed(each) for each in packages)
    has_items = hasattr(kind, "__getitem__") or hasattr(kind, "__iter__")
    return kind in NAMESPACES or (bool(packages) and is_own and not has_items and not isinstance(value, type))


def is_resource(value: object) -> bool:
    """A file, a client or a second model. A new process makes its own."""
    return not is_helper(value) and (callable(value) or (not isinstance(value, Sized) and content_of(value) is None))


def items_of(value: object) -> dict[Any, Any]:
    if isinstance(value, dict):
        return dict(value)
    return dict(enumerate(list(value))) if isinstance(value, SEQUENCES) else {}


def writes_to(value: object) -> list[int]:
    """Torch counts them, which shows a change in a tensor that is too large to compare."""
    items = [] if is_data(value) else [value, *items_of(value).values()]
    return [each._version for each in items if type(each) is torch.Tensor and not each.is_inference()]


def mutable_parts(path: Path, value: object) -> Iterator[tuple[Path, object]]:
    if isinstance(value, (*CONTAINERS, torch.Tensor)) or is_array(value) or is_generator(value):
        yield path, value
        for key, item in items_of(value).items() if len(path) < MAX_DEPTH and not is_data(value) else ():
            yield from mutable_parts((*path, key), item)


def put_back(path: Path, live: Any, saved: Any, in_place: Collection[Path]) -> Any:
    """Return the live object, filled, if its path is among in_place and the saved data fits in. Else return that."""
    if path not in in_place or not (is_generator(live) or type(live) is type(saved)):
        return saved
    if is_generator(live):
        randomness.set_state(live, saved)
    elif isinstance(live, CONTAINERS):
        old = items_of(live)
        new = {key: put_back((*path, key), old.get(key), item, in_place) for key, item in items_of(saved).items()}
        if isinstance(live, tuple):
            return live if [*map(id, live)] == [*map(id, new.values())] else tuple(new.values())
        live.clear()
        if isinstance(live, (dict, set)):
            live.update(new if isinstance(live, dict) else saved)
        else:
            live.extend(new.values())
    elif (live.shape, live.dtype) == (saved.shape, saved.dtype):
        if encoded(live) != encoded(saved):  # one that is as it should be may be read-only
            with torch.inference_mode(isinstance(live, torch.Tensor) and live.is_inference()), torch.no_grad():
                live[...] = saved
    else:
        return saved
    return live

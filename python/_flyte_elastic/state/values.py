"""One value of an attribute or a global: what kind it is, and what shows that it has changed."""

from __future__ import annotations

import argparse
import collections
import contextlib
import datetime
import enum
import functools
import io
import itertools
import numbers
import pathlib
import pickle
import sys
import types
from collections.abc import Collection, Iterator, Mapping, Sized
from typing import Any

import torch

from . import encoding, tensors
from .variables import CONTAINERS, NOT_THE_TASKS, package_of

MAX_BYTES = 4 << 20
# A longer container is compared as a whole.
MAX_ITEMS = 10_000
ATOMS = frozenset({type(None), bool, int, float, str, bytes})
VALUES = (
    numbers.Number,
    str,
    enum.Enum,
    pathlib.PurePath,
    datetime.date,
    datetime.timedelta,
    range,
    frozenset,
    torch.device,
    torch.dtype,
)
NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
SEQUENCES = (list, collections.deque, set)
# This many of a container's items tell what it holds.
SAMPLE = 16

# An owner, and the names and keys that lead from it to a value.
Path = tuple[Any, ...]


def encoded(value: object) -> bytes | None:
    try:
        return encoding.encode(value, MAX_BYTES)
    except encoding.NotPlain:
        return None


def is_value(item: object) -> bool:
    """Whether it cannot change. A long tuple is taken not to."""
    if isinstance(item, tuple):
        return len(item) > MAX_ITEMS or all(map(is_value, item))
    return type(item) in ATOMS or isinstance(item, VALUES)


def is_array(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, torch.nn.Module) and package_of(value) in ("builtins", "functools")


def is_iterator(value: object) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def is_numeric(value: Any) -> bool:
    if isinstance(value, CONTAINERS):
        items = itertools.islice(value.values() if isinstance(value, dict) else value, SAMPLE)
        with contextlib.suppress(RuntimeError):  # it contains itself, or another thread is changing it
            return all(map(is_numeric, items))
        return False
    return value is None or isinstance(value, (numbers.Number, torch.Tensor)) or is_array(value)


def is_all_in_python(kind: type) -> bool:
    """Whether its attributes are all there is to an instance."""
    bases = [each for each in kind.__mro__ if each.__basicsize__ > object.__basicsize__ or each.__dictoffset__]
    return bool(bases) and all(
        "__new__" not in vars(each) and ("__slots__" in vars(each) or each.__dictoffset__) for each in bases
    )


def is_a_tally(value: object) -> bool:
    """A library's object that has only numbers, such as a meter. A client or a logger has texts or resources too."""
    if package_of(value) in NOT_THE_TASKS or not is_all_in_python(type(value)) or hasattr(type(value), "__del__"):
        return False
    attributes = attributes_of(value).values()
    return any(each is not None for each in attributes) and all(map(is_numeric, attributes))


@functools.cache
def is_a_librarys(kind: type) -> bool:
    return all(each.__module__.partition(".")[0] in NOT_THE_TASKS for each in kind.__mro__)


@functools.cache
def slots_of(kind: type) -> dict[str, Any]:
    members = (item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return {name: each for name, each in members if isinstance(each, types.MemberDescriptorType)}


def attributes_of(instance: object) -> dict[str, Any]:
    found = dict(vars(instance)) if type(instance).__dictoffset__ else {}
    for name, slot in slots_of(type(instance)).items():  # type: ignore[arg-type]
        with contextlib.suppress(AttributeError):
            found[name] = slot.__get__(instance)
    return found


def set_attributes(instance: object, new: Mapping[str, object], removed: Collection[str] = ()) -> None:
    """It runs none of the class's code."""
    slots = slots_of(type(instance))  # type: ignore[arg-type]
    for name, value in new.items():
        slots[name].__set__(instance, value) if name in slots else vars(instance).update({name: value})
    for name in attributes_of(instance).keys() & removed:
        slots[name].__delete__(instance) if name in slots else vars(instance).pop(name)


def tensor_in(node: Any) -> Any:
    """Return a tensor's or an array's memory, or None where that cannot be written element by element."""
    if is_array(node) and node.flags.writeable:
        with contextlib.suppress(TypeError, ValueError):
            node = torch.from_numpy(node)
    part = tensors.plain_part(node)
    if part is None or not part.untyped_storage().size():  # a sharded model frees it between steps
        return part if part is not None and not part.numel() else None
    return part if tensors.is_dense(part) or 0 not in part.stride() else None


def token(value: Any) -> object:
    """Is equal for as long as a container has the same item. It keeps no tensor alive."""
    if type(value) in ATOMS or isinstance(value, VALUES):
        return type(value), value
    if isinstance(value, tuple) and len(value) <= MAX_ITEMS:
        return tuple(map(token, value))
    if is_iterator(value):
        return object()  # nothing shows whether it has moved
    if is_array(value):  # a new one may get the id of the one that it replaces
        return id(value), value.shape, value.dtype, value.strides
    return id(value), type(value)


def tokens_of(items: Mapping[object, object]) -> object:
    return hash_of(items) if len(items) > MAX_ITEMS else {name: token(value) for name, value in items.items()}


def hash_of(container: Any) -> int:
    """Is equal for as long as it has the same items. A number counts by its value, since a new one may get its id."""
    items = [*container, *container.values()] if isinstance(container, dict) else list(container)
    chunks = (items[start : start + MAX_ITEMS] for start in range(0, len(items), MAX_ITEMS))
    marks = ([each if type(each) in (int, float, str) else id(each) for each in chunk] for chunk in chunks)
    return hash(tuple(hash(pickle.dumps(each)) for each in marks))


def identity_and_length(value: object) -> object:
    with contextlib.suppress(Exception):
        return id(value), len(value) if isinstance(value, Sized) else 0
    return id(value)

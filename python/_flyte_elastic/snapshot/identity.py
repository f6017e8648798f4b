"""Tells a training from the task's others, and knows it again in another process.

It goes by nothing that differs there though the training is the same: a temporary folder, a time, a count of CPUs.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import hashlib
import itertools
import os
import re
import tempfile
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, Sampler

from .. import sizes
from ..state import tensors
from . import place

# The names of settings that say how a process runs, and not what it trains.
INCIDENTAL = re.compile(
    r"seed|resum|restart|attempt|worker|prefetch|thread|cpu|start|cache|^((local|global|node)_)?rank$|(^|_)(port|pid)$",
    re.IGNORECASE,
)
# Those that a task may adapt to the number of ranks. The run's own global batch takes their place.
BY_SIZE = re.compile(r"accum|batch_?size|world|nodes|replicas|gpus|devices", re.IGNORECASE)
# A larger number is a time, or an id.
MAX_NUMBER = 1e9
# An unseeded process draws its seed from 64 bits.
MAX_SEED = 1 << 32
SAMPLES, DEPTH, MAX_LABELS = 32, 7, 256


def hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()[:12]


@dataclass(frozen=True)
class Draws:
    """How torch's generator stands once the task has built its model."""

    state: str
    is_seeded: bool

    @classmethod
    def so_far(cls) -> Draws:
        return cls(tensors.digest(torch.get_rng_state()), torch.initial_seed() < MAX_SEED)


@dataclass(frozen=True)
class Identity:
    place: str
    settings: str
    data: str
    draws: Draws
    weights: str

    @classmethod
    def of(cls, models: Sequence[Any], settings: Iterable[object], data: Iterable[object], draws: Draws) -> Identity:
        named = [each for model in models for each in model.named_parameters()]
        weights = [(name, tensors.plain_part(each)) for name, each in named]
        shapes = [(name, part is not None and tuple(each.shape)) for (name, each), (_, part) in zip(named, weights)]
        kinds = [type(model).__name__ for model in models]
        start = [sample(part) for _, part in weights if part is not None]
        described = [attributes_of(each, DEPTH) if hasattr(each, "__dict__") else outline(each) for each in data]
        built = hashed((kinds, shapes, [*map(numbers, settings)]))
        return cls(place_in_script(), built, hashed(described), draws, hashed(start))

    def start(self) -> tuple[str, str]:
        return self.draws.state, self.weights

    def starts_elsewhere(self, start: Sequence[str]) -> bool:
        """Weights that came from other draws say nothing: the task has no seed, or has skipped what it had done."""
        return start[0] == self.draws.state and start[1] != self.weights


def place_in_script() -> str:
    return hashed([(*call, [label(each) for each in variables.values()]) for *call, variables in place.calls()])


@functools.cache
def may_change_size() -> bool:
    return sizes.allowed() is not None


def fit_name(by_rank: Sequence[Sequence[str]]) -> str:
    """It has a word each for all ranks' places, settings and data. With a range of sizes, only rank 0's."""
    return "-".join(hashed(list(words)) for words in zip(*by_rank[: 1 if may_change_size() else None]))


def is_incidental(name: str) -> bool:
    return bool(INCIDENTAL.search(name) or (may_change_size() and BY_SIZE.search(name)))


def why_none_fits(fit: str, others: Sequence[str]) -> str:
    """Return "" unless a snapshot was taken at the same place in the script."""
    where, settings, _ = fit.split("-")
    nearby = [other.split("-")[1] for other in others if other.startswith(f"{where}-")]
    if settings in nearby:
        return "its data differ from those of its snapshot, as after a random split with no seed"
    return "its model or its settings differ from those of its snapshot" if nearby else ""


def is_telling(name: object, value: object) -> bool:
    is_number = isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < MAX_NUMBER
    return is_number and not is_incidental(str(name))


def numbers(settings: object, depth: int = 3) -> object:
    """The numbers among an object's public attributes, or a mapping's values."""
    items = settings if isinstance(settings, Mapping) else getattr(settings, "__dict__", {})
    found: list[tuple[str, object]] = []
    for name, value in items.items():
        if str(name).startswith("_"):
            continue
        if is_telling(name, value):
            found.append((str(name), value))
        elif depth and (isinstance(value, Mapping) or type(value).__name__.endswith("Namespace")):
            found.append((str(name), numbers(value, depth - 1)))
    return sorted(found, key=repr)


def label(value: Any, depth: int = 4) -> object:
    """Describe a loop's variable. All of it counts, but for what a temporary folder adds to a path."""
    if isinstance(value, (str, os.PathLike)):
        text = str(value)
        return os.path.basename(text) if text.startswith(tempfile.gettempdir() + os.sep) else text
    if value is None or isinstance(value, (bool, enum.Enum)):
        return repr(value)
    if isinstance(value, (type, types.FunctionType)):
        return value.__qualname__
    if dataclasses.is_dataclass(value) or type(value).__name__.endswith("Namespace"):
        value = {name: getattr(value, name) for name in getattr(value, "__dataclass_fields__", None) or vars(value)}
    if depth and isinstance(value, Mapping) and len(value) <= MAX_LABELS:
        return [(label(name, 0), label(each, depth - 1)) for name, each in value.items()]
    if depth and isinstance(value, (list, tuple)) and len(value) <= MAX_LABELS:
        return [label(each, depth - 1) for each in value]
    return outline(value)


def sample(array: Any) -> object:
    """Some elements of a tensor or an array. It reads no others."""
    counts = itertools.chain([SAMPLES], itertools.repeat(2))
    taken = array[tuple(slice(None, None, max(1, size // count)) for size, count in zip(array.shape, counts))]
    return tuple(array.shape), hashed(taken.tolist())


def outline(value: Any, depth: int = DEPTH) -> object:
    """Describe data without loading a sample of it."""
    if isinstance(value, (str, os.PathLike)):
        return os.path.basename(value)
    if isinstance(value, (int, float, range)):
        return value if isinstance(value, range) or abs(value) < MAX_NUMBER else None
    if not depth or isinstance(value, torch.nn.Module):
        return type(value).__name__
    with contextlib.suppress(Exception):
        return outline_of_many(value, depth - 1)
    return type(value).__name__


def outline_of_many(value: Any, depth: int) -> object:
    if isinstance(value, torch.Tensor) or type(value).__module__.startswith("numpy"):
        return value.shape if value.dtype == object else sample(value)
    if isinstance(value, Mapping):
        return len(value), [outline(each, depth) for each in itertools.islice(value.values(), SAMPLES)]
    if isinstance(value, (list, tuple)):
        if value and isinstance(value[0], (str, os.PathLike)):  # a folder lists its files in any order
            return len(value), outline(min(value, key=str)), outline(max(value, key=str))
        return len(value), [outline(each, depth) for each in value[:: max(1, len(value) // SAMPLES)]]
    if hasattr(type(value), "iloc"):  # pandas
        return value.shape, outline(value.index[:SAMPLES].tolist(), depth)
    if hasattr(type(value), "to_pydict"):  # Arrow
        return len(value), outline(list(value.slice(0, 2).to_pydict().values()), depth)
    is_data = isinstance(value, (DataLoader, Sampler)) or hasattr(type(value), "__getitem__")
    return attributes_of(value, depth) if is_data else type(value).__name__


def attributes_of(holder: Any, depth: int) -> object:
    """Of a dataset, a loader or whatever makes those. Its texts are often paths, and its other numbers change."""
    if may_change_size() and isinstance(holder, DataLoader):
        return outline(holder.dataset, depth)
    if may_change_size() and isinstance(holder, Sampler):
        return type(holder).__name__
    found = {}
    for name, value in sorted(vars(holder).items()):
        is_private = name.startswith("_") and not hasattr(type(value), "to_pydict")
        if is_private or is_incidental(name) or "epoch" in name:
            continue
        if not isinstance(value, (str, os.PathLike, float, bool, type(None))):
            found[name] = outline(value, depth)
    with contextlib.suppress(Exception):
        found["len"] = len(holder)
    return type(holder).__name__, found

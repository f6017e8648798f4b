"""A dataset's own random generators, and the numbers that the task sets on it as it trains, as for a curriculum."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import Dataset

from . import randomness

MAX_PARTS = 64

# A part's position, and the name of its attribute.
Key = tuple[int, str]


def is_part(value: object) -> bool:
    is_transform = callable(value) and not (inspect.isroutine(value) or isinstance(value, (type, torch.nn.Module)))
    return isinstance(value, Dataset) or is_transform


def parts_of(dataset: object) -> list[dict[str, Any]]:
    """The attributes of a dataset, of those within it, and of their transforms."""
    found = [dataset]
    for outer in itertools.islice(found, MAX_PARTS):
        for value in getattr(outer, "__dict__", {}).values():
            inners = value[:MAX_PARTS] if type(value) in (list, tuple) else [value]
            found += [each for each in inners if is_part(each) and all(each is not other for other in found)]
    return [getattr(each, "__dict__", {}) for each in found[:MAX_PARTS]]


class DatasetState:
    def __init__(self, dataset: object) -> None:
        self.parts = parts_of(dataset)
        self.at_first = self.numbers()
        # A number that changes as a batch is loaded may say what a cache holds, which a new process has yet to fill.
        self.of_loading: set[Key] = set()

    def attributes(self) -> list[tuple[Key, Any]]:
        return [((i, name), value) for i, part in enumerate(self.parts) for name, value in list(part.items())]

    def numbers(self) -> dict[Key, float]:
        return {key: value for key, value in self.attributes() if type(value) in (bool, int, float)}

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        before = self.numbers()
        yield
        self.of_loading.update(key for key, _ in self.numbers().items() - before.items())

    def draws(self) -> dict[Key, object]:
        return {key: state for key, value in self.attributes() if (state := randomness.state_of(value)) is not None}

    def set_draws(self, states: Mapping[Key, object]) -> None:
        for key, value in self.attributes():
            if key in states and randomness.state_of(value) is not None:
                randomness.set_state(value, states[key])

    def capture(self) -> dict[str, Any]:
        changed = self.numbers().items() - self.at_first.items()
        return {"numbers": {key: value for key, value in changed if key not in self.of_loading}, "draws": self.draws()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.set_draws(state["draws"])
        for (i, name), value in state["numbers"].items():
            if i < len(self.parts):
                self.parts[i][name] = value

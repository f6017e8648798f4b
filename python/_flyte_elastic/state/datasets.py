"""A dataset's own random generators, and the numbers that the task sets on it as it trains, as for a curriculum."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import Dataset

from . import randomness
from .values import identity_and_length

MAX_PARTS = 64


def is_part(value: object) -> bool:
    is_transform = callable(value) and not (inspect.isroutine(value) or isinstance(value, (type, torch.nn.Module)))
    return isinstance(value, Dataset) or is_transform


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and type(value).__module__ in ("builtins", "numpy")


def parts_of(dataset: object) -> list[object]:
    """A dataset, those within it, and their transforms."""
    found = [dataset]
    for outer in itertools.islice(found, MAX_PARTS):
        for value in getattr(outer, "__dict__", {}).values():
            inners = value[:MAX_PARTS] if type(value) in (list, tuple) else [value]
            found += [each for each in inners if is_part(each) and all(each is not other for other in found)]
    return [each for each in found[:MAX_PARTS] if hasattr(each, "__dict__")]


class Part:
    """A number may say what a cache holds, which a new process has yet to fill.

    So none is kept that changes as a batch is loaded, or of a part whose other attributes change too.
    """

    def __init__(self, owner: object) -> None:
        self.attributes = vars(owner)
        self.first_numbers, self.first_others = self.numbers(), self.others()
        self.of_loading: set[str] = set()
        self.has_cache = False

    def numbers(self) -> dict[str, float]:
        return {name: value for name, value in list(self.attributes.items()) if is_number(value)}

    def draws(self) -> dict[tuple[str, str], object]:
        states = ((name, value, randomness.state_of(value)) for name, value in list(self.attributes.items()))
        return {(name, type(value).__name__): state for name, value, state in states if state is not None}

    def others(self) -> dict[str, object]:
        kept = {*self.numbers(), *(name for name, _ in self.draws())}
        return {name: identity_and_length(value) for name, value in list(self.attributes.items()) if name not in kept}

    def look_for_cache(self) -> None:
        self.has_cache = self.has_cache or self.others() != self.first_others

    def changed_numbers(self) -> dict[str, float]:
        self.look_for_cache()
        changed = () if self.has_cache else self.numbers().items() - self.first_numbers.items()
        return {name: value for name, value in changed if name not in self.of_loading}


class DatasetState:
    def __init__(self, dataset: object) -> None:
        self.parts = {f"{i} {type(each).__name__}": Part(each) for i, each in enumerate(parts_of(dataset))}

    def go_on_from(self, earlier: DatasetState) -> None:
        """For a loader that is made anew around the same data."""
        known = {id(part.attributes): part for part in earlier.parts.values()}
        self.parts = {key: known.get(id(part.attributes), part) for key, part in self.parts.items()}

    def begin_pass(self) -> None:
        for part in self.parts.values():
            part.look_for_cache()

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        before = [(part, part.numbers()) for part in self.parts.values()]
        yield
        for part, earlier in before:
            part.of_loading.update(name for name, _ in part.numbers().items() - earlier.items())

    def draws(self) -> dict[str, Any]:
        return {key: part.draws() for key, part in self.parts.items()}

    def set_draws(self, states: Mapping[str, Any]) -> None:
        for key, part in self.parts.items():
            for name, kind in part.draws().keys() & states.get(key, {}).keys():
                randomness.set_state(part.attributes[name], states[key][name, kind])

    def capture(self) -> dict[str, Any]:
        return {"numbers": {key: part.changed_numbers() for key, part in self.parts.items()}, "draws": self.draws()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.set_draws(state["draws"])
        for key, part in self.parts.items():
            part.attributes.update(state["numbers"].get(key, {}))

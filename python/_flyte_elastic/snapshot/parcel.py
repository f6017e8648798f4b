"""One rank's part of a snapshot, on its way to the holder.

Its header is stored data: add fields, and never change the meaning of one.
"""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..state import tensors
from ..state.record import Record
from . import files, layout
from .belongings import Belongings
from .holder import Piece
from .skeleton import pack

VERSION = 1
# Weights are restored last, and straight into the model. The rest comes in new tensors.
WEIGHTS, REST = BUNDLES = "weights", "rest"


@dataclass(frozen=True)
class State:
    """All that a rank has at a boundary."""

    step: int
    # The state_dict of each model, and what else the framework would put in a checkpoint.
    weights: Sequence[Mapping[str, Any]]
    checkpoint: object
    record: Record
    belongings: Belongings
    # The files and folders that the checkpoint names.
    paths: Sequence[str] = ()


def by_name(weights: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    parts = ((f"{i}.{name}", tensors.plain_part(each)) for i, one in enumerate(weights) for name, each in one.items())
    return {name: part for name, part in parts if part is not None}


def form_of(tensor: Any) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    return str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tuple(tensor.stride())


def memory_of(tensor: Any) -> object:
    return tensor.device, tensor.data_ptr(), form_of(tensor)


class Parcel:
    """It refers to the rank's live tensors, so it must be given before the next step."""

    def __init__(self, state: State, device: Any, compares: bool) -> None:
        self.state, self.device = state, device
        self.weight_names = {memory_of(each): name for name, each in by_name(state.weights).items() if each.numel()}
        self.contents: dict[str, list[Any]] = {name: [] for name in BUNDLES}
        self.entries: dict[str, list[object]] = {name: [] for name in BUNDLES}
        self.known: dict[object, tuple[str, int]] = {}
        changes, self.is_beyond_checkpoints = state.belongings.capture()
        self.packed = {"weights": pack(state.weights), "checkpoint": pack(state.checkpoint), "belongings": changes}
        self.sections = {name: (each.skeleton, [*map(self.add, each.tensors)]) for name, each in self.packed.items()}
        self.bundles = [layout.Bundle(name, self.contents[name], compares) for name in BUNDLES]

    def add(self, tensor: Any) -> tuple[str, int]:
        """Return its bundle, and its index there. Tied weights are given once."""
        memory = memory_of(tensor)
        if memory not in self.known or not tensor.numel():
            name, content = self.weight_names.get(memory), tensors.dense(tensor)
            bundle = WEIGHTS if name else REST
            self.known[memory] = bundle, len(self.contents[bundle])
            self.contents[bundle].append(content)
            # The rank's own device may have another index in the next process.
            device = content.device.type if content.device == self.device else str(content.device)
            self.entries[bundle].append((form_of(content), device, name))
        return self.known[memory]

    def shards(self) -> list[tuple[str, int, tuple[Any, ...]]]:
        """Each one's bundle, its index there and its spread. All ranks have them in the same order."""
        found = ((section, *each) for section, packed in self.packed.items() for each in packed.spreads.items())
        return [(*self.sections[section][1][position], tuple(spread)) for section, position, spread in found]

    def marks(self) -> list[list[layout.Mark]]:
        return [[mark for mark in bundle.marks if mark] for bundle in self.bundles]

    def give(
        self,
        common: Sequence[Sequence[layout.Mark]],
        rank: int,
        sharers: int,
        start: object,
        to: Callable[[Sequence[Piece]], object],
    ) -> None:
        pieces, layouts = [], {}
        for bundle, marks in zip(self.bundles, common):
            places, given = bundle.lay_out(marks, rank, sharers)
            pieces += given
            layouts[bundle.name] = {
                "entries": self.entries[bundle.name],
                "places": list(map(tuple, places)),
                "shared": sum(size for _, size in marks),
                "sharers": sharers,
            }
        with contextlib.ExitStack() as opened:
            carried = files.open_all(self.state.paths, rank, opened)
            header = {
                "version": VERSION,
                "start": start,
                "is_beyond_checkpoints": self.is_beyond_checkpoints,
                "record": self.state.record.encode(),
                "sections": self.sections,
                "layouts": layouts,
                "shards": self.shards(),
                "files": list(carried),
            }
            content = pickle.dumps(header, protocol=4)
            to([Piece("header", len(content), lambda line: line.socket.sendall(content)), *pieces, *carried.values()])

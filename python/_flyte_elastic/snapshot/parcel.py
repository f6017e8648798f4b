"""One rank's part of a snapshot, on its way to the holder and back.

Its header is stored data: add fields, and never change the meaning of one.
"""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..state.record import Record
from . import files, layout, tensors
from .belongings import Belongings
from .holder import Found, Holder, Piece, Refused
from .skeleton import Packed, pack, unpack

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
                "files": list(carried),
            }
            content = pickle.dumps(header, protocol=4)
            to([Piece("header", len(content), lambda line: line.socket.sendall(content)), *pieces, *carried.values()])


class Saved:
    """A rank's part of the snapshot from which all resume."""

    def __init__(self, holder: Holder, found: Found, device: Any) -> None:
        self.holder, self.found, self.device = holder, found, device
        self.step: int = found["snapshot"]["step"]
        self.taken_at: int = found["snapshot"]["takenAt"]
        with holder.reading(found, holder.rank, "header") as (size, connection):
            connection.fill(content := memoryview(bytearray(size)))
        self.header = pickle.loads(content)
        if self.header["version"] != VERSION or not (record := Record.decode(self.header["record"])):
            raise Refused("it is from a later version of the runtime")
        self.record, self.start = record, self.header["start"]
        # Whether it has attributes that the task's own checkpoints lack.
        self.is_beyond_checkpoints: bool = self.header["is_beyond_checkpoints"]
        self.rest: list[Any] = []

    def tensors_for(self, bundle: str, live: Mapping[str, Any]) -> list[Any]:
        """A live one that fits is used as it is, so that a restore needs no second model."""
        contents = []
        for (dtype, shape, stride), device, name in self.header["layouts"][bundle]["entries"]:
            if name in live and form_of(live[name]) == (dtype, shape, stride):
                contents.append(live[name])
            else:
                place = self.device if device == self.device.type else device
                contents.append(torch.empty_strided(shape, stride, dtype=getattr(torch, dtype), device=place))
        return contents

    def read(self, bundle: str, live: Mapping[str, Any]) -> list[Any]:
        contents = self.tensors_for(bundle, live)
        layout.fill(self.holder, self.found, bundle, contents, self.header["layouts"][bundle])
        return contents

    def section(self, name: str, weights: Sequence[Any]) -> Packed:
        skeleton, references = self.header["sections"][name]
        return Packed(skeleton, [(weights if bundle == WEIGHTS else self.rest)[i] for bundle, i in references])

    def read_checkpoint(self, weights: Sequence[Mapping[str, Any]]) -> Any:
        """Where it refers to the weights, it has the live ones, which are yet to be restored."""
        self.rest = self.read(REST, {})
        return unpack(self.section("checkpoint", self.tensors_for(WEIGHTS, by_name(weights))), sharded_in(weights))

    def restore_models(self, models: Sequence[Any], belongings: Belongings | None) -> Callable[[], None]:
        """It comes after the hooks for the start of training, which so see what they saw in the first process.

        Return what restores the belongings once more.
        """
        if belongings is None:
            raise Refused("the task's attributes cannot be watched now")
        live = [model.state_dict() for model in models]
        contents = self.read(WEIGHTS, by_name(live))
        restore_belongings = belongings.restorer(self.section("belongings", contents), sharded_in(live))
        restore_belongings()
        for model, weights in zip(models, unpack(self.section("weights", contents), sharded_in(live))):
            model.load_state_dict(weights, strict=False)
        self.rest = []
        return restore_belongings

    def restore_files(self, relocate: Callable[[str], str]) -> None:
        for i, path in enumerate(self.header["files"]):
            files.put_back(relocate(path), self.holder, self.found, i)


def sharded_in(weights: Sequence[Mapping[str, Any]]) -> list[Any]:
    return [each for one in weights for each in one.values() if tensors.is_sharded(each)]

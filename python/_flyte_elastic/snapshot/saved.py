"""A snapshot on its way back to a rank, which may be one of another number than gave it."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..rank import CannotSave
from ..sizes.inheritance import Inheritance
from ..state import tensors
from ..state.record import Record
from . import files, layout, reshard
from .belongings import Belongings
from .holder import Found, Holder, Refused
from .parcel import BUNDLES, REST, VERSION, WEIGHTS, by_name, form_of
from .skeleton import Packed, unpack

LEFT_OUT = torch.empty(0)


class Saved:
    """A rank's part of the snapshot from which all resume."""

    def __init__(self, holder: Holder, found: Found, device: Any) -> None:
        self.holder, self.found, self.device = holder, found, device
        self.step, self.taken_at, self.ranks = (found["snapshot"][name] for name in ("step", "takenAt", "ranks"))
        self.giver, self.is_resized = holder.rank % self.ranks, self.ranks != holder.ranks
        self.headers: dict[int, dict[str, Any]] = {}
        self.header = self.header_of(self.giver)
        inheritance = Inheritance.of(holder.rank, holder.ranks, self.ranks, self.record_of)
        if not inheritance:
            raise Refused("it is from a later version of the runtime")
        self.inheritance, self.record, self.start = inheritance, inheritance.record, self.header["start"]
        # Whether it has attributes that the task's own checkpoints lack.
        self.is_beyond_checkpoints: bool = self.header["is_beyond_checkpoints"]
        self.rest: list[Any] = []

    def header_of(self, giver: int) -> dict[str, Any]:
        if giver not in self.headers:
            with self.holder.reading(self.found, giver, "header") as (size, connection):
                connection.fill(content := memoryview(bytearray(size)))
            self.headers[giver] = pickle.loads(content)
        return self.headers[giver]

    def record_of(self, giver: int) -> Record | None:
        header = self.header_of(giver)
        return Record.decode(header["record"]) if header["version"] == VERSION else None

    def to_lay_out(self, bundle: str) -> dict[int, tuple[int, reshard.Spread]]:
        """Return the position among all shards and the spread of each one that is to be cut anew, by its index."""
        shards = enumerate(self.header["shards"] if self.is_resized else ())
        return {
            index: (position, reshard.Spread(*spread)) for position, (name, index, spread) in shards if name == bundle
        }

    def tensors_for(self, bundle: str, live: Mapping[str, Any]) -> list[Any]:
        """A live one that fits is used as it is, so that a restore needs no second model."""
        contents, shards = [], self.to_lay_out(bundle)
        for index, (form, device, name) in enumerate(self.header["layouts"][bundle]["entries"]):
            if index in shards:
                shape = reshard.chunk_of(shards[index][1], self.holder.rank, self.holder.ranks).sizes
                form = form[0], *form_of(torch.empty(shape, device="meta"))[1:]
            fits = name in live and form_of(live[name]) == form
            contents.append(live[name] if fits else empty(form, self.device if device == self.device.type else device))
        return contents

    def read(self, bundle: str, live: Mapping[str, Any]) -> list[Any]:
        contents, shards = self.tensors_for(bundle, live), self.to_lay_out(bundle)
        self.fill(self.giver, bundle, [LEFT_OUT if index in shards else each for index, each in enumerate(contents)])
        if shards:
            targets = {position: (spread, contents[index]) for index, (position, spread) in shards.items()}
            reshard.fill(targets, self.holder.rank, self.holder.ranks, self.ranks, self.read_shards)
        return contents

    def fill(self, giver: int, bundle: str, contents: Sequence[Any]) -> None:
        layout.fill(self.holder, self.found, giver, bundle, contents, self.header_of(giver)["layouts"][bundle])

    def read_shards(self, giver: int, positions: set[int]) -> dict[int, Any]:
        header = self.header_of(giver)
        if [spread for *_, spread in header["shards"]] != [spread for *_, spread in self.header["shards"]]:
            raise CannotSave("its ranks have shards of different tensors")
        places = {position: header["shards"][position][:2] for position in positions}
        contents, wanted = {}, set(places.values())
        for bundle in (each for each in BUNDLES if any(name == each for name, _ in wanted)):
            entries = enumerate(header["layouts"][bundle]["entries"])
            contents[bundle] = [empty(form, "cpu") if (bundle, i) in wanted else LEFT_OUT for i, (form, *_) in entries]
            self.fill(giver, bundle, contents[bundle])
        return {position: contents[bundle][index] for position, (bundle, index) in places.items()}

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
        for i, path in enumerate(self.header["files"] if self.giver == self.holder.rank else ()):
            files.put_back(relocate(path), self.holder, self.found, i)


def sharded_in(weights: Sequence[Mapping[str, Any]]) -> list[Any]:
    return [each for one in weights for each in one.values() if tensors.is_sharded(each)]


def empty(form: tuple[str, Sequence[int], Sequence[int]], device: Any) -> Any:
    dtype, shape, stride = form
    return torch.empty_strided(shape, stride, dtype=getattr(torch, dtype), device=device)

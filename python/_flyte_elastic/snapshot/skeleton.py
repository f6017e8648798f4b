"""Pickles an object without its tensors. A skeleton is stored data: add kinds of reference, and change none."""

from __future__ import annotations

import io
import pickle
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..state import tensors
from ..state.descriptions import class_named
from ..state.values import ATOMS
from . import reshard


class Packed(NamedTuple):
    skeleton: bytes
    # They are the object's own, and no copies.
    tensors: list[Any]
    # How the shards among them are spread, by their index.
    spreads: Mapping[int, reshard.Spread] = types.MappingProxyType({})


def mesh_name(mesh: Any) -> str:
    return f"{mesh.mesh_dim_names} {mesh.mesh.tolist()}"


class Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, name_of: Callable[[object], object]) -> None:
        super().__init__(file, protocol=4)
        self.name_of = name_of
        self.found: list[Any] = []
        self.spreads: dict[int, reshard.Spread] = {}
        self.references: dict[int, tuple[object, object]] = {}

    def persistent_id(self, value: Any) -> object:
        if type(value) in ATOMS:
            return None
        if (name := self.name_of(value)) is not None:
            return "known", name
        if isinstance(value, type) and "<locals>" in value.__qualname__:
            return "local_class", value.__module__, value.__qualname__
        if not tensors.is_plain(value) and not tensors.is_sharded(value):
            return None
        if id(value) not in self.references:
            self.references[id(value)] = value, self.refer_to(value)
        return self.references[id(value)][1]

    def refer_to(self, tensor: Any) -> object:
        self.found.append(tensors.local(tensor))
        index = len(self.found) - 1
        if not tensors.is_sharded(tensor):
            return "tensor", index, tensor.requires_grad and tensor.is_leaf
        if spread := reshard.spread_of(tensor):
            self.spreads[index] = spread
        return "sharded", index, mesh_name(tensor.device_mesh), tensor.placements, tensor.shape, tensor.stride()


def pack(value: object, name_of: Callable[[object], object] = lambda _: None) -> Packed:
    """What has a name is left out, since the process that unpacks has it too."""
    file = io.BytesIO()
    packer = Packer(file, name_of)
    packer.dump(value)
    return Packed(file.getvalue(), packer.found, packer.spreads)


class Unpacker(pickle.Unpickler):
    def __init__(self, packed: Packed, sharded: Sequence[Any], known: Mapping[Any, object]) -> None:
        super().__init__(io.BytesIO(packed.skeleton))
        self.tensors, self.known = packed.tensors, known
        self.alike = {mesh_name(each.device_mesh): each for each in {id(t.device_mesh): t for t in sharded}.values()}

    def persistent_load(self, reference: Any) -> Any:
        kind, *details = reference
        return getattr(self, f"find_{kind}")(*details)

    def find_known(self, name: object) -> object:
        return self.known[name]

    def find_tensor(self, index: int, requires_grad: bool) -> Any:
        return self.tensors[index].requires_grad_() if requires_grad else self.tensors[index]

    def find_sharded(self, index: int, mesh: str, placements: Any, shape: Any, stride: Any) -> Any:
        """With another number of ranks there is one mesh, under another name."""
        (like,) = [self.alike[mesh]] if mesh in self.alike else self.alike.values()
        layout = {"run_check": False, "shape": shape, "stride": stride}
        return type(like).from_local(self.tensors[index], like.device_mesh, placements, **layout)

    def find_local_class(self, module: str, name: str) -> object:
        return class_named(module, name)


def unpack(packed: Packed, sharded: Sequence[Any] = (), known: Mapping[Any, object] | None = None) -> Any:
    """`sharded` are live tensors, on whose meshes the packed ones are laid out."""
    return Unpacker(packed, sharded, known or {}).load()

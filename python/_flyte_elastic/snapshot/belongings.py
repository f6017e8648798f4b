"""What a snapshot gets of the changes that a watch finds: all of them, and the small tensors that have not changed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from torch.utils.data import DataLoader, Dataset

from ..rank import CannotSave
from ..state.changes import Change, apply, to_keep
from ..state.layers import structure_of, weights_of
from ..state.values import MAX_BYTES, Path, tensor_in
from ..state.variables import VARIABLES
from ..state.watch import Node, Watch, in_words
from .skeleton import Packed, pack, unpack

# A tensor of up to this size is kept also if it has not changed, since it may be random. A larger one is only compared.
ALWAYS_KEPT_BYTES = 1 << 20
# This bounds the memory that a snapshot takes in the rank, for what has no tensors.
MAX_SKELETON_BYTES = 64 << 20


class Belongings(Watch):
    def __init__(
        self,
        models: Sequence[Any],
        owners: Mapping[str, object],
        others: Sequence[object],
        ignored: Mapping[str, Collection[str]],
    ) -> None:
        for model in models:
            model.state_dict()  # this has a sharded one put back its shards, as it has them at each snapshot
        super().__init__(models, owners, others, ignored)

    def capture(self) -> tuple[Packed, bool]:
        """Also return whether a checkpoint's record may lack any of it. Raise CannotSave for what cannot be kept."""
        if added := structure_of(self.models) - self.structure:
            raise CannotSave(f"{min(added)[0] or 'the model'} gets layers, parameters or hooks as the task trains")
        self.weights = weights_of(self.models)
        nodes = list(self.walk(only_old=True))
        paths, changes = self.paths_of(nodes), self.changes_in(nodes)
        constants = dict(self.constants_among([node for node in nodes if node.path not in changes]))
        self.variables.is_in_first_step = False

        def name_of(value: object) -> Path | None:
            if id(value) not in paths and isinstance(value, (Dataset, DataLoader)):
                raise CannotSave("it is data")
            return paths.get(id(value))

        try:
            packed = pack({**changes, **constants}, name_of)
        except Exception as error:
            raise CannotSave(f"{blame(changes, name_of)} changes as the task trains, and cannot be kept") from error
        if len(packed.skeleton) > MAX_SKELETON_BYTES:
            raise CannotSave(f"{blame(changes, name_of)} changes as the task trains, and is too large to keep")
        size = len(packed.skeleton) + sum(each.nbytes for each in packed.tensors)
        size -= sum(tensor_in(each).nbytes for kind, each in constants.values() if kind == "tensor")
        return packed, size > MAX_BYTES or any(kind == "tensor" for kind, _ in changes.values())

    def constants_among(self, unchanged: Sequence[Node]) -> Iterator[tuple[Path, Change]]:
        for path, node, _ in unchanged:
            if isinstance(digest := self.at_first[path], str):
                yield path, ("same", digest) if node.nbytes > ALWAYS_KEPT_BYTES else ("tensor", to_keep(node))

    def restorer(self, packed: Packed, sharded: Sequence[Any] = ()) -> Callable[[], None]:
        """What it returns may be called a second time, after hooks that have reset some of it."""
        known = self.nodes_by_path()

        def restore() -> None:
            nodes = {**known, **self.nodes_by_path()}
            for path, (kind, change) in unpack(packed, sharded, known).items():
                if kind == "same" and path[0] != VARIABLES and self.at_first.get(path, change) != change:
                    raise CannotSave(
                        f"{in_words(path)} is set up differently in each process, and is too large to keep"
                    )
                if kind != "same" and path in nodes:
                    apply(kind, nodes[path], change)

        return restore


def blame(changes: Mapping[Path, tuple[str, Any]], name_of: Any) -> str:
    """Name the change that cannot be packed, or else the largest."""
    sizes = {}
    for path, (kind, change) in changes.items():
        for name, value in change[0].items() if kind == "some" else [(None, change)]:
            words = in_words((*path, name))
            try:
                sizes[words] = len(pack(value, name_of).skeleton)
            except Exception:
                return words
    return max(sizes, key=sizes.__getitem__, default="an attribute")

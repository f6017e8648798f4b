"""Lays a snapshot's shards out for another number of ranks. torch.distributed.checkpoint works out what goes where."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch


class Spread(NamedTuple):
    """A tensor's whole shape, and the dimension along which it is cut. It is stored data."""

    shape: tuple[int, ...]
    dim: int


def is_possible(sharded: Any) -> bool:
    return sharded.device_mesh.ndim == 1 and type(sharded.placements[0]).__name__ in ("Shard", "Replicate")


def spread_of(sharded: Any) -> Spread | None:
    """Return None for one that all ranks have whole."""
    dim = getattr(sharded.placements[0], "dim", None)
    return None if dim is None else Spread(tuple(sharded.shape), dim)


def chunk_of(spread: Spread, rank: int, ranks: int) -> Any:
    """Shards are cut as torch.chunk cuts, so the last ones may be short or empty."""
    from torch.distributed.checkpoint.metadata import ChunkStorageMetadata

    offsets, sizes, length = [0] * len(spread.shape), list(spread.shape), spread.shape[spread.dim]
    offsets[spread.dim] = start = min(rank * math.ceil(length / ranks), length)
    sizes[spread.dim] = min(math.ceil(length / ranks), length - start)
    return ChunkStorageMetadata(torch.Size(offsets), torch.Size(sizes))


def fill(
    shards: Mapping[int, tuple[Spread, Any]], rank: int, ranks: int, before: int, read: Callable[[int, set[int]], Any]
) -> None:
    """Fill a rank's shards. `read` returns those of one earlier rank with these indices, by index."""
    from torch.distributed.checkpoint.metadata import TensorProperties, TensorStorageMetadata
    from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

    by_giver = collections.defaultdict(list)
    for index, (spread, shard) in shards.items():
        chunks = [chunk_of(spread, each, before) for each in range(before)]
        stored = TensorStorageMetadata(TensorProperties(dtype=shard.dtype), torch.Size(spread.shape), chunks)
        for item in create_read_items_for_chunk_list(str(index), stored, [chunk_of(spread, rank, ranks)]):
            if math.prod(item.lengths):
                by_giver[item.storage_index.index].append((index, item))
    for giver, items in by_giver.items():
        given = read(giver, {index for index, _ in items})
        for index, item in items:
            target = cut(shards[index][1], item.dest_offsets, item.lengths)
            target.copy_(cut(given[index], item.storage_offsets, item.lengths))


def cut(tensor: Any, offsets: Sequence[int], lengths: Sequence[int]) -> Any:
    return tensor[tuple(slice(start, start + length) for start, length in zip(offsets, lengths))]

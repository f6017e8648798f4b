"""Where a rank's tensors lie in a snapshot's pieces.

It is stored data: add fields, and never change the meaning of one.
Tensors that the ranks have alike are laid end to end, and each sharer gives an equal slice of that. A rank gives its
others in a piece of its own. Their content decides, so nothing needs to know how the task has spread its state.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..state import tensors
from . import transfer
from .holder import Connection, Found, Holder, Piece

# A smaller tensor is not worth comparing.
MIN_SHARED_BYTES = 64 << 10

# A tensor's digest, and its size.
Mark = tuple[str, int]


class Place(NamedTuple):
    is_shared: bool
    offset: int


class Bundle:
    """Dense tensors that are given together, and restored together."""

    def __init__(self, name: str, contents: Sequence[Any], compares: bool) -> None:
        self.name, self.contents = name, contents
        self.marks = [
            (tensors.digest(each), each.nbytes) if compares and each.nbytes >= MIN_SHARED_BYTES else None
            for each in contents
        ]

    def lay_out(self, common: Sequence[Mark], rank: int, sharers: int) -> tuple[list[Place], list[Piece]]:
        """Return where each tensor is, and the pieces that this rank gives."""
        offsets = dict(zip(map(tuple, common), itertools.accumulate((size for _, size in common), initial=0)))
        places, own, size = [], [], 0
        for content, mark in zip(self.contents, self.marks):
            places.append(Place(True, offsets[mark]) if mark in offsets else Place(False, size))
            if mark not in offsets:
                own.append(tensors.bytes_of(content))
                size += content.nbytes
        pieces = [piece_of(self.name, own)]
        if rank < sharers:
            shared = spans(self.contents, places, is_shared=True)
            start, end = slice_of(sum(size for _, size in common), rank, sharers)
            pieces.append(piece_of(self.name, [part for _, part in within(shared, start, end)], shared=True))
        return places, pieces


def in_common(marks_by_rank: Sequence[Sequence[Mark]]) -> list[Mark]:
    return sorted(set.intersection(*({(digest, size) for digest, size in marks} for marks in marks_by_rank)))


def slice_of(total: int, sharer: int, sharers: int) -> tuple[int, int]:
    return total * sharer // sharers, total * (sharer + 1) // sharers


def spans(contents: Sequence[Any], places: Sequence[Place], is_shared: bool) -> list[tuple[int, Any]]:
    """The bytes at each offset, in order. Of equal tensors, the last stands for all."""
    pairs = ((place, each) for place, each in zip(places, contents) if place.is_shared == is_shared and each.numel())
    return sorted({place.offset: tensors.bytes_of(each) for place, each in pairs}.items(), key=lambda span: span[0])


def within(all_spans: Sequence[tuple[int, Any]], start: int, end: int) -> Iterator[tuple[int, Any]]:
    for offset, content in all_spans:
        if offset < end and offset + len(content) > start:
            yield max(offset, start), content[max(start - offset, 0) : end - offset]


def piece_of(name: str, parts: Sequence[Any], shared: bool = False) -> Piece:
    def write(connection: Connection) -> None:
        for part in filter(len, parts):
            transfer.send(part, connection)

    return Piece(name, sum(map(len, parts)), write, shared)


def fill(holder: Holder, found: Found, giver: int, name: str, contents: Sequence[Any], layout: dict[str, Any]) -> None:
    """Read a rank's bundle into dense tensors, of which an empty one is left out.

    Each rank begins with another slice, so that they do not all ask one pod.
    """
    places, sharers = [Place(*each) for each in layout["places"]], layout["sharers"]
    reading = functools.partial(holder.reading, found, name=name)
    with reading(giver) as (size, connection):
        scatter(connection, spans(contents, places, is_shared=False), 0, size)
    shared = spans(contents, places, is_shared=True)
    for sharer in ((holder.rank + turn) % sharers for turn in range(sharers if shared else 0)):
        with reading(sharer, shared=True) as (_, connection):
            scatter(connection, shared, *slice_of(layout["shared"], sharer, sharers))
    filled = dict(shared)
    for place, content in zip(places, contents):
        if place.is_shared and content.numel() and filled[place.offset].data_ptr() != content.data_ptr():
            tensors.bytes_of(content).copy_(filled[place.offset])


def scatter(connection: Connection, targets: Sequence[tuple[int, Any]], start: int, end: int) -> None:
    position = start
    for offset, part in within(targets, start, end):
        transfer.skip(offset - position, connection)
        transfer.receive(part, connection)
        position = offset + len(part)

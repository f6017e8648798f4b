"""Shares a step's micro-batches out among the ranks that there are. It does no I/O, and needs no torch."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

# A pod holds snapshots of as many trainings.
MAX_TRAININGS = 12


class GlobalBatch(NamedTuple):
    """How a run began. It is stored data. The last two are 0 where they are not known."""

    ranks: int
    accumulation: int = 0
    size: int = 0


class Pass(NamedTuple):
    """One forward and backward pass of a rank."""

    # Its micro-batch is the one that this rank of the first size has, in this turn of the step's accumulation.
    lane: int
    turn: int
    # The turn in which it is run now. The framework's loop goes through the same turns at any size.
    at: int
    # A filler repeats a micro-batch with no weight. It is run only where the other ranks need it for their collectives.
    is_filler: bool
    is_last: bool


def deal(lanes: int, turns: int, ranks: int, rank: int) -> list[Pass]:
    """All ranks get as many passes, at the same turns. Only a rank's last can be a filler.

    With no more ranks than lanes, rank 0 has all of lane 0. A last pass that is a filler for some comes in the turn of
    the one before it, which so shows whether the task enters a collective in that turn.
    """
    total = lanes * turns
    rounds = math.ceil(total / ranks)
    busiest = total - (rounds - 1) * ranks
    first = rank * (rounds - 1) + min(rank, busiest)
    own = [divmod(number, turns) for number in range(first, first + rounds - (rank >= busiest))]
    own.sort(key=lambda micro_batch: micro_batch[::-1])
    filler = own[-1] if own else divmod(rank % total, turns)
    common = rounds if busiest == ranks else max(rounds - 1, 1)
    return [
        Pass(lane, turn, min(i, common - 1) * turns // common, is_filler=i >= len(own), is_last=i == rounds - 1)
        for i, (lane, turn) in enumerate([*own, filler][:rounds])
    ]


class Visit(NamedTuple):
    """One batch of a rank's validation, which that lane has in that turn at the first size."""

    lane: int
    turn: int
    # Whether it counts for what the rank logs for itself, and for what all ranks add up.
    is_own: bool
    is_counted: bool


def deal_validation(lanes: int, turns: int, ranks: int, rank: int) -> list[Visit]:
    """Each rank has one lane whole, and as many batches as any other. Each batch is counted once."""
    visits = [Visit(rank % lanes, turn, is_own=True, is_counted=rank < lanes) for turn in range(turns)]
    left = [(lane, turn) for lane in range(ranks, lanes) for turn in range(turns)]
    for number in range(rank, math.ceil(len(left) / ranks) * ranks, ranks):
        visits.append(Visit(*left[number % len(left)], is_own=False, is_counted=number < len(left)))
    return visits


def at_first_size(own: GlobalBatch, first_ranks: int, earlier: Collection[GlobalBatch]) -> GlobalBatch | None:
    """Return the batch of a training that begins at another size, or None if the task may have adapted it to that."""
    unchanged = own._replace(ranks=first_ranks)
    return unchanged if not earlier or unchanged in earlier else None


def written(batches: Mapping[str, GlobalBatch]) -> str:
    return json.dumps(dict(list(batches.items())[-MAX_TRAININGS:]), separators=(",", ":"))


def read(text: str) -> dict[str, GlobalBatch]:
    return {place: GlobalBatch(*each) for place, each in json.loads(text or "{}").items()}

"""What a rank takes over from the ranks of a saved state, of which there may have been more, or fewer."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from ..state import randomness
from ..state.record import Record
from .sizer import Sizer


def forebears(rank: int, ranks: int, before: int) -> range:
    """The coordinator names their holders by the same rule."""
    return range(rank % before, before, ranks)


@dataclass(frozen=True)
class Inheritance:
    # The one that the rank goes on from, and how many ranks there were.
    record: Record
    before: int
    # Those whose running sums are now this rank's. Each is one rank's, and a newcomer has none.
    summed: list[Record]

    def is_usable(self, ranks: int, sizer: Sizer | None) -> bool:
        """For a checkpoint. It may be another run's, which the task goes on from with settings of its own."""
        if sizer and self.record.is_from_before_a_restart() and sizer.has_saved(self.record):
            sizer.confirm(self.record)
            return True
        return self.before == ranks

    @classmethod
    def of(cls, rank: int, ranks: int, before: int, read: Callable[[int], Record | None]) -> Inheritance | None:
        found = [read(each) for each in forebears(rank, ranks, before)]
        if len(records := [each for each in found if each]) < len(found):
            return None
        if rank < before:
            return cls(records[0], before, records)
        return cls(dataclasses.replace(records[0], random=randomness.branched(records[0].random, rank)), before, [])

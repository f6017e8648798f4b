"""Settles one training's global batch, and tells the coordinator which sizes can compute it."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable
from typing import Any

from .. import rank as ranks
from .. import restarts
from ..messages import Sizing
from ..snapshot.identity import hashed, place_in_script
from ..snapshot.meeting import meet
from ..state.record import Record
from . import allowed, deal, processes, world
from .deal import GlobalBatch

# The key in a record's extras.
KEY = "size"
PATIENCE_SECONDS = 1800.0
# The coordinator looks no further ahead, and need not hear of every second.
HORIZON_SECONDS, ROUNDING_SECONDS = 600, 5

OWN_SETTINGS = "its settings, its data or its schedule depend on the number of workers"
OWN_DATA = "its ranks have different datasets, or shuffle with different seeds"
CHANGING_BATCH = "its batch size or its accumulation changes as it trains"
UNKNOWN_BATCH = "it has begun another training, whose batch may depend on the number of workers"
SOME_RANKS = "one of its trainings does not use all ranks"
IN_VALIDATION = "in its validation, "

# What the task's own settings have stood for in this process's earlier trainings.
settled: dict[GlobalBatch, GlobalBatch] = {}


def known_batches(rank: ranks.Rank) -> dict[str, GlobalBatch]:
    """By each training's place in the script."""
    found = allowed()
    return deal.read(rank.sizing.batches or (found.batches if found else ""))


def first_ranks(rank: ranks.Rank) -> int | None:
    return next((each.ranks for each in reversed(known_batches(rank).values())), None)


def begin(rank: ranks.Rank, framework: str, stated_ranks: int | None = None) -> Sizer | None:
    """Return None for a task of a fixed size."""
    return Sizer(rank, framework, stated_ranks) if allowed() else None


def outside_training(rank: ranks.Rank, framework: str) -> Sizer | None:
    """For a validation before or after a training. Return None at the first size, or while that is not known."""
    return begin(rank, framework) if first_ranks(rank) not in (None, world()) else None


class Sizer:
    """Where the present size will not do, its methods do not return: the ranks are started again."""

    def __init__(self, rank: ranks.Rank, framework: str, stated_ranks: int | None) -> None:
        self.rank, self.framework, self.place = rank, framework, place_in_script()
        self.known = known_batches(rank)
        self.batch = self.known.get(self.place) or GlobalBatch(first_ranks(rank) or stated_ranks or world())
        # What the task's own settings give at the present size. It is None until they are known to be of use.
        self.own: GlobalBatch | None = None
        self.keeps, self.may_exceed_first_size = "", True
        self.has_kept = self.place in self.known and not self.batch.size
        # What must be the same at any size, though a resume does not restore it.
        self.marks = ""
        # The step and the time at which it was first seen to train.
        self.began: tuple[int, float] | None = None
        self.seconds_left = 0

    def is_resized(self) -> bool:
        """Whether the ranks or the task's own settings differ from those that the training began with."""
        return self.batch.ranks != world() or self.own not in (None, self.batch)

    def settle(self, own: GlobalBatch, obstacle: str, data: object) -> None:
        """All ranks call it, with the task's present settings, and what they must have alike."""
        verdict = meet(self.rank, world(), [obstacle, hashed(data)], first_obstacle, PATIENCE_SECONDS)
        if verdict != "":
            self.keep(verdict or SOME_RANKS)
            return
        if not self.is_resized() and (self.keeps or not self.batch.size):
            self.batch = own
        elif not self.batch.size:
            self.batch = (
                settled.get(own) or deal.at_first_size(own, self.batch.ranks, self.known.values()) or self.batch
            )
        if not self.batch.size:
            self.keep(UNKNOWN_BATCH)
        self.own, settled[own] = own, self.batch
        self.tell()

    def keep(self, why: str) -> None:
        self.keeps = self.keeps or why
        self.tell()

    def stay_within_first_size(self) -> None:
        self.may_exceed_first_size = False
        self.tell()

    def capture(self) -> dict[str, Any]:
        return {KEY: {"place": self.place, "batch": tuple(self.batch), "keeps": self.keeps, "marks": self.marks}}

    def has_saved(self, record: Record) -> bool:
        return bool(record.extras.get(KEY, {}).get("place") == self.place)

    def confirm(self, record: Record) -> None:
        """Go by what the same training has saved, of which the coordinator of a later attempt knows nothing."""
        if not self.has_saved(record):
            return
        saved = record.extras[KEY]
        batch, assumed = GlobalBatch(*saved["batch"]), self.batch
        self.keeps = self.keeps or saved["keeps"]
        only_ranks_matter = bool(self.keeps) or (self.has_kept and batch.ranks == world())
        has_erred = batch.ranks != assumed.ranks or (
            not only_ranks_matter and self.own is not None and batch != assumed
        )
        if has_erred or not only_ranks_matter:
            self.batch = batch
        self.marks = saved["marks"]
        self.tell(starts_again=has_erred)

    def mark(self, limits: object, schedulers: Iterable[Any]) -> None:
        """It follows `confirm`. A scheduler's state_dict lacks its functions."""
        rates: list[object] = []
        for scheduler in schedulers:
            schedulers_within = getattr(scheduler, "_schedulers", [getattr(scheduler, "scheduler", scheduler)])
            for function in (each for one in schedulers_within for each in getattr(one, "lr_lambdas", ())):
                with contextlib.suppress(Exception):
                    rates.extend(function(4**power) for power in range(10))
        before, self.marks = self.marks, hashed((limits, rates))
        if before not in ("", self.marks):
            self.keep(OWN_SETTINGS)

    def note_progress(self, step: int, last_step: float) -> None:
        """It is called after each step."""
        now = time.time()
        if self.began is None:
            self.began = step, now
            self.rank.seconds_to_start = self.rank.seconds_to_start or math.ceil(now - ranks.began_at / 1e9)
        elif self.rank.number == 0 and step > self.began[0]:
            left = min((last_step - step) * (now - self.began[1]) / (step - self.began[0]), HORIZON_SECONDS)
            if (left := int(max(left, 0) // ROUNDING_SECONDS * ROUNDING_SECONDS)) != self.seconds_left:
                self.seconds_left = left
                self.tell()

    def end(self) -> None:
        self.seconds_left = 0
        self.tell()

    def tell(self, starts_again: bool = False) -> None:
        batch = self.batch
        micro_batches = 0 if self.keeps else batch.ranks * batch.accumulation
        most_workers = (micro_batches if self.may_exceed_first_size else batch.ranks) // processes()
        has_idle_workers = 0 < most_workers < world() // processes()
        starts_again |= self.is_resized() if self.keeps else has_idle_workers
        self.known[self.place] = GlobalBatch(batch.ranks) if self.keeps else batch
        self.rank.sizing = Sizing(
            generation=restarts() + 1,
            framework=self.framework,
            workers=batch.ranks // processes(),
            keeps=self.keeps,
            micro_batches=micro_batches,
            most_workers=most_workers,
            batches=deal.written(self.known),
            starts_again=starts_again,
            seconds_to_start=self.rank.seconds_to_start,
            seconds_left=self.seconds_left,
        )
        if starts_again:
            self.rank.activity.stay(then=self.rank.tell)
        self.rank.tell()


def first_obstacle(words: list[list[str]]) -> str:
    return max(obstacle for obstacle, _ in words) or (OWN_DATA if len({data for _, data in words}) > 1 else "")

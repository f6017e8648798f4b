"""The snapshots of one training. All ranks make the same calls here, and come to the same decisions."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch.distributed as dist

from ..rank import OWN_LOOP, CannotSave, Rank, progress
from ..sizes.sizer import OWN_SETTINGS, Sizer
from ..state import randomness
from . import layout, transfer
from .holder import Due, Found, Holder, Refused
from .identity import Identity, fit_name, why_none_fits
from .meeting import meet
from .parcel import Parcel, State
from .saved import Saved

OFFER = "snapshots"
# How long ranks wait for one that is late: for a training to begin, and for a periodic snapshot. The latter doubles
# each time that it runs out, and at the last there are no more snapshots.
OPENING_PATIENCE, PERIODIC_PATIENCE, LAST_PATIENCE = 1800.0, 10.0, 160.0
# After a snapshot, the holder is not asked for this long. After a state that could not be captured, for that long.
INTERVAL_SECONDS, RETRY_SECONDS = 1.0, 20.0
# A checkpoint that lacks some of a snapshot's attributes is worth more only if it is this much later.
WORTH_REDOING_SECONDS = 600
TWINS = "two of its trainings cannot be told apart by their place in the script, their settings or their data"
SAVES_BY_ITSELF = f"it calls {OWN_LOOP}, and so resumes from its own saves"

Capture = Callable[[], State]
T = TypeVar("T")

# The fits that this process has begun.
begun: set[str] = set()


class Never(CannotSave):
    """Says why no later snapshot should be tried either."""


def in_words(error: Exception) -> str:
    return str(error) if isinstance(error, (CannotSave, Refused)) else f"looking at its state raised {error!r}"


@dataclasses.dataclass(frozen=True)
class Outlook:
    """What the holders of all pods say, and how the ranks' clocks stand."""

    wait: float
    copied: int
    trouble: str
    is_enough: bool
    step_seconds: float
    now: int

    @staticmethod
    def of_all(words: Sequence[dict[str, Any]]) -> dict[str, Any]:
        least = ("copied", "is_enough")
        return {name: (min if name in least else max)(word[name] for word in words) for name in words[0]}


def begin(rank: Rank, ranks: int, sizer: Sizer | None, obstacle: str = "") -> Snapshots | None:
    """Return None where none are taken, as in a training that only some of the job's ranks take part in."""
    holder = Holder(rank.number, ranks)
    if not (sharers := holder.begin()):
        return None
    if OWN_LOOP in rank.offers:
        obstacle = SAVES_BY_ITSELF
    elif ranks > 1 and not dist.is_initialized():
        obstacle = "its ranks have no process group yet"
    elif not obstacle and not meet(rank, ranks, True, all, OPENING_PATIENCE):
        obstacle = "its ranks did not all come to the start of training"
    if obstacle:
        rank.explain(f"it has no snapshots, because {obstacle}")
        return None
    snapshots = Snapshots(rank, holder, sharers, sizer)
    rank.on_own_saves = functools.partial(snapshots.discard, SAVES_BY_ITSELF)
    return snapshots


class Snapshots:
    def __init__(self, rank: Rank, holder: Holder, sharers: int, sizer: Sizer | None) -> None:
        self.rank, self.holder, self.sharers, self.sizer = rank, holder, sharers, sizer
        self.device: Any = None
        self.start: object = None
        # The one from which the ranks resume.
        self.found: Found | None = None
        # The times of the last that counts, and of the last that was taken.
        self.counted, self.taken_at = 0, 0
        # They are off for good, or have only failed last time.
        self.are_off, self.have_failed, self.are_coming = False, False, False
        # Whether the next process is likely to know this training again.
        self.is_recognizable = False
        self.passed, self.next_meeting, self.patience = 0, 1, PERIODIC_PATIENCE
        # The boundary and the time of the last meeting's end, what snapshots have cost since, and when to try again.
        self.met_at, self.spent, self.retry_at = (0, time.monotonic()), 0.0, 0.0

    def meet(self, word: object, decide: Callable[[list[Any]], object], patience: float = math.inf) -> Any:
        return meet(self.rank, self.holder.ranks, word, decide, patience)

    def of_first_rank(self, word: object) -> Any:
        return self.meet(word if self.rank.number == 0 else None, lambda words: words[0])

    def in_any_rank(self, word: bool) -> bool:
        return bool(self.meet(word, any))

    def set_up(self, build: Callable[[], T]) -> T | None:
        """What fails in any rank turns snapshots off in all, and never fails the task."""
        try:
            built, why = build(), ""
        except Exception as error:
            built, why = None, in_words(error)
        if why := self.meet(why, max):
            self.turn_off(why)
        return None if why else built

    def find(self, identify: Callable[[], Identity], device: Any, names_checkpoint: bool) -> Saved | None:
        """Return the snapshot of this same training, if there is no doubt. The adapter may yet decline it."""
        if self.are_off or not (identity := self.set_up(identify)):
            return None
        self.device, self.start = device, identity.start()
        self.is_recognizable = not self.in_any_rank(not identity.draws.is_seeded)
        fit = self.meet([identity.place, identity.settings, identity.data], fit_name)
        try:
            (found, others), doubt = self.holder.find(fit), ""
        except Refused as refusal:
            found, others, doubt = None, [], str(refusal)
        if fit in begun:
            self.discard(TWINS)
            return None
        self.found, doubt, unclaimed = self.of_first_rank([found, doubt, [*{*others} - begun]])
        if (difference := why_none_fits(fit, unclaimed)) and not self.found:
            self.go_back_to_first_size(OWN_SETTINGS)
        doubt = doubt or difference
        begun.add(fit)
        if self.found:
            with self.restoring():
                saved = Saved(self.holder, self.found, device)
            if self.sizer:
                self.sizer.confirm(saved.record)
            is_comparable = not names_checkpoint and not (saved.is_resized and saved.header["shards"])
            if not self.in_any_rank(is_comparable and identity.starts_elsewhere(saved.start)):
                return saved
            doubt = "it starts from other weights than its snapshot did"
        self.is_recognizable &= not (doubt or unclaimed)
        if doubt:
            self.rank.explain(f"the resume is left to the task, because {doubt}")
        return None

    def go_back_to_first_size(self, why: str) -> None:
        """It returns only at that size. What is in doubt at another may not be there."""
        if self.sizer and self.sizer.is_resized():
            self.sizer.keep(why)

    def is_outrun(self, saved: Saved, step: int, saved_at: float) -> bool:
        """Whether the task's own checkpoint, of that step and time, is to be used instead."""
        is_only_a_little_later = saved_at - saved.taken_at / 1000 < WORTH_REDOING_SECONDS
        lacks_attributes = self.in_any_rank(saved.is_beyond_checkpoints and is_only_a_little_later)
        return self.in_any_rank(step > saved.step) and not lacks_attributes

    def resume_from(self, saved: Saved) -> None:
        self.counted, self.taken_at, self.is_recognizable = saved.taken_at, saved.taken_at, True
        self.rank.progress.source = progress.MEMORY if saved.found["place"] is None else progress.BLOB_STORE
        if self.rank.number == 0:
            source = "in memory" if saved.found["place"] is None else "in the blob store"
            print(f"flyte-elastic: resuming from the snapshot of step {saved.step}, {source}", file=sys.stderr)

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        """A rank that fails here may hold a mixture of states. So all start again, and do without this snapshot."""
        try:
            with self.rank.progress.restoring():
                yield
        except Exception as error:
            why = error if isinstance(error, (CannotSave, Refused)) else traceback.format_exc().partition("\n")[2]
            print("flyte-elastic: could not restore the snapshot:", why, file=sys.stderr)
            has_lost_a_holder = isinstance(error, (Refused, OSError))
            if self.found and self.found["snapshot"]["ranks"] != self.holder.ranks and not has_lost_a_holder:
                self.go_back_to_first_size("its snapshot could not be restored with another number of ranks")
            self.rank.activity.stay(then=functools.partial(self.holder.spoil, self.found or {}))

    def offer(self, are_coming: bool) -> None:
        """Say whether boundaries at which one can be taken come often enough for a notice to wait for the next."""
        self.are_coming = are_coming
        self.renew_offer()

    def renew_offer(self) -> None:
        self.rank.offer(OFFER, able=self.are_coming and not (self.are_off or self.have_failed))

    def pass_boundary(self, capture: Capture | None, save: Callable[[], object] | None, is_last: bool = False) -> None:
        """`save` is the task's own. Either is None where it could not be resumed from."""
        capture = None if self.are_off else capture
        if save or (capture and not self.have_failed):
            self.rank.pass_boundary(functools.partial(self.before_restart, capture, save))
        self.passed += bool(capture)
        if capture and (self.passed >= self.next_meeting or is_last):
            try:
                self.take_if_due(capture, is_last)
            except dist.DistError:  # the store has gone, which the task will find out by itself
                self.are_off = True
                self.renew_offer()

    def take_if_due(self, capture: Capture, is_last: bool) -> None:
        """The ranks also agree on when to meet next, so nothing is sent for each step."""
        outlook, steps = self.consult(self.patience), 1
        if outlook is None:
            self.patience *= 2
            if self.patience > LAST_PATIENCE:
                self.turn_off("its ranks do not come to the ends of their steps together")
        else:
            is_due = not outlook.wait or (is_last and not self.have_failed)
            if is_due:
                self.take(capture, outlook, self.patience)
            wait = INTERVAL_SECONDS if is_due else outlook.wait
            steps = min(math.ceil(wait / outlook.step_seconds), self.passed)
        self.next_meeting, self.met_at = self.passed + steps, (self.passed, time.monotonic())

    def consult(self, patience: float, wait_for_copy: bool = False) -> Outlook | None:
        now, (passed, then) = time.monotonic(), self.met_at
        try:
            word = dataclasses.asdict(self.holder.due(self.counted, self.spent, wait_for_copy))
        except (OSError, Refused) as error:
            word = dataclasses.asdict(Due(RETRY_SECONDS, trouble=f"a rank cannot reach its supervisor: {error}"))
        word.update(wait=max(word["wait"], self.retry_at - now), now=time.time_ns() // 10**6)
        word["step_seconds"], self.spent = max((now - then) / max(self.passed - passed, 1), 1e-6), 0
        if not (decided := self.meet(word, Outlook.of_all, patience)):
            return None
        outlook = Outlook(**decided)
        if outlook.trouble:
            self.fail(outlook.trouble)
        elif outlook.copied == self.taken_at != self.counted:
            self.counted, self.have_failed = self.taken_at, False
            self.renew_offer()
        return outlook

    def discard(self, why: str) -> None:
        """Nor are those that it has taken to be resumed from."""
        with contextlib.suppress(OSError, Refused):
            self.holder.forget()
        self.turn_off(why)

    def turn_off(self, why: str) -> None:
        self.are_off = True
        self.fail(why)

    def fail(self, why: str) -> None:
        self.have_failed = True
        self.rank.explain(f"it has no snapshots, because {why}")
        self.renew_offer()

    def take(self, capture: Capture, outlook: Outlook, patience: float) -> bool:
        """Return whether all ranks are giving theirs. The holders know whether that has worked."""
        transfer.await_device(self.device)
        with self.timed():
            parcel, word = self.prepare(capture)
        if not (decided := self.meet(word, self.compare, patience)):
            return False
        if decided["why"] or parcel is None:
            self.retry_at = time.monotonic() + RETRY_SECONDS
            (self.turn_off if decided["never"] else self.fail)(decided["why"])
            return False
        self.taken_at = max(outlook.now, self.taken_at + 1)
        give = functools.partial(self.holder.give, parcel.state.step, self.taken_at, self.counted)
        with self.timed(), contextlib.suppress(Refused, OSError):
            try:
                parcel.give(decided["common"], self.rank.number, self.sharers, self.start, give)
            except Exception as error:
                self.holder.abandon(parcel.state.step, self.taken_at, in_words(error))
        return True

    def prepare(self, capture: Capture) -> tuple[Parcel | None, dict[str, Any]]:
        try:
            with randomness.undone():
                parcel = Parcel(capture(), self.device, compares=self.holder.ranks > 1)
        except Exception as error:
            return None, {"why": in_words(error), "never": isinstance(error, Never)}
        marks = parcel.marks() if self.rank.number < self.sharers else []
        return parcel, {"why": "", "step": parcel.state.step, "marks": marks}

    def compare(self, words: list[dict[str, Any]]) -> dict[str, Any]:
        if why := max(word["why"] for word in words):
            return {"why": why, "never": any(word.get("never") for word in words)}
        if len({word["step"] for word in words}) > 1:
            return {"why": "its ranks are at different steps", "never": False}
        by_bundle = zip(*(word["marks"] for word in words[: self.sharers]))
        return {"why": "", "common": [layout.in_common(marks) for marks in by_bundle]}

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.spent += time.monotonic() - began

    def before_restart(self, capture: Capture | None, save: Callable[[], object] | None) -> object:
        """The task's own save follows unless the snapshot is sure to serve."""
        outlook = self.take_last(capture) if capture else None
        if outlook is None:
            if save is None:
                raise CannotSave("no snapshot could be taken")
            return save()
        if save and not (outlook.is_enough and self.is_recognizable):
            self.rank.try_to_save(save)
        return None

    def take_last(self, capture: Capture) -> Outlook | None:
        """Return None unless it counts."""
        outlook = self.consult(math.inf)
        if not outlook or not self.take(capture, outlook, math.inf):
            return None
        outlook = self.consult(math.inf, wait_for_copy=True)
        with contextlib.suppress(OSError, Refused):
            self.holder.due(self.counted, 0)  # so that the one before is not written to the blob store
        return outlook if self.counted == self.taken_at else None

"""When a rank's steps end, for the story of the run. It goes by the first of torch's optimizers that takes one."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .. import restarts
from ..messages import Steps

MEMORY, BLOB_STORE, CHECKPOINT, ZERO = "memory", "blob-store", "checkpoint", "zero"
# Another optimizer takes the first one's place after so many steps in a row, as in a second stage of training.
STEPS_TO_TAKE_OVER = 16


def is_repeat() -> bool:
    return restarts() > 0 or os.environ.get("FLYTE_ATTEMPT_NUMBER", "0") != "0"


def count_of(optimizer: Any, had_state: bool) -> int:
    """Adam and its like count their steps. Of others, such as SGD with momentum, only the first shows. 0 is unknown."""
    with contextlib.suppress(Exception):
        return int(next(iter(optimizer.state.values()))["step"])
    return int(bool(optimizer.state) and not had_state)


class Progress:
    def __init__(self, began_at: float, on_first_step: Callable[[], object]) -> None:
        self.steps, self.on_first_step = Steps(began_at=began_at), on_first_step
        # An adapter's, for as long as its training lasts. It returns the number of the step that is being taken.
        self.number: Callable[[], int] | None = None
        self.optimizer = self.steps_of_others = self.began_with = 0
        self.source, self.restoring_seconds, self.ready_at = "", 0.0, 0.0
        self.is_restoring = self.had_state = False

    def watch(self, optimizers: ModuleType) -> None:
        optimizers.register_optimizer_step_pre_hook(self.note_state)
        optimizers.register_optimizer_step_post_hook(self.note_step)

    @contextlib.contextmanager
    def numbered(self, number: Callable[[], int]) -> Iterator[None]:
        self.number, self.optimizer, self.source, self.ready_at = number, 0, "", 0.0
        try:
            yield
        finally:
            self.number, self.optimizer = None, 0

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        began, is_within_another, self.is_restoring = time.monotonic(), self.is_restoring, True
        try:
            yield
        finally:
            self.is_restoring = is_within_another
            self.restoring_seconds += 0 if is_within_another else time.monotonic() - began

    def while_restoring(self, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A wrapper for a framework's function that loads a checkpoint."""
        with self.restoring():
            return plain(*args, **kwargs)

    def begin_step(self) -> None:
        """A GradScaler may skip the first steps, so their numbers are taken here."""
        if not self.ready_at and self.number:
            self.ready_at, self.began_with = time.time(), self.number()

    def is_training(self) -> bool:
        """A compiled step is not seen, since the time would break its graph."""
        return not (sys.modules["torch"].compiler.is_compiling() or self.is_restoring)

    def note_state(self, optimizer: Any, *_: object) -> None:
        if self.is_training() and not self.optimizer:
            self.had_state = bool(optimizer.state)

    def note_step(self, optimizer: Any, *_: object) -> None:
        if not self.is_training():
            return
        is_new = id(optimizer) != self.optimizer
        self.steps_of_others = self.steps_of_others + 1 if is_new else 0
        if is_new and self.optimizer and self.steps_of_others < STEPS_TO_TAKE_OVER:
            return
        steps, now, self.optimizer = self.steps, time.time(), id(optimizer)
        counted = count_of(optimizer, self.had_state) if is_new else steps.last and steps.last + 1
        number = self.number() if self.number else counted
        self.steps = dataclasses.replace(steps, count=steps.count + 1, last=number, last_at=now)
        if not steps.count:
            number = self.began_with if self.ready_at else number
            first = {"ready_at": self.ready_at, "restoring": self.restoring_seconds, "source": self.source_of(number)}
            self.steps = dataclasses.replace(self.steps, first=number, first_at=now, **first)  # type: ignore[arg-type]
            self.on_first_step()

    def source_of(self, first_step: int) -> str:
        """A loop may count from 1, which makes its first step the second."""
        if first_step == 1 or (first_step == 2 and not (self.source or self.had_state)):
            return ZERO if is_repeat() else ""
        return self.source or (CHECKPOINT if first_step or self.had_state else "")

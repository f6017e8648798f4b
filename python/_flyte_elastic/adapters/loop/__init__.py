"""A loop of the task's own, through `flyte_elastic.resumable`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ... import rank
from .batches import Batches

NAME = "flyte_elastic.resumable"

Save = Callable[[int], object]


def run(steps: range, kept: Sequence[object], loader: Any, accumulation: int, save: Save | None) -> Iterator[Any]:
    """A boundary is before a step. So a resumed loop runs at least once, and sets the variables that it sets."""
    batches = None if loader is None else Batches(loader, steps.start, accumulation, kept)
    with contextlib.ExitStack() as stack:
        keeping, step = None, steps.start
        if current := rank.current:
            from .keeping import Keeping

            stack.callback(current.offer, NAME, False)
            current.offer(NAME, able=save is not None)
            stack.enter_context(current.progress.numbered(lambda: step + 1))
            keeping = stack.enter_context(Keeping(current, kept, batches).following(steps))
            steps = range(keeping.first_step, steps.stop)
        if batches:
            stack.callback(batches.close)
        for step in steps:
            if keeping and step > steps.start:
                keeping.pass_boundary(step, save and functools.partial(save, step), is_last=step == steps[-1])
            if current:
                current.progress.begin_step()
            yield (step, batches.next()) if batches else step
            if batches:
                batches.end_step()
            if keeping and keeping.sizer:
                keeping.sizer.note_progress(step + 1, steps.stop)

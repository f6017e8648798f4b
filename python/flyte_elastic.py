"""What a task may call. Without flyte-elastic's runtime it does nothing."""

from __future__ import annotations

from collections.abc import Callable

from _flyte_elastic import rank

__all__ = ["step"]


def step(save: Callable[[], object]) -> None:
    """Mark the end of a training step. Every rank calls it equally often.

    It returns at once, unless the ranks are about to be restarted. Then they all call save() at the same step, and it
    does not return. If save() returns a future, that is waited for.
    """
    if rank.current:
        rank.current.offer(__name__)
        rank.current.pass_boundary(save)

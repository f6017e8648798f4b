"""What a task may call. Without flyte-elastic's runtime, nothing is kept and a loop runs as it is written."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from _flyte_elastic import rank
from _flyte_elastic.adapters import loop

__all__ = ["resumable", "step"]


def resumable(
    steps: range,
    *kept: object,
    data: Any = None,
    accumulate: int | None = None,
    save: Callable[[int], object] | None = None,
) -> Iterator[Any]:
    """Yield a training's steps, from the one at which a restart has interrupted it. Every rank runs the same steps.

    The runtime takes snapshots of what is kept, and restores it in place before the first step: models, optimizers and
    whatever else has a state_dict, and the contents of dicts, lists and the task's own objects. The random state is
    kept too. With a loader as `data` it yields (step, batch), epoch after epoch, and keeps the place in those.

    With `accumulate` it yields (step, micro-batches), and the loop can follow a change of size. A step has that many at
    the first size. Run a forward and a backward pass for each, with the loss divided by that number.

    Where a snapshot may not be enough before a restart, all ranks also call save() with the step to go on from.
    """
    if not isinstance(steps, range) or steps.step != 1:
        raise TypeError(f"steps must be a range that counts by 1, such as range(1000), and not {steps!r}")
    for each in kept:
        if not (hasattr(each, "__dict__") or isinstance(each, (dict, list, set))) or hasattr(each, "shape"):
            raise TypeError(f"a {type(each).__name__} cannot be restored in place: keep a dict that has it")
        if hasattr(each, "dataset") and hasattr(each, "batch_size"):
            raise TypeError("a loader is given as data=")
    if accumulate is not None and (data is None or not isinstance(accumulate, int) or accumulate < 1):
        raise ValueError(f"accumulate needs data=, and must be a whole number above 0, not {accumulate!r}")
    return loop.run(steps, kept, data, accumulate or 0, save)


def step(save: Callable[[], object]) -> None:
    """Mark the end of a training step. Every rank calls it equally often.

    It returns at once, unless the ranks are about to be restarted. Then they all call save() at the same step, and it
    does not return. If save() returns a future, that is waited for.
    """
    if rank.current:
        rank.current.pass_own_boundary(save)

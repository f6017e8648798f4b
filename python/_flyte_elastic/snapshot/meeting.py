"""Has all ranks come to one decision, through the store in which their process group has met.

It is no collective, so it cannot get between the task's own, needs no device, and can be given up when a rank is late.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from ..rank import Rank

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.0001, 0.01


def meet(rank: Rank, ranks: int, word: object, decide: Callable[[list[Any]], object], patience: float) -> Any:
    """Return what `decide` makes of all ranks' words, in their order. All get None if one gives up first."""
    if ranks == 1:
        return json.loads(json.dumps(decide([word])))
    rank.meetings += 1
    store, key = dist.distributed_c10d._get_default_store(), key_of(rank.meetings)
    store.append(f"{key}/words", json.dumps([rank.number, word]) + "\n")
    if store.add(f"{key}/present", 1) == ranks:
        words = dict(map(json.loads, store.get(f"{key}/words").splitlines()))
        store.compare_set(key, "", json.dumps(decide([words[number] for number in range(ranks)])))
        with contextlib.suppress(RuntimeError):  # not every store can delete
            for used in f"{key}/words", f"{key}/present", key_of(rank.meetings - 1):
                store.delete_key(used)
    deadline, pause = time.monotonic() + patience, FIRST_POLL_SECONDS
    while not store.check([key]) and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, LAST_POLL_SECONDS)
    return json.loads(store.compare_set(key, "", "null"))


def key_of(meeting: int) -> str:
    return f"flyte-elastic/{meeting}"

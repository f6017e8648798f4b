"""Tells a rank that waits in a collective from one that works alone, where neither enters a new one."""

from __future__ import annotations

import contextlib
import json
import re
import sys
import threading
import time
import traceback
from typing import Any

from .activity import WAITS, name_of
from .observe import FORMING

STILL_SECONDS = 0.5
# Those of Gloo and NCCL. They also know of a collective that a rank waits for in native code, or on its GPU.
FLIGHT_RECORDERS = ("_dump_fr_trace_json", "_dump_nccl_trace_json")
# One rank's send is another's receive.
POINT_TO_POINT = re.compile(r"^i?(send|recv).*")


class Waits:
    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.position: object = None
        self.since = 0.0
        # Reading a whole recorder takes long, so that is done once at each position.
        self.recorded: str | None = None

    def collective(self, counts: dict[str, int]) -> str:
        """Return the name of the one that the rank has been in for a while, or ""."""
        # A recorder takes its settings when it is first used, which must not be before the task's first group.
        recorders = FLIGHT_RECORDERS if counts == self.counts and FORMING not in counts else ()
        progress = {name: read_recorder(name).get("pg_status") for name in recorders}
        self.counts, now = counts, time.monotonic()
        if (counts, progress) != self.position:
            self.position, self.since, self.recorded = (counts, progress), now, None
        if now - self.since < STILL_SECONDS:
            return ""
        if self.recorded is None:
            self.recorded = next((oldest_unfinished(name) for name, groups in progress.items() if lags(groups)), "")
        return POINT_TO_POINT.sub("send", self.recorded or called_by_main_thread())


def read_recorder(name: str, entries: bool = False, ended: bool = False) -> dict[str, Any]:
    with contextlib.suppress(Exception):  # not every torch has it
        return dict(json.loads(getattr(sys.modules["torch._C._distributed_c10d"], name)(entries, not ended)))
    return {}


def lags(groups: dict[str, dict[str, Any]] | None) -> bool:
    """That is no proof, since collectives may end out of order."""
    ends = "last_enqueued_collective", "last_completed_collective"
    return any(group.get(ends[0]) != group.get(ends[1]) for group in (groups or {}).values())


def oldest_unfinished(recorder: str) -> str:
    entries = read_recorder(recorder, entries=True).get("entries", [])
    unfinished = (each for each in entries if not each.get("retired", True) and each.get("state") != "completed")
    return next((str(each.get("profiling_name")).partition(":")[2] for each in unfinished), "")


def called_by_main_thread() -> str:
    """A rank that is ending its groups may well wait for rank 0's last save."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    frames = [name_of(each) for each, _ in traceback.walk_stack(frame)] if frame else []
    name = next((each.rpartition(":")[2] for each in frames if WAITS.search(each)), "")
    return "" if name == "destroy_process_group" else name

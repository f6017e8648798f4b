"""Hold a c10d rendezvous store: store.py PORT [RUN_ID...]. With port 0, only stay alive.

Once an agent waits in a round's exit barrier, print who has rank 0 in that round. The plugin reads the line.
"""

from __future__ import annotations

import base64
import contextlib
import io
import json
import os
import pickle
import signal
import sys
import time
from datetime import datetime, timezone
from typing import Any

PREFIX = "torch.rendezvous."
BARRIER = "/torchelastic/agent/terminal_state/num_members"
MAX_STATE_BYTES = 4 << 20


class Inert:
    def __init__(self, *_: object) -> None:
        pass


class InertUnpickler(pickle.Unpickler):
    """Anyone may write to the store, so nothing that a pickle names is imported or run."""

    def find_class(self, *_: str) -> type[Inert]:
        return Inert


class Watcher:
    def __init__(self, store: Any, run_ids: list[str]) -> None:
        self.store, self.candidates = store, [PREFIX + run_id for run_id in run_ids]
        self.key, self.round, self.report = "", -1, ""

    def find_key(self) -> str:
        # Older versions of torch cannot list keys. Those of a single round have a slash.
        listed = [key for key in getattr(self.store, "list_keys", list)() if key.startswith(PREFIX) and "/" not in key]
        return next((key for key in self.candidates + listed if self.store.check([key])), "")

    def note_round(self) -> None:
        """Remember rank 0 as the round completes, since torch drops a participant soon after it dies."""
        encoded = self.store.get(self.key)
        if len(encoded) > MAX_STATE_BYTES:
            return
        state = InertUnpickler(io.BytesIO(base64.b64decode(encoded))).load()
        if not state.complete or state.round == self.round:
            return
        addr = next(node.addr for node, rank in state.participants.items() if rank == 0)
        if isinstance(addr, str):
            self.round, formed = int(state.round), datetime.now(timezone.utc).isoformat(timespec="milliseconds")
            self.report = json.dumps({"lastWorld": 1, "round": self.round, "rankZero": addr[:253], "formed": formed})

    def look(self) -> None:
        """Only read, and only keys that exist: get waits for any other."""
        self.key = self.key or self.find_key()
        if self.key:
            self.note_round()
        if self.report and self.store.check([self.key + "." + str(self.round) + BARRIER]):
            print(self.report, flush=True)
            self.report = ""


# Never exit 0: the operator would read that as the job's success.
signal.signal(signal.SIGTERM, lambda *_: os._exit(143))

port = int(sys.argv[1])
if port:
    from torch.distributed import TCPStore

    watcher = Watcher(TCPStore("localhost", port, is_master=True, wait_for_workers=False), sys.argv[2:])
    print("rendezvous store listening on port", port, flush=True)
    while True:
        # The store serves from a thread of its own, and must outlast any state that is not understood here.
        with contextlib.suppress(Exception):
            watcher.look()
        time.sleep(1)
while True:
    signal.pause()

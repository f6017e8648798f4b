"""Stands in for torch.distributed. It plays the steps in STEPS, one each time the store sleeps, and then exits."""

import base64
import json
import os
import pickle
import sys
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from types import SimpleNamespace

KEY = "torch.rendezvous." + os.environ["RUN_ID"]
steps = json.loads(os.environ["STEPS"])
data: dict[str, bytes] = {}


@dataclass(frozen=True)
class Node:
    addr: str


class Printing:
    def __reduce__(self) -> tuple[object, ...]:
        return print, ("the pickle ran",)


class TCPStore:
    def __init__(self, *_: object, **__: object) -> None:
        if os.environ["LIST_KEYS"] == "true":
            self.list_keys = lambda: [KEY + ".0/other", *data]

    def check(self, keys: list[str]) -> bool:
        return all(key in data for key in keys)

    def get(self, key: str) -> bytes:
        if key not in data:
            sys.exit("get would wait for " + key)
        return data[key]


def play(_: float) -> None:
    """A step is "VERB ROUND ADDR...", with the agents in the order of their ranks. A dash is one that was dropped."""
    if not steps:
        sys.exit(0)
    verb, number, *agents = steps.pop(0).split()
    if verb == "barrier":
        data[f"{KEY}.{number}/torchelastic/agent/terminal_state/num_members"] = b"1"
        return
    state = SimpleNamespace(
        round=int(number),
        complete=verb != "forming",
        participants={Node(addr): rank for rank, addr in reversed(list(enumerate(agents))) if addr != "-"},
        deadline=datetime.now(timezone.utc),
        extra={"calling": Printing(), "huge": bytes(4 << 20)}.get(verb),
    )
    data[KEY] = b"no pickle" if verb == "garbage" else base64.b64encode(pickle.dumps(state))


time.sleep = play  # type: ignore[assignment]

"""Has a rank reach rank 0's store as soon as that listens. Torch's client sleeps half a second after one refusal."""

from __future__ import annotations

import contextlib
import functools
import socket
import sys
import time
from typing import Any

# About 3 s in all, after which torch's own retries are no loss.
PAUSES = [0.005 * 1.2**i for i in range(27)]


def install() -> None:
    module = sys.modules.get("torch.distributed.rendezvous")
    create = getattr(module, "_create_c10d_store", None)
    if create is None:
        return

    @functools.wraps(create)
    def create_when_listening(hostname: str, port: int, rank: int, *args: Any, **kwargs: Any) -> Any:
        if rank != 0:
            await_listener(hostname, port)
        return create(hostname, port, rank, *args, **kwargs)

    vars(module)["_create_c10d_store"] = create_when_listening


def await_listener(host: str, port: int) -> None:
    """Leave any trouble but a refusal for torch to report."""
    with contextlib.suppress(OSError, OverflowError, TypeError, ValueError):
        for pause in PAUSES:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection((host, port), timeout=1):
                return
            time.sleep(pause)

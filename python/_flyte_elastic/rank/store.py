"""Has a rank reach rank 0's store, by any kind of address and as soon as that listens."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from ..patching import wrap_if_present

# Torch's client sleeps half a second after one refusal. These are about 3 s in all, after which that is no loss.
PAUSES = [0.005 * 1.2**i for i in range(27)]


def install() -> None:
    module = sys.modules.get("torch.distributed.rendezvous")
    wrap_if_present(module, "urlparse", with_brackets)
    wrap_if_present(module, "_create_c10d_store", when_listening)


def when_listening(create: Callable[..., Any], hostname: str, port: int, rank: int, *args: Any, **kwargs: Any) -> Any:
    if rank != 0:
        await_listener(hostname, port)
    return create(hostname, port, rank, *args, **kwargs)


def with_brackets(parse: Callable[..., Any], url: str, *args: Any, **kwargs: Any) -> Any:
    """Torch's own MASTER_ADDR is a name, so tasks put it into a URL as it is. Ours may be an IPv6 address."""
    host = os.environ.get("MASTER_ADDR", "")
    return parse(url.replace(f"//{host}:", f"//[{host}]:", 1) if ":" in host else url, *args, **kwargs)


def await_listener(host: str, port: int) -> None:
    """Leave any trouble but a refusal for torch to report."""
    with contextlib.suppress(OSError, OverflowError, TypeError, ValueError):
        for pause in PAUSES:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection((host, port), timeout=1):
                return
            time.sleep(pause)

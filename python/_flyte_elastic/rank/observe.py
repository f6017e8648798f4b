"""What a rank's thread reads of its process. None of it enters a collective, or waits for a device."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import traceback

from ..adapters import ADAPTERS

MAX_GROUPS = 16
# Stands for a group until the first exists: a rank that waits to form it is ahead of one that has yet to come.
FORMING = "forming"


def collectives() -> dict[str, int]:
    """How many collectives the rank has entered, in each of its process groups."""
    counts, groups = {}, []
    with contextlib.suppress(KeyError, AttributeError):
        groups = list(sys.modules["torch.distributed.distributed_c10d"]._world.pg_names.items())
    for group, name in groups[:MAX_GROUPS]:
        with contextlib.suppress(Exception):  # not every backend counts
            counts[name[:12]] = group._get_sequence_number_for_group()
    return counts if groups else {FORMING: int(is_forming_group())}


def is_forming_group() -> bool:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return frame is not None and any(f.f_code.co_name == "init_process_group" for f, _ in traceback.walk_stack(frame))


def is_raising() -> bool:
    """Python 3.9 cannot tell, and 3.10 and 3.11 answer as sys.exc_info does."""
    read_exceptions = getattr(sys, "_current_exceptions", None)
    found = read_exceptions().get(threading.main_thread().ident) if read_exceptions else None
    return (found[1] if isinstance(found, tuple) else found) is not None


def handles_sigterm() -> bool:
    """Whether SIGTERM would run a handler of the task's own. A framework may have chained it with its own."""
    handler = signal.getsignal(signal.SIGTERM)
    handlers = filter(callable, getattr(handler, "signal_handlers", [handler]))
    packages = {str(getattr(each, "__module__", "")).partition(".")[0] for each in handlers}
    return bool(packages - {"torch", *(package for each in ADAPTERS for package in each.idle_handlers)})


def compile_caches() -> list[str]:
    """Torch sets these variables itself, once it has something to compile."""
    named = (os.environ.get(name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"))
    folders = [os.path.abspath(each) for each in named if each and "torch._inductor.compile_fx" in sys.modules]
    return [each for each in folders if not any(each.startswith(other + os.sep) for other in folders)]


def device_is_behind() -> bool:
    """Whether a GPU that the rank uses has work queued. One that waits for a lost peer never catches up."""
    torch = sys.modules.get("torch")
    with contextlib.suppress(Exception):
        if torch and torch.cuda.is_initialized():
            # Asking about any other would create a context on it.
            used = filter(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count()))
            return not all(torch.cuda.default_stream(device).query() for device in used)
    return False

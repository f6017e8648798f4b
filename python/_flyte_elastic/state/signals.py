"""What a task's signal handlers set, such as a flag to stop. A new process has had no signal, so that is never kept."""

from __future__ import annotations

import dis
import functools
import signal
import types
from collections.abc import Collection

STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")


def set_by_handlers(not_the_tasks: Collection[str]) -> set[str]:
    """Return bare names. Where a handler sets an item, that is its container's."""
    names: set[str] = set()
    handlers: list[object] = [signal.getsignal(number) for number in signal.valid_signals()]
    for handler in handlers:
        if isinstance(handler, (types.MethodType, functools.partial)):
            handlers.append(handler.__func__ if isinstance(handler, types.MethodType) else handler.func)
        elif not isinstance(handler, types.FunctionType):
            handlers += getattr(handler, "signal_handlers", ())  # Lightning puts the task's beside its own
        elif str(handler.__module__).partition(".")[0] not in not_the_tasks:
            steps = list(dis.get_instructions(handler))
            names.update(step.argval for step in steps if step.opname in STORES)
            containers = (step for step, later in zip(steps, steps[2:]) if later.opname == "STORE_SUBSCR")
            names.update(step.argval for step in containers if step.opname in LOADS)
    return names

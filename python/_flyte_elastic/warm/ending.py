"""Ends a warm rank as Python would, but for taking the preloaded modules apart.

That would write to nearly all the memory which the rank shares with the fork server, and so double it.
"""

from __future__ import annotations

import _io
import atexit
import contextlib
import ctypes
import gc
import itertools
import os
import sys
import threading
import weakref
from types import FunctionType, ModuleType
from typing import NoReturn

from .. import SHIM_FOLDER
from . import memory

OTHERS_FOLDERS = (os.path.dirname(os.__file__), SHIM_FOLDER)


def disown_finalizers() -> None:
    """Called in the server. No rank is to finalize what its imports have left, such as the operators of torch."""
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False


def leave(code: object) -> NoReturn:
    """The code is what sys.exit was given."""
    if not isinstance(code, (int, type(None))):
        print(code, file=sys.stderr)
        code = 1
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        memory.give_back()  # what follows copies a little more
        atexit._run_exitfuncs()
        flush_files()
        drop_objects()
    finally:
        flush_files()
        ctypes.CDLL(None).fflush(None)
        os._exit((code or 0) & 0xFF)


def drop_objects() -> None:
    """Have the task's objects finalized, which closes the files and the archives that it has left open."""
    sys.last_value = sys.last_traceback = None
    later = [sys.modules[name] for name in itertools.takewhile("__main__".__ne__, reversed(sys.modules))]
    for module in [sys.modules["__main__"], *filter(is_the_tasks, later)]:
        for name, value in list(vars(module).items()):
            if not name.startswith("__") and not issubclass(type(value), (ModuleType, FunctionType, type)):
                vars(module)[name] = None
    gc.collect()


def is_the_tasks(module: object) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and "-packages/" not in file and not file.startswith(OTHERS_FOLDERS)


def flush_files() -> None:
    """The collector leaves out what was there before the fork."""
    for each in [sys.stdout, sys.stderr, *(each for each in gc.get_objects() if issubclass(type(each), _io._IOBase))]:
        with contextlib.suppress(Exception):
            each.flush()

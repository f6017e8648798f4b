"""Lets a rank take over the lock on a C++ extension's build from a rank that was killed in it.

Torch's lock is a file that exists. Ours also holds the name of the generation, and a lock of the kernel's.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import generation_name, is_rank
from ..patching import wrap_if_present

OWNER = b"flyte-elastic "


def install(module: ModuleType) -> None:
    wrap_if_present(getattr(module, "FileBaton", None), "try_acquire", try_acquire)


def try_acquire(plain: Callable[..., bool], baton: Any) -> bool:
    is_ours = plain(baton)
    if is_rank() and (fd := claim(baton.lock_file_path, is_ours)) is not None:
        if is_ours:
            os.close(baton.fd)
        baton.fd, is_ours = fd, True
    return is_ours


def claim(path: str, is_new: bool) -> int | None:
    """Return the descriptor that holds the lock, unless its holder is alive, unknown, or of this generation."""
    owner = OWNER + generation_name().encode()
    with contextlib.suppress(OSError), open(path, "r+b", buffering=0) as file:
        earlier = file.read()
        if is_new or (earlier.startswith(OWNER) and earlier != owner):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):  # or it was released meanwhile
                os.pwrite(file.fileno(), owner, 0)
                file.truncate(len(owner))
                return os.dup(file.fileno())
    return None

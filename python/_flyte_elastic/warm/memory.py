"""A warm start keeps one more Python in the pod, so each gives back what it can."""

import contextlib
import ctypes


def give_back() -> None:
    """Return to the kernel the pages that have been freed, which the C library would keep."""
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)

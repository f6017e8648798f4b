"""The pod's SIGTERM, of which torch's handler makes an exception wherever the agent happens to be."""

from __future__ import annotations

import logging
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any

from torch.distributed.elastic.multiprocessing.api import SignalException


class Notice:
    """Python drops an exception that is raised in a destructor or a fork's hook, so it is kept to be raised again."""

    def __init__(self) -> None:
        self.raised: BaseException | None = None
        self.handler: Callable[[int, FrameType | None], object] = signal.default_int_handler

    def watch(self) -> None:
        """Torch sets its handler anew whenever it starts ranks."""
        handler = signal.getsignal(signal.SIGTERM)
        if callable(handler) and handler != self.handle and is_in_main_thread():
            self.handler = handler
            signal.signal(signal.SIGTERM, self.handle)

    def handle(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except SignalException as raised:
            self.raised = raised
            raise

    def raise_if_dropped(self) -> None:
        if self.raised:
            raise self.raised


def is_in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def accept(notice: BaseException) -> None:
    """The supervisor passes SIGTERM on to the command too, which may pass it back here."""
    leave_no_traceback_of(notice)
    if is_in_main_thread():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def leave_no_traceback_of(notice: BaseException) -> None:
    """The launcher's caller still gets it. But it is no error, whether that logs it or dies of it."""
    plain_hook, plain_factory = sys.excepthook, logging.getLogRecordFactory()

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = plain_factory(*args, **kwargs)
        if record.exc_info and record.exc_info[1] is notice:
            record.exc_info = None
        return record

    def print_error(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        if error is notice:
            print("flyte-elastic: this worker leaves, since its pod was told to stop", file=sys.stderr)
        else:
            plain_hook(kind, error, frames)

    sys.excepthook = print_error
    logging.setLogRecordFactory(make_record)

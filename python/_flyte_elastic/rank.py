"""A rank's line to the supervisor. A thread answers it, so the task sends nothing as it steps."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from . import RUNTIME_FOLDER, is_rank, observe, store
from .supervisor import Supervisor

current: Rank | None = None


class Rank:
    def __init__(self) -> None:
        self.supervisor, self.number = Supervisor(), int(os.environ["RANK"])
        self.stacks = os.open(
            os.path.join(RUNTIME_FOLDER, f"stacks-{os.getpid()}"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644
        )
        # The supervisor sends this to the thread where another keeps the GIL from it.
        self.signal = signal.SIGRTMAX - 3
        faulthandler.register(self.signal, self.stacks)

        self.changed = threading.Condition()
        # Who offers boundaries: a framework by its name, and the task's own loop as "".
        self.offers: set[str] = set()
        self.framework, self.needs_sigterm, self.ended = "", False, False
        self.passed, self.save_at = 0, 0
        self.saving: dict[str, object] = {}
        self.thread = threading.Thread(target=self.serve, name="flyte-elastic", daemon=True)
        self.thread.start()

    def serve(self) -> None:
        with contextlib.suppress(Exception):
            self.tell()
            while True:
                self.obey(self.supervisor.command())
        with self.changed:
            self.ended = True
            self.changed.notify_all()
        self.supervisor.hang_up()

    def obey(self, command: dict[str, Any]) -> None:
        if command.get("stacks"):
            faulthandler.dump_traceback(self.stacks)
        with self.changed:
            save = command.get("save", {})
            if save.get("hold") and not self.saving:
                self.saving = {"held": True, "passed": self.passed}
            self.save_at = self.save_at or save.get("at", 0)
            self.changed.notify_all()
            self.tell()

    def tell(self) -> None:
        with self.changed, contextlib.suppress(OSError):
            state = {
                "rank": self.number,
                "pid": os.getpid(),
                "thread": self.thread.native_id,
                "signal": self.signal,
                "counts": observe.collectives(),
                "sigterm": "task" if self.needs_sigterm else observe.sigterm_handler(),
                "framework": self.framework,
                "saving": {"able": bool(self.offers), **self.saving},
            }
            self.supervisor.tell("rank", state=state)

    def is_boundary_to_save_at(self) -> bool:
        """Between the question and its answer, no boundary is passed."""
        with self.changed:
            self.changed.wait_for(lambda: not self.saving or self.save_at or self.ended)
            self.passed += 1
            return self.passed == self.save_at

    def save_and_stay(self, save: Callable[[], object]) -> None:
        """The supervisor ends the process, since returning would look like the end of training."""
        try:
            await_future(save())
            outcome = "saved"
        except Exception:
            # Without its traceback's header, or the log would seem to show what ended the task.
            print("flyte-elastic: could not save first:", traceback.format_exc().partition("\n")[2], file=sys.stderr)
            outcome = "failed"
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        self.saving[outcome] = True
        self.tell()
        threading.Event().wait()


def await_future(result: object) -> None:
    """Wait for a future of Python's or torch's, or for the answer of torch's async_save."""
    future = getattr(result, "upload_completion", result)
    if hasattr(future, "add_done_callback") and (
        wait := getattr(future, "result", None) or getattr(future, "wait", None)
    ):
        wait()


def begin() -> None:
    global current
    if current is None and is_rank():
        with contextlib.suppress(OSError, KeyError, RuntimeError, ValueError):
            current = Rank()
            atexit.register(end)
            os.register_at_fork(after_in_child=forget)
            store.install()


def end() -> None:
    """A thread that is inside torch when the interpreter shuts down would abort the process."""
    if current:
        current.supervisor.hang_up()
        current.thread.join()


def forget() -> None:
    global current
    current = None


def offer(able: bool, framework: str = "", needs_sigterm: bool = False) -> None:
    """Say whether step boundaries are coming at which this rank can save."""
    if current is None:
        return
    if framework:
        current.framework, current.needs_sigterm = framework, needs_sigterm
    if able != (framework in current.offers):
        current.offers ^= {framework}
        current.tell()


def announce_handler() -> None:
    """The supervisor asks only once a second whose handler SIGTERM would run, and a notice can come sooner."""
    if current:
        current.tell()


def pass_boundary(save: Callable[[], object]) -> None:
    if current and current.is_boundary_to_save_at():
        current.save_and_stay(save)

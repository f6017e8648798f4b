"""The shim in a rank. A thread answers the supervisor, so the task sends nothing as it steps."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import faulthandler
import functools
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import RUNTIME_FOLDER, is_rank, restarts, sizes
from ..adapters import ADAPTERS
from ..line import Line
from ..messages import RankState, Request, Saving, Sizing
from . import observe, store
from .activity import Activity
from .progress import Progress
from .stopping import Stopper
from .temporary import TemporaryFiles
from .waits import Waits

LIBRARIES = [library for adapter in ADAPTERS for library in adapter.libraries]
# `flyte-elastic try` names a folder with this.
TRACE_VARIABLE = "FLYTE_ELASTIC_TRACE"
OWN_LOOP = "flyte_elastic.step"

# None unless this process is a rank under the runtime.
current: Rank | None = None
# In nanoseconds. A child of the rank has it too.
began_at = time.time_ns()


class CannotSave(Exception):
    """Says why a save at this boundary would not resume exactly."""


class Rank:
    def __init__(self) -> None:
        self.line, self.number = Line(), int(os.environ["RANK"])
        self.stacks = os.open(
            os.path.join(RUNTIME_FOLDER, f"stacks-{os.getpid()}"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644
        )
        # The supervisor sends this to the thread where another keeps the GIL from it.
        self.signal = signal.SIGRTMAX - 3
        faulthandler.register(self.signal, self.stacks)
        self.activity, self.temporary = Activity(), TemporaryFiles()
        self.stopper, self.waits = Stopper(self.activity), Waits()

        self.changed = threading.Condition()
        # Who has boundaries coming: frameworks, and the task's own loop.
        self.offers: set[str] = set()
        self.on_own_saves: Callable[[], None] = lambda: None
        self.inexact, self.ended = "", False
        # How its latest training stands with a change of size, and how long its first took to a step.
        self.sizing, self.seconds_to_start = Sizing(), 0
        self.runs_function = False
        # How often it has come to meet the others about a snapshot. That counts as a collective.
        self.meetings = 0
        self.passed, self.save_at, self.saving = 0, 0, Saving()
        self.progress, self.save_error = Progress(began_at / 1e9, self.tell), ""
        self.thread = threading.Thread(target=self.serve, name="flyte-elastic", daemon=True)
        self.thread.start()

    def serve(self) -> None:
        with contextlib.suppress(Exception):
            self.tell()
            while True:
                if (heard := self.line.hear(self.stopper.poll_seconds())) is not None:
                    self.obey(Request.read(heard))
                self.stopper.poll()
        with self.changed:
            self.ended = True
            self.changed.notify_all()
        self.line.hang_up()

    def obey(self, request: Request) -> None:
        if request.stacks:
            faulthandler.dump_traceback(self.stacks)
        if request.stop:
            self.stopper.begin(request.stop)
        with self.changed:
            if request.save.hold and not self.saving.held:
                self.saving = Saving(held=True, passed=self.passed)
            self.save_at = self.save_at or request.save.at
            self.changed.notify_all()
            self.tell()

    def tell(self) -> None:
        with self.changed, contextlib.suppress(OSError):
            counts = observe.collectives()
            state = RankState(
                rank=self.number,
                pid=os.getpid(),
                thread=self.thread.native_id or 0,
                signal=self.signal,
                counts=counts if observe.FORMING in counts else {**counts, "meetings": self.meetings},
                waits_in=self.waits.collective(counts),
                returned=self.activity.is_done,
                raising=observe.is_raising(),
                saving=dataclasses.replace(self.saving, able=bool(self.offers)),
                own_handler=observe.handles_sigterm(),
                writing=self.stopper.is_writing(),
                steps=self.progress.steps,
                save_error=self.save_error,
                sizing=self.sizing,
                inexact=self.inexact,
                libraries=LIBRARIES,
                temporary_folders=self.temporary.folders(),
                temporary_mark=self.temporary.mark,
                compile_caches=observe.compile_caches(),
            )
            self.line.tell(state)

    def explain(self, why_inexact: str) -> None:
        self.inexact = why_inexact
        self.tell()

    def offer(self, who: str, able: bool = True) -> None:
        """Say whether step boundaries are coming at which this rank can save."""
        if able != (who in self.offers):
            self.offers ^= {who}
            self.tell()

    def pass_boundary(self, save: Callable[[], object]) -> None:
        """Between the supervisor's question and its answer, no boundary is passed."""
        with self.changed:
            self.changed.wait_for(lambda: not self.saving.held or self.save_at or self.ended or self.stopper.order)
            self.passed += 1
        if self.is_at_its_last_boundary():
            self.save_and_stay(save)

    def pass_own_boundary(self, save: Callable[[], object]) -> None:
        if OWN_LOOP not in self.offers:
            self.offer(OWN_LOOP)
            self.on_own_saves()
        self.pass_boundary(save)

    def is_at_its_last_boundary(self) -> bool:
        return self.passed == self.save_at != 0

    def save_and_stay(self, save: Callable[[], object]) -> None:
        """It does not return, since that would look like the end of training."""
        has_saved = self.try_to_save(save)
        self.saving = dataclasses.replace(self.saving, saved=has_saved, failed=not has_saved)
        self.activity.stay(then=self.tell)

    def try_to_save(self, save: Callable[[], object]) -> bool:
        try:
            with self.activity.saving():
                await_future(save())
        except Exception as error:
            # Without its traceback's header, or the log would seem to show what ended the task.
            why = error if isinstance(error, CannotSave) else traceback.format_exc().partition("\n")[2]
            print("flyte-elastic: could not save first:", why, file=sys.stderr)
            self.save_error = str(why).strip().rpartition("\n")[2]
            return False
        return True

    def until_it_returns(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """After that, a function's rank only waits for the agent to take its result."""
        self.runs_function = True

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            self.activity.is_done = True
            return result

        return run

    def end(self) -> None:
        """A thread that is inside torch when the interpreter shuts down would abort the process."""
        if self is current:
            self.activity.is_done |= not self.runs_function and getattr(sys, "last_value", None) is None
            self.tell()
            self.line.hang_up()
            self.thread.join()


def await_future(result: object) -> None:
    """Wait for a future of Python's or torch's, or for the answer of torch's async_save."""
    future = getattr(result, "upload_completion", result)
    if hasattr(future, "add_done_callback") and (
        wait := getattr(future, "result", None) or getattr(future, "wait", None)
    ):
        wait()


def begin() -> None:
    global current, began_at
    if current is None and is_rank():
        began_at = time.time_ns()
        with contextlib.suppress(OSError, KeyError, RuntimeError, ValueError):
            current = Rank()
            atexit.register(current.end)
            os.register_at_fork(after_in_child=forget)
            current.temporary.install()
            store.install()
            if (torch := sys.modules.get("torch")) and not getattr(torch.__spec__, "_initializing", False):
                watch_steps()


def watch_steps() -> None:
    """A cold rank begins while torch is being imported, and comes here after that."""
    if current:
        current.progress.watch(sys.modules["torch.optim.optimizer"])
        if folder := os.environ.get(TRACE_VARIABLE):
            from .trace import Trace

            Trace(current, Path(folder)).install()


def forget() -> None:
    global current
    current = None


def as_save(plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A wrapper for a framework's function that saves or uploads."""
    with current.activity.saving() if current else contextlib.nullcontext():
        return plain(*args, **kwargs)


def of_unknown_version(framework: str, missing: str) -> Callable[..., None]:
    """A wrapper for the constructor of a trainer that its adapter does not fit."""

    def create(plain: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        if current:
            why = f"the runtime does not know this version of {framework}: it lacks {missing}"
            if sizes.allowed():
                current.sizing = Sizing(restarts() + 1, framework, sizes.world() // sizes.processes(), keeps=why)
            current.explain(why)
        plain(*args, **kwargs)

    return create

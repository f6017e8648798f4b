"""Ends a rank at a moment when that cuts no save short.

The rank does it itself, because a rank that the supervisor has seen in a step may be in a save by the time that its
signal comes. The supervisor kills one that takes too long.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..messages import Stop
from ..patching import wrap_if_present
from . import observe
from .activity import COLLECTIVES, Activity, Doing

POLL_SECONDS = 0.01
# How long a thread stands in one place before it is taken to wait for a peer, and not to be about to go on.
COLLECTIVE_SECONDS = 0.1
IN_SAVE_SECONDS = 2.0
DEVICE_SECONDS = 1.0


@dataclass(frozen=True)
class ThreadState:
    """One thread, at one moment."""

    doing: Doing
    still_for: float = 0
    is_daemon: bool = False

    def is_stuck(self, gently: bool) -> bool:
        """While all peers are there, a collective within a save will come to its end."""
        if self.doing == Doing.WAITING_TO_SAVE:
            return not gently and self.still_for >= IN_SAVE_SECONDS
        return self.doing == Doing.WAITING and self.still_for >= COLLECTIVE_SECONDS

    def is_saving(self, gently: bool) -> bool:
        return self.doing in (Doing.SAVING, Doing.WAITING_TO_SAVE) and not self.is_stuck(gently)

    def may_be_saving(self, gently: bool) -> bool:
        """Python would wait for any thread that is no daemon, if the rank died of a lost peer."""
        return self.is_saving(gently) or (self.doing == Doing.UNKNOWN and not self.is_daemon)

    def is_in_step(self, gently: bool, device_behind_for: float) -> bool:
        """Under NCCL a collective returns at once, and the rank waits wherever it next needs a result."""
        waits_for_device = self.doing == Doing.UNKNOWN and min(self.still_for, device_behind_for) >= DEVICE_SECONDS
        return self.doing == Doing.STEPPING or self.is_stuck(gently) or waits_for_device


class Stopper:
    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.order: Stop | None = None
        # An adapter sets this for a framework that saves when it gets SIGTERM.
        self.wants_sigterm = False
        self.signalled, self.guards_steps, self.passed_barrier = False, False, False
        # Where each thread stands, and since when.
        self.places: dict[int, tuple[object, float]] = {}
        self.device_idle_at = 0.0

    def begin(self, order: Stop) -> None:
        if self.order is None:
            self.device_idle_at = time.monotonic()
        self.order = order

    def poll_seconds(self) -> float | None:
        return POLL_SECONDS if self.order and not self.signalled else None

    def poll(self) -> None:
        order, activity = self.order, self.activity
        if order is None or self.signalled:
            return
        if not observe.device_is_behind():
            self.device_idle_at = time.monotonic()
        has_finished = activity.stays or activity.is_done
        if order.gently and not has_finished and (self.wants_sigterm or observe.handles_sigterm()):
            if not any(thread.is_saving(gently=True) for thread in self.read_threads().values()):
                self.terminate(order)
            return
        self.guard_steps()
        # Nothing from reading the threads to the kill gives up the GIL.
        children_are_idle, threads = not has_working_child(), self.read_threads()
        main = threads.pop(threading.main_thread().ident or 0)
        may_go = has_finished or main.is_in_step(order.gently, time.monotonic() - self.device_idle_at)
        if may_go and children_are_idle and not any(thread.may_be_saving(order.gently) for thread in threads.values()):
            for pid in order.pid, os.getpid():
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    def is_writing(self) -> bool:
        """A main thread may be in a save, and wait there for a GPU that waits for a lost peer."""
        threads = self.read_threads()
        if self.poll_seconds() and time.monotonic() - self.device_idle_at >= IN_SAVE_SECONDS:
            del threads[threading.main_thread().ident or 0]
        return any(thread.doing == Doing.SAVING for thread in threads.values())

    def terminate(self, order: Stop) -> None:
        """As torch does, reach the whole group of a process that leads one."""
        self.signalled = True
        (os.killpg if os.getpgid(order.pid) == order.pid else os.kill)(order.pid, signal.SIGTERM)

    def read_threads(self) -> dict[int, ThreadState]:
        counts, now, threads = observe.collectives(), time.monotonic(), {}
        waited_for = {thread.ident for thread in threading.enumerate() if not thread.daemon}
        for thread, frame in sys._current_frames().items():
            place = id(frame), frame.f_lasti, counts
            if self.places.get(thread, (None,))[0] != place:
                self.places[thread] = place, now
            threads[thread] = ThreadState(
                self.activity.of(thread, frame), now - self.places[thread][1], thread not in waited_for
            )
        return threads

    def guard_steps(self) -> None:
        """Keep the main thread at its next step, which may be too short for a poll to find it there."""
        if self.guards_steps:
            return
        self.guards_steps = True
        wrap_if_present(sys.modules.get("torch.autograd"), "backward", self.before_backward)
        c10d = sys.modules.get("torch.distributed.distributed_c10d")
        wrap_if_present(c10d, "_rank_not_in_group", self.before_collective)  # every collective begins with this check

    def before_backward(self, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.stay_unless_saving()
        return plain(*args, **kwargs)

    def before_collective(self, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """One barrier may lie between the parts of a save, and the lost peer may have entered it already."""
        caller = sys._getframe(2).f_code.co_name
        if caller == "barrier" and not self.passed_barrier:
            self.passed_barrier = True
        elif COLLECTIVES.match(caller) and not caller.endswith("_process_group"):
            self.stay_unless_saving()
        return plain(*args, **kwargs)

    def stay_unless_saving(self) -> None:
        thread = threading.current_thread()
        if thread is threading.main_thread() and not self.signalled:
            doing = self.activity.of(threading.get_ident(), sys._getframe())
            if doing not in (Doing.SAVING, Doing.WAITING_TO_SAVE):
                self.activity.stay()


def has_working_child() -> bool:
    """Python would also wait for a process that is no daemon. Managers and idle pools end with the rank."""
    processes = sys.modules.get("multiprocessing.process")
    pools = [thread for thread in threading.enumerate() if hasattr(thread, "pending_work_items")]
    idle = {pid for pool in pools if not vars(pool)["pending_work_items"] for pid in list(vars(pool)["processes"])}
    children = list(getattr(processes, "_children", ()))
    return any(not (each.daemon or each.pid in idle or "Manager-" in each.name) and is_alive(each) for each in children)


def is_alive(process: Any) -> bool:
    """Process.is_alive would collect the process, which the task's own thread may be about to do."""
    try:
        return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False

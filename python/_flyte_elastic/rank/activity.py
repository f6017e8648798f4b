"""What a rank's threads are doing, as their stacks show it. Nothing is recorded as the task steps."""

from __future__ import annotations

import collections
import contextlib
import enum
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import NoReturn

from ..adapters import ADAPTERS

COLLECTIVES = re.compile(
    r"_?(all_\w+|barrier|monitored_barrier|broadcast\w*|reduce\w*|gather\w*|scatter\w*|i?send\w*|i?recv\w*"
    r"|init_process_group|destroy_process_group|new_group)$"
)

# These are matched with a frame's "FILE:FUNCTION".
WAITS = re.compile(
    rf"/torch/distributed/(distributed_c10d\.py:{COLLECTIVES.pattern}"
    r"|utils\.py:(_verify_param_shape_across_processes|_sync_params_and_buffers)$)"
)
SAVES = re.compile(
    r"/torch/(serialization\.py:save$|onnx/|jit/_serialization\.py:save$"
    r"|distributed/checkpoint/(state_dict_saver\.py|\w+\.py:\w*(write|save)))"
    r"|/shutil\.py:(copy|move|make_archive)"
    r"|-packages/.*:_?(upload\w*|put|put_file|put_object|pipe|pipe_file|cp_file|save_file|save_state|save_pretrained)$"
)
STEPS = re.compile(
    "|".join(
        [
            r"/torch/(autograd/__init__\.py:backward|optim/optimizer\.py:wrapper|nn/parallel/distributed\.py:forward)$",
            *(pattern for adapter in ADAPTERS for pattern in adapter.steps),
        ]
    )
)
# What a rank does for a snapshot may be cut short at any point.
SNAPSHOTS = re.compile(r"/_flyte_elastic/snapshot/(?!snapshots\.py:(before_restart|pass_boundary)$)")
RESTS = re.compile(r"/((threading|queue|selectors)\.py:\w+|concurrent/futures/thread\.py:_worker)$")


class Doing(enum.Enum):
    SAVING = enum.auto()
    # In a collective, within a save or outside any.
    WAITING_TO_SAVE = enum.auto()
    WAITING = enum.auto()
    STEPPING = enum.auto()
    # Waiting for another of the rank's threads.
    RESTING = enum.auto()
    UNKNOWN = enum.auto()


def classify(stack: Sequence[str], in_save: bool = False) -> Doing:
    """The stack has its innermost frame first."""
    if not in_save and any(frame.endswith("/queue.py:get") for frame in stack[:2]):
        return Doing.RESTING  # such as an uploader that has nothing to do
    if any(map(SNAPSHOTS.search, stack)) and not any(map(SAVES.search, stack)):
        return Doing.STEPPING
    waits = any(map(WAITS.search, stack))
    if in_save or any(map(SAVES.search, stack)):
        return Doing.WAITING_TO_SAVE if waits else Doing.SAVING
    if any(map(STEPS.search, stack)):
        return Doing.STEPPING
    if waits:
        return Doing.WAITING
    return Doing.RESTING if RESTS.search(stack[0]) else Doing.UNKNOWN


def name_of(frame: FrameType) -> str:
    """fsspec runs all that is remote through one function, so that goes by the name of what it was given."""
    file, function = frame.f_code.co_filename, frame.f_code.co_name
    if function == "sync" and file.endswith("/fsspec/asyn.py"):
        function = getattr(frame.f_locals.get("func"), "__name__", function)
    return f"{file}:{function}"


class Activity:
    def __init__(self) -> None:
        # How deep each thread is in saves that an adapter has marked.
        self.saves: collections.Counter[int] = collections.Counter()
        # The main thread stays where it is, or has nothing of the task's left to run.
        self.stays, self.is_done = False, False

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        self.saves[threading.get_ident()] += 1
        try:
            yield
        finally:
            self.saves[threading.get_ident()] -= 1

    def of(self, thread: int, frame: FrameType) -> Doing:
        return classify([name_of(each) for each, _ in traceback.walk_stack(frame)], self.saves[thread] > 0)

    def stay(self, then: Callable[[], object] = lambda: None) -> NoReturn:
        """Keep the calling thread here until the rank is ended."""
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        self.stays = True
        then()
        while True:
            threading.Event().wait()

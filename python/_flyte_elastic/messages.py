"""What the shim and the supervisor say to each other, as lines of JSON. testdata/shim has one of each."""

from __future__ import annotations

import dataclasses
import enum
import json
import re
from dataclasses import dataclass, field
from typing import Any, ClassVar


@dataclass(frozen=True)
class Event:
    """A line to the supervisor."""

    name: ClassVar[str]

    def line(self) -> bytes:
        fields = dataclasses.asdict(self, dict_factory=lambda items: {camel(key): value for key, value in items})
        return json.dumps({"event": self.name, **fields}).encode() + b"\n"


def camel(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


@dataclass(frozen=True)
class Launcher:
    min_workers: int
    max_workers: int
    processes: int
    max_restarts: int


@dataclass(frozen=True)
class Attach(Event):
    """An agent asks whether its launch is the job's training."""

    name = "attach"
    pid: int
    launcher: Launcher
    host: str | None
    # The rendezvous in which torch would have it meet.
    endpoint: str
    run_id: str


@dataclass(frozen=True)
class Unfit(Event):
    name = "unfit"
    why: str


@dataclass(frozen=True)
class Ready(Event):
    name = "ready"
    # Why the ranks will start cold, or "".
    why: str


@dataclass(frozen=True)
class Process:
    pid: int
    error_file: str | None
    # The file that has its standard error, if torchrun redirects that.
    log: str | None


@dataclass(frozen=True)
class Started(Event):
    name = "started"
    ranks: list[Process]


@dataclass(frozen=True)
class Failing(Event):
    """A rank has failed. Torch will end the others, once the supervisor says to collect them."""

    name = "failing"


@dataclass(frozen=True)
class Ended(Event):
    name = "ended"
    exit_codes: list[int]


@dataclass(frozen=True)
class Cold(Event):
    """A warm rank is starting over in a new Python."""

    name = "cold"
    why: str


@dataclass(frozen=True)
class Saving:
    """A rank's part in the save before an announced restart."""

    able: bool = False
    held: bool = False
    passed: int = 0
    saved: bool = False
    failed: bool = False


@dataclass(frozen=True)
class Sizing:
    """How a training stands with a change of size. wire.Sizing describes the fields."""

    generation: int = 0
    framework: str = ""
    workers: int = 0
    keeps: str = ""
    micro_batches: int = 0
    most_workers: int = 0
    batches: str = ""
    starts_again: bool = False
    seconds_to_start: int = 0
    seconds_left: int = 0


@dataclass(frozen=True)
class Steps:
    """Those that a rank has taken. wire.Steps describes the fields."""

    count: int = 0
    first: int = 0
    last: int = 0
    began_at: float = 0
    ready_at: float = 0
    restoring: float = 0
    source: str = ""
    first_at: float = 0
    last_at: float = 0


@dataclass(frozen=True)
class RankState(Event):
    name = "rank"
    rank: int
    pid: int
    # This signal, sent to this thread, has the rank write its stacks without the GIL.
    thread: int
    signal: int
    counts: dict[str, int]
    # A collective that it has entered a while ago and that has not ended, or "".
    waits_in: str
    returned: bool
    # Whether its main thread is on its way out with an exception, or handles one.
    raising: bool
    saving: Saving
    own_handler: bool
    # Whether any of its threads is saving or uploading.
    writing: bool
    steps: Steps
    # Why it could not save before a restart.
    save_error: str
    sizing: Sizing
    # Why a resume may not be exact.
    inexact: str
    # The packages whose lines are not the task's own.
    libraries: list[str]
    # Its temporary files are in these folders, and have the mark in their names.
    temporary_folders: list[str]
    temporary_mark: str
    # The folders in which its compilers keep their results.
    compile_caches: list[str]


class Do(enum.Enum):
    ATTACH_WARM = "attach-warm"
    ATTACH_COLD = "attach-cold"
    STAY_AWAY = "stay-away"
    START = "start"
    # The supervisor is ending the ranks, and torch must not.
    EXPECT_END = "expect-end"
    COLLECT = "collect"
    RETURN = "return"
    START_COURIER = "start-courier"


@dataclass(frozen=True)
class Seat:
    generation: int
    index: int
    workers: int
    first_rank: int
    ranks: int
    host: str
    port: int
    batches: str


@dataclass(frozen=True)
class Command:
    """A line to an agent."""

    do: Do
    seat: Seat | None = None
    # The local rank whose failure is to be returned, if the ranks have failed.
    culprit: int = 0

    @classmethod
    def read(cls, line: dict[str, Any]) -> Command:
        if not (seat := line.get("seat")):
            return cls(Do(line["do"]), culprit=line.get("culprit", 0))
        numbers = (seat[name] for name in ("generation", "index", "workers", "firstRank", "ranks"))
        return cls(Do(line["do"]), Seat(*numbers, **{**seat["rankZero"], "batches": seat.get("batches", "")}))


@dataclass(frozen=True)
class Stop:
    """Has a rank end itself, as soon as that harms nothing."""

    # The process that torch started, which is the rank or a script around it.
    pid: int
    # Its peers are still there, and a task that handles SIGTERM gets that.
    gently: bool = False


@dataclass(frozen=True)
class Save:
    """First each rank holds at its next boundary, and then all save at the same one."""

    hold: bool = False
    at: int = 0


@dataclass(frozen=True)
class Request:
    """A line to a rank, which answers with its state."""

    save: Save = field(default_factory=Save)
    stacks: bool = False
    stop: Stop | None = None

    @classmethod
    def read(cls, line: dict[str, Any]) -> Request:
        save, stop = line.get("save", {}), line.get("stop")
        return cls(Save(save.get("hold", False), save.get("at", 0)), line.get("stacks", False), stop and Stop(**stop))

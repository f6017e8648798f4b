"""What a rank asks of its supervisor's holder. Each request has a connection. testdata/shim has one of each."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .. import RUNTIME_FOLDER

# Room for a few chunks, so that the rank and the holder copy at the same time.
BUFFER_BYTES = 4 << 20

# The holder's name for a whole snapshot, and where it is. The shim reads only its step and its time.
Found = dict[str, Any]


class Refused(Exception):
    """Has the holder's reason."""


class Connection:
    """Carries lines of JSON, and after some of them raw bytes."""

    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.reader = self.socket.makefile("rb")

    def __enter__(self) -> Connection:
        try:
            self.socket.settimeout(None)
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
            self.socket.connect(os.path.join(RUNTIME_FOLDER, "holder.sock"))
        except OSError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()
        self.socket.close()

    def tell(self, **fields: object) -> None:
        self.socket.sendall(json.dumps(fields).encode() + b"\n")

    def hear(self) -> dict[str, Any]:
        if not (line := self.reader.readline()):
            raise ConnectionError("flyte-elastic's supervisor has hung up")
        heard = dict(json.loads(line))
        if "refusal" in heard:
            raise Refused(heard["refusal"])
        return heard

    def fill(self, target: memoryview) -> None:
        if self.reader.readinto(target) != len(target):
            raise Refused("a piece is damaged, or its holders have gone")


@dataclass(frozen=True)
class Piece:
    name: str
    size: int
    write: Callable[[Connection], object]
    # Whether it is a slice of what all ranks have.
    shared: bool = False
    # One whose key the holder knows is not written again.
    key: str = ""


@dataclass(frozen=True)
class Due:
    """How the last snapshot has fared in one pod, and the seconds until the next."""

    wait: float = 0
    # The time of the last, if it has its copy, and else why it never will.
    copied: int = 0
    trouble: str = ""
    # Whether the task's own save need not follow one that is taken before a restart.
    is_enough: bool = False


class Holder:
    def __init__(self, rank: int, ranks: int) -> None:
        self.rank, self.ranks, self.fit = rank, ranks, ""

    @contextlib.contextmanager
    def asking(self, do: str, **fields: object) -> Iterator[tuple[dict[str, Any], Connection]]:
        with Connection() as connection:
            connection.tell(do=do, rank=self.rank, ranks=self.ranks, fit=self.fit, **fields)
            yield connection.hear(), connection

    def ask(self, do: str, **fields: object) -> dict[str, Any]:
        with self.asking(do, **fields) as (answer, _):
            return answer

    def begin(self) -> int:
        """Return how many ranks give a slice of what all share, or 0 if none takes snapshots."""
        try:
            return int(self.ask("begin").get("sharers", 0))
        except OSError:
            return 0

    def find(self, fit: str) -> tuple[Found | None, list[str]]:
        """Only rank 0 learns the fit's snapshot, or else which fits have one."""
        self.fit = fit
        answer = self.ask("find")
        return answer.get("found"), answer.get("others", [])

    @contextlib.contextmanager
    def reading(self, found: Found, giver: int, name: str, shared: bool = False) -> Iterator[tuple[int, Connection]]:
        """Yield a piece's size, and the connection on which its bytes come."""
        with self.asking("read", found=found, giver=giver, name=name, shared=shared) as (answer, connection):
            yield answer.get("size", 0), connection

    def spoil(self, found: Found) -> None:
        self.ask("spoil", found=found)

    def forget(self) -> None:
        self.ask("forget")

    def abandon(self, step: int, taken_at: int, why: str) -> None:
        self.ask("abandon", step=step, takenAt=taken_at, why=why)

    def due(self, counted: int, spent: float, wait_for_copy: bool = False) -> Due:
        said = self.ask("due", counted=counted, spent=spent, waitForCopy=wait_for_copy)
        return Due(said.get("wait", 0), said.get("copied", 0), said.get("trouble", ""), said.get("isEnough", False))

    def give(self, step: int, taken_at: int, counted: int, pieces: Sequence[Piece]) -> None:
        listed = [{"name": each.name, "size": each.size, "shared": each.shared, "key": each.key} for each in pieces]
        with self.asking("give", step=step, takenAt=taken_at, counted=counted, pieces=listed) as (answer, connection):
            for piece, is_wanted in zip(pieces, answer["wanted"]):
                if is_wanted:
                    piece.write(connection)
            connection.hear()

"""A connection to the supervisor. It uses no thread, since the agent may fork."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
from typing import Any

from . import RUNTIME_FOLDER
from .messages import Event


class Line:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(None)
        self.unread = b""
        try:
            self.socket.connect(os.path.join(RUNTIME_FOLDER, "supervisor.sock"))
        except OSError:
            self.close()
            raise
        os.register_at_fork(after_in_child=self.close)

    def tell(self, event: Event) -> None:
        self.socket.sendall(event.line())

    def hear(self, timeout: float | None = None) -> dict[str, Any] | None:
        """Return None if no line comes in time."""
        waiting = select.poll()
        waiting.register(self.socket, select.POLLIN)
        while b"\n" not in self.unread:
            if not waiting.poll(None if timeout is None else timeout * 1000):
                return None
            received = self.socket.recv(4096)
            if not received:
                raise ConnectionError("flyte-elastic's supervisor has gone")
            self.unread += received
        line, self.unread = self.unread.split(b"\n", 1)
        return dict(json.loads(line))

    def hang_up(self) -> None:
        """End the connection for a thread that waits on it, too."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.socket.close()

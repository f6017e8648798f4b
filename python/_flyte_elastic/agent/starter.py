"""The agent's side of a warm start: where torch would start a new Python, the fork server forks one."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import gc
import itertools
import json
import multiprocessing.spawn
import multiprocessing.util
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from torch.distributed.elastic.multiprocessing.api import SubprocessHandler

from ..patching import replaced
from ..warm import memory
from . import preload

PR_SET_CHILD_SUBREAPER = 36
SERVE = "import sys; del sys.path[0]; from _flyte_elastic.warm.fork_server import main; main()"


class Starter:
    def __init__(self, spec: Any, start_method: str, warm: bool) -> None:
        self.spec = spec
        self.server: ForkServer | None = None
        # A function that torch forks is warm as it is.
        self.wanted = warm and not (callable(spec.entrypoint) and start_method != "spawn")

    def warm_up(self) -> str:
        """Return why the ranks will start cold after all, or ""."""
        if not self.wanted:
            return ""
        try:
            target = self.target()
            try:
                self.server = ForkServer(target)
            except preload.NotWarm:
                self.server = ForkServer(dataclasses.replace(target, modules=["torch"]))
        except preload.NotWarm as why:
            return str(why)
        except (OSError, ValueError) as error:
            return f"the fork server did not start: {error}"
        gc.collect()
        memory.give_back()
        return ""

    def target(self) -> preload.Target:
        if callable(self.spec.entrypoint):
            python = os.fsdecode(multiprocessing.spawn.get_executable())
            return preload.of_function([python, *subprocess._args_from_interpreter_flags()])  # type: ignore[attr-defined]
        if getattr(self.spec, "numa_options", None) is not None:
            raise preload.NotWarm("torchrun binds them to NUMA nodes")
        return preload.of_command([self.spec.entrypoint, *map(str, self.spec.args)])

    @contextlib.contextmanager
    def starting(self, first_rank: int) -> Iterator[None]:
        """While this lasts, torch's ways to start a process try the server first."""
        server, popen, spawn = self.server, SubprocessHandler._popen, multiprocessing.util.spawnv_passfds
        if server is None:
            yield
            return

        ranks = itertools.count(first_rank)

        def warm_popen(handler: Any, args: Sequence[str], env: dict[str, str]) -> Any:
            logs = {1: handler._stdout, 2: handler._stderr}
            fds = {fd: log.fileno() for fd, log in logs.items() if log}
            pid = server.fork(args, fds, env=env, rank=next(ranks), newSession=True)
            return Forked(pid) if pid else popen(handler, args, env)

        def warm_spawn(path: Any, args: Any, passfds: Any) -> int:
            argv, fds, pid = [os.fsdecode(arg) for arg in args], {fd: fd for fd in map(int, passfds)}, 0
            if argv[-1] == "--multiprocessing-fork":
                pid = server.fork(argv, fds, env=dict(os.environ), rank=next(ranks), newSession=False)
            return pid or spawn(path, args, passfds)

        with (
            replaced(SubprocessHandler, "_popen", warm_popen),
            replaced(multiprocessing.util, "spawnv_passfds", warm_spawn),
        ):
            yield

    def close(self) -> None:
        if self.server:
            self.server.close()


class ForkServer:
    def __init__(self, target: preload.Target) -> None:
        self.python = target.python
        self.socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(None)
        with theirs:
            setting = json.dumps({"socket": theirs.fileno(), **dataclasses.asdict(target)})
            self.process = subprocess.Popen([*self.python, "-c", SERVE, setting], pass_fds=[theirs.fileno()])
        answer = self.socket.recv(4096).decode()
        if answer != "ready":
            self.close()
            raise preload.NotWarm(answer or "the fork server ended during its imports")

    def fork(self, argv: Sequence[str], fds: dict[int, int], **settings: object) -> int:
        """Return the pid of a child of this process that runs the command line, or 0 if the server cannot."""
        if list(argv[: len(self.python)]) != self.python:
            return 0
        request = {"args": argv[len(self.python) :], "cwd": os.getcwd(), "fds": list(fds), **settings}
        try:
            with adopting_orphans():
                socket.send_fds(self.socket, [json.dumps(request).encode()], list(fds.values()))
                return int(self.socket.recv(32) or 0)
        except OSError:
            return 0

    def close(self) -> None:
        self.socket.close()
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def adopting_orphans() -> Iterator[None]:
    """The server orphans each rank, so that it becomes the agent's child, for which torch can wait as ever."""

    def adopt(on: bool) -> None:
        if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (on, 0, 0, 0))):
            raise OSError(ctypes.get_errno(), "prctl")

    adopt(True)
    try:
        yield
    finally:
        adopt(False)


class Forked:
    """As much of Popen as torch uses."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if ended else None
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        began = time.monotonic()
        while (code := self.poll()) is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(sys.executable, timeout)
            time.sleep(0.005)
        return code

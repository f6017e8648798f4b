"""Imports the frameworks once, and forks ranks that go on as a new Python would with their command line."""

from __future__ import annotations

import builtins
import fcntl
import gc
import importlib
import json
import os
import runpy
import socket
import sys
import types
from importlib.machinery import SourceFileLoader
from typing import Any

from .. import become_script_rank, leave_environment
from ..adapters import ADAPTERS
from . import ending, memory
from .preloaded import Preloaded

MAX_REQUEST_BYTES = 1 << 20
MAX_FDS = 253


def main() -> None:
    setting = json.loads(sys.argv[1])
    sys.path[:] = setting["path"]
    with socket.socket(fileno=setting["socket"]) as agent:
        before, preloaded = dict(os.environ), Preloaded()
        with preloaded.recording():
            refusal = preload(setting["modules"])
        importlib.import_module("_flyte_elastic.rank")
        set_by_imports = {name: value for name, value in os.environ.items() if before.get(name) != value}
        ending.disown_finalizers()
        memory.give_back()
        gc.freeze()  # or each rank's collector would walk, and so copy, all that they share
        agent.send((refusal or "ready").encode()[:1000])
        request, fds = serve(agent)
    take_over(request, fds, set_by_imports)
    args, python = request["args"], setting["python"]
    if args[0] != "-c":  # a function's rank inherits all that the task has prepared, as this process did
        preloaded.watch([*python, *args], request["env"])
    ending.leave(run(args))


def preload(modules: list[str]) -> str | None:
    """Return why this process may not fork ranks, if so."""
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            if "." not in module:
                return f"importing {module} raised {type(error).__name__}"
        if uses_gpu():
            return f"importing {module} initialises the GPU's driver, which a fork would break"
    return None


def uses_gpu() -> bool:
    torch = sys.modules.get("torch")
    files = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    return bool(torch and torch.cuda.is_initialized()) or any(file in ("/dev/nvidia-uvm", "/dev/kfd") for file in files)


def serve(agent: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """Return only in a rank. Refuse one that would need a descriptor which a framework has taken."""
    while True:
        message, fds, _, _ = socket.recv_fds(agent, MAX_REQUEST_BYTES, MAX_FDS)
        if not message:
            os._exit(0)
        request = json.loads(message)
        own = {0, 1, 2, agent.fileno(), *fds}
        taken = any(os.path.lexists(f"/proc/self/fd/{fd}") for fd in set(request["fds"]) - own)
        pid = 0 if taken else fork_orphan(request["newSession"])
        if pid == 0 and not taken:
            return request, fds
        for fd in fds:
            os.close(fd)
        agent.send(str(pid).encode())


def fork_orphan(new_session: bool) -> int:
    """Return the new process's pid once it has been orphaned, and 0 in it."""
    sys.stdout.flush()
    sys.stderr.flush()
    reader, writer = os.pipe()
    if parent := os.fork():
        os.close(writer)
        os.waitpid(parent, 0)
        with open(reader, "rb") as pipe:
            return int(pipe.read())
    if os.fork():
        os._exit(0)
    if new_session:
        os.setsid()
    os.write(writer, str(os.getpid()).encode())
    os.close(writer)
    os.close(reader)
    return 0


def take_over(request: dict[str, Any], fds: list[int], set_by_imports: dict[str, str]) -> None:
    """Give this process what it would have inherited from the agent, and nothing that it shares with its siblings."""
    wanted = request["fds"]
    moved = [fcntl.fcntl(fd, fcntl.F_DUPFD, max([*fds, *wanted]) + 1) for fd in fds]
    for fd in fds:
        os.close(fd)
    for fd, number in zip(moved, wanted):
        os.dup2(fd, number)
        os.close(fd)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update({**request["env"], **set_by_imports})
    sys.modules["torch"].default_generator.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    for adapter in ADAPTERS:
        if adapter.after_fork and adapter.preloads.keys() & sys.modules.keys():
            importlib.import_module(f"_flyte_elastic.adapters.{adapter.after_fork}").after_fork(request["rank"])


def run(args: list[str]) -> object:
    """Do what `python ARGS` does, for -c, -m and a script. Return what sys.exit would be given."""
    del sys.modules["__main__"]  # so that all which the task imports comes after it
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __annotations__={})
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[sys.orig_argv.index("-c") :] = args
    try:
        if args[0] == "-c":
            leave_environment()
            sys.argv[:] = ["-c", *args[2:]]
            exec(args[1], vars(module))
        elif args[0] == "-m":
            become_script_rank()
            sys.argv[:] = ["-m", *args[2:]]
            runpy._run_module_as_main(args[1])  # type: ignore[attr-defined]
        else:
            become_script_rank()
            sys.argv[:], path = args, os.path.join(os.getcwd(), args[0])
            loader = SourceFileLoader("__main__", path)
            vars(module).update(__file__=path, __loader__=loader, __cached__=None)
            exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(module))
    except SystemExit as request:
        return request.code
    except Exception as error:
        uncaught = error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
    else:
        return 0
    sys.last_type, sys.last_value, sys.last_traceback = type(uncaught), uncaught, uncaught.__traceback__
    sys.excepthook(type(uncaught), uncaught, uncaught.__traceback__)
    return 1

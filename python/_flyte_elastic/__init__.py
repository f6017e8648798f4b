"""The shim. Every Python in the task's container imports this module, so it only sets hooks."""

from __future__ import annotations

import os
import sys

from .adapters import ADAPTERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

SHIM_FOLDER = os.path.dirname(os.path.dirname(__file__))
RUNTIME_FOLDER = os.path.dirname(SHIM_FOLDER)


def install() -> None:
    sys.meta_path.insert(0, AfterImport())
    if is_rank():
        become_script_rank()
    elif "--multiprocessing-fork" in getattr(sys, "argv", ()):
        leave_environment()


def is_rank() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and "LOCAL_RANK" in os.environ


def restarts() -> int:
    return int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))


def generation_name() -> str:
    """The same for all ranks of a generation. The count alone starts again if all pods are lost at once."""
    return f"{restarts()}.{os.environ.get('MASTER_PORT')}"


def run_name() -> str:
    """The same in all generations and attempts of a task's execution."""
    return "/".join(os.environ.get(f"FLYTE_INTERNAL_{name}", "") for name in ("EXECUTION_ID", "TASK_NAME"))


def become_script_rank() -> None:
    import atexit

    leave_environment()
    atexit.register(leave_traceback, os.getpid())
    if "torch.distributed" in sys.modules:
        begin_rank()


def leave_environment() -> None:
    """Give a rank, and whatever it starts, the task's own PYTHONPATH."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if entries == [SHIM_FOLDER]:
        del os.environ["PYTHONPATH"]
    elif SHIM_FOLDER in entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != SHIM_FOLDER)


def leave_traceback(rank_pid: int) -> None:
    """Tell the supervisor what a script died of. Torch knows that only of one that uses its @record."""
    import contextlib
    import traceback

    error = getattr(sys, "last_value", None)
    if error is not None and os.getpid() == rank_pid:
        path = os.path.join(RUNTIME_FOLDER, f"raised-{rank_pid}")
        with contextlib.suppress(OSError), open(path, "w", encoding="utf-8", errors="replace") as file:
            traceback.print_exception(type(error), error, error.__traceback__, file=file)


def begin_rank(_: ModuleType | None = None) -> None:
    if is_rank():
        from . import rank

        rank.begin()


def watch_steps(_: ModuleType) -> None:
    if rank := sys.modules.get(f"{__name__}.rank"):
        rank.watch_steps()


def hook_function_ranks(api: ModuleType) -> None:
    """Torch decorates a rank's function with @record, once it has set the rank's variables."""
    if record := getattr(api, "record", None):

        def begin_and_record(*args: object, **kwargs: object) -> object:
            from . import rank

            begin_rank()
            function = record(*args, **kwargs)
            return rank.current.until_it_returns(function) if rank.current else function

        vars(api)["record"] = begin_and_record


def installer(part: str) -> Callable[[ModuleType], None]:
    return lambda module: __import__(part, globals(), fromlist=["install"], level=1).install(module)


class AfterImport:
    """A finder that runs a hook once its module has been imported. It also finds flyte_elastic."""

    def __init__(self) -> None:
        self.hooks: dict[str, Callable[[ModuleType], None]] = {
            "torch.distributed": begin_rank,
            "torch.distributed.elastic.multiprocessing.api": hook_function_ranks,
            "torch.distributed.launcher.api": installer("agent.launcher"),
            "torch": watch_steps,
            "torch.distributed.checkpoint.state_dict": installer("rank.empty_step"),
            "torch.utils.file_baton": installer("rank.build_lock"),
            **{module: installer(f"adapters.{part}") for each in ADAPTERS for module, part in each.hooks.items()},
        }

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "flyte_elastic":
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, os.path.join(SHIM_FOLDER, "flyte_elastic.py"))
        if name not in self.hooks:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, AfterImport))
        found = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, found), None)
        if spec is None or spec.loader is None:
            return spec
        hook, execute = self.hooks[name], spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # an archive has one loader for all its modules
                hook(module)

        spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec

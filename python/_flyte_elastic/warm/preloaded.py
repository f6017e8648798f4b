"""Lets a warm rank have a preloaded package only if an import of its own would have come to the same.

Packages read variables such as HF_HOME as they are imported. If the task has changed one of those by the time that it
imports the package, or has put another copy on its path, the package is imported anew. One with native code cannot be,
so for that the rank starts over in a new Python.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Collection, Iterator
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from types import FrameType, ModuleType
from typing import Any

from ..line import Line
from ..messages import Cold
from ..patching import around, replaced, wrap

# What the native libraries of torch and numpy read as they are loaded, which Python does not see.
NATIVE = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "NPY_", "ATEN_", "TORCH_CPP_", "TORCH_DISTRIBUTED_", "PYTORCH_")
# A new Python loads torch's compiler only when that is first used, so its variables may be set after `import torch`.
COMPILER = ("torch._dynamo", "torch._inductor")


class Preloaded:
    def __init__(self) -> None:
        # By package: the variables that it read, and the packages that it imported.
        self.reads: dict[str, set[str]] = collections.defaultdict(set)
        self.needs: dict[str, set[str]] = collections.defaultdict(set)
        self.compiler_reads: set[str] = set()
        # The packages that the task has yet to import, and those with native code.
        self.pending: set[str] = set()
        self.native: set[str] = set()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        def on_read(plain: Callable[..., str], variables: object, name: str) -> str:
            caller = sys._getframe(2)
            if caller.f_code.co_name not in ("copy", "__iter__"):
                module = being_imported(caller)
                self.reads[package_of(module)].add(name)
                if module.startswith(COMPILER) and name.startswith("TORCH"):
                    self.compiler_reads.add(name)
            return plain(variables, name)

        def on_import(plain: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
            self.needs[package_of(being_imported(sys._getframe(2)))].add(package_of(name))
            return plain(name, *args, **kwargs)

        before, variables = set(map(package_of, sys.modules)), type(os.environ)
        with (
            replaced(variables, "__getitem__", around(variables.__getitem__, on_read)),
            replaced(builtins, "__import__", around(builtins.__import__, on_import)),
        ):
            yield
        self.pending = set(filter(is_installed, set(map(package_of, sys.modules)) - before))
        self.native = {package_of(name) for name in list(sys.modules) if file_of(name).endswith((*EXTENSION_SUFFIXES,))}

    def watch(self, command: list[str], variables: dict[str, str]) -> None:
        """Called in a new rank, with the command and the variables with which it would have been started cold."""
        self.cold = command, variables, os.getcwd()
        self.variables, self.path = dict(os.environ), list(sys.path)
        self.unwrap = contextlib.ExitStack()
        for owner, name in (builtins, "__import__"), (importlib, "import_module"):
            self.unwrap.enter_context(replaced(owner, name, self.checking(getattr(owner, name))))
        wrap(type(os.environ), "__setitem__", self.on_write)

    def checking(self, plain: Callable[..., Any]) -> Callable[..., Any]:
        def checked_import(name: str, *args: Any, **kwargs: Any) -> Any:
            is_relative = args[3] if len(args) > 3 else kwargs.get("level")
            if not is_relative and package_of(name) in self.pending:
                self.before_import(package_of(name))
            return plain(name, *args, **kwargs)

        return checked_import

    def before_import(self, package: str) -> None:
        needed = self.with_needs(package)
        reasons = {each: why for each in sorted(needed) if (why := self.difference(each))}
        dependents = {each for each in self.pending if self.with_needs(each) & reasons.keys()}
        self.pending -= needed | dependents
        if not self.pending & self.reads.keys() and getattr(builtins.__import__, "__name__", "") == "checked_import":
            self.unwrap.close()
        if reasons:
            tell(f"the task {next(iter(reasons.values()))} before it imports {package}")
        if reasons.keys() & self.native:
            self.start_over()
        forget(dependents - self.native)

    def with_needs(self, package: str) -> set[str]:
        packages = [package]
        for each in packages:
            packages += (self.needs[each] & self.pending).difference(packages)
        return set(packages)

    def difference(self, package: str) -> str | None:
        """Return what the task has done that an import of the package would notice."""
        changed = sorted(name for name, _ in self.variables.items() ^ os.environ.items())
        native = NATIVE if package in ("torch", "numpy") else ()
        for name in changed:
            if name in self.reads.get(package, ()) or name.startswith(native):
                return f"sets {name}"
        found = PathFinder.find_spec(package) if sys.path != self.path else None
        if found and found.origin and found.origin != file_of(package):
            return f"puts another {package} on its path"
        return None

    def on_write(self, plain: Callable[..., None], variables: Any, name: str, value: str) -> None:
        plain(variables, name, value)
        if name in self.compiler_reads and value != self.variables.get(name) and "torch" not in self.pending:
            writer = sys._getframe(2)
            if "-packages/" not in writer.f_code.co_filename:
                tell(f"the task sets {name}, which torch's compiler has read")
                self.start_over()

    def start_over(self) -> None:
        """Once the rank has met its peers it is too late, and it goes on with what it has."""
        if not sys.modules["torch.distributed"].is_initialized():
            command, variables, folder = self.cold
            os.chdir(folder)
            os.execve(command[0], command, variables)


def tell(why_cold: str) -> None:
    with contextlib.suppress(OSError), contextlib.closing(Line()) as line:
        line.tell(Cold(why_cold))


def forget(packages: Collection[str]) -> None:
    if packages:
        for name in [name for name in sys.modules if package_of(name) in packages]:
            del sys.modules[name]


def package_of(module: str) -> str:
    return module.partition(".")[0]


def file_of(module: str) -> str:
    """A lazy module would answer getattr with an import, even for its __dict__."""
    found = sys.modules.get(module)
    file = (
        ModuleType.__getattribute__(found, "__dict__").get("__file__") if issubclass(type(found), ModuleType) else None
    )
    return file if isinstance(file, str) else ""


def is_installed(package: str) -> bool:
    """False for the standard library, and for a namespace, which has no code."""
    file = file_of(package)
    return bool(file) and ("-packages/" in file or not file.startswith(os.path.dirname(os.__file__)))


def being_imported(frame: FrameType | None) -> str:
    """Return the innermost module, outside the standard library, whose top-level code is running."""
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if frame.f_code.co_name == "<module>" and is_installed(package_of(module)):
            return module
        frame = frame.f_back
    return ""

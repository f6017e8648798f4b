"""Gives a warm rank a preloaded package only when it imports that, and only if an import of its own would be the same.

Packages read variables such as HF_HOME as they are imported. If the task has changed one of those by then, or has put
another copy of the package on its path, the rank starts over in a new Python.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any, NoReturn

from .. import begin_rank
from ..line import Line
from ..messages import Cold
from ..patching import around, replaced

# What the native libraries of torch and numpy read as they are loaded, which Python does not see.
NATIVE = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "NPY_", "ATEN_", "TORCH_CPP_", "TORCH_DISTRIBUTED_", "PYTORCH_")


class Preloaded:
    def __init__(self) -> None:
        # By package: the variables that it read, and the packages that it imported.
        self.reads: dict[str, set[str]] = collections.defaultdict(set)
        self.needs: dict[str, set[str]] = collections.defaultdict(set)
        self.hidden: dict[str, dict[str, ModuleType]] = {}
        self.packages: set[str] = set()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        def on_read(plain: Callable[..., str], variables: object, name: str) -> str:
            caller = sys._getframe(2)
            if caller.f_code.co_name not in ("copy", "__iter__"):
                self.reads[being_imported(caller)].add(name)
            return plain(variables, name)

        def on_import(plain: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
            self.needs[being_imported(sys._getframe(2))].add(package_of(name))
            return plain(name, *args, **kwargs)

        before, variables = set(map(package_of, sys.modules)), type(os.environ)
        with (
            replaced(variables, "__getitem__", around(variables.__getitem__, on_read)),
            replaced(builtins, "__import__", around(builtins.__import__, on_import)),
        ):
            yield
        self.packages = set(filter(is_installed, set(map(package_of, sys.modules)) - before))

    def hide(self, command: list[str], variables: dict[str, str]) -> None:
        """Called in a new rank, with the command and the variables with which it would have been started cold."""
        self.cold = command, variables, os.getcwd()
        self.variables, self.path = dict(os.environ), list(sys.path)
        for name in [name for name in sys.modules if package_of(name) in self.packages]:
            self.hidden.setdefault(package_of(name), {})[name] = sys.modules.pop(name)
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """To look a package up is not yet to import it."""
        if name not in self.hidden:
            return None
        real = self.hidden[name][name].__spec__
        spec = ModuleSpec(name, Revealer(self, real and real.loader), origin=real and real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations if real else None
        spec.has_location = bool(real and real.has_location)
        return spec

    def reveal(self, package: str) -> None:
        packages = self.with_needs(package)
        if why := self.difference(packages):
            self.start_over(f"the task {why} before it imports {package}")
        for each in packages:
            sys.modules.update(self.hidden.pop(each))
        if not self.hidden:
            sys.meta_path.remove(self)
        if "torch" in packages:
            begin_rank()

    def with_needs(self, package: str) -> list[str]:
        packages = [package]
        for each in packages:
            packages += (self.needs[each] & self.hidden.keys()).difference(packages)
        return packages

    def difference(self, packages: list[str]) -> str | None:
        """Return what the task has done that importing these packages now would notice."""
        changed = {name for name, _ in self.variables.items() ^ os.environ.items()}
        for package in packages:
            native = NATIVE if package in ("torch", "numpy") else ()
            if names := sorted(name for name in changed if name in self.reads[package] or name.startswith(native)):
                return f"sets {names[0]}"
            found = PathFinder.find_spec(package) if sys.path != self.path else None
            if found and found.origin and found.origin != self.hidden[package][package].__file__:
                return f"puts another {package} on its path"
        return None

    def start_over(self, why: str) -> NoReturn:
        with contextlib.suppress(OSError), contextlib.closing(Line()) as line:
            line.tell(Cold(why))
        command, variables, folder = self.cold
        os.chdir(folder)
        os.execve(command[0], command, variables)


class Revealer:
    """A loader that puts the preloaded module in the place of the empty one that it is given."""

    def __init__(self, preloaded: Preloaded, real: object) -> None:
        self.preloaded, self.real = preloaded, real

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self.preloaded.hidden:
            self.preloaded.reveal(module.__name__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


def package_of(module: str) -> str:
    return module.partition(".")[0]


def is_installed(package: str) -> bool:
    """The standard library stays in sight, and so do namespaces, which have no code."""
    file = getattr(sys.modules.get(package), "__dict__", {}).get("__file__") or ""
    return bool(file) and ("-packages/" in file or not file.startswith(os.path.dirname(os.__file__)))


def being_imported(frame: FrameType | None) -> str:
    """Return the innermost package, outside the standard library, whose top-level code is running."""
    while frame:
        if frame.f_code.co_name == "<module>":
            package = package_of(frame.f_globals.get("__name__") or "")
            if is_installed(package):
                return package
        frame = frame.f_back
    return ""

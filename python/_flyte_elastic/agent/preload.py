"""What the fork server imports ahead of a rank. A wrong guess costs only time or memory: see warm/preloaded.py."""

from __future__ import annotations

import ast
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from ..adapters import ADAPTERS

# Each framework's package, and the modules of it that take the time.
FRAMEWORKS = {"torch": ["torch", "torch._dynamo"], **{k: v for each in ADAPTERS for k, v in each.preloads.items()}}
LATE_PARTS = ("torch.distributed.launcher", *(part for each in ADAPTERS for part in each.late_parts))
MAX_SOURCES = 300


class NotWarm(Exception):
    """Says why the ranks have to start cold."""


@dataclass
class Target:
    # The interpreter with its flags, and the sys.path that a rank begins with.
    python: list[str]
    path: list[str]
    modules: list[str]


def of_function(python: list[str]) -> Target:
    """For ranks that load the modules which the agent has, with the variables and the path that it has by now."""
    late = [name for name in list(sys.modules) if name.startswith(LATE_PARTS)]
    return Target(python, sys.path, modules_of(set(sys.modules)) + late)


def of_command(argv: list[str]) -> Target:
    """For torchrun's `python -u SCRIPT` and `python -u -m MODULE`."""
    python, args = argv[:2], argv[2:]
    if python != [sys.executable, "-u"] or not args:
        raise NotWarm("torchrun does not start them with its own Python")
    # torchrun's sys.path begins with its own folder, where a rank's has that of its script.
    has_first = not getattr(sys.flags, "safe_path", False)
    first = os.getcwd() if args[0] == "-m" else os.path.dirname(os.path.realpath(args[0]))
    path = [first, *sys.path[1:]] if has_first else sys.path
    is_module = args[0] == "-m"
    source = find_source(f"{args[1]}.__main__", path) or find_source(args[1], path) if is_module else args[0]
    if source is None or not source.endswith(".py") or not os.path.isfile(source):
        raise NotWarm(f"{args[is_module]} is not a file of Python source")
    packages = packages_behind(source, path, installed=False)
    if not packages & FRAMEWORKS.keys():
        packages = packages_behind(source, path, installed=True)
    return Target(python, path, modules_of({"torch", *packages}))


def modules_of(packages: set[str]) -> list[str]:
    return [module for framework, modules in FRAMEWORKS.items() if framework in packages for module in modules]


def packages_behind(script: str, path: list[str], installed: bool) -> set[str]:
    """Guess what a script will import. Installed packages are read only on request, since most are not the task's."""
    packages, sources = set(), [script]
    for source in itertools.islice(sources, MAX_SOURCES):  # it grows meanwhile
        for name, folders in imports(source, path):
            package = name.partition(".")[0]
            packages.add(package)
            found = None if package in FRAMEWORKS else find_source(name, folders)
            if found and found not in sources and is_followed(found, installed):
                sources.append(found)
    return packages


def is_followed(source: str, installed: bool) -> bool:
    if "-packages/" in source:
        return installed
    return not source.startswith(os.path.dirname(os.__file__) + os.sep)


def find_source(name: str, folders: list[str]) -> str | None:
    bases = (os.path.join(folder, *name.split(".")) for folder in folders)
    return next(filter(os.path.isfile, (base + end for base in bases for end in ("/__init__.py", ".py"))), None)


def imports(source: str, path: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each module that a file may import outside its functions, with the folders in which that would be found."""
    try:
        with open(source, "rb") as file:
            tree = ast.parse(file.read())
    except (SyntaxError, ValueError, OSError):
        return  # the rank will say so
    for node in run_at_import(tree):
        if isinstance(node, ast.Import):
            names, folders = [alias.name for alias in node.names], path
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
            folders = [os.path.normpath(os.path.join(source, *[".."] * node.level))] if node.level else path
        else:
            continue
        for name in names:
            yield from ((parent, folders) for parent in itertools.accumulate(name.split("."), "{}.{}".format))


def run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        for_types = isinstance(child, ast.If) and ast.unparse(child.test).endswith("TYPE_CHECKING")
        if not for_types and not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.expr)):
            yield child
            yield from run_at_import(child)

"""What the fork server may import ahead of a rank. It runs none of the task's code to find that out."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder

# Each framework, and the modules of it that take the time.
FRAMEWORKS = {
    "torch": ["torch", "torch._dynamo"],
    "flytekit": ["flytekit", "flytekit.bin.entrypoint"],
    "lightning": ["lightning"],
    "pytorch_lightning": ["pytorch_lightning"],
    "transformers": ["transformers", "transformers.trainer"],
}

# What is loaded on demand: torch's launcher, flytekit's own parts, its PyTorch plugin, and the blob stores' drivers.
LATE_PARTS = ("torch.distributed.launcher", "flytekit.", "flytekitplugins.kfpytorch.", "s3fs.", "gcsfs.", "adlfs.")


class NotWarm(Exception):
    """Says why the ranks have to start cold."""


@dataclass
class Target:
    # The interpreter with its flags, and the sys.path that a rank begins with.
    python: list[str]
    path: list[str]
    modules: list[str]


def of_function(python: list[str]) -> Target:
    """For ranks that load the modules which the agent has, as flytekit's do."""
    sources = [getattr(sys.modules.get(name), "__file__", None) for name in task_modules()]
    for source in filter(None, sources):
        check_imports(source, parse(source))
    return Target(
        python,
        sys.path,
        modules_of(set(sys.modules)) + [name for name in list(sys.modules) if name.startswith(LATE_PARTS)],
    )


def task_modules() -> list[str]:
    """The main module, and the one that follows task-module in flytekit's command line."""
    return ["__main__", *(name for word, name in zip(sys.argv, sys.argv[1:]) if word == "task-module")]


def of_command(argv: list[str]) -> Target:
    """For torchrun's `python -u SCRIPT` and `python -u -m MODULE`."""
    python, args = argv[:2], argv[2:]
    if python != [sys.executable, "-u"] or not args:
        raise NotWarm("torchrun does not start them with its own Python")
    # torchrun's sys.path begins with its own folder, where a rank's has that of its script.
    has_first = not getattr(sys.flags, "safe_path", False)
    first = os.getcwd() if args[0] == "-m" else os.path.dirname(os.path.realpath(args[0]))
    path = [first, *sys.path[1:]] if has_first else sys.path
    source = find_module(args[1], path) if args[0] == "-m" else args[0]
    if source is None or not source.endswith(".py") or not os.path.isfile(source):
        raise NotWarm(f"{args[args[0] == '-m']} is not a file of Python source")
    tree = parse(source)
    check_imports(source, tree)
    return Target(
        python, path, modules_of({"torch", *(name for node in run_at_import(tree) for name in imported(node))})
    )


def find_module(name: str, path: list[str]) -> str | None:
    source = None
    for part in [*name.split("."), "__main__"]:
        spec = PathFinder.find_spec(part, path)
        if spec is None:
            return None
        source, path = spec.origin, list(spec.submodule_search_locations or ())
        if not path:
            break
    return source


def modules_of(packages: set[str]) -> list[str]:
    return [module for framework, modules in FRAMEWORKS.items() if framework in packages for module in modules]


def parse(source: str) -> ast.Module:
    try:
        with open(source, "rb") as file:
            return ast.parse(file.read())
    except (SyntaxError, ValueError, OSError) as error:
        raise NotWarm(f"{source} cannot be read as Python") from error


def imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    return [node.module.partition(".")[0]] if isinstance(node, ast.ImportFrom) and node.module else []


def run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes outside functions, in the order of the source."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            yield child
            yield from run_at_import(child)


def check_imports(source: str, tree: ast.Module) -> None:
    """A framework reads variables such as HF_HOME as it is imported, and may be found on a path that the task adds."""
    name, variable_line, path_line = os.path.basename(source), 0, 0
    unimported = set(FRAMEWORKS)
    for node in run_at_import(tree):
        if variable_line and imported(node):
            raise NotWarm(f"{name} sets a variable in line {variable_line}, before its imports")
        if path_line and unimported.intersection(imported(node)):
            raise NotWarm(f"{name} puts a folder first on sys.path in line {path_line}, before it imports a framework")
        unimported.difference_update(imported(node))
        if sets_variable(node):
            variable_line = variable_line or getattr(node, "lineno", 0)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "sys.path.insert":
            path_line = path_line or node.lineno


def sets_variable(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return ast.unparse(node.value).endswith("environ")
    setters = ("environ.setdefault", "environ.update", "putenv", "load_dotenv")
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(setters)

"""Reads a task's functions to learn which of its names go together. A name stands for all that have it."""

from __future__ import annotations

import ast
import collections
import contextlib
import inspect
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .values import Path, is_value

CLOCKS = {"time", "monotonic", "perf_counter", "now", "utcnow"}
# They have run before training, and name everything.
CONSTRUCTORS = ("__init__", "__post_init__")
EXITS = (ast.Return, ast.Continue, ast.Break)


class Branch(NamedTuple):
    """The names in a condition and in the code that depends on it, with those in the functions that they call."""

    tested: set[str]
    used: set[str]
    assigned: set[str]


class Sources:
    def __init__(self, functions: Iterable[types.FunctionType]) -> None:
        trees = [(each.__name__, tree_of(each)) for each in set(functions) if each.__name__ not in CONSTRUCTORS]
        self.bodies = [names_in([tree]) for _, tree in trees]
        self.used = by_name((name, names_in([tree])) for name, tree in trees)
        self.assigned = by_name((name, assigned_in([tree])) for name, tree in trees)
        self.branches = [branch for _, tree in trees for branch in self.branches_in(tree)]

    def branches_in(self, function: ast.AST) -> Iterator[Branch]:
        assignments = (each for each in ast.walk(function) if isinstance(each, ast.Assign))
        local = by_name(
            (target.id, names_in([each.value]))
            for each in assignments
            for target in ast.walk(ast.Tuple(each.targets))
            if isinstance(target, ast.Name)
        )
        for test, code in conditions_in(function):
            used = reached(names_in(code), self.used)
            assigned = assigned_in(code).union(*(self.assigned.get(name, ()) for name in used))
            yield Branch(reached(reached(names_in([test]), local), self.used), used, assigned)

    def made_on_demand(self, changed: Mapping[Path, object], set_up: Collection[Path]) -> set[Path]:
        """Of the resources and credentials, those that the task makes whenever it lacks them, and what says so."""
        found: set[Path] = set()
        for branch in self.branches:
            beside = {path: value for path, value in changed.items() if name_of(path) in branch.assigned}
            notes = {path: value for path, value in beside.items() if path not in set_up}
            is_asked_for = any(name_of(path) in branch.tested for path in beside)
            has_state = any(not is_a_note(name_of(path), value, branch) for path, value in notes.items())
            if is_asked_for and len(notes) < len(beside) and not has_state:
                found.update(beside)
        return found

    def goes_with(self, name: str) -> Callable[[str], bool]:
        """Whether another name is used with this one, or decides whether that is. For one that no code has, all are."""
        beside = [reached(each, self.used) for each in self.bodies if name in each]
        guards = [each.tested | each.assigned for each in self.branches if name in each.used]
        deciding = by_name((assigned, each.tested) for each in self.branches for assigned in each.assigned)
        return reached(set[str]().union(*beside, *guards), deciding).__contains__ if beside else lambda _: True


def is_a_note(name: str, value: object, branch: Branch) -> bool:
    """A flag, a file's name or a time of expiry says only how a resource was made."""
    if branch.tested & CLOCKS:
        return is_value(value)
    return value is True or (isinstance(value, str) and name not in branch.tested)


def name_of(path: Path) -> str:
    """A variable's has its module's before it."""
    return str(path[-1]).rpartition(".")[2]


def tree_of(function: types.FunctionType) -> ast.AST:
    """That of a function with no source is empty."""
    with contextlib.suppress(OSError, SyntaxError):
        source = inspect.getsource(function)
        tree: ast.AST = ast.parse(f"with _:\n{source}" if source[0].isspace() else source)
        return tree
    return ast.Pass()


def conditions_in(function: ast.AST) -> Iterator[tuple[ast.AST, Sequence[ast.AST]]]:
    """Yield each one with the code that depends on it, which after an early exit is all that follows."""
    for node in ast.walk(function):
        if isinstance(node, (ast.IfExp, ast.BoolOp)):
            yield node, [node]
        for block in (each for _, each in ast.iter_fields(node) if isinstance(each, list)):
            for i, statement in enumerate(block):
                if isinstance(statement, (ast.If, ast.While)):
                    exits = isinstance(statement.body[-1], EXITS)
                    yield statement.test, statement.body
                    yield statement.test, [*statement.orelse, *(block[i + 1 :] if exits else ())]


def names_in(code: Sequence[ast.AST]) -> set[str]:
    """A text counts too, since it may be a key, or go to hasattr."""
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.Constant: "value"}
    nodes = (each for part in code for each in ast.walk(part) if type(each) in fields)
    return {name for each in nodes if isinstance(name := getattr(each, fields[type(each)]), str)}


def assigned_in(code: Sequence[ast.AST]) -> set[str]:
    nodes = (each for part in code for each in ast.walk(part))
    return names_in([each for each in nodes if isinstance(getattr(each, "ctx", None), ast.Store)])


def by_name(pairs: Iterable[tuple[str, set[str]]]) -> Mapping[str, set[str]]:
    merged = collections.defaultdict(set)
    for name, names in pairs:
        merged[name].update(names)
    return dict(merged)


def reached(names: set[str], uses: Mapping[str, set[str]]) -> set[str]:
    queue, found = list(names), set(names)
    for name in queue:
        queue += uses.get(name, set()) - found
        found.update(uses.get(name, ()))
    return found

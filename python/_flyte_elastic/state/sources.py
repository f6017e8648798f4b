"""Reads a task's functions to learn which of its names go together. A name stands for all that have it."""

from __future__ import annotations

import ast
import collections
import contextlib
import datetime
import inspect
import time
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .values import Path

CLOCKS, STOPWATCHES = {"time", "now", "utcnow"}, {"monotonic", "perf_counter"}
# They have run before training, and name everything.
CONSTRUCTORS = ("__init__", "__post_init__")
EXITS = (ast.Return, ast.Continue, ast.Break)


class Branch(NamedTuple):
    """The names in a condition and in the code that depends on it, with those in the functions that they call."""

    tested: set[str]
    used: set[str]
    assigned: set[str]
    # The attributes and variables that decide whether the code runs, also in the conditions around this one.
    deciding: set[str]


class Sources:
    def __init__(self, functions: Iterable[types.FunctionType]) -> None:
        trees = [(each.__name__, tree_of(each)) for each in set(functions) if each.__name__ not in CONSTRUCTORS]
        self.statements = [statement for _, tree in trees for statement in statements_in(tree)]
        self.used = by_name((name, names_in([tree])) for name, tree in trees)
        self.assigned = by_name((name, assigned_in([tree])) for name, tree in trees)
        self.branches = [branch for _, tree in trees for branch in self.branches_in(tree)]

    def branches_in(self, function: ast.AST) -> Iterator[Branch]:
        local = locals_in(function)
        conditions = [(test, code, {*nodes_in(code)}) for test, code in conditions_in(function)]
        for test, code, _ in conditions:
            used = reached(names_in(code), self.used)
            assigned = assigned_in(code).union(*(self.assigned.get(name, ()) for name in used))
            tested = reached(reached(names_in([test]), local), self.used)
            deciding = names_in([test, *(outer for outer, _, inside in conditions if test in inside)])
            yield Branch(tested, used, assigned, deciding - {"self", "hasattr", "getattr"})

    def made_on_demand(self, changed: Mapping[Path, object], set_up: Collection[Path]) -> set[Path]:
        """Of the resources and credentials, those that the task makes whenever it lacks them, and what says so."""
        found: set[Path] = set()
        for branch in self.branches:
            beside = {path: value for path, value in changed.items() if name_of(path) in branch.assigned}
            made = beside.keys() & set_up
            is_unconditional = branch.deciding <= {name_of((name,)) for path in beside for name in path}
            flags = {path for path, value in beside.items() if value is True and is_unconditional}
            expiries = {path for path, value in beside.items() if is_a_time(value, branch.tested)}
            texts = {
                path for path, value in beside.items() if type(value) is str and name_of(path) not in branch.tested
            }
            is_asked_for = any(name_of(path) in branch.tested for path in made | flags | expiries)
            if made and is_asked_for and beside.keys() <= made | flags | expiries | texts:
                found |= made | flags | expiries
        return found

    def goes_with(self, name: str) -> Callable[[str], bool]:
        """Whether another name is in a statement with this one, or guards one. For one that no code has, all do."""
        beside = [whole for head, whole in self.statements if name in head]
        guards = [each.tested | each.assigned for each in self.branches if name in each.used]
        deciding = by_name((assigned, each.tested) for each in self.branches for assigned in each.assigned)
        return reached(set[str]().union(*beside, *guards), deciding).__contains__ if beside else lambda _: True


def is_a_time(value: object, tested: set[str]) -> bool:
    """Whether it can be a reading of a clock that a condition looks at."""
    if isinstance(value, (int, float)) and not tested & STOPWATCHES:
        return bool(tested & CLOCKS) and value > time.time() / 2
    return bool(tested & (CLOCKS | STOPWATCHES)) and isinstance(value, (float, datetime.datetime))


def assigns_first(function: Callable[..., object], name: str) -> bool:
    """Whether a method always assigns an attribute before it uses it, or returns."""
    definitions = (each for each in ast.walk(tree_of(function)) if isinstance(each, ast.FunctionDef))
    for statement in getattr(next(definitions, None), "body", ()):
        kinds = {
            type(each.ctx) for each in ast.walk(statement) if isinstance(each, ast.Attribute) and each.attr == name
        }
        if kinds or any(isinstance(each, ast.Return) for each in ast.walk(statement)):
            return isinstance(statement, ast.Assign) and kinds == {ast.Store}
    return False


def name_of(path: Path) -> str:
    """A variable's has its module's before it."""
    return str(path[-1]).rpartition(".")[2]


def tree_of(function: Callable[..., object]) -> ast.AST:
    """That of a function with no source is empty."""
    with contextlib.suppress(OSError, SyntaxError, TypeError):
        source = inspect.getsource(function)
        tree: ast.AST = ast.parse(f"with _:\n{source}" if source[0].isspace() else source)
        return tree
    return ast.Pass()


def locals_in(function: ast.AST) -> Mapping[str, set[str]]:
    """The names from which each local variable is computed."""
    assignments = (each for each in ast.walk(function) if isinstance(each, ast.Assign))
    return by_name(
        (target.id, names_in([each.value]))
        for each in assignments
        for target in nodes_in(each.targets)
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)
    )


def statements_in(function: ast.AST) -> Iterator[tuple[set[str], set[str]]]:
    """Yield the names in each one's head, as in a loop's, and those in all of it."""
    local = locals_in(function)
    for statement in (each for each in ast.walk(function) if isinstance(each, ast.stmt)):
        head = [each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.stmt)]
        yield reached(names_in(head), local), reached(names_in([statement]), local)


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


def nodes_in(code: Sequence[ast.AST]) -> Iterator[ast.AST]:
    return (each for part in code for each in ast.walk(part))


def names_in(code: Sequence[ast.AST]) -> set[str]:
    """A text counts too, since it may be a key, or go to hasattr."""
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.Constant: "value"}
    nodes = (each for each in nodes_in(code) if type(each) in fields)
    return {name for each in nodes if isinstance(name := getattr(each, fields[type(each)]), str)}


def assigned_in(code: Sequence[ast.AST]) -> set[str]:
    return names_in([each for each in nodes_in(code) if isinstance(getattr(each, "ctx", None), ast.Store)])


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

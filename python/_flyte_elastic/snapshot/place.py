"""Where in its script a task starts a training: its calls, and how far each loop around them has come."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..rank import LIBRARIES

NOT_THE_TASKS = {*LIBRARIES, "torch", "_flyte_elastic", "flyte_elastic"}
LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def calls() -> list[tuple[str, str, object, dict[str, object]]]:
    """Return the file, the function, the position and the loops' variables of each of the task's frames."""
    return [describe(frame, line) for frame, line in traceback.walk_stack(sys._getframe()) if is_the_tasks(frame)]


def is_the_tasks(frame: FrameType) -> bool:
    """The others differ between a warm start and a cold one."""
    file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
    is_pythons = file.startswith(("<", sysconfig.get_path("stdlib"))) and "-packages/" not in file
    return not is_pythons and package not in NOT_THE_TASKS


def describe(frame: FrameType, line: int) -> tuple[str, str, object, dict[str, object]]:
    file = frame.f_code.co_filename
    try:
        around = list(enclosing(with_else(ast.parse("".join(linecache.getlines(file, frame.f_globals)))), line))
    except (SyntaxError, ValueError):
        around = []
    loops = [node for node in around if isinstance(node, LOOPS)]
    values = values_of({name for loop in loops for name in counters_of(loop)}, frame)
    targets = {name for loop in loops if not isinstance(loop, ast.While) for name in counters_of(loop)}
    # A fraction that a while loop adds up is a time or a loss, and no count.
    counters = {name: value for name, value in values.items() if name in targets or not isinstance(value, float)}
    return os.path.basename(file), frame.f_code.co_name, position(around, line), counters


def with_else(tree: ast.AST) -> ast.AST:
    """What follows an `if` that returns is its other branch."""
    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]:
        for i, each in reversed(list(enumerate(function.body[:-1]))):
            if isinstance(each, ast.If) and not each.orelse and isinstance(each.body[-1], ast.Return):
                each.orelse, each.end_lineno = function.body[i + 1 :], function.end_lineno
                del function.body[i + 1 :]
    return tree


def enclosing(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """Yield the outermost first."""
    for child in ast.iter_child_nodes(node):
        if getattr(child, "lineno", line) <= line <= (getattr(child, "end_lineno", None) or line):
            yield child
            yield from enclosing(child, line)


def counters_of(loop: Any) -> set[str]:
    if isinstance(loop, ast.While):
        parts = [loop.test, *(each.target for each in ast.walk(loop) if isinstance(each, ast.AugAssign))]
    else:
        parts = [each.target for each in getattr(loop, "generators", [loop])]
    return {each.id for part in parts for each in ast.walk(part) if isinstance(each, ast.Name)}


def values_of(names: set[str], frame: FrameType) -> dict[str, object]:
    """Before Python 3.13, reading a function's variables leaves a copy of them, which would keep its models alive."""
    if not names:
        return {}
    variables = frame.f_locals
    values = {name: variables[name] for name in sorted(names) if name in variables}
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and type(variables) is dict:
        for name in [name for name, value in variables.items() if not isinstance(value, (int, float, str))]:
            del variables[name]
    return values


def position(around: list[ast.AST], line: int) -> object:
    """`if resumes: trainer.fit(..., checkpoint)` and `else: trainer.fit(...)` are one place."""
    call = next((node for node in around if isinstance(node, ast.Call)), None)
    for choice in (node for node in around if isinstance(node, ast.If)):
        alike = [calls_like(call, branch) for branch in branches_of(choice)] if call else []
        if sum(map(bool, alike)) > 1:
            return next(((choice.lineno, found.index(call)) for found in alike if call in found), line)
    return line


def branches_of(choice: ast.If) -> list[list[ast.stmt]]:
    if len(choice.orelse) == 1 and isinstance(further := choice.orelse[0], ast.If):
        return [choice.body, *branches_of(further)]
    return [choice.body, choice.orelse]


def calls_like(call: ast.Call, branch: list[ast.stmt]) -> list[ast.AST | None]:
    found = (node for statement in branch for node in ast.walk(statement) if isinstance(node, ast.Call))
    return [node for node in found if ast.dump(node.func) == ast.dump(call.func)]

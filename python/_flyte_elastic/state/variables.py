"""Some objects' class attributes, and the globals and closures' variables that their code uses at any depth."""

from __future__ import annotations

import collections
import contextlib
import dis
import inspect
import itertools
import sys
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from typing import Any

from ..rank import LIBRARIES
from . import signals

CONTAINERS = (dict, list, set, tuple, collections.deque)
# A library's own kind of container may load what is asked of it.
PLAIN_CONTAINERS = (*CONTAINERS, collections.Counter, collections.OrderedDict, collections.defaultdict)
MISSING = object()
# What a snapshot or a record calls their owner.
VARIABLES = "variable"
NOT_THE_TASKS = {*LIBRARIES, "_flyte_elastic", "torch", "builtins", "abc", "typing"}
INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})

# Those that a snapshot or a checkpoint has set in this process.
restored: set[str] = set()


def package_of(value: object) -> str:
    return str(type(value).__module__).partition(".")[0]


def is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if file is None:
        return package in sys.builtin_module_names
    return bool(file.startswith(INSTALLED) or "-packages/" in file)


def globals_in(code: types.CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"))
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from globals_in(inner)


def functions_in(value: object) -> list[types.FunctionType]:
    """A function without its decorators, or a class's methods."""
    members = [each for kind in value.__mro__ for each in vars(kind).values()] if isinstance(value, type) else [value]
    found = (each.fget if isinstance(each, property) else each for each in members)
    plain = (each.__func__ if isinstance(each, (staticmethod, classmethod)) else each for each in found)
    unwrapped = (inspect.unwrap(each) for each in plain if isinstance(each, types.FunctionType))
    return [each for each in unwrapped if isinstance(each, types.FunctionType)]


class Variables(MutableMapping[str, Any]):
    """Each has a name that is the same in another process. One that has no value is not among its items."""

    def __init__(self, users: Iterable[object], is_the_tasks: Callable[[str], bool]) -> None:
        self.homes: dict[str, tuple[Any, str]] = {}
        # The flags and resources that were seen last time.
        self.noted: set[str] = set()
        self.set_up_flags: set[str] = set()
        self.is_in_first_step = True
        self.signalled = signals.set_by_handlers(NOT_THE_TASKS)
        self.functions: list[types.FunctionType] = []
        seen: set[object] = set()
        queue = [each for user in users for each in (type(user), *getattr(user, "__dict__", {}).values())]
        for used in queue:
            if id(used) in seen or not isinstance(used, (type, types.FunctionType)):
                continue
            seen.add(id(used))
            own = [each for each in functions_in(used) if is_the_tasks(each.__globals__.get("__name__", ""))]
            self.functions += own
            for name, home, key in itertools.chain(*map(homes_of, own), class_attributes_of(used, is_the_tasks)):
                queue.append(value := read(home, key))
                is_signalled = name.rpartition(".")[2] in self.signalled
                if (id(home), key) not in seen and may_be_state(value) and not is_signalled:
                    seen.add((id(home), key))
                    self.homes[f"{len(self.homes)}.{name}" if name in self.homes else name] = home, key
        steps = (step for function in set(self.functions) for step in dis.get_instructions(function))
        self.assigned = {step.argval for step in steps if step.opname == "STORE_ATTR"}

    def but_set_up(self, changed: dict[Any, object], is_resource: Callable[[object], bool]) -> dict[Any, object]:
        """A flag that is raised in the first step, or with a resource, says that this process has been set up."""
        raised = {name for name, value in changed.items() if value is True}
        resources = {name for name, value in changed.items() if is_resource(value)}
        if self.is_in_first_step or resources - self.noted:
            self.set_up_flags |= raised - restored - self.noted
        self.set_up_flags, self.noted = self.set_up_flags & raised, raised | resources
        return {name: value for name, value in changed.items() if name not in self.set_up_flags | resources}

    def __getitem__(self, name: str) -> Any:
        if (value := read(*self.homes[name])) is MISSING:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: object) -> None:
        if name in self.homes:
            restored.add(name)
            home, key = self.homes[name]
            home.update({key: value}) if isinstance(home, dict) else setattr(home, key, value)

    def __delitem__(self, name: str) -> None:
        home, key = self.homes[name]
        home.pop(key) if isinstance(home, dict) else delattr(home, key)

    def __iter__(self) -> Iterator[str]:
        return (name for name, home in self.homes.items() if read(*home) is not MISSING)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def variables_of(owners: Sequence[object], parts: Sequence[object] = ()) -> Variables:
    """An installed package counts as the task's code only if an owner other than a metric is from it."""
    packages = {package_of(each) for each in owners} - {"torchmetrics"}

    def is_the_tasks(module: str) -> bool:
        package = module.partition(".")[0]
        return package not in NOT_THE_TASKS and (package in packages or not is_installed(package))

    return Variables([*owners, *parts], is_the_tasks)


def class_attributes_of(used: object, is_the_tasks: Callable[[str], bool]) -> Iterator[tuple[str, Any, str]]:
    if not isinstance(used, type):
        return
    for kind in used.__mro__:
        for name, value in vars(kind).items() if is_the_tasks(str(kind.__module__)) else ():
            if not name.startswith(("__", "_abc_")) and not hasattr(type(value), "__get__"):
                yield from ((f"{each.__module__}.{each.__qualname__}.{name}", each, name) for each in (kind, used))


def homes_of(function: types.FunctionType) -> Iterator[tuple[str, Any, str]]:
    """Yield each variable's name, the module's dict or the cell that has it, and its key there."""
    module = function.__globals__.get("__name__")
    yield from ((f"{module}.{name}", function.__globals__, name) for name in globals_in(function.__code__))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        yield f"{module}.{function.__qualname__}.{name}", cell, "cell_contents"


def read(home: Any, key: str) -> Any:
    with contextlib.suppress(KeyError, ValueError):
        if isinstance(home, type):
            return vars(home)[key]
        return home[key] if isinstance(home, dict) else getattr(home, key)
    return MISSING


def may_be_state(value: Any) -> bool:
    if isinstance(value, CONTAINERS):
        return type(value) in PLAIN_CONTAINERS
    return not isinstance(value, (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType))

"""Runs a flytekit task as its pod would, for `flyte-elastic try`: FILE TASK [--INPUT VALUE]...

With no folder for the run in the environment, it only prints the task's nodes.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_type_hints

RUN_VARIABLE = "FLYTE_ELASTIC_RUN"


def load(file: Path, name: str) -> Any:
    """As flytekit does, it imports the file from the root of its package."""
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    sys.path.insert(0, str(root))
    task = getattr(importlib.import_module(".".join(file.relative_to(root).with_suffix("").parts)), name, None)
    if not hasattr(getattr(task, "task_config", None), "nnodes"):
        sys.exit(f"{file.name} has no task {name} with an Elastic configuration")
    return task


def reader_for(kind: Any) -> Callable[[str], Any]:
    """Anything but a text or a path is given as JSON."""
    if kind in (str, int, float) or (isinstance(kind, type) and issubclass(kind, os.PathLike)):
        return kind  # type: ignore[no-any-return]

    def json_value(text: str) -> Any:
        value = json.loads(text)
        return kind(**value) if hasattr(kind, "__dataclass_fields__") else value

    return json_value


def inputs_of(task: Any, words: list[str]) -> dict[str, Any]:
    parser, kinds = argparse.ArgumentParser(task.name, allow_abbrev=False), get_type_hints(task.task_function)
    defaults = task.python_interface.default_inputs_as_kwargs
    for name in task.python_interface.inputs:
        flags = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
        parser.add_argument(
            *flags, type=reader_for(kinds.get(name)), required=name not in defaults, default=argparse.SUPPRESS
        )
    return vars(parser.parse_args(words))


def main() -> None:
    from flytekit.bin.entrypoint import setup_execution
    from flytekit.extend import IgnoreOutputs

    file, name, *words = sys.argv[1:]
    task = load(Path(file).resolve(), name)
    inputs = inputs_of(task, words)
    if not (run := os.environ.get(RUN_VARIABLE)):
        print(f"\n{task.task_config.nnodes}")
        return
    os.makedirs(raw := os.path.join(run, "raw"), exist_ok=True)
    with setup_execution(raw, checkpoint_path=f"{raw}/checkpoint"), contextlib.suppress(IgnoreOutputs):
        task.execute(**inputs)


if __name__ == "__main__":
    main()

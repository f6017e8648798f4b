"""The scenario as flytekit tasks."""

import os
from dataclasses import replace

import flytekit
from flytekitplugins.kfpytorch import Elastic

from scenario import run

elastic = Elastic(nnodes=os.environ["E2E_NNODES"], max_restarts=int(os.environ["E2E_MAX_RESTARTS"]))


@flytekit.task(task_config=elastic)
def with_output() -> float:
    return run()


@flytekit.task(task_config=elastic)
def without_output() -> None:
    run()


@flytekit.task(task_config=elastic)
def with_flyte_checkpoint() -> float:
    return run(flytekit.current_context().checkpoint)


@flytekit.task(task_config=replace(elastic, start_method="fork", nproc_per_node=2))
def forked_with_flyte_checkpoint() -> float:
    return run(flytekit.current_context().checkpoint)


@flytekit.task
def not_elastic() -> float:
    return run()

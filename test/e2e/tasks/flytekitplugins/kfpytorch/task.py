"""What the real plugin does once its pod runs, quirks included. The tests write its task templates.

Only the endpoint comes from the environment, and the run id is the execution's name. Torch's launcher is imported as
the task is defined, but its names are looked up as it runs. SIGTERM, and every rank but 0, end without outputs.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import flytekit
from flytekit.core.context_manager import FlyteContextManager
from flytekit.deck.deck import TimeLineDeck
from flytekit.exceptions.user import FlyteRecoverableException, FlyteUserRuntimeException
from flytekit.extend import IgnoreOutputs, TaskPlugins
from flytekit.loggers import logger

cloudpickle = flytekit.lazy_module("cloudpickle")


@dataclass
class Elastic:
    nnodes: int | str = 1
    nproc_per_node: int = 1
    start_method: str = "spawn"
    monitor_interval: int = 5
    max_restarts: int = 0
    rdzv_configs: dict = field(default_factory=lambda: {"timeout": 900, "join_timeout": 900})


class Result(NamedTuple):
    """Every rank sends all of this to its agent, through torch's pipe."""

    value: Any
    decks: list
    metadata: Any


def recoverable_mark(error_file):
    """Torch passes a rank's error on only as text, so a file beside that tells the agent its kind."""
    return Path(error_file).parent / "recoverable_error"


def run_rank(function, inputs):
    try:
        value = function(**inputs)
    except FlyteRecoverableException:
        recoverable_mark(os.environ["TORCHELASTIC_ERROR_FILE"]).touch()
        raise
    tracker = FlyteContextManager.current_context().output_metadata_tracker
    return Result(value, flytekit.current_context().decks, tracker.get(value) if tracker else None)


def run_spawned_rank(pickled, inputs, paths):
    from flytekit.bin.entrypoint import setup_execution

    with setup_execution(**paths):
        return run_rank(cloudpickle.loads(pickled), inputs)


def storage_paths():
    context = flytekit.current_context()
    try:
        to, back = context.checkpoint._checkpoint_dest, context.checkpoint._checkpoint_src
    except NotImplementedError:
        to = back = None
    return {"raw_output_data_prefix": context.raw_output_prefix, "checkpoint_path": to, "prev_checkpoint": back}


def as_flyte_error(failure):
    """The first rank to fail decides. A recoverable error keeps only the text of torch's report."""
    first = failure.get_first_failure()[1]
    if recoverable_mark(first.error_file).exists():
        return FlyteRecoverableException(failure.format_msg(), timestamp=first.timestamp)
    return FlyteUserRuntimeException(failure, timestamp=first.timestamp)


def take_over(result):
    flytekit.current_context().decks.extend(deck for deck in result.decks if not isinstance(deck, TimeLineDeck))
    if result.metadata:
        FlyteContextManager.current_context().output_metadata_tracker.add(result.value, result.metadata)
    return result.value


class ElasticTask(flytekit.PythonFunctionTask):
    def __init__(self, task_config, task_function, **settings):
        kind = "python-task" if task_config.nnodes == 1 else "pytorch"
        super().__init__(task_config, task_function, task_type=kind, task_type_version=1, **settings)
        from torch.distributed.run import parse_min_max_nnodes

        self.nodes = parse_min_max_nnodes(str(task_config.nnodes))

    def entry_point(self, inputs):
        if self.task_config.start_method == "spawn":
            return run_spawned_rank, (cloudpickle.dumps(self.task_function), inputs, storage_paths())
        if self.task_config.start_method == "fork":
            # A closure, which cannot be pickled. The rank has the agent's context, checkpoint and decks.
            return lambda: run_rank(self.task_function, inputs), ()
        raise ValueError(f"no such start method: {self.task_config.start_method}")

    def execute(self, **inputs):
        from torch.distributed.elastic.multiprocessing.api import SignalException
        from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
        from torch.distributed.launcher.api import LaunchConfig, elastic_launch

        settings = self.task_config
        if settings.nproc_per_node > 1:
            os.environ.setdefault("OMP_NUM_THREADS", "1")  # after the agent has imported torch
        launch = LaunchConfig(
            *self.nodes,
            nproc_per_node=settings.nproc_per_node,
            max_restarts=settings.max_restarts,
            monitor_interval=settings.monitor_interval,
            run_id=flytekit.current_context().execution_id.name,
            rdzv_backend="c10d",
            rdzv_endpoint=os.environ.get("PET_RDZV_ENDPOINT", "localhost:0"),
            start_method=settings.start_method,
            rdzv_configs=settings.rdzv_configs,
        )
        function, arguments = self.entry_point(inputs)
        try:
            by_rank = elastic_launch(config=launch, entrypoint=function)(*arguments)
        except SignalException as signal:
            logger.exception("The agent stops: %s", signal)  # so a traceback ends the log of a pod that exits 0
            raise IgnoreOutputs from signal
        except ChildFailedError as failure:
            raise as_flyte_error(failure)  # noqa: B904 - the real one chains it implicitly, which shows in the message
        if 0 not in by_rank:
            raise IgnoreOutputs
        return take_over(by_rank[0])


TaskPlugins.register_pythontask_plugin(Elastic, ElasticTask)

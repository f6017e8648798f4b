"""A stand-in for the Elastic task of flytekitplugins-kfpytorch, which conda-forge does not have.

It keeps the behaviour that a backend can see. Only the endpoint comes from the environment. The run id is the
execution's name. A failed process becomes a user error. SIGTERM, and every rank but 0, end without outputs.
"""

import os
from dataclasses import dataclass, field

import cloudpickle
import flytekit
from flytekit.bin.entrypoint import setup_execution
from flytekit.core.base_task import IgnoreOutputs
from flytekit.exceptions.user import FlyteUserRuntimeException
from flytekit.extend import TaskPlugins
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch
from torch.distributed.run import parse_min_max_nnodes


@dataclass
class Elastic:
    nnodes: str
    start_method: str = "spawn"
    nproc_per_node: int = 1
    max_restarts: int = 0
    monitor_interval: int = 5
    rdzv_configs: dict = field(default_factory=lambda: {"timeout": 900, "join_timeout": 900})


def run_rank(function, inputs, paths):
    with setup_execution(**paths):
        return cloudpickle.loads(function)(**inputs)


class ElasticTask(flytekit.PythonFunctionTask):
    def execute(self, **inputs):
        context, settings = flytekit.current_context(), self.task_config
        paths = {
            "raw_output_data_prefix": context.raw_output_prefix,
            "checkpoint_path": context.checkpoint._checkpoint_dest,
            "prev_checkpoint": context.checkpoint._checkpoint_src,
        }
        launch = LaunchConfig(
            *parse_min_max_nnodes(str(settings.nnodes)),
            nproc_per_node=settings.nproc_per_node,
            max_restarts=settings.max_restarts,
            monitor_interval=settings.monitor_interval,
            run_id=context.execution_id.name,
            rdzv_backend="c10d",
            rdzv_endpoint=os.environ.get("PET_RDZV_ENDPOINT", "localhost:0"),
            start_method=settings.start_method,
            rdzv_configs=settings.rdzv_configs,
        )
        try:
            by_rank = elastic_launch(launch, run_rank)(cloudpickle.dumps(self.task_function), inputs, paths)
        except SignalException as signal:
            raise IgnoreOutputs from signal
        except ChildFailedError as failure:
            raise FlyteUserRuntimeException(failure, timestamp=failure.get_first_failure()[1].timestamp) from failure
        if 0 not in by_rank:
            raise IgnoreOutputs
        return by_rank[0]


TaskPlugins.register_pythontask_plugin(Elastic, ElasticTask)

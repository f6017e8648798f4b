"""Launches steps.train, or a script, as flytekit's Elastic does: functions.py START_METHOD [SCRIPT ARG...]."""

import os
import runpy
import sys

from torch.distributed.launcher.api import LaunchConfig, elastic_launch
from torch.distributed.run import parse_min_max_nnodes

import steps


def launch(function, start_method):
    config = LaunchConfig(
        *parse_min_max_nnodes(os.environ["PET_NNODES"]),
        nproc_per_node=int(os.environ["PET_NPROC_PER_NODE"]),
        max_restarts=int(os.environ["PET_MAX_RESTARTS"]),
        monitor_interval=5,
        run_id="run",
        rdzv_backend="c10d",
        rdzv_endpoint=os.environ["PET_RDZV_ENDPOINT"],
        start_method=start_method,
    )
    print("results:", sorted(elastic_launch(config, function)().items()))


def run_script():
    del sys.argv[:2]
    runpy.run_path(os.path.abspath(sys.argv[0]))


if __name__ == "__main__":
    launch(run_script if sys.argv[2:] else steps.train, sys.argv[1])

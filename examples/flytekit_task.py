"""An elastic flytekit task. Nothing in it is specific to the plugin."""

from flytekit import task
from flytekitplugins.kfpytorch import Elastic

from train import SharedCheckpoint, train


@task(
    # A range and max_restarts are what ask for lost workers to be replaced. Each loss uses one restart.
    task_config=Elastic(nnodes="2:3", nproc_per_node=1, max_restarts=10),
    interruptible=True,
)
def fit(steps: int, checkpoint: str) -> float:
    return train(steps, SharedCheckpoint(checkpoint))

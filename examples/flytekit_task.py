"""An elastic flytekit task. Nothing in it is specific to the plugin."""

from flytekit import task
from flytekitplugins.kfpytorch import Elastic

from train import SharedCheckpoint, train


@task(
    # Without the runtime, it takes a range and max_restarts to outlive a worker, and each loss uses one restart.
    task_config=Elastic(nnodes="2:3", nproc_per_node=1, max_restarts=10),
    interruptible=True,
)
def fit(steps: int, checkpoint: str) -> float:
    return train(steps, SharedCheckpoint(checkpoint))

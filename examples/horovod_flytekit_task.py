"""Elastic Horovod from the command line: flytekit writes the horovodrun flags, and the plugin corrects them."""

from flytekit import PodTemplate, task
from flytekitplugins.kfmpi import HorovodJob, Launcher, Worker

from horovod_train import train


@task(
    task_config=HorovodJob(launcher=Launcher(replicas=1), worker=Worker(replicas=4), slots=1),
    pod_template=PodTemplate(annotations={"flyte-elastic/min-workers": "2"}),
)
def fit(steps: int) -> float:
    return train(steps)

"""Decides, at each of torch's launches, whether the runtime or torch's own rendezvous runs it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

from . import is_rank
from .supervisor import Supervisor

AGENT = "torch.distributed.elastic.agent.server.api"
PROCESSES = "torch.distributed.elastic.multiprocessing.api"

# The names in torch that the agent leans on. Most are private.
NEEDED = {
    "torch.distributed.launcher.api": [
        "rdzv_registry",
        "LocalElasticAgent._invoke_run",
        "LocalElasticAgent._initialize_workers",
        "LocalElasticAgent._rendezvous",
        "LocalElasticAgent._monitor_workers",
        "LocalElasticAgent._shutdown",
    ],
    AGENT: ["Worker.role_world_size", "WorkerGroup.master_addr", "WorkerGroup.master_port", "WorkerState.HEALTHY"],
    PROCESSES: ["PContext.pids", "SignalException", "SubprocessHandler._popen"],
}


def install(api: ModuleType) -> None:
    launch_agent = getattr(api, "launch_agent", None)
    if launch_agent is None:
        return

    @functools.wraps(launch_agent)
    def launch(config: Any, *args: Any, **kwargs: Any) -> Any:
        with attached(api, config):
            return launch_agent(config, *args, **kwargs)

    vars(api)["launch_agent"] = launch


def first_missing() -> str | None:
    for module, names in NEEDED.items():
        for name in names:
            found: object = sys.modules.get(module)
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is None:
                return name
    return None


def attach(config: Any) -> tuple[Supervisor, bool] | None:
    """Return the supervisor and whether it wants warm starts, if it takes this launch."""
    supervisor = Supervisor()
    if missing := first_missing():
        supervisor.tell(
            "unfit", why=f"the runtime does not know torch {sys.modules['torch'].__version__}: it lacks {missing}"
        )
    else:
        launcher = {
            "minWorkers": config.min_nodes,
            "maxWorkers": config.max_nodes,
            "processes": config.nproc_per_node,
            "maxRestarts": config.max_restarts,
        }
        supervisor.tell("attach", pid=os.getpid(), launcher=launcher, host=config.local_addr)
        answer = supervisor.command()["do"]
        if answer != "stay-away":
            return supervisor, answer == "attach-warm"
    supervisor.close()
    return None


@contextlib.contextmanager
def attached(api: ModuleType, config: Any) -> Iterator[None]:
    attachment = None
    if not is_rank():
        with contextlib.suppress(OSError):
            attachment = attach(config)
    if attachment is None:
        yield
        return

    from .agent import Agent, Rendezvous
    from .patching import replaced

    supervisor, warm = attachment
    agent, registry = functools.partial(Agent, supervisor, warm), SimpleNamespace(get_rendezvous_handler=Rendezvous)
    with (
        contextlib.closing(supervisor),
        replaced(api, "LocalElasticAgent", agent),
        replaced(api, "rdzv_registry", registry),
    ):
        yield

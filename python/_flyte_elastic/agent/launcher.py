"""Decides, at each of torch's launches, whether the runtime or torch's own rendezvous runs it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

from .. import is_rank
from ..line import Line
from ..messages import Attach, Command, Do, Launcher, Unfit
from ..patching import first_missing, replaced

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


def attach(config: Any) -> tuple[Line, bool] | None:
    """Return the line to the supervisor and whether that wants warm starts, if it takes this launch."""
    line = Line()
    if missing := first_missing(NEEDED):
        line.tell(Unfit(f"the runtime does not know torch {sys.modules['torch'].__version__}: it lacks {missing}"))
    else:
        launcher = Launcher(config.min_nodes, config.max_nodes, config.nproc_per_node, config.max_restarts)
        line.tell(Attach(os.getpid(), launcher, config.local_addr, str(config.rdzv_endpoint), str(config.run_id)))
        answer = Command.read(line.hear() or {}).do
        if answer != Do.STAY_AWAY:
            return line, answer == Do.ATTACH_WARM
    line.close()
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

    line, warm = attachment
    agent, registry = functools.partial(Agent, line, warm), SimpleNamespace(get_rendezvous_handler=Rendezvous)
    with (
        contextlib.closing(line),
        replaced(api, "LocalElasticAgent", agent),
        replaced(api, "rdzv_registry", registry),
    ):
        yield

"""Torch's agent, which starts its ranks when the supervisor says so, and never waits for a peer."""

from __future__ import annotations

import os
import signal
import threading
from typing import Any

from torch.distributed import HashStore
from torch.distributed.elastic.agent.server.api import Worker, WorkerState
from torch.distributed.elastic.agent.server.local_elastic_agent import LocalElasticAgent
from torch.distributed.elastic.multiprocessing.api import SignalException

from . import leave_environment
from .supervisor import Supervisor
from .warm import Starter

POLL_SECONDS = 0.05


class Rendezvous:
    """What torch asks of a rendezvous handler once it no longer meets its peers there."""

    use_agent_store = False

    def __init__(self, parameters: Any) -> None:
        self.parameters = parameters

    def get_backend(self) -> str:
        return str(self.parameters.backend)

    def get_run_id(self) -> str:
        return str(self.parameters.run_id)

    def shutdown(self) -> bool:
        return True


class Agent(LocalElasticAgent):  # type: ignore[misc]
    def __init__(self, supervisor: Supervisor, warm: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        os.register_at_fork(after_in_child=leave_environment)
        self.supervisor, self.seat = supervisor, dict[str, Any]()
        self.starter = Starter(arguments["spec"], arguments.get("start_method", "spawn"), warm)

    def _invoke_run(self, role: str = "") -> Any:
        try:
            self.supervisor.tell("ready", why=self.starter.warm_up())
            return self.obey()
        except SignalException as notice:
            # The supervisor passes SIGTERM on to the command too, which may pass it back here.
            if notice.sigval == signal.SIGTERM and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
            raise
        finally:
            self.starter.close()

    def obey(self) -> Any:
        group, result = self.get_worker_group(), None
        while True:
            command = self.supervisor.command()
            if command["do"] == "start":
                result = self.train(command["seat"])
            elif command["do"] == "return":
                return result or self._monitor_workers(group)

    def train(self, seat: dict[str, Any]) -> Any:
        """Run one generation. Return its result, or None if it was stopped."""
        group, self.seat = self.get_worker_group(), seat
        # Torch derives TORCHELASTIC_RESTART_COUNT from this, and tasks resume where that is above 0.
        self._remaining_restarts = group.spec.max_restarts - (seat["generation"] - 1)
        with self.starter.starting(seat["firstRank"]):
            self._initialize_workers(group)
        pids, error_files = self._pcontext.pids(), getattr(self._pcontext, "error_files", {})
        self.supervisor.tell("started", ranks=[{"pid": pids[i], "errorFile": error_files.get(i)} for i in sorted(pids)])

        result = self.await_result(group)
        if result is None:
            exit_codes = [await_exit(pids[i]) for i in sorted(pids)]
        else:
            exit_codes = [exit_code(result, worker.global_rank) for worker in group.workers]
        self._shutdown()
        self.supervisor.tell("ended", exitCodes=exit_codes)
        return result

    def await_result(self, group: Any) -> Any:
        while self.supervisor.command(POLL_SECONDS)["do"] != "expect-end":
            result = self._monitor_workers(group)
            if result.state != WorkerState.HEALTHY:
                group.state = result.state
                return result
        return None

    def _rendezvous(self, group: Any) -> None:
        seat = self.seat
        group.store, group.group_rank, group.group_world_size = HashStore(), seat["index"], seat["workers"]
        group.master_addr, group.master_port = seat["rankZero"]["host"], seat["rankZero"]["port"]
        ranks = range(seat["firstRank"], seat["firstRank"] + group.spec.local_world_size)
        group.workers = [Worker(local, rank, rank, seat["ranks"], seat["ranks"]) for local, rank in enumerate(ranks)]


def exit_code(result: Any, rank: int) -> int:
    if rank in result.failures:
        return int(result.failures[rank].exitcode)
    return 0 if result.failures or result.state == WorkerState.SUCCEEDED else 1


def await_exit(pid: int) -> int:
    """Leave the process for torch to collect. One that it has collected already had succeeded."""
    try:
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    except ChildProcessError:
        return 0
    assert ended is not None
    return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

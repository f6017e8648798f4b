"""Torch's agent, which starts its ranks when the supervisor says so, and never waits for a peer."""

from __future__ import annotations

import contextlib
import os
import signal
from typing import Any

from torch.distributed import HashStore
from torch.distributed.elastic.agent.server.api import Worker, WorkerState
from torch.distributed.elastic.agent.server.local_elastic_agent import LocalElasticAgent
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ProcessFailure

from .. import leave_environment
from ..line import Line
from ..messages import Command, Do, Ended, Failing, Process, Ready, Seat, Started
from ..sizes import Range
from ..snapshot.courier import Couriers
from .notice import Notice, accept
from .starter import Starter

POLL_SECONDS = 0.05
# A signal that comes just before a wait, or to another thread, does not end it. Its handler runs only afterwards.
IDLE_SECONDS = 0.5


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
    def __init__(self, line: Line, warm: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        os.register_at_fork(after_in_child=leave_environment)
        self.line, self.couriers, self.notice = line, Couriers(), Notice()
        # Those of the latest generation. One that torch has ended has 0.
        self.exit_codes: list[int] = []
        self.starter = Starter(arguments["spec"], arguments.get("start_method", "spawn"), warm)

    def _invoke_run(self, role: str = "") -> Any:
        try:
            self.line.tell(Ready(self.starter.warm_up()))
            return self.obey()
        except SignalException as notice:
            if notice.sigval == signal.SIGTERM:
                accept(notice)
            raise
        finally:
            self.starter.close()

    def command(self, timeout: float) -> Command | None:
        """A courier is started whatever else the agent is waiting for."""
        while heard := self.line.hear(timeout):
            if (command := Command.read(heard)).do != Do.START_COURIER:
                return command
            self.couriers.start()
        self.couriers.collect()
        self.notice.raise_if_dropped()
        return None

    def obey(self) -> Any:
        group, result = self.get_worker_group(), None
        while True:
            if not (command := self.command(IDLE_SECONDS)):
                continue
            if command.seat:
                result = self.train(command.seat)
            elif command.do == Do.RETURN:
                return self.blaming(command.culprit, result or self._monitor_workers(group))

    def blaming(self, culprit: int, result: Any) -> Any:
        """Of a function's ranks torch names only one that has failed, which may merely have lost the culprit."""
        worker = self.get_worker_group().workers[culprit]
        if result.failures and worker.global_rank not in result.failures:
            failure = ProcessFailure(
                culprit, worker.id, self.exit_codes[culprit] or 1, self._pcontext.error_files[culprit]
            )
            result.failures = {worker.global_rank: failure}
        return result

    def train(self, seat: Seat) -> Any:
        """Run one generation. Return its result, or None if it was stopped."""
        group, self.seat = self.get_worker_group(), seat
        clear_files(self._pcontext)
        launched = group.spec.rdzv_handler.parameters
        Range(launched.min_nodes, launched.max_nodes, seat.batches).leave_for_ranks()
        # Torch derives TORCHELASTIC_RESTART_COUNT from this, and tasks resume where that is above 0.
        self._remaining_restarts = group.spec.max_restarts - (seat.generation - 1)
        with self.starter.starting(seat.first_rank):
            self._initialize_workers(group)
        self.notice.watch()
        pids, error_files = self._pcontext.pids(), getattr(self._pcontext, "error_files", {})
        logs = getattr(self._pcontext, "stderrs", {})
        ranks = [Process(pids[i], error_files.get(i), logs.get(i)) for i in sorted(pids)]
        self.line.tell(Started(ranks))

        result = self.await_result(group, ranks)
        if result is None:
            self.exit_codes = [peek_exit(rank.pid, wait=True) for rank in ranks]
        else:
            told = (exit_code(result, worker.global_rank) for worker in group.workers)
            self.exit_codes = [seen or code for seen, code in zip(self.exit_codes, told)]
        self._shutdown()
        self.line.tell(Ended(self.exit_codes))
        return result

    def await_result(self, group: Any, ranks: list[Process]) -> Any:
        """Torch ends all ranks as soon as it sees one fail, so it does not look while another may be saving."""
        failing = may_collect = False
        self.exit_codes = [0] * len(ranks)
        while True:
            if command := self.command(POLL_SECONDS):
                if command.do == Do.EXPECT_END:
                    return None
                may_collect = failing and command.do == Do.COLLECT
            self.exit_codes = [seen or peek_exit(rank.pid) for seen, rank in zip(self.exit_codes, ranks)]
            if not failing and any(self.exit_codes):
                failing = True
                self.line.tell(Failing())
            if may_collect or not failing:
                result = self._monitor_workers(group)
                if result.state != WorkerState.HEALTHY:
                    group.state = result.state
                    return result

    def _rendezvous(self, group: Any) -> None:
        seat = self.seat
        group.store, group.group_rank, group.group_world_size = HashStore(), seat.index, seat.workers
        group.master_addr, group.master_port = seat.host, seat.port
        ranks = range(seat.first_rank, seat.first_rank + group.spec.local_world_size)
        group.workers = [Worker(local, rank, rank, seat.ranks, seat.ranks) for local, rank in enumerate(ranks)]


def clear_files(ended: Any) -> None:
    """Remove what torch has put into the temporary folder for a generation. A folder with logs in it stays."""
    for path in getattr(getattr(ended, "_pc", None), "error_files", ()):
        with contextlib.suppress(OSError):
            os.remove(path)
    for path in getattr(ended, "error_files", {}).values():
        if "/torchelastic_" in path:
            rank_folder = os.path.dirname(path)
            with contextlib.suppress(OSError):
                for file in os.scandir(rank_folder):
                    if file.path == path or file.stat().st_size == 0:  # such as a mark beside the error
                        os.remove(file.path)
                os.rmdir(rank_folder)
                os.rmdir(os.path.dirname(rank_folder))


def exit_code(result: Any, rank: int) -> int:
    if rank in result.failures:
        return int(result.failures[rank].exitcode)
    return 0 if result.failures or result.state == WorkerState.SUCCEEDED else 1


def peek_exit(pid: int, wait: bool = False) -> int:
    """Leave the process for torch to collect. Return 0 if it still runs, or if torch has found it to have succeeded."""
    try:
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | (0 if wait else os.WNOHANG))
    except ChildProcessError:
        return 0
    if ended is None:
        return 0
    return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

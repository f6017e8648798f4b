import signal
import socket
import threading
import types

import pytest
from torch.distributed.elastic.multiprocessing.api import SignalException, _terminate_process_handler

from _flyte_elastic.agent.agent import Agent
from _flyte_elastic.agent.notice import Notice
from _flyte_elastic.line import Line
from _flyte_elastic.messages import Do
from _flyte_elastic.snapshot.courier import Couriers


@pytest.fixture
def idle():
    """An agent whose ranks have ended, and its supervisor, which hangs up on one that stays."""
    agent, line = Agent.__new__(Agent), Line.__new__(Line)
    (line.socket, supervisor), line.unread = socket.socketpair(), b""
    vars(agent).update(line=line, couriers=Couriers(), notice=Notice(), _worker_group=None)
    before = signal.signal(signal.SIGTERM, _terminate_process_handler)
    agent.notice.watch()
    patience = threading.Timer(20, supervisor.close)
    patience.start()
    with line.socket, supervisor:
        yield types.SimpleNamespace(agent=agent, supervisor=supervisor)
    patience.cancel()
    signal.signal(signal.SIGTERM, before)


def test_a_notice_that_does_not_interrupt_the_wait_ends_the_agent(idle):
    threading.Timer(0.2, signal.raise_signal, [signal.SIGTERM]).start()
    with pytest.raises(SignalException):
        idle.agent.obey()
    assert idle.supervisor.fileno() >= 0


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_notice_whose_exception_python_drops_ends_the_agent(idle):
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    idle.agent.couriers.start = Interrupted
    idle.supervisor.sendall(f'{{"do": "{Do.START_COURIER.value}"}}\n'.encode())
    with pytest.raises(SignalException):
        idle.agent.obey()


def test_a_handler_that_torch_has_not_replaced_runs_once(idle):
    calls = []
    signal.signal(signal.SIGTERM, lambda number, _: calls.append(number))
    idle.agent.notice.watch()
    idle.agent.notice.watch()
    signal.raise_signal(signal.SIGTERM)
    assert (calls, idle.agent.command(0)) == ([signal.SIGTERM], None)

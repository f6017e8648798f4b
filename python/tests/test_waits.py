import itertools
from urllib.parse import urlparse

import pytest

from _flyte_elastic.rank import store, waits


@pytest.fixture
def recorder(monkeypatch):
    """What NCCL's flight recorder says, with a second between any two readings of the clock."""
    state = {"pg_status": {"0": {"last_enqueued_collective": "8", "last_completed_collective": "7"}}, "entries": []}
    monkeypatch.setattr(waits, "read_recorder", lambda name, entries=False: dict(state) if "nccl" in name else {})
    monkeypatch.setattr(waits.time, "monotonic", itertools.count().__next__)
    return state


def entry(name, retired=False):
    return {"profiling_name": f"nccl:{name}", "retired": retired, "state": "scheduled"}


def after_a_while(rank):
    return [rank.collective({"0": 8}) for _ in range(3)][-1]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([entry("broadcast", retired=True), entry("all_reduce"), entry("barrier")], "all_reduce"),
        ([entry("recv 1<-0")], "send"),
        ([entry("all_reduce", retired=True)], ""),
    ],
)
def test_a_rank_waits_in_its_oldest_unfinished_collective(recorder, entries, expected):
    recorder["entries"] = entries
    assert after_a_while(waits.Waits()) == expected


def test_sends_that_go_on_are_no_wait(recorder):
    rank, recorder["entries"] = waits.Waits(), [entry("send 0->1")]
    for sent in range(5):
        recorder["pg_status"] = {"0": {"last_enqueued_collective": sent + 1, "last_completed_collective": sent}}
        assert rank.collective({"0": 8}) == ""


@pytest.mark.parametrize(("host", "written"), [("fd00::1", "fd00::1"), ("fd00::1", "[fd00::1]"), ("10.0.0.1",) * 2])
def test_a_url_with_the_masters_address_is_parsed(monkeypatch, host, written):
    monkeypatch.setenv("MASTER_ADDR", host)
    url = store.with_brackets(urlparse, f"tcp://{written}:4242?rank=1")
    assert (url.hostname, url.port) == (host, 4242)

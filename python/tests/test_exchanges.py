import pytest
import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional
from torch.distributed import all_gather

from _flyte_elastic.sizes import exchanges

EXCHANGES = {
    "under an imported name": lambda given: all_gather([given.clone()], given),
    "functional": lambda given: functional.all_gather_single(given, 0, dist.group.WORLD).sum().item(),
    "added up": dist.all_reduce,
}


@pytest.fixture(autouse=True)
def group():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def has_rows(exchange, given):
    with exchanges.noting() as found:
        EXCHANGES[exchange](given)
    return any(found)


@pytest.mark.parametrize("exchange", EXCHANGES)
def test_features_are_told_from_losses_and_counts(exchange):
    assert has_rows(exchange, torch.ones(3, 2))
    assert not has_rows(exchange, torch.ones(3))
    assert not has_rows(exchange, torch.ones(3, 2, dtype=torch.long))


@pytest.mark.parametrize("exchange", ["under an imported name", "added up"])
def test_without_a_flight_recorder(exchange, monkeypatch):
    monkeypatch.setattr(exchanges, "FLIGHT_RECORDERS", ())
    assert has_rows(exchange, torch.ones(3, 2))
    assert not has_rows(exchange, torch.ones(3))


@pytest.mark.parametrize("sparse", [False, True])
def test_the_gradients_of_ddp_are_no_features(sparse):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(4, 2, sparse=sparse))
    with exchanges.noting() as found:
        model(torch.tensor([1, 2])).sum().backward()
    assert not any(found)

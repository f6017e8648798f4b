import itertools

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, Sampler, WeightedRandomSampler

from _flyte_elastic.state import encoding, loaders, randomness


class Noisy:
    def __init__(self):
        self.loaded = 0

    def __len__(self):
        return 12

    def __getitem__(self, index):
        self.loaded += 1
        return index + torch.rand(()) / 2


ORDERS = {
    "shuffled": lambda: {"shuffle": True},
    "by a generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(3)},
    "by weight": lambda: {"sampler": WeightedRandomSampler(range(1, 13), 12)},
}


def followed(order):
    watch, loader = loaders.Loaders(), DataLoader(Noisy(), 2, **ORDERS[order]())
    watch.orders = [loaders.Order(loader)]
    return watch, loader


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("done", range(1, 6))
def test_an_epoch_goes_on_where_it_was_and_loads_nothing_twice(order, done):
    watch, loader = followed(order)
    with watch.watching():
        list(loader)
        batches = iter(loader)
        list(itertools.islice(batches, done))
        saved = encoding.encode([watch.capture(), randomness.on_host()])
        expected = [batch.tolist() for batch in itertools.chain(batches, loader)]

    torch.seed()
    (state, random), (watch, loader) = encoding.decode(saved), followed(order)
    with watch.watching():
        watch.restore(state, step=done)
        watch.orders[0].go_on(done, random)
        assert [batch.tolist() for batch in itertools.chain(loader, loader)] == expected
    assert loader.dataset.loaded == 24 - 2 * done


def test_only_torchs_own_samplers_are_skipped_in():
    class Own(Sampler):
        def __iter__(self):
            return iter(range(4))

    class Stream(IterableDataset):
        __iter__ = Own.__iter__

    class Stateful(DataLoader):
        def state_dict(self):
            return {}

    assert loaders.can_skip(DataLoader(range(4), shuffle=True), ())
    for other in DataLoader(range(4), sampler=Own()), DataLoader(Stream()), Stateful(range(4)), iter(range(4)):
        assert not loaders.can_skip(other, ())

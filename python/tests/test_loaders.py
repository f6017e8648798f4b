import itertools
import random

import numpy
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, Sampler, Subset, WeightedRandomSampler

from _flyte_elastic.state import datasets, encoding, loaders, randomness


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
    (state, drawn), (watch, loader) = encoding.decode(saved), followed(order)
    with watch.watching():
        watch.restore(state, step=done)
        watch.orders[0].go_on(done, drawn)
        assert [batch.tolist() for batch in itertools.chain(loader, loader)] == expected
    assert loader.dataset.loaded == 24 - 2 * done


class Jitter:
    def __init__(self):
        self.generator = random.Random(1)

    def __call__(self, value):
        return value + self.generator.random()


class Curriculum(torch.utils.data.Dataset):
    def __init__(self):
        self.level, self.shard, self.rows = 1, -1, []
        self.generator, self.transforms = numpy.random.default_rng(1), [Jitter()]

    def __getitem__(self, index):
        if self.shard != index // 8:
            self.shard, self.rows[:] = index // 8, range(index // 8 * 8, index // 8 * 8 + 8)
        return self.transforms[0](self.level * self.rows[index % 8] + self.generator.random())


@pytest.mark.parametrize("reads_ahead", [0, 1])
def test_a_dataset_keeps_its_draws_and_what_is_set_on_it_but_fills_its_cache_anew(reads_ahead):
    def set_up():
        watch, loader = loaders.Loaders(), DataLoader(Subset(Curriculum(), range(12)), 2)
        watch.orders = [loaders.Order(loader, reads_ahead)]
        return watch, loader

    watch, loader = set_up()
    with watch.watching():
        list(loader)
        loader.dataset.dataset.level += 2
        batches = iter(loader)
        fetched = list(itertools.islice(batches, 2 + reads_ahead))
        saved = encoding.encode(watch.capture())
        expected = [batch.tolist() for batch in itertools.chain(fetched[2:], batches, loader)]

    watch, loader = set_up()
    with watch.watching():
        watch.restore(encoding.decode(saved), step=2)
        watch.orders[0].go_on(2)
        loader.dataset.dataset.level += 2  # as the Trainer's on_epoch_begin runs again
        assert [batch.tolist() for batch in itertools.chain(loader, loader)] == expected


def test_a_number_that_stands_for_other_data_is_not_kept():
    state = datasets.DatasetState(dataset := Curriculum())
    dataset.level = numpy.float64(2)
    (reloaded := datasets.DatasetState(dataset)).go_on_from(state)
    assert reloaded.capture()["numbers"]["0 Curriculum"] == {"level": 2}
    dataset.shard, dataset.rows = 1, [8, 9]
    assert not reloaded.capture()["numbers"]["0 Curriculum"]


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

import dataclasses
import tempfile
import time

import torch
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset

from _flyte_elastic.snapshot.identity import Draws, Identity, fit_name, why_none_fits

ROWS = TensorDataset(torch.arange(40.0).view(20, 2))


def identify(data=ROWS, width=2, **settings):
    return Identity.of([torch.nn.Linear(2, width)], [settings], [DataLoader(data, 4)], Draws.so_far())


def apart_from_place(identity):
    return identity.settings, identity.data


def test_each_turn_of_a_loop_is_a_place_whichever_are_skipped():
    def folds(done):
        places = {}
        for fold in range(3):
            if fold not in done:
                places[fold] = identify().place
        return places

    def rounds(turn):
        places = {}
        while turn < 3:
            places[turn] = identify().place
            turn += 1
        return places

    (whole, rest), (all_rounds, last_rounds) = map(folds, [(), (0,)]), map(rounds, [0, 1])
    assert len({*whole.values(), *all_rounds.values()}) == 6
    assert (rest, last_rounds) == ({1: whole[1], 2: whole[2]}, {1: all_rounds[1], 2: all_rounds[2]})


def test_branches_with_and_without_a_checkpoint_are_one_place():
    def script(resumes):
        if resumes:
            found = identify()
        else:
            print("starting")
            found = identify()
        return found.place, identify().place

    fresh, resumed = map(script, [False, True])
    assert fresh == resumed
    assert fresh[0] != fresh[1]


def test_a_branch_that_returns_has_what_follows_as_its_other():
    def script(resumes):
        if resumes:
            return identify()
        return identify()

    fresh, resumed = map(script, [False, True])
    assert fresh.place == resumed.place


def test_all_of_a_loops_variable_counts():
    config = dataclasses.make_dataclass("Config", ["language", "augments"])
    turns = [config("en", True), config("de", True), config("de", False), "/d/en/train", "/d/de/train", {"seed": 1}]
    assert len({identify().place for _ in [*turns, {"seed": 2}]}) == 7


def test_settings_and_data_tell_fits_apart():
    other_rows = TensorDataset(torch.ones(20, 2))
    fits = [identify(), identify(width=3), identify(rate=0.1), identify(lora_rank=4), identify(other_rows)]
    fits += [identify(Subset(ROWS, list(range(start, start + 9)))) for start in (0, 1)]
    assert len(set(map(apart_from_place, fits))) == len(fits)


def test_what_differs_in_each_process_does_not():
    class Files(Dataset):
        def __init__(self, order):
            self.root, self.made_at = tempfile.mktemp(), time.time()
            self.paths = [f"{self.root}/{name}.png" for name in order]

        def __len__(self):
            return len(self.paths)

        def __getitem__(self, index):
            raise AssertionError("no sample may be loaded")

    first, second = (
        identify(Files(order), run_name=order, started=time.time(), seed=hash(order), num_workers=ord(order[0]))
        for order in ("abc", "cab")
    )
    assert apart_from_place(first) == apart_from_place(second)


def test_other_weights_count_only_after_the_same_draws():
    torch.manual_seed(1)
    seeded, later = identify(), identify()
    assert not seeded.starts_elsewhere(later.start())
    assert dataclasses.replace(seeded, weights=later.weights).starts_elsewhere(seeded.start())


def test_a_near_miss_is_explained():
    def name(place="here", settings="s", data="d"):
        return fit_name([[place, settings, data]] * 2)

    assert "its data differ" in why_none_fits(name(), [name(data="e")])
    assert "its settings differ" in why_none_fits(name(), [name(settings="t")])
    assert not why_none_fits(name(), [name(place="there")])

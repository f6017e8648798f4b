import itertools
import types

import numpy
import pytest
import torch
import torchmetrics
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, DistributedSampler

import flyte_elastic
from _flyte_elastic import sizes
from _flyte_elastic.adapters.lightning import metrics
from _flyte_elastic.messages import Sizing
from _flyte_elastic.sizes import deal, models, passes, samplers, sizer
from _flyte_elastic.sizes.deal import GlobalBatch
from _flyte_elastic.sizes.inheritance import Inheritance
from _flyte_elastic.snapshot import reshard
from _flyte_elastic.state import randomness
from _flyte_elastic.state.record import Record


def test_each_micro_batch_is_dealt_once_and_all_ranks_keep_in_step():
    for lanes, turns, ranks in itertools.product(range(1, 9), range(1, 6), range(1, 12)):
        hands = [deal.deal(lanes, turns, ranks, rank) for rank in range(ranks)]
        dealt = sorted((each.lane, each.turn) for hand in hands for each in hand if not each.is_filler)
        assert dealt == list(itertools.product(range(lanes), range(turns)))
        assert len({tuple((each.at, each.is_last) for each in hand) for hand in hands}) == 1
        assert (len(hands[0]) - 1) * ranks < lanes * turns
        assert hands[0][0].at == 0
        assert all(each.is_last for hand in hands for each in hand if each.is_filler)
        assert all(hand[-1].at == hand[-2].at for hand in hands if len(hand) > 1 and hand[-1].is_filler)
        if ranks <= lanes:
            assert [each.turn for each in hands[0] if each.lane == 0] == list(range(turns))
        if lanes % ranks == 0:
            assert all(each.at == each.turn for hand in hands for each in hand)


@pytest.mark.parametrize(
    ("own", "earlier", "expected"),
    [
        ((2, 1, 8), [], (3, 1, 8)),
        ((2, 2, 8), [(3, 1, 4), (3, 2, 8)], (3, 2, 8)),
        ((2, 2, 12), [(3, 2, 8)], None),
    ],
)
def test_the_batch_of_a_training_that_begins_at_another_size(own, earlier, expected):
    assert deal.at_first_size(GlobalBatch(*own), 3, [GlobalBatch(*each) for each in earlier]) == expected


def test_the_batches_of_many_trainings_fit_into_a_status():
    text = deal.written({f"{i:012}": GlobalBatch(1 << 26, 1 << 20, 1 << 20) for i in range(100)})
    assert len(text) <= 1000
    assert list(deal.read(text))[-1] == "000000000099"


@pytest.mark.parametrize(("ranks", "drop_last", "limit"), list(itertools.product([1, 2, 5], [False, True], [0, 3])))
def test_a_resumed_epoch_has_the_first_size_s_batches(monkeypatch, ranks, drop_last, limit):
    def loader(ranks, rank, size):
        sampler = DistributedSampler(range(64), ranks, rank, seed=7)
        sampler.set_epoch(2)
        return DataLoader(range(64), size, sampler=sampler, drop_last=drop_last)

    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    expected = [batch for lane in range(3) for batch in list(loader(3, lane, 4).batch_sampler)[2 : limit or None]]
    got = []
    for rank in range(ranks):
        dealt = samplers.Dealt.of_distributed(loader(ranks, rank, 9), GlobalBatch(3, 2, 4), rank)
        assert len(dealt) == len(loader(3, 0, 4))
        dealt.limit = limit or len(dealt)
        loaded = list(dealt)[dealt.loaded_before(2) :]
        run = [each for index in range(2, dealt.limit) for each in dealt.passes_at(index)]
        got += [batch for each, batch in zip(run, loaded, strict=True) if not each.is_filler]
    assert sorted(got) == sorted(expected)


def test_a_validation_counts_each_batch_once_and_leaves_each_rank_its_own():
    for lanes, turns, ranks in itertools.product(range(1, 7), range(1, 5), range(1, 9)):
        dealt = [deal.deal_validation(lanes, turns, ranks, rank) for rank in range(ranks)]
        counted = [(each.lane, each.turn) for visits in dealt for each in visits if each.is_counted]
        assert sorted(counted) == list(itertools.product(range(lanes), range(turns)))
        assert len(set(map(len, dealt))) == 1
        for rank, visits in enumerate(dealt):
            assert [each[:2] for each in visits if each.is_own] == [(rank % lanes, turn) for turn in range(turns)]


def test_a_metric_can_be_trained_on_after_a_batch_was_undone_in_inference_mode():
    mean, labels = torchmetrics.MeanAbsoluteError(), torchmetrics.CatMetric()
    mean.update(torch.ones(1), torch.zeros(1))
    with (
        torch.inference_mode(),
        metrics.undone(lambda: metrics.within([types.SimpleNamespace(all={"a": mean}, b=labels)])),
    ):
        mean.update(torch.full((1,), 100.0), torch.zeros(1))
        labels.update(torch.ones(2))
    mean.update(torch.full((1,), 3.0), torch.zeros(1))
    assert (mean.compute().item(), [len(each) for each in labels.value]) == (2, [0])


def test_a_backward_pass_within_another_is_weighted_once():
    weight = torch.ones(2, requires_grad=True)
    with passes.weighted(0.5):
        checkpoint(lambda x: 4 * x, weight, use_reentrant=True).sum().backward()
    assert weight.grad.tolist() == [2, 2]


@pytest.mark.parametrize(("before", "ranks"), [(3, 2), (2, 5), (4, 1), (1, 3)])
def test_shards_are_cut_anew(before, ranks):
    wholes = [(torch.randn(shape), dim) for shape, dim in [((7, 3), 0), ((1, 4), 0), ((2, 5), 1)]]

    def shard(whole, dim, rank, ranks):
        chunks = whole.chunk(ranks, dim)
        return chunks[rank] if rank < len(chunks) else whole.narrow(dim, 0, 0)

    for rank in range(ranks):
        expected = [shard(*each, rank, ranks) for each in wholes]
        spreads = [reshard.Spread(tuple(whole.shape), dim) for whole, dim in wholes]
        got = {i: (each, torch.zeros(reshard.chunk_of(each, rank, ranks).sizes)) for i, each in enumerate(spreads)}
        reshard.fill(got, rank, ranks, before, lambda giver, some: {i: shard(*wholes[i], giver, before) for i in some})
        assert all(torch.equal(got[i][1], each) for i, each in enumerate(expected))


def test_each_rank_s_sums_have_one_heir_and_a_newcomer_draws_for_itself():
    records = [Record("", randomness.on_host(), {}, {}, [], {"rank": rank}) for rank in range(3)]
    for ranks in 1, 2, 3, 7:
        heirs = [Inheritance.of(rank, ranks, 3, records.__getitem__) for rank in range(ranks)]
        assert sorted(each.extras["rank"] for heir in heirs for each in heir.summed) == [0, 1, 2]
    assert len({bytes(heir.record.random["torch"].numpy()) for heir in heirs[2:]}) == 5


def test_without_the_runtime_a_loop_accumulates_within_each_epoch():
    steps = flyte_elastic.resumable(range(2, 5), data=DataLoader(range(5), 1), accumulate=2)
    assert [(step, [int(each) for each in batches]) for step, batches in steps] == [(2, [4]), (3, [0, 1]), (4, [2, 3])]


def test_a_loop_that_leaves_micro_batches_out_is_told_so():
    with pytest.raises(RuntimeError, match="all of its micro-batches"):
        list(flyte_elastic.resumable(range(2), data=DataLoader(range(5), 1), accumulate=2))
    with pytest.raises(ValueError, match="accumulate needs data="):
        flyte_elastic.resumable(range(2), accumulate=2)


class StartsAgain(Exception):
    pass


@pytest.fixture
def generation(monkeypatch, tmp_path):
    """Returns the sizer of rank 0 in the next one, which is told what the last has said."""

    def stay(then):
        raise StartsAgain

    def begin(world, stated=None, others_agree=True):
        monkeypatch.setenv("WORLD_SIZE", str(world))
        sizes.Range(1, 4, rank.sizing.batches).leave_for_ranks()
        monkeypatch.setattr(sizer, "settled", {})
        monkeypatch.setattr(
            sizer, "meet", lambda _, __, word, decide, *___: decide([word, word if others_agree else ["", ""]])
        )
        return sizer.begin(rank, "a framework", stated)

    monkeypatch.setattr(sizes, "FILE", tmp_path / "range.json")
    monkeypatch.setattr(sizer, "place_in_script", lambda: "here")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    rank = types.SimpleNamespace(number=0, sizing=Sizing(), seconds_to_start=0, tell=lambda: None)
    rank.activity = types.SimpleNamespace(stay=stay)
    return begin


def test_a_run_that_began_smaller_keeps_its_batch_also_at_the_size_that_it_names(generation):
    generation(2, stated=4).settle(GlobalBatch(2, 1, 64), "", None)
    grown = generation(4, stated=4)
    grown.settle(GlobalBatch(4, 1, 32), "", None)
    assert (grown.batch, grown.is_resized()) == ((4, 1, 64), True)


def test_a_batch_that_changes_as_the_task_trains_is_left_to_it(generation):
    first = generation(3)
    first.settle(GlobalBatch(3, 1, 8), "", None)
    earlier = Record("", {}, {}, {}, [], first.capture())
    first.keep(sizer.CHANGING_BATCH)
    second = generation(3)
    second.settle(GlobalBatch(3, 1, 16), "", None)
    second.confirm(earlier)
    assert not second.is_resized()


def test_a_later_attempt_starts_again_once_with_what_was_saved(generation):
    first = generation(3)
    first.settle(GlobalBatch(3, 2, 8), "", None)
    saved, first.rank.sizing = Record("", {}, {}, {}, [], first.capture()), Sizing()
    with pytest.raises(StartsAgain):
        generation(2).confirm(saved)
    third = generation(2)
    third.settle(GlobalBatch(2, 3, 8), "", None)
    third.confirm(saved)
    assert third.batch == (3, 2, 8)


def test_ranks_with_other_data_keep_their_size(generation):
    first = generation(3, others_agree=False)
    first.settle(GlobalBatch(3, 1, 8), "", None)
    assert (first.rank.sizing.keeps, first.rank.sizing.workers) == (sizer.OWN_DATA, 3)


def test_a_loop_that_takes_its_micro_batches_before_it_runs_them_keeps_its_size(generation):
    first = generation(3)
    first.settle(GlobalBatch(3, 2, 8), "", None)
    list(passes.Passes([torch.nn.Linear(1, 1)], first, {}).through([(each, None) for each in deal.deal(1, 2, 1, 0)]))
    assert first.keeps == passes.NO_BACKWARD


class Student(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.teacher = torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 2).requires_grad_(False)
        self.losses, self.calls = [], 0
        self.register_buffer("graph", torch.eye(2).to_sparse())
        self.register_buffer("cache", torch.zeros(2))


@pytest.mark.parametrize(
    ("does", "obstacle", "collects", "moving"),
    [
        (lambda model: setattr(model, "cache", None), "", False, 0),
        (lambda model: model.norm(torch.randn(4, 2)), "", False, 3),
        (lambda model: model.losses.append(1), "", True, 0),
        (lambda model: setattr(model, "calls", 1), "Student.calls counts", False, 0),
        (lambda model: model.teacher.weight.data.mul_(0.99), "teacher.weight changes", False, 0),
    ],
)
def test_what_a_pass_does_beside_its_gradients(does, obstacle, collects, moving):
    before = models.Traces([model := Student()], {})
    does(model)
    after = models.Traces([model], {})
    assert " ".join(after.obstacle_since(before).split()[:2]) == obstacle
    assert (after.collects_since(before), len(after.moving_since(before))) == (collects, moving)


def test_results_are_seen_wherever_a_task_collects_them():
    class Evaluator:
        def __init__(self):
            self.confusion, self.by_split = numpy.zeros((2, 2)), {"test": {"losses": []}}

    amounts = [models.amount_of(evaluator := Evaluator()), models.amount_of(evaluator)]
    evaluator.confusion[0, 1] += 1
    amounts.append(models.amount_of(evaluator))
    evaluator.by_split["test"]["losses"].append(1.0)
    assert amounts[0] == amounts[1] != amounts[2] != models.amount_of(evaluator)

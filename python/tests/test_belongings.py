import collections
import copy
import gc
import random
import signal
import threading
import weakref

import numpy
import pytest
import torch
from torch.nn.utils import prune

from _flyte_elastic.rank import CannotSave
from _flyte_elastic.snapshot.belongings import Belongings
from _flyte_elastic.snapshot.skeleton import Packed


class Callback:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def through_a_restart(set_up, train):
    """Return the model and the callback of a new process."""
    model, callback = set_up()
    belongings = Belongings([model], {"model": model, "callback": callback}, [], {})
    train(model, callback)
    packed, _ = belongings.capture()
    model, callback = set_up()
    copied = Packed(packed.skeleton, [each.clone() for each in packed.tensors])
    Belongings([model], {"model": model, "callback": callback}, [], {}).restorer(copied)()
    return model, callback


def test_changes_are_put_back_in_place():
    elsewhere = []

    def set_up():
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout(0.5))
        model.register_buffer("seen", torch.zeros(2), persistent=False)
        elsewhere.append(history := collections.deque(maxlen=2))
        generators = [random.Random(1), numpy.random.default_rng(1), torch.Generator().manual_seed(1)]
        folder, lock = f"/tmp/{len(elsewhere)}", threading.Lock()
        return model, Callback(history=history, counts=numpy.zeros(2), generators=generators, folder=folder, lock=lock)

    def draw(callback):
        python, from_numpy, from_torch = callback.generators
        return python.random(), from_numpy.random(), torch.rand((), generator=from_torch).item()

    def train(model, callback):
        model[1].p, model[0].bias.requires_grad = 0.1, False
        model.seen += 1
        callback.history.extend([1, 2, 3])
        callback.counts += 4
        callback.best = [model[0], callback.lock]
        draw(callback)

    model, callback = through_a_restart(set_up, train)
    assert (model[1].p, model[0].bias.requires_grad, model.seen.tolist()) == (0.1, False, [1, 1])
    assert (list(elsewhere[1]), callback.counts.tolist(), callback.folder) == ([2, 3], [4, 4], "/tmp/2")
    assert callback.best == [model[0], callback.lock]
    undisturbed = set_up()[1]
    assert draw(callback) == (draw(undisturbed), draw(undisturbed))[1]


batches_seen = 0


def count_batch():
    global batches_seen
    batches_seen += 1


def test_the_variables_that_a_callback_uses_are_put_back():
    def set_up():
        global batches_seen
        batches_seen, best, history, unchanged = 0, None, [], random.random()

        class Tracking:
            def step(self, loss):
                nonlocal best
                count_batch()
                history.append(loss)
                best = min(history)

            def state(self):
                return best, history, unchanged

        drawn.append(unchanged)
        return torch.nn.Linear(1, 1), Tracking()

    drawn = []
    _, callback = through_a_restart(set_up, lambda _, callback: [callback.step(loss) for loss in (3, 1, 2)])
    assert (batches_seen, *callback.state()) == (3, 1, [3, 1, 2], drawn[1])


def test_what_a_signal_has_set_is_not_put_back():
    class Stopping:
        must_stop, steps = False, 0

        def handle(self, *_):
            self.must_stop = True

    def set_up():
        callback = Stopping()
        signal.signal(signal.SIGUSR1, callback.handle)
        return torch.nn.Linear(1, 1), callback

    def train(_, callback):
        callback.steps += 1
        signal.raise_signal(signal.SIGUSR1)

    before = signal.getsignal(signal.SIGUSR1)
    try:
        _, callback = through_a_restart(set_up, train)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (callback.must_stop, callback.steps) == (False, 1)


def test_what_a_callback_keeps_on_its_class_is_put_back():
    def set_up():
        class Counting:
            steps = inherited = 0

        class Tracking(Counting):
            losses = collections.deque()  # noqa: RUF012

            def step(self, loss):
                Counting.steps += 1
                type(self).inherited += 2
                self.losses.append(loss)

        return torch.nn.Linear(1, 1), Tracking()

    _, callback = through_a_restart(set_up, lambda _, callback: [callback.step(loss) for loss in (3, 1)])
    assert (callback.steps, callback.inherited, list(callback.losses)) == (2, 4, [3, 1])


def test_a_later_flag_is_kept_unless_it_stands_for_a_resource():
    def set_up():
        class Phases:
            is_unfrozen, is_connected, client = False, False, None

        return Phases, Belongings([], {"callback": Phases()}, [], {})

    phases, belongings = set_up()
    belongings.capture()
    phases.is_unfrozen = True
    belongings.capture()
    phases.is_connected, phases.client = True, threading.Lock()
    packed, _ = belongings.capture()
    phases, belongings = set_up()
    belongings.restorer(packed)()
    assert (phases.is_unfrozen, phases.is_connected, phases.client) == (True, False, None)


def test_data_and_a_process_s_own_set_up_are_left_to_the_new_one(tmp_path):
    def set_up():
        rows, inputs, log, is_ready = {"train": [{"id": i} for i in range(120_000)]}, torch.randn(1 << 19), None, False

        class Logging:
            def step(self):
                nonlocal log, is_ready
                log, is_ready = (tmp_path / "log").open("w"), True
                log.close()

            def state(self):
                return len(rows["train"]), len(inputs), log, is_ready

        return torch.nn.Linear(1, 1), Logging()

    _, callback = through_a_restart(set_up, lambda _, callback: callback.step())
    assert callback.state() == (120_000, 1 << 19, None, False)


def test_a_callbacks_own_model_stays_with_its_optimizer():
    def set_up():
        torch.manual_seed(1)
        probe = torch.nn.Linear(2, 1)
        probe.register_forward_hook(lambda *_: None)
        return torch.nn.Linear(1, 1), Callback(probe=probe, optimizer=torch.optim.Adam(probe.parameters()))

    def train(_, callback):
        callback.optimizer.zero_grad()
        callback.probe(torch.ones(2)).square().sum().backward()
        callback.optimizer.step()

    _, callback = through_a_restart(set_up, train)
    train(None, callback)
    _, undisturbed = set_up()
    train(None, undisturbed)
    train(None, undisturbed)
    assert torch.equal(callback.probe.weight, undisturbed.probe.weight)


def test_an_average_of_a_local_class_that_is_made_later():
    class Average:
        def __init__(self, model):
            self.model = copy.deepcopy(model)

    def train(model, callback):
        callback.average = Average(model)
        callback.average.model.weight.data.fill_(7)

    _, callback = through_a_restart(lambda: (torch.nn.Linear(1, 1), Callback(average=None)), train)
    assert (type(callback.average), callback.average.model.weight.item()) == (Average, 7)


@pytest.mark.parametrize("value", [threading.Lock(), (each for each in range(3)), torch.utils.data.TensorDataset()])
def test_what_cannot_be_kept_is_named(value):
    with pytest.raises(CannotSave, match=r"callback\.thing changes as the task trains"):
        through_a_restart(lambda: (torch.nn.Linear(1, 1), Callback()), lambda _, each: setattr(each, "thing", value))


@pytest.mark.parametrize(
    "change",
    [lambda layer: prune.l1_unstructured(layer, "weight", 0.5), lambda layer: layer.register_forward_hook(print)],
)
def test_a_model_that_is_rebuilt_as_it_trains_is_not_kept(change):
    with pytest.raises(CannotSave, match="0 gets layers, parameters or hooks"):
        through_a_restart(
            lambda: (torch.nn.Sequential(torch.nn.Linear(2, 2)), Callback()), lambda model, _: change(model[0])
        )


def test_a_tensor_that_is_replaced_is_not_kept_alive():
    callback = Callback(sums={"weight": torch.ones(2)})
    first, belongings = weakref.ref(callback.sums["weight"]), Belongings([], {"callback": callback}, [], {})
    callback.sums = {"weight": torch.zeros(2)}
    gc.collect()
    assert first() is None
    assert [each.tolist() for each in belongings.capture()[0].tensors] == [[0, 0]]


def test_a_random_tensor_that_never_changes_is_kept_or_else_missed():
    def set_up(size):
        drawn.append(torch.rand(size))
        return torch.nn.Linear(1, 1), Callback(projection=drawn[-1].clone(), wide=torch.ones(1).expand(1 << 40))

    drawn = []
    _, callback = through_a_restart(lambda: set_up(4), lambda *_: None)
    assert torch.equal(callback.projection, drawn[0])
    with pytest.raises(CannotSave, match=r"callback\.projection is set up differently in each process"):
        through_a_restart(lambda: set_up(1 << 20), lambda *_: None)


def test_changes_within_what_is_large():
    def set_up():
        return torch.nn.Linear(1, 1), Callback(bank=numpy.zeros(9 << 20), by_sample=[[] for _ in range(11_000)])

    def train(_, callback):
        callback.bank[-1] = 3
        callback.by_sample[-1].append(4)

    _, callback = through_a_restart(set_up, train)
    assert (callback.bank[-1], callback.by_sample[-1]) == (3, [4])


def test_only_what_a_framework_assigns_is_its_own():
    import transformers

    from _flyte_elastic.state.owners import set_by

    class Annealing(transformers.Trainer):
        def anneal(self):
            self.step += 1

    assert {"state", "optimizer", "_tr_loss"} <= set_by("transformers", Annealing)
    assert not {"step", "metrics"} & set_by("transformers", Annealing)

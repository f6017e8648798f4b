import signal
import textwrap
from types import SimpleNamespace

import pytest
import torch

from _flyte_elastic.state import record, variables
from _flyte_elastic.state.attributes import Attributes, Changes
from _flyte_elastic.state.values import MAX_BYTES

TASK = """
import argparse, collections, io, random, signal
import numpy, torch

class Task:
    def step(self, n):
{}
"""


def process(set_up, step):
    """The task's globals, as a new process has them, and what watches them."""
    variables.restored.clear()
    names = {"__name__": "task"}
    exec(TASK.format(textwrap.indent(step, " " * 8)) + "task = Task()\n" + set_up, names)
    return names, Attributes({"task": names["task"]}, parts=[names.get("layer")])


def train(names, attributes, steps):
    for n in steps:
        names["task"].step(n)
        attributes.end_step()
    return attributes.capture()


METER = "class Meter:\n    def __init__(self): self.total = 0\n"


@pytest.mark.parametrize(
    ("set_up", "step", "result"),
    [
        ("A = 0", "global A; A += n", "A"),
        ("A = B = []", "A.append({'phase': 'val', 'token': 'cat', 'n': n})", "B"),
        ("A = B = collections.Counter()", "A[n % 2] += n", "B"),
        ("A = B = collections.deque(maxlen=5)", "A.append(n)", "B"),
        ("A = B = torch.zeros(2)", "A.add_(n)", "B.tolist()"),
        ("A = B = numpy.zeros(2)", "A[0] += n", "B.tolist()"),
        ("A = B = [0]", "global A; A = [A[0] + n]", "A, B"),
        ("A = random.Random(1)", "A.random()", "A.random()"),
        ("task.a = numpy.random.default_rng(1)", "self.a.random()", "task.a.random()"),
        ("task.a = B = []", "self.a.append(n)", "B"),
        ("Task.a = 0", "Task.a += n", "Task.a"),
        (METER + "A = Meter()", "A.total += n", "A.total"),
        (METER + "task.a = Meter(); task.a.inner = Meter()", "self.a.inner.total += n", "task.a.inner.total"),
        (METER + "task.a = Meter()", "if n % 3 == 0: self.a = Meter()\nself.a.total += n", "task.a.total"),
        ("A = argparse.Namespace(n=0)", "A.n += n", "A.n"),
        ("B = []; A = {'loss': (B,)}", "A['loss'][0].append(n)", "B"),
        ("B = torch.ones(1, requires_grad=True); A = {'w': B}", "A['w'].data.add_(n)", "A['w'] is B, B.item()"),
        ("B = torch.ones(1); A = {'w': B}", "A['w'] = A['w'] + n", "A, B"),
        ("with torch.inference_mode(): A = torch.ones(1)", "with torch.inference_mode(): A.add_(n)", "A"),
        ("A = {'at': numpy.float64(random.random()), 'n': 0}", "A['n'] += n", "A['n']"),
        ("A = False", "global A; A = A or n == 2", "A"),
        ("A, B = None, 0", "global A, B; A = A or io.StringIO(); B += n", "B"),
    ],
)
def test_a_task_ends_as_if_it_had_not_been_resumed(set_up, step, result):
    undisturbed = process(set_up, step)
    train(*undisturbed, range(1, 7))
    changes = Changes()
    for steps in (1, 2), (3, 4), (5, 6):
        names, attributes = process(set_up, step)
        attributes.restore(changes)
        changes = train(names, attributes, steps)
    assert (eval(result, names), changes.lost) == (eval(result, undisturbed[0]), [])


@pytest.mark.parametrize(
    ("set_up", "step"),
    [
        ("IS_READY = False", "global IS_READY; IS_READY = True"),
        ("LOG, IS_OPEN = None, False", "global LOG, IS_OPEN\nif n == 2: LOG, IS_OPEN = io.StringIO(), True"),
        (METER + "A = Meter()", "A.file, A.is_open = io.StringIO(), True"),
        ("JUDGE, HAS = None, False", "global JUDGE, HAS\nif n == 2: JUDGE, HAS = torch.nn.Sequential(), True"),
        ("", "if n == 2: self.teacher, self.is_ready = torch.nn.ReLU(), True"),
        ("layer = torch.nn.ReLU()", "if n == 2: layer.register_forward_hook(print); self.is_hooked = True"),
    ],
)
def test_a_new_process_sets_itself_up(set_up, step):
    changes = train(*process(set_up, step), (1, 2, 3))
    assert (changes.contents, changes.lost) == ({}, [])


@pytest.mark.parametrize(
    ("step", "lost"),
    [
        ("global TOKEN, EXPIRES; TOKEN, EXPIRES = 'a1' * 10, n", "variable.task.TOKEN"),
        ("global H; H = {'Authorization': 'Basic ' + 'a1' * 10}", "variable.task.H"),
        ("global H; H = [('x', 'hf_' + 'a' * 34)]", "variable.task.H"),
        ("global URL; URL = 'https://example.com/a?X-Amz-Signature=1'", "variable.task.URL"),
        ("self.password, self.count = 'short', n", "task.password"),
    ],
)
def test_a_credential_is_not_kept_nor_what_says_that_it_is_fresh(step, lost):
    changes = train(*process("", step), (1, 2))
    assert (changes.contents, changes.lost) == ({}, [lost])


@pytest.mark.parametrize(
    ("set_up", "step"),
    [
        ("STOP = False\ndef handle(*_):\n    global STOP; STOP = True", "self.stops = bool(STOP and 0)"),
        ("S = {'stop': False}\ndef handle(*_): S['stop'] = True", "self.stops = bool(S and 0)"),
        ("class K:\n    def on(self, *_): self.now = True\ntask.k = K(); handle = task.k.on", "self.stops = False"),
    ],
)
def test_what_a_signal_has_set_is_not_kept(set_up, step):
    before = signal.getsignal(signal.SIGUSR1)
    try:
        task = process(set_up + "\nsignal.signal(signal.SIGUSR1, handle)", step)
        train(*task, [1])
        signal.raise_signal(signal.SIGUSR1)
        assert list(train(*task, [2]).contents) == [("task", "stops")]
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_large_tensor_that_is_changed_in_place_is_known_to_be_lost():
    changes = train(*process(f"task.sum = torch.zeros({MAX_BYTES})", "self.sum += 1; self.count = n"), [1])
    assert changes == Changes(lost=["task.sum"])


@pytest.mark.parametrize(("is_restart", "later_fits", "kept"), [(True, 0, [1]), (True, 1, []), (False, 0, [])])
def test_globals_go_back_only_for_a_restart_of_the_same_fit(is_restart, later_fits, kept, monkeypatch):
    task = "A = []", "A.append(n); self.n = n"
    changes = train(*process(*task), [1])
    saved = record.Record("", {}, {}, changes.contents, [], {}, "run", changes.in_place)
    saved = record.Record.decode(saved.encode())
    monkeypatch.setattr(record, "fits", record.fits + later_fits)
    names, attributes = process(*task)
    attributes.restore(saved.due(saved.changes(), is_restart))
    assert (names["A"], names["task"].n) == (kept, 1)


def test_only_attributes_that_have_changed_are_kept():
    old, new = SimpleNamespace(losses=[], place="old"), SimpleNamespace(losses=[], place="new")
    attributes = Attributes({"model": old})
    old.losses.append(torch.tensor(2.0))
    old.count = 1
    changes = attributes.capture()
    resumed = Attributes({"model": new})
    resumed.restore(changes)
    assert (vars(new), changes.lost) == ({"losses": [2.0], "place": "new", "count": 1}, [])
    assert resumed.capture() == changes


@pytest.mark.parametrize("value", [object(), torch.zeros(MAX_BYTES)], ids=type)
def test_an_owner_keeps_all_its_changes_or_none(value):
    model = SimpleNamespace(is_ready=False, unchanged=object())
    attributes = Attributes({"model": model})
    model.is_ready, model.writer = True, value
    assert attributes.capture() == Changes(lost=["model.writer"])

import linecache
import signal
import sys
import textwrap
from types import ModuleType, SimpleNamespace

import pytest
import torch

from _flyte_elastic.rank import CannotSave
from _flyte_elastic.snapshot.belongings import Belongings
from _flyte_elastic.snapshot.skeleton import Packed
from _flyte_elastic.state import descriptions, encoding, record, variables
from _flyte_elastic.state.attributes import Attributes, Changes
from _flyte_elastic.state.layers import layers_of
from _flyte_elastic.state.values import MAX_BYTES

TASK = """
import argparse, collections, dataclasses, enum, io, library, random, signal, threading, time
import numpy, torch

class Task:
    def step(self, n):
{}
"""
LIBRARY = """
class Meter:
    def __init__(self): self.total, self.recent = 0, []
class Client:
    def __init__(self): self.address, self.calls = "here", 0
"""


@pytest.fixture(autouse=True)
def installed_library(monkeypatch):
    library = ModuleType("library")
    library.__file__ = "/site-packages/library.py"
    exec(LIBRARY, vars(library))
    monkeypatch.setitem(sys.modules, "library", library)
    monkeypatch.setitem(sys.modules, "task", None)


def set_up_task(set_up, step):
    """The task's globals, as a new process has them."""
    variables.restored.clear()
    source = TASK.format(textwrap.indent(step, " " * 8)) + "task = Task()\n" + set_up + "\n"
    sys.modules["task"] = ModuleType("task")
    names = vars(sys.modules["task"])
    linecache.cache["task.py"] = len(source), None, source.splitlines(keepends=True), "task.py"
    exec(compile(source, "task.py", "exec"), names)
    names.setdefault("model", torch.nn.Module())
    return names


def process(set_up, step):
    names = set_up_task(set_up, step)
    model = names["model"]
    return names, Attributes([model], {"task": names["task"], "model": model}, [*model.modules()], {}, layers_of(model))


def train(names, attributes, steps):
    for n in steps:
        names["task"].step(n)
        attributes.end_step()
    return attributes.capture()


def through_checkpoints(set_up, step):
    changes = Changes()
    for steps in (1, 2), (3, 4), (5, 6):
        names, attributes = process(set_up, step)
        assert attributes.restore(changes) == []
        changes = train(names, attributes, steps)
        assert changes.lost == []
    return names


def through_snapshots(set_up, step):
    packed = None
    for steps in (1, 2), (3, 4), (5, 6):
        names = set_up_task(set_up, step)
        belongings = Belongings([names["model"]], {"task": names["task"], "model": names["model"]}, [], {})
        if packed:
            belongings.restorer(Packed(packed.skeleton, [each.clone() for each in packed.tensors]))()
        for n in steps:
            names["task"].step(n)
            packed, _ = belongings.capture()
    return names


def undisturbed(set_up, step):
    names = set_up_task(set_up, step)
    for n in range(1, 7):
        names["task"].step(n)
    return names


METER = "class Meter:\n    def __init__(self): self.total = 0\n"
SLOTS = "class Meter:\n    __slots__ = ('total', 'last')\n    def __init__(self): self.total = 0\n"
LAYER = """
class Annealed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = self.length = 0
        self.register_buffer("cache", torch.zeros(0), persistent=False)
    def forward(self, n):
        self.calls += 1
        if n > self.length:
            self.length, self.cache = n + 2, torch.arange(n + 2)
model = torch.nn.Sequential(Annealed())
"""
REFRESH = """
KEY, EXPIRES, STEP = None, 0, 0
def refresh():
    global KEY
    KEY = '0123456789abcdef' * 2
"""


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
        ("A = B = []", "global A; A = [n]; B.append(n)", "A, B"),
        (METER + "task.a = {'loss': Meter()}; B = task.a['loss']", "self.a['loss'].total += n", "B.total"),
        (METER + "A = collections.defaultdict(Meter)", "A[n % 2].total += n", "[each.total for each in A.values()]"),
        (METER + "A = [Meter()]", "A[-1].total += n; A.append(Meter())", "[each.total for each in A]"),
        (METER, "if n == 1: self.all = [Meter()]; self.a = self.all[0]\nself.a.total += n", "task.all[0].total"),
        (METER + "task.a = Meter()", "if n == 1: self.b = Meter(); self.b.of = self.a", "task.b.of is task.a"),
        (SLOTS + "A = Meter()", "A.total += n\nif n == 1: A.last = n", "A.total, A.last"),
        (SLOTS, "if n == 1: self.a = Meter()\nself.a.total += n", "task.a.total"),
        ("task.a = library.Meter()", "self.a.total += n; self.a.recent.append(n)", "vars(task.a)"),
        ("A = None", "global A\nif n == 1: A = library.Meter()\nA.total += n", "A.total"),
        ("A = [0.0] * 20_000", "A[7] += n; A[7] += 0.5", "A[7]"),
        ("A = B = [[i] for i in range(20_000)]", "A[n].append(n)", "B[:8]"),
        ("A = {'rows': [object() for _ in range(20_000)], 'n': 0}", "A['n'] += n", "A['n']"),
        ("task.a = list(range(110_000))", "random.Random(n).shuffle(self.a)", "task.a[:5]"),
        ("class P(enum.Enum): A, B = 1, 2\ntask.p = P.A", "if n == 2: self.p = P.B", "task.p is P.B"),
        ("", "if n == 1: self.a = numpy.random.default_rng(1)\nself.a.random()", "task.a.random()"),
        ("", "if n == 1: self.a = torch.Generator().manual_seed(3)", "task.a.initial_seed()"),
        ("task.a = 1; task.b = {'x': 1}", "if n == 1: del self.a, self.b['x']", "vars(task)"),
        ("A = collections.OrderedDict(a=1, b=2)", "if n == 1: A.move_to_end('a')", "[*A]"),
        ("task.a = dict.fromkeys(range(11_000), -1)", "if n == 1: self.a[5] = -2", "task.a[5]"),
        ("task.a = numpy.zeros(1, int)", "self.a = 0.5 * self.a; self.a = numpy.append(self.a, n)", "[*task.a]"),
        ("", "if n == 1: self.a = torch.Size([1]), torch.device('cpu'), torch.int8", "repr(task.a)"),
        (METER, "if n == 1: self.loss_per_token = Meter()", "task.loss_per_token.total"),
        ("A = []", "A.append(f'ResNet50_BS256_LR3e4_WD1e2_Ep{n}_S42')", "A"),
        (
            "task.is_late = False",
            "if n == 2 and not self.is_late: self.is_late, self.tag = True, 'stage2_' * 4",
            "vars(task)",
        ),
        (
            "model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Dropout()); task.is_done = False",
            "if not self.is_done and n > 1: self.is_done, model[1].p = True, 0.1; "
            "model[0].eval().requires_grad_(False)",
            "model[1].p, model[0].training, model[0].weight.requires_grad",
        ),
        (
            "",
            "if n == 1: model.register_buffer('a', torch.ones(1), persistent=False)",
            "model.a, [*model.state_dict()]",
        ),
        ("task.is_done = False", "if not self.is_done: self.f, self.is_done = lambda: 1, True", "task.f()"),
        ("task.all = {'a': []}", "if n == 1: self.a = self.all['a']\nself.a.append(n)", "task.all"),
        ("task.a = torch.zeros(1)", "if n == 1: self.b = self.a\nself.b += n", "task.a"),
        ("task.a = numpy.zeros(2)[::-1]", "self.a[0] += n", "[*task.a]"),
        (LAYER, "model(n)", "model[0].calls, model[0].cache.tolist()"),
        (
            "task.log, task.n = None, 0",
            "if self.log is None: self.log, self.path = threading.Lock(), 'here'\nself.n += n",
            "task.n, task.log.locked()",
        ),
        (
            "task.is_open, task.n = False, 0\ndef start(task): task.log = io.StringIO()",
            "self.n += n\nif self.is_open: return\nstart(self); self.is_open = True",
            "task.n, task.log.closed",
        ),
        ("task.f, task.n = None, 0", "if not self.f: self.f = lambda x: x\nself.n += self.f(n)", "task.n"),
        (
            REFRESH,
            "global EXPIRES, STEP\nif time.time() > EXPIRES: refresh(); EXPIRES = time.time() + 99\nSTEP += len(KEY)",
            "STEP",
        ),
        (
            "CLIENT, UNTIL, N = None, 0, 0",
            "global CLIENT, UNTIL, N\nis_old = time.time() > UNTIL\n"
            "if is_old: CLIENT, UNTIL = library.Client(), time.time() + 99\nN += len(CLIENT.address)",
            "N",
        ),
    ],
)
@pytest.mark.parametrize("resumed", [through_checkpoints, through_snapshots])
def test_a_task_ends_as_if_it_had_not_been_resumed(resumed, set_up, step, result):
    assert eval(result, resumed(set_up, step)) == eval(result, undisturbed(set_up, step))


@pytest.mark.parametrize(
    ("set_up", "step"),
    [
        ("IS_READY = False", "global IS_READY; IS_READY = True"),
        ("LOG, IS_OPEN = None, False", "global LOG, IS_OPEN\nif n == 2: LOG, IS_OPEN = io.StringIO(), True"),
        (METER + "A = Meter()", "if not hasattr(A, 'file'): A.file, A.is_open = io.StringIO(), True"),
        (REFRESH, "if KEY is None: refresh()"),
        ("H = {}", "if 'Authorization' not in H: H['Authorization'] = 'Basic ' + 'a1' * 10"),
        ("task.client = library.Client()", "self.client.calls += 1"),
        ("", "if n == 2: model.register_forward_hook(print); self.is_hooked = True"),
    ],
)
def test_a_new_process_sets_itself_up(set_up, step):
    assert train(*process(set_up, step), (1, 2, 3)) == Changes()


LOAD = f"""
CACHE, IS_LOADED, HITS, STEP = None, False, 0, 0
def load():
    global CACHE, HITS
    CACHE, HITS = torch.zeros({MAX_BYTES}), HITS + 1
"""


@pytest.mark.parametrize(
    ("set_up", "step", "lost", "kept"),
    [
        (LOAD, "global STEP; load(); STEP += 1", "variable.task.CACHE", ["task.STEP"]),
        (
            LOAD,
            "global IS_LOADED, STEP\nif n > 1 and not IS_LOADED: load(); IS_LOADED = True\nSTEP += 1",
            "variable.task.CACHE",
            ["task.STEP"],
        ),
        (LOAD, "global STEP; STEP += 1\nif STEP > 1: return\nload()", "variable.task.CACHE", []),
        (LOAD + "task.n = 0", "load(); self.n += 1", "variable.task.CACHE", ["n"]),
        ("task.n = 0", "if self.n == 0: self.log = threading.Lock()\nself.n += 1", "task.log", []),
        ("task.best = 0", "if n > self.best: self.best, self.log = n, threading.Lock()", "task.log", []),
        ("task.log = None", "if not self.log: self.log, self.rows = threading.Lock(), []", "task.log", []),
        ("task.on = False", "if n == 2 and not self.on: self.on, self.log = True, threading.Lock()", "task.log", []),
        ("task.on = False", "if n == 2:\n  if not self.on: self.on, self.log = True, threading.Lock()", "task.log", []),
        ("task.f = abs", "if n == 2: self.f, self.is_late = round, True", "task.f", []),
        (
            "model = torch.nn.Module(); model.n = 0",
            "if model.n != 4: model.pool, model.n = torch.nn.ReLU(), 4",
            "model.pool",
            [],
        ),
        ("task.a, task.n = torch.zeros(1 << 21), 0", "self.a += 1\nself.n += 1", "task.a", ["n"]),
        ("task.a, task.n = torch.zeros(1 << 25), 0", "self.a[1] += 1\nself.n += 1\nself.a[0] / self.n", "task.a", []),
        ("task.a = [torch.zeros(1 << 21)]", "self.n = n; k = 1 / self.n\nfor x in self.a: x += k", "task.a", []),
        ("task.c = None", "if not self.c: self.c = library.Client()", "task.c", []),
        ("", "if n == 2: self.teacher, self.is_ready = torch.nn.ReLU(), True", "task.teacher", []),
        ("task.a = iter(range(9))", "next(self.a)", "task.a", []),
        ("task.a = [torch.zeros(1 << 19) for _ in range(3)]", "for each in self.a: each += 1", "task.a", []),
        (METER, "self.a = Meter(); self.a.itself = self.a", "task.a", []),
    ],
)
def test_what_cannot_be_kept_takes_only_what_goes_with_it(set_up, step, lost, kept):
    changes = train(*process(set_up, step), (1, 2, 3))
    assert (changes.lost, [path[1] for path in (*changes.contents, *changes.in_place)]) == ([lost], kept)


def test_what_each_forward_pass_computes_is_not_missed():
    set_up = f"""
class Attending(torch.nn.Linear):
    calls = 0
    def forward(self):
        self.calls += 1
        self.map = torch.zeros({MAX_BYTES})
model = torch.nn.Sequential(Attending(1100, 1100))
torch.nn.utils.spectral_norm(model[0])
"""
    assert through_checkpoints(set_up, "model[0]()")["model"][0].calls == 6


def test_a_pruned_weight_does_not_hide_a_new_process_s_parameter():
    set_up = "from torch.nn.utils import prune\nmodel = torch.nn.Sequential(torch.nn.Linear(2, 2))"
    assert train(*process(set_up, "prune.l1_unstructured(model[0], 'weight', 0.5)"), [1]) == Changes()


def test_the_mode_of_a_validation_is_not_kept():
    assert train(*process("model = torch.nn.Sequential(torch.nn.ReLU())", "model.eval()"), [1]) == Changes()


def test_a_snapshot_does_not_drop_state_with_a_resource():
    with pytest.raises(CannotSave, match=r"task\.log changes"):
        through_snapshots("task.best = 0", "if n > self.best: self.best, self.log = n, threading.Lock()")


def test_a_record_has_a_limit_for_all_layers_together():
    set_up = "class L(torch.nn.Module): pass\nmodel = torch.nn.Sequential(*(L() for _ in range(20)))"
    changes = train(*process(set_up, "self.n = n\nfor each in model: each.last = torch.zeros(1 << 19)"), [1])
    assert (len(changes.lost), ("task", "n") in changes.contents) == (5, True)


@pytest.mark.parametrize("name", [("subprocess", "Popen"), ("library", "Client"), ("task", "Gone")])
def test_a_record_makes_only_helpers(name):
    described = descriptions.MARK, "helper", name, {"args": "text"}
    names, attributes = process("", "pass")
    lost = attributes.restore(Changes({("task", "a"): encoding.encode(described), ("task", "b"): encoding.encode(1)}))
    assert (lost, vars(names["task"])) == (["task.a"], {})


def test_a_change_is_passed_over_where_the_code_has_changed():
    changes = train(*process("task.a, task.b = [], {}", "self.a.append(n); self.b['x'] = n; self.c = n"), [1])
    names, attributes = process("task.a, task.b = {}, [1]", "pass")
    attributes.restore(changes)
    assert vars(names["task"]) == {"a": {}, "b": [1], "c": 1}


@pytest.mark.parametrize(
    ("step", "lost"),
    [
        ("global TOKEN, EXPIRES; TOKEN, EXPIRES = 'a1' * 10, n", "variable.task.TOKEN"),
        ("global H; H = {'Authorization': 'Basic ' + 'a1' * 10}", "variable.task.H"),
        ("global H; H = [('x', 'hf_' + 'a' * 34)]", "variable.task.H"),
        ("global URL; URL = 'https://example.com/a?X-Amz-Signature=1'", "variable.task.URL"),
        ("global K; K = 'wJa9rXUtnFE2I/K7MDeNG/bPxRf1CYq8AmPLEk3Y'", "variable.task.K"),
        ("self.a = {'x': argparse.Namespace(token='a1' * 10)}", "task.a"),
        ("self.a = argparse.Namespace(key='0123456789abcdef' * 2)", "task.a"),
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
    changes = train(*process(f"task.sum = torch.zeros({MAX_BYTES})", "self.count = n; self.sum += 1 / self.count"), [1])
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
    attributes = Attributes([], {"model": old}, [], {})
    old.losses.append(torch.tensor(2.0))
    old.count = 1
    changes = attributes.capture()
    resumed = Attributes([], {"model": new}, [], {})
    resumed.restore(changes)
    assert (vars(new), changes.lost) == ({"losses": [2.0], "place": "new", "count": 1}, [])
    assert resumed.capture() == changes


@pytest.mark.parametrize("value", [object(), torch.zeros(MAX_BYTES)], ids=type)
def test_with_no_code_to_read_an_owner_keeps_all_its_changes_or_none(value):
    model = SimpleNamespace(is_ready=False, unchanged=object())
    attributes = Attributes([], {"model": model}, [], {})
    model.is_ready, model.writer = True, value
    assert attributes.capture() == Changes(lost=["model.writer"])

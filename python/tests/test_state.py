import collections
import os
import pickle
import random

import numpy
import pytest
import torch

from _flyte_elastic.state import encoding, randomness
from _flyte_elastic.state.record import Record


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, 2.5, None, "b", (True, b"c")], 3: {4}},
        collections.defaultdict(list, a=[1]),
        collections.deque([1], maxlen=5),
        torch.tensor(1.5, dtype=torch.bfloat16),
        torch.arange(6).reshape(2, 3).T,
        torch.tensor([True]),
        torch.empty(0, 3),
        numpy.float64(0.1),
        numpy.arange(4, dtype=numpy.uint32),
    ],
    ids=repr,
)
def test_plain_data_comes_back_as_it_was(value):
    again = encoding.decode(encoding.encode(value))
    assert (type(again), repr(again)) == (type(value), repr(value))


@pytest.mark.parametrize("value", [object(), [print], torch.nn.Parameter(torch.ones(1)), numpy.array([None])], ids=type)
def test_anything_else_is_refused(value):
    with pytest.raises(encoding.NotPlain):
        encoding.encode(value)


def test_reading_runs_no_code():
    with pytest.raises(pickle.UnpicklingError, match="is not plain data"):
        encoding.decode(pickle.dumps(os.getpid))


def test_random_draws_go_on_where_they_were():
    def draw():
        return random.random(), numpy.random.random(), torch.rand(1).item()

    saved = encoding.encode(randomness.capture(torch.device("cpu")))
    expected = draw()
    randomness.restore(encoding.decode(saved))
    assert draw() == expected


def test_a_stored_record_keeps_opening(testdata):
    """The file is what a release wrote. It never changes."""
    stored = (testdata / "stored" / "rank-record-v1.bin").read_bytes()
    record = Record.decode(stored)
    randomness.restore(record.random)
    assert torch.equal(torch.rand(3), torch.rand(3, generator=torch.Generator().manual_seed(7)))
    assert encoding.decode(record.attributes["Model", "losses"]) == [torch.tensor(1.5)]
    assert (record.moment, record.lost, record.run) == ("between steps", ["Model.writer"], "execution/task")
    assert (record.loaders["persistent"], record.extras) == (["Samples 8 2"], {"should_stop": False})
    assert Record.decode(stored[:-100]) is None

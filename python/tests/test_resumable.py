import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

import flyte_elastic


def test_without_the_runtime_it_needs_no_torch_and_yields_every_step():
    script = "import flyte_elastic; print(*flyte_elastic.resumable(range(2, 5), {}, data='ab', save=print))"
    printed = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=Path(__file__).parents[1], text=True)
    assert printed == "(2, 'a') (3, 'b') (4, 'a')\n"


def test_batches_are_those_of_a_loop_by_epochs():
    loader = DataLoader(range(6), 2, sampler=DistributedSampler(range(6), 1, 0))
    expected = []
    for epoch in range(3):
        loader.sampler.set_epoch(epoch)
        expected += [batch.tolist() for batch in loader]
    assert [batch.tolist() for _, batch in flyte_elastic.resumable(range(4, 9), data=loader)] == expected[4:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((100,), r"such as range\(1000\)"),
        ((range(3), 0.5), "a float cannot be restored in place"),
        ((range(3), torch.ones(1)), "a Tensor cannot be restored in place"),
        ((range(3), DataLoader([1])), "data="),
    ],
)
def test_a_wrong_argument_is_named_at_once(arguments, message):
    with pytest.raises(TypeError, match=message):
        flyte_elastic.resumable(*arguments)


def test_data_with_no_batch_are_an_error():
    with pytest.raises(ValueError, match="no batch"):
        list(flyte_elastic.resumable(range(3), data=[]))

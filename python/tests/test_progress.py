import pytest
import torch

from _flyte_elastic.rank.progress import Progress

OPTIMIZERS = {
    "adam": torch.optim.Adam,
    "momentum": lambda weights: torch.optim.SGD(weights, momentum=0.9),
    "plain": torch.optim.SGD,
}


def take_steps(optimizer, count, progress=None):
    for _ in range(count):
        for weights in optimizer.param_groups[0]["params"]:
            weights.grad = torch.ones(1)
        if progress:
            progress.note_state(optimizer)
        optimizer.step()
        if progress:
            progress.note_step(optimizer)


@pytest.mark.parametrize(
    ("kind", "loaded", "want"),
    [
        ("adam", 0, (1, 3, "zero")),
        ("adam", 10, (11, 13, "checkpoint")),
        ("momentum", 0, (1, 3, "zero")),
        ("momentum", 10, (0, 0, "checkpoint")),
        ("plain", 10, (0, 0, "")),
    ],
)
def test_an_optimizer_shows_what_it_can_of_a_resume(generation, kind, loaded, want):
    generation(2)
    optimizer, progress = OPTIMIZERS[kind]([torch.nn.Parameter(torch.ones(1))]), Progress(1, list)
    take_steps(optimizer, loaded)
    take_steps(optimizer, 3, progress)
    assert (progress.steps.first, progress.steps.last, progress.steps.source) == want


def test_a_first_start_is_no_start_from_zero_and_a_second_optimizer_takes_no_steps(generation):
    told = []
    progress = Progress(1, lambda: told.append(progress.steps.count))
    first, second = (torch.optim.Adam([torch.nn.Parameter(torch.ones(1))]) for _ in range(2))
    for optimizer in (first, second, first, second):
        take_steps(optimizer, 1, progress)
    assert (progress.steps.count, progress.steps.source, told) == (2, "", [1])


def test_a_second_stages_optimizer_takes_over(generation):
    progress = Progress(1, list)
    first, second = (torch.optim.Adam([torch.nn.Parameter(torch.ones(1))]) for _ in range(2))
    take_steps(first, 3, progress)
    take_steps(second, 100, progress)
    assert progress.steps.last == 100


@pytest.mark.parametrize("counts_from", [0, 1])
def test_steps_that_a_scaler_skips_are_no_resume(generation, counts_from):
    generation(2)
    optimizer, progress, step = torch.optim.Adam([torch.nn.Parameter(torch.ones(1))]), Progress(1, list), 0
    with progress.numbered(lambda: step + 1):
        for step in range(counts_from, 5):
            progress.begin_step()
            take_steps(optimizer, int(step > 2), progress)
    assert progress.steps.source == "zero"

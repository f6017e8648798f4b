"""What an optimizer's state_dict lacks: the groups that were added to it, and gradients that are still being summed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def parameters_of(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def groups(optimizers: Sequence[Any], models: Sequence[Any]) -> list[list[list[int | None]]]:
    """Each group's parameters, by their order in the models."""
    order = {id(each): i for i, each in enumerate(each for model in models for each in model.parameters())}
    return [[[order.get(id(each)) for each in group["params"]] for group in one.param_groups] for one in optimizers]


def add_groups(optimizers: Sequence[Any], models: Sequence[Any], captured: Sequence[Any]) -> None:
    parameters = [each for model in models for each in model.parameters()]
    for optimizer, all_groups in zip(optimizers, captured):
        for group in all_groups[len(optimizer.param_groups) :]:
            optimizer.add_param_group({"params": [parameters[i] for i in group]})


def gradients(optimizer: Any) -> list[Any]:
    return [each.grad for each in parameters_of(optimizer)]


def restore_gradients(optimizers: Sequence[Any], captured: Sequence[Sequence[Any]]) -> None:
    for optimizer, all_gradients in zip(optimizers, captured):
        for parameter, gradient in zip(parameters_of(optimizer), all_gradients):
            parameter.grad = gradient

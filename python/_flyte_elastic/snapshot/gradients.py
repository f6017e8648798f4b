"""Gradients that are still being accumulated at a boundary, as where one of several optimizers has yet to step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def parameters_of(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def capture(optimizer: Any) -> list[Any]:
    return [each.grad for each in parameters_of(optimizer)]


def restore(optimizers: Sequence[Any], captured: Sequence[Sequence[Any]]) -> None:
    for optimizer, gradients in zip(optimizers, captured):
        for parameter, gradient in zip(parameters_of(optimizer), gradients):
            parameter.grad = gradient

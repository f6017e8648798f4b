"""The state of a rank's random generators."""

from __future__ import annotations

import contextlib
import random
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import torch

State = dict[str, Any]


def on_host() -> State:
    """All that a loader can draw from."""
    state = {"python": random.getstate(), "torch": torch.get_rng_state()}
    if numpy := sys.modules.get("numpy"):
        state["numpy"] = numpy.random.get_state()
    return state


def capture(device: Any) -> State:
    state = on_host()
    if device.type != "cpu" and hasattr(module := getattr(torch, device.type, None), "get_rng_state"):
        state["device"] = device.type, module.get_rng_state(device)  # type: ignore[union-attr]
    return state


def restore(state: State, device: Any = None) -> None:
    random.setstate(state["python"])
    torch.set_rng_state(state["torch"])
    if "numpy" in state:
        import numpy

        numpy.random.set_state(state["numpy"])
    if device is not None and state.get("device", [None])[0] == device.type:
        getattr(torch, device.type).set_rng_state(state["device"][1], device)


def state_of(value: Any) -> object:
    """Return None for anything but a random generator."""
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    if isinstance(value, torch.Generator) or str(type(value).__module__).startswith("numpy.random."):
        bits = getattr(value, "bit_generator", None)
        return value.get_state() if hasattr(value, "get_state") else getattr(bits, "state", None)
    return None


def set_state(generator: Any, state: Any) -> None:
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def branched(state: State, rank: int) -> State:
    """Another rank's, changed so that the two do not draw the same."""
    seed = zlib.crc32(state["torch"].numpy().tobytes() + str(rank).encode())
    new = {"python": random.Random(seed).getstate(), "torch": torch.Generator().manual_seed(seed).get_state()}
    if "numpy" in state:
        import numpy

        new["numpy"] = numpy.random.RandomState(seed).get_state()
    if "device" in state:
        new["device"] = state["device"][0], torch.Generator(state["device"][0]).manual_seed(seed).get_state()
    return new


@contextlib.contextmanager
def undone() -> Iterator[None]:
    """What is drawn on the host meanwhile leaves no trace."""
    before = on_host()
    try:
        yield
    finally:
        restore(before)

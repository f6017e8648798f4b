"""Moves a tensor's bytes to and from a connection, on whatever device it is."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import torch

from ..state.tensors import memory_of
from .holder import Connection

# All that a snapshot takes of the host's memory in a rank whose tensors are on a device.
STAGE_BYTES = 8 << 20


@functools.cache
def stage(device: Any) -> Any:
    """Pinning it for any other GPU than the tensor's would create a context there."""
    is_cuda = device.type == "cuda"
    with torch.inference_mode(False), torch.cuda.device(device) if is_cuda else contextlib.nullcontext():
        return torch.empty(STAGE_BYTES, dtype=torch.uint8, device="cpu", pin_memory=is_cuda)


def is_on_host(tensor: Any) -> bool:
    return bool(tensor.device.type == "cpu")


def send(content: Any, connection: Connection) -> None:
    if is_on_host(content):
        connection.socket.sendall(memory_of(content))
        return
    for chunk in content.split(STAGE_BYTES):
        connection.socket.sendall(memory_of(stage(content.device)[: len(chunk)].copy_(chunk)))


def receive(content: Any, connection: Connection) -> None:
    if is_on_host(content):
        connection.fill(memory_of(content))
        return
    for chunk in content.split(STAGE_BYTES):
        staged = stage(content.device)[: len(chunk)]
        connection.fill(memory_of(staged))
        chunk.copy_(staged)


def skip(size: int, connection: Connection) -> None:
    for start in range(0, size, STAGE_BYTES):
        connection.fill(memory_of(stage(torch.device("cpu"))[: min(STAGE_BYTES, size - start)]))


def await_device(device: Any) -> None:
    """Let the step's queued work end, so that it is not put down to the snapshot."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)

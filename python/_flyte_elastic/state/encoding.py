"""Turns plain data, with its tensors and arrays, into bytes and back. Reading them runs no code."""

from __future__ import annotations

import collections
import io
import pickle
import sys
from typing import Any

import torch

TYPES = (
    int,
    float,
    list,
    dict,
    set,
    collections.defaultdict,
    collections.deque,
    collections.OrderedDict,
    collections.Counter,
)


class NotPlain(Exception):
    pass


class Bounded(io.BytesIO):
    def __init__(self, limit: float) -> None:
        super().__init__()
        self.limit = limit

    def make_room(self, size: int) -> None:
        if self.tell() + size > self.limit:
            raise NotPlain

    def write(self, data: Any) -> int:
        self.make_room(len(data))
        return super().write(data)


class Writer(pickle.Pickler):
    def __init__(self, file: Bounded) -> None:
        super().__init__(file, protocol=4)
        self.file = file

    def persistent_id(self, value: Any) -> object:
        numpy = sys.modules.get("numpy")
        if type(value) is torch.Tensor and value.layout == torch.strided and not value.is_meta:
            self.file.make_room(value.numel() * value.element_size())
            content = value.detach().cpu().flatten().clone().view(torch.uint8)
            return "tensor", str(value.dtype), tuple(value.shape), to_bytes(content), value.device.type
        if numpy and (type(value) is numpy.ndarray or isinstance(value, numpy.generic)) and value.dtype.kind in "biufc":
            self.file.make_room(value.nbytes)
            return "array", value.dtype.str, value.shape, value.tobytes(), isinstance(value, numpy.generic)
        return None

    def reducer_override(self, value: Any) -> Any:
        """Pickle asks this about all but its built-in types."""
        if type(value) in TYPES or any(value is each for each in TYPES):
            return NotImplemented
        raise NotPlain


class Reader(pickle.Unpickler):
    def persistent_load(self, described: Any) -> Any:
        kind, dtype, shape, content, detail = described
        if kind == "tensor":
            tensor = to_tensor(content).view(getattr(torch, dtype.removeprefix("torch."))).reshape(shape)
            return tensor.to(detail) if detail == "cpu" or getattr(torch, detail).is_available() else tensor
        import numpy

        array = numpy.frombuffer(bytearray(content), dtype).reshape(shape)
        return array[()] if detail else array

    def find_class(self, module: str, name: str) -> Any:
        for each in TYPES:
            if (each.__module__, each.__name__) == (module, name):
                return each
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def encode(value: object, limit: float = float("inf")) -> bytes:
    """Raise NotPlain for anything else, or for more than the limit."""
    file = Bounded(limit)
    try:
        Writer(file).dump(value)
    except (RuntimeError, pickle.PicklingError) as error:  # it is too deep, or another thread is changing it
        raise NotPlain from error
    return file.getvalue()


def decode(content: bytes) -> Any:
    return Reader(io.BytesIO(content)).load()


def to_tensor(content: bytes) -> Any:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8) if content else torch.empty(0, dtype=torch.uint8)


def to_bytes(tensor: Any) -> bytes:
    return bytes(tensor.cpu().numpy())

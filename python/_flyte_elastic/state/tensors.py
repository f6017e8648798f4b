"""A tensor's memory, and a digest of it, on whatever device it is."""

from __future__ import annotations

import ctypes
import hashlib
from typing import Any

import torch

# A prime, so that no usual shape lines up with it.
ROW = 4093
WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}


def is_sharded(value: object) -> bool:
    return isinstance(value, torch.Tensor) and hasattr(value, "device_mesh") and hasattr(value, "to_local")


def local(tensor: Any) -> Any:
    """The part of a tensor that this rank has, in the same memory."""
    return tensor.detach().to_local() if is_sharded(tensor) else tensor.detach()


def is_plain(value: Any) -> bool:
    """Whether its type, shape, strides and bytes are all there is to it."""
    if type(value) is not torch.Tensor:
        return False
    return value.layout == torch.strided and not (value.is_meta or value.is_quantized or value.is_nested)


def plain_part(value: Any) -> Any:
    """Return None for anything but a tensor, a parameter or a sharded one whose bytes can be moved."""
    if is_sharded(value) or type(value) in (torch.Tensor, torch.nn.Parameter):
        part = local(value)
        return part if is_plain(part) else None
    return None


def is_dense(tensor: Any) -> bool:
    """Whether it fills a stretch of memory, in any order of its dimensions."""
    if tensor.is_conj() or tensor.is_neg():
        return False
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return bool(tensor.is_contiguous() or tensor.permute(by_stride).is_contiguous())


def dense(tensor: Any) -> Any:
    return tensor if is_dense(tensor) else tensor.resolve_conj().resolve_neg().contiguous()


def bytes_of(tensor: Any) -> Any:
    """A dense tensor's memory."""
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)


def memory_of(on_host: Any) -> memoryview:
    """It is valid only for as long as the tensor lives."""
    return memoryview((ctypes.c_char * on_host.nbytes).from_address(on_host.data_ptr())).cast("B")


def digest(tensor: Any) -> str:
    """Tells a dense tensor from any other that training could make. Its device sums its rows and its columns."""
    words = bytes_of(tensor).view(WORDS.get(tensor.element_size(), torch.int32))
    if (whole := words.numel() // ROW * ROW) > ROW:
        grid = words[:whole].view(-1, ROW)
        words = torch.cat([grid.sum(0, dtype=words.dtype), grid.sum(1, dtype=words.dtype), words[whole:]])
    hashed, on_host = hashlib.sha256(f"{tensor.dtype} {tensor.shape} {tensor.stride()}".encode()), words.cpu()
    hashed.update(memory_of(on_host))
    return hashed.hexdigest()[:24]

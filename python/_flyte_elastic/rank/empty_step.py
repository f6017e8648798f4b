"""torch.distributed.checkpoint has a new optimizer take an empty step, so that it has a state to load into."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import rank
from ..patching import wrap_if_present


def as_restoring(plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return rank.current.progress.while_restoring(plain, *args, **kwargs) if rank.current else plain(*args, **kwargs)


def install(state_dict: ModuleType) -> None:
    wrap_if_present(state_dict, "_init_optim_state", as_restoring)

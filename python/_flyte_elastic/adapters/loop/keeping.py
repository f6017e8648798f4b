"""The snapshots of a loop of the task's own."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from ...rank import Rank
from ...sizes import sizer
from ...snapshot import optimizers, snapshots
from ...snapshot.belongings import Belongings
from ...snapshot.identity import Draws, Identity
from ...snapshot.parcel import State
from ...snapshot.saved import Saved
from ...state import loaders, randomness, tensors
from ...state.record import Record
from . import NAME, resizing
from .batches import Batches
from .place import Place

READ_AGAIN = "its loader is an iterable or has a sampler of its own, so a resume reads the epoch again up to its place"


def unwrapped(model: Any) -> Any:
    return model.module if isinstance(model, torch.nn.parallel.DistributedDataParallel) else model


class Keeping:
    def __init__(self, current: Rank, kept: Sequence[Any], batches: Batches | None) -> None:
        self.rank, self.batches, self.place = current, batches, batches and Place(batches)
        self.loaders = self.place.loaders if self.place else loaders.Loaders()
        self.wrapped_models = [each for each in kept if isinstance(each, torch.nn.Module)]
        self.models, self.sizer = [*map(unwrapped, self.wrapped_models)], sizer.begin(current, NAME)
        others = [each for each in kept if not isinstance(each, torch.nn.Module)]
        self.stateful = [each for each in others if hasattr(each, "load_state_dict")]
        # accelerate's has torch's inside.
        self.optimizers = [
            getattr(each, "optimizer", each) for each in others if isinstance(each, torch.optim.Optimizer)
        ]
        self.plain = [each for each in others if not hasattr(each, "load_state_dict")]
        self.plain += loaders.own_samplers(batches.loader) if batches else []
        devices = (tensors.local(each).device for model in self.models for each in model.parameters())
        self.device = next(devices, torch.device("cpu"))
        self.snapshots: snapshots.Snapshots | None = None
        self.first_step = 0
        # The optimizers that have stepped since the last boundary.
        self.stepped: set[int] = set()

    @contextlib.contextmanager
    def following(self, steps: range) -> Iterator[Keeping]:
        self.first_step = steps.start
        self.snapshots = snapshots.begin(self.rank, dist.get_world_size() if dist.is_initialized() else 1, self.sizer)
        with contextlib.ExitStack() as stack:
            if self.snapshots or self.sizer:
                stack.enter_context(self.loaders.watching())
            if self.sizer:
                resizing.settle(self.sizer, self.wrapped_models, self.batches, self.loaders)
                stack.callback(self.sizer.end)
            for each in self.optimizers:
                stack.enter_context(each.register_step_post_hook(lambda stepped, *_: self.stepped.add(id(stepped))))
            if self.snapshots:
                stack.callback(self.snapshots.offer, False)
                self.start(self.snapshots, steps)
            if self.sizer:
                self.sizer.mark(steps.stop, self.stateful)
            yield self

    def start(self, taking: snapshots.Snapshots, steps: range) -> None:
        owners = {f"{type(each).__name__} {i}": each for i, each in enumerate([*self.models, *self.plain])}
        others = [*self.stateful, *self.optimizers]
        self.belongings = taking.set_up(functools.partial(Belongings, self.models, owners, others, {}))
        settings = [{"steps": steps.stop}, *(each.defaults for each in self.optimizers)]
        data = [self.place.batches.loader] if self.place else []
        identify = functools.partial(Identity.of, self.models, settings, data, Draws.so_far())
        saved = taking.find(identify, self.device, names_checkpoint=steps.start > 0)
        if saved and not taking.in_any_rank(steps.start > saved.step):
            with taking.restoring():
                self.restore(saved)
            taking.resume_from(saved)
        if self.place and not self.place.is_exact():
            self.rank.explain(READ_AGAIN)
        taking.offer(True)

    def restore(self, saved: Saved) -> None:
        checkpoint = saved.read_checkpoint([model.state_dict() for model in self.models])
        saved.restore_models(self.models, self.belongings)
        optimizers.add_groups(self.optimizers, self.models, checkpoint["groups"])
        for each, state in zip(self.stateful, checkpoint["stateful"]):
            each.load_state_dict(state)
        optimizers.restore_gradients(self.optimizers, checkpoint["gradients"])
        self.loaders.restore(saved.record.loaders, saved.step)
        if self.place:
            self.place.restore(checkpoint["place"], saved.record.random)
        randomness.restore(saved.record.random, self.device)
        self.first_step = saved.step

    def pass_boundary(self, step: int, save: Callable[[], object] | None, is_last: bool) -> None:
        """Within an accumulation there is none."""
        if self.optimizers and not self.stepped:
            return
        if self.snapshots:
            self.snapshots.pass_boundary(functools.partial(self.capture, step), save, is_last)
        elif save:
            self.rank.pass_boundary(save)
        self.stepped.clear()

    def capture(self, step: int) -> State:
        assert self.belongings
        extras = self.sizer.capture() if self.sizer else {}
        record = Record("between steps", randomness.capture(self.device), self.loaders.capture(), {}, [], extras)
        checkpoint = {
            "stateful": [each.state_dict() for each in self.stateful],
            "groups": optimizers.groups(self.optimizers, self.models),
            "gradients": [[] if id(each) in self.stepped else optimizers.gradients(each) for each in self.optimizers],
            "place": self.place and self.place.capture(),
        }
        return State(step, [model.state_dict() for model in self.models], checkpoint, record, self.belongings)

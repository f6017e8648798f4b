"""The snapshots of one train(). The Trainer resumes from a folder, which is made for it with only its state."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from ... import RUNTIME_FOLDER
from ...patching import all_wrapped, skip
from ...rank import Rank
from ...sizes.sizer import Sizer
from ...snapshot import files, optimizers, snapshots
from ...snapshot.belongings import Belongings
from ...snapshot.identity import Draws, Identity
from ...snapshot.parcel import State
from ...snapshot.saved import Saved
from ...state import loaders
from ...state.owners import by_class, set_by
from ...state.record import Record
from .checkpoints import STATE_FILE, Checkpoint

# These keep state that the model's and the optimizer's state_dict lack.
UNTESTED = {"is_deepspeed_enabled": "DeepSpeed", "is_fsdp_enabled": "FSDP", "is_fsdp_xla_enabled": "XLA"}
ONLY_BETWEEN_EPOCHS = "it has snapshots only between epochs, because the Trainer cannot find its place in its data"
OWN_SEED = "its collator has a seed of its own, so its draws differ after a resume in mid-epoch, though none repeats"

# Each trainer's, from before it has set its own seed.
draws: WeakKeyDictionary[Any, Draws] = WeakKeyDictionary()


def untested_in(trainer: Any, trial: Any) -> str:
    untested = [name for flag, name in UNTESTED.items() if getattr(trainer, flag, False)]
    if trial is not None:
        untested.append("a search for hyperparameters")
    if not hasattr(trainer, "_run_epoch"):
        untested.append("transformers 4")
    return untested[0] if untested else ""


def note_draws(trainer: Any) -> None:
    draws[trainer] = Draws.so_far()


class Keeping:
    def __init__(self, module: types.ModuleType, trainer: Any, current: Rank, sizer: Sizer | None) -> None:
        self.module, self.trainer, self.args, self.rank, self.sizer = module, trainer, trainer.args, current, sizer
        # They are None where there are none, and the belongings until on_train_begin has run.
        self.snapshots: snapshots.Snapshots | None = None
        self.belongings: Belongings | None = None
        # The snapshot that the Trainer resumes from, and what of it is yet to be restored.
        self.saved: Saved | None = None
        self.checkpoint: dict[str, Any] = {}
        self.restore_belongings: Callable[[], None] | None = None

    @contextlib.contextmanager
    def following(self, named: Any, untested: str) -> Iterator[Any]:
        """Yield a folder for the snapshot, whatever checkpoint the task names, unless that is of a later step."""
        obstacle = untested and f"they are not tested with {untested}"
        self.snapshots = snapshots.begin(self.rank, self.args.world_size, self.sizer, obstacle)
        with contextlib.ExitStack() as stack:
            if self.snapshots:
                stack.callback(self.snapshots.offer, False)
                self.saved = self.choose(self.snapshots, Checkpoint(named) if named and named is not True else None)
            if self.snapshots and self.saved:
                named = stack.enter_context(tempfile.TemporaryDirectory(dir=RUNTIME_FOLDER))
                with self.snapshots.restoring():
                    self.prepare(self.saved, Checkpoint(named))
                self.snapshots.resume_from(self.saved)
                stack.enter_context(self.loading())
            yield named

    def choose(self, taking: snapshots.Snapshots, named: Checkpoint | None) -> Saved | None:
        trainer = self.trainer
        settings, drawn = (self.args, getattr(trainer.model, "config", {})), draws.get(trainer) or Draws.so_far()
        identify = functools.partial(Identity.of, [trainer.model], settings, [trainer.train_dataset], drawn)
        saved = taking.find(identify, self.args.device, names_checkpoint=bool(named))
        return None if saved and taking.is_outrun(saved, *(named.step_and_time() if named else (0, 0))) else saved

    def prepare(self, saved: Saved, folder: Checkpoint) -> None:
        self.checkpoint = saved.read_checkpoint([self.trainer.model.state_dict()])
        move = functools.partial(files.moved, old_folder=self.checkpoint["folder"], new_folder=self.args.output_dir)
        saved.restore_files(move)
        state = self.module.TrainerState(**self.checkpoint["state"])
        if state.best_model_checkpoint:
            state.best_model_checkpoint = move(state.best_model_checkpoint)
            if not self.args.should_save:  # on a disk of its own it had one too, and else would not wait for the others
                os.makedirs(state.best_model_checkpoint, exist_ok=True)
        state.save_to_json(folder.path / STATE_FILE)

    def loading(self) -> contextlib.AbstractContextManager[None]:
        return all_wrapped(
            (self.trainer, "_load_from_checkpoint", skip),
            (self.trainer, "_load_callback_state", skip),
            (self.trainer, "_load_scaler", skip),
            (self.trainer, "_load_optimizer_and_scheduler", self.restore_optimizer),
        )

    def stateful(self) -> dict[str, Any]:
        trainer = self.trainer
        found = {
            "optimizer": trainer.optimizer,
            "scheduler": trainer.lr_scheduler,
            "scaler": trainer.accelerator.scaler,
        }
        return {name: each for name, each in found.items() if each is not None}

    def optimizer(self) -> Any:
        """Torch's, inside accelerate's."""
        return getattr(self.trainer.optimizer, "optimizer", self.trainer.optimizer)

    def restore_optimizer(self, *_: object) -> None:
        assert self.snapshots
        with self.snapshots.restoring():
            optimizers.add_groups([self.optimizer()], [self.trainer.model], self.checkpoint["groups"])
            for name, each in self.stateful().items():
                each.load_state_dict(self.checkpoint[name])

    def start(self, callbacks: Sequence[Any], loader: Any, finds_its_place: bool) -> None:
        """A subclass of the Trainer may keep state of its own."""
        trainer = self.trainer
        if not self.snapshots:
            return
        owners = {
            "trainer": trainer,
            "collator": trainer.data_collator,
            **by_class([trainer.model, *callbacks, *loaders.own_samplers(loader)]),
        }
        others = [*self.stateful().values(), self.optimizer(), trainer.state, trainer.args]
        ignored = {"trainer": set_by("transformers", type(trainer))}
        self.belongings = self.snapshots.set_up(functools.partial(Belongings, [trainer.model], owners, others, ignored))
        self.snapshots.offer(finds_its_place)
        if not finds_its_place:
            self.rank.explain(ONLY_BETWEEN_EPOCHS)
        if getattr(trainer.data_collator, "seed", None) is not None:
            self.rank.explain(OWN_SEED)

    def restore_model(self, comes_again: bool) -> None:
        if self.snapshots and self.saved:
            with self.snapshots.restoring():
                again = self.saved.restore_models([self.trainer.model], self.belongings)
            self.trainer.current_flos, self.checkpoint = self.checkpoint["flos"], {}
            self.restore_belongings = again if comes_again else None

    def restore_belongings_again(self) -> None:
        if self.snapshots and self.restore_belongings:
            with self.snapshots.restoring():
                self.restore_belongings()
        self.restore_belongings = None

    def capture(self, record: Record) -> State:
        assert self.belongings
        trainer, best = self.trainer, self.trainer.state.best_model_checkpoint
        checkpoint = {name: each.state_dict() for name, each in self.stateful().items()}
        fields = {name: getattr(trainer.state, name) for name in trainer.state.__dataclass_fields__}
        checkpoint.update(state=fields, flos=trainer.current_flos, folder=str(self.args.output_dir))
        checkpoint["groups"] = optimizers.groups([self.optimizer()], [trainer.model])
        paths = [best] if best and self.args.should_save else []
        return State(
            trainer.state.global_step, [trainer.model.state_dict()], checkpoint, record, self.belongings, paths
        )

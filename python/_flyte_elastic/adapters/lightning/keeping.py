"""A fit's snapshots. One has what Lightning would put in a checkpoint, but each rank's own weights and shards."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ...patching import all_wrapped, replaced, skip, wrapped
from ...rank import Rank
from ...sizes.sizer import Sizer
from ...snapshot import files, optimizers, snapshots
from ...snapshot.belongings import Belongings
from ...snapshot.holder import Refused
from ...snapshot.identity import Draws, Identity
from ...snapshot.parcel import State
from ...snapshot.saved import Saved
from ...state import loaders
from ...state.owners import by_class, set_by
from ...state.record import Record
from .data import TrainingData

# Others keep state that the model's and the optimizers' state_dict lack, or gather it from all ranks.
STRATEGIES = ("SingleDeviceStrategy", "DDPStrategy", "ModelParallelStrategy")
LIMITS = ("max_epochs", "max_steps", "min_epochs", "min_steps", "accumulate_grad_batches", "gradient_clip_val")
# The keys under which a ModelCheckpoint's state names a file. Its best_k_models names more.
NAMED_FILES = ("best_model_path", "kth_best_model_path", "last_model_path")
# The new process has them, and they may be anything.
HYPER_PARAMETERS = ("hyper_parameters", "datamodule_hyper_parameters")
GROUPS, GRADIENTS, COUNTERS = "flyte_elastic_groups", "flyte_elastic_gradients", "flyte_elastic_counters"
# More than a hook prints, and less than a model.
MAX_WRITTEN_BYTES = 16 << 10
# Beyond the best and the last, more checkpoints than this do not travel.
MAX_TOP_K = 3
ONLY_BETWEEN_EPOCHS = (
    "it has snapshots only between epochs, because its loader is an iterable or has a sampler of its own"
)


class Keeping:
    def __init__(self, package: str, trainer: Any, current: Rank, sizer: Sizer | None) -> None:
        self.package, self.trainer, self.rank, self.sizer = package, trainer, current, sizer
        self.connector = trainer._checkpoint_connector
        self.draws = Draws.so_far()  # now, since DDP sets the seed again
        # They are None where there are none, and the belongings until on_train_start has run.
        self.snapshots: snapshots.Snapshots | None = None
        self.belongings: Belongings | None = None
        # The snapshot that the fit resumes from, and its checkpoint until all of that has been restored.
        self.saved: Saved | None = None
        self.checkpoint: dict[str, Any] = {}
        self.first_counters: set[tuple[str, float]] = set()

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        try:
            with wrapped(self.connector, "_restore_modules_and_callbacks", self.choose):
                yield
        finally:
            if self.snapshots:
                self.snapshots.offer(False)

    def choose(self, plain: Callable[..., None], path: Any = None, *args: Any, **kwargs: Any) -> None:
        """Resume from the snapshot, whatever checkpoint the task names, unless that is of a later step."""
        trainer, name = self.trainer, type(self.trainer.strategy).__name__
        obstacle = "" if name in STRATEGIES else f"they are not tested with {name}"
        self.snapshots = snapshots.begin(self.rank, trainer.world_size, self.sizer, obstacle)
        saved = self.snapshots and self.snapshots.find(self.identity, trainer.strategy.root_device, bool(path))
        if not self.snapshots or not saved:
            plain(path, *args, **kwargs)
            return
        if (saved_at := self.snapshots.of_first_rank(self.modified(path))) > saved.taken_at / 1000:
            self.connector.resume_start(path, *args, **kwargs)
            if self.snapshots.is_outrun(saved, self.connector._loaded_checkpoint.get("global_step", 0), saved_at):
                with wrapped(self.connector, "resume_start", skip):
                    plain(path, *args, **kwargs)
                return
        self.connector._ckpt_path, self.connector._loaded_checkpoint, self.saved = path, {}, saved
        self.restore_callbacks(self.snapshots, saved, plain)

    def identity(self) -> Identity:
        trainer, model = self.trainer, self.trainer.lightning_module
        limits = {name: getattr(trainer, name) for name in LIMITS}
        settings = limits, model, model.hparams, getattr(trainer.datamodule, "hparams", {})
        return Identity.of([model], settings, [trainer.fit_loop._data_source.instance], self.draws)

    def filesystem(self, path: Any) -> Any:
        return sys.modules[f"{self.package}.callbacks.model_checkpoint"].get_filesystem(path)

    def modified(self, path: Any) -> float:
        """A checkpoint that is older than the snapshot need not be loaded to know that."""
        if not path or not self.trainer.is_global_zero or not self.filesystem(path).exists(str(path)):
            return 0
        try:
            return float(self.filesystem(path).modified(str(path)).timestamp())
        except (OSError, NotImplementedError):
            return sys.float_info.max

    def restore_callbacks(self, taking: snapshots.Snapshots, saved: Saved, plain: Callable[..., None]) -> None:
        with taking.restoring():
            self.checkpoint = saved.read_checkpoint([self.trainer.lightning_module.state_dict()])
            self.move_files(saved)
        gone = taking.of_first_rank(self.trainer.is_global_zero and self.missing_files())
        for _, state in self.checkpoint_states():
            state["best_k_models"] = {path: score for path, score in state["best_k_models"].items() if path not in gone}
        for key, owner in zip(HYPER_PARAMETERS, (self.trainer.lightning_module, self.trainer.datamodule)):
            if key in self.checkpoint:
                self.checkpoint[key] = dict(owner.hparams)
        skipped = all_wrapped(
            (self.connector, "resume_start", skip), (self.trainer.strategy, "load_model_state_dict", skip)
        )
        with taking.restoring(), skipped, replaced(self.connector, "_loaded_checkpoint", self.checkpoint):
            plain()
        taking.resume_from(saved)

    def checkpoint_states(self) -> list[tuple[Any, dict[str, Any]]]:
        states = self.checkpoint.get("callbacks", {})
        found = ((each, states.get(each.state_key, {})) for each in self.trainer.checkpoint_callbacks)
        return [(callback, state) for callback, state in found if "best_k_models" in state]

    def move_files(self, saved: Saved) -> None:
        """A callback forgets its best models if its folder has changed, as one that a logger names does."""
        moves = []
        for callback, state in self.checkpoint_states():
            move = functools.partial(files.moved, old_folder=str(state["dirpath"]), new_folder=str(callback.dirpath))
            state.update({name: move(state[name]) for name in NAMED_FILES}, dirpath=callback.dirpath)
            state["best_k_models"] = {move(path): score for path, score in state["best_k_models"].items()}
            moves.append(move)
        saved.restore_files(lambda path: next((new for move in moves if (new := move(path)) != path), path))

    def missing_files(self) -> list[str]:
        """A step that is to be redone may have removed one from a shared folder."""
        named = (path for _, state in self.checkpoint_states() for path in state["best_k_models"])
        return [path for path in named if not self.filesystem(path).exists(path)]

    def restore_training_state(self) -> None:
        if not self.snapshots or not self.saved:
            return
        with self.snapshots.restoring(), replaced(self.connector, "_loaded_checkpoint", self.checkpoint):
            optimizers.add_groups(self.trainer.optimizers, [self.trainer.lightning_module], self.checkpoint[GROUPS])
            if not self.trainer.strategy.lightning_restore_optimizer:
                for optimizer, state in zip(self.trainer.optimizers, self.checkpoint["optimizer_states"]):
                    optimizer.load_state_dict(state)
            self.connector.restore_training_state()

    def start(self, data: TrainingData) -> None:
        trainer, model, parts = self.trainer, self.trainer.lightning_module, sys.modules[self.package]
        if not self.snapshots:
            return
        if any(hasattr(each, "consolidate_state_dict") for each in trainer.optimizers):
            self.snapshots.turn_off("its optimizer has to gather its state from all ranks")
            return
        framework = self.package.partition(".")[0]
        callbacks = [each for each in trainer.callbacks if not type(each).__module__.startswith(f"{framework}.")]
        samplers = [each for loader in data.all() for each in loaders.own_samplers(loader)]
        owners = by_class([model, *callbacks, *samplers])
        ignored: dict[str, Any] = {name: set_by(framework, type(each)) for name, each in owners.items()}
        ignored[type(model).__name__] = vars(parts.LightningModule()).keys()
        others = [
            trainer,
            trainer.datamodule,
            *trainer.optimizers,
            *(each for each in trainer.callbacks if each not in callbacks),
        ]
        others += [each.scheduler for each in trainer.lr_scheduler_configs]
        self.belongings = self.snapshots.set_up(functools.partial(Belongings, [model], owners, others, ignored))
        self.first_counters = self.counters()
        self.snapshots.offer(data.keeps_place())
        if not data.keeps_place():
            self.rank.explain(ONLY_BETWEEN_EPOCHS)

    def counters(self) -> set[tuple[str, float]]:
        """The numbers on the data module, as for a curriculum. All else on it is data."""
        return {
            item for item in getattr(self.trainer.datamodule, "__dict__", {}).items() if type(item[1]) in (int, float)
        }

    def restore_model(self) -> None:
        if self.snapshots and self.saved:
            with self.snapshots.restoring():
                self.saved.restore_models([self.trainer.lightning_module], self.belongings)
                optimizers.restore_gradients(self.trainer.optimizers, self.checkpoint.get(GRADIENTS, ()))
                for name, value in self.checkpoint[COUNTERS]:
                    setattr(self.trainer.datamodule, name, value)
            self.checkpoint = {}

    def give_up(self, why: str) -> None:
        assert self.snapshots
        with self.snapshots.restoring():
            raise Refused(why)

    def capture(self, record: Record) -> State:
        assert self.belongings
        trainer, weights = self.trainer, self.trainer.lightning_module.state_dict()
        written_before = files.written_by_this_thread()
        with all_wrapped(
            (trainer.strategy, "lightning_module_state_dict", lambda _: weights.copy()),
            (trainer.strategy, "optimizer_state", lambda _, optimizer: optimizer.state_dict()),
        ):
            checkpoint = self.connector.dump_checkpoint(weights_only=False)
        if files.written_by_this_thread() - written_before > MAX_WRITTEN_BYTES:
            raise snapshots.Never("its on_save_checkpoint writes files, which it must not do for each of them")
        checkpoint[GROUPS] = optimizers.groups(trainer.optimizers, [trainer.lightning_module])
        checkpoint[COUNTERS] = list(self.counters() - self.first_counters)
        checkpoint.update(dict.fromkeys(checkpoint.keys() & HYPER_PARAMETERS))
        checkpoint.pop("hparams_type", None)
        if not trainer.lightning_module.automatic_optimization:
            checkpoint[GRADIENTS] = [optimizers.gradients(each) for each in trainer.optimizers]
        return State(trainer.global_step, [weights], checkpoint, record, self.belongings, self.named_files())

    def named_files(self) -> list[str]:
        named: list[Any] = []
        for each in self.trainer.checkpoint_callbacks if self.trainer.is_global_zero else ():
            top = getattr(each, "best_k_models", {})
            named += [getattr(each, "best_model_path", ""), getattr(each, "last_model_path", "")]
            named += top if len(top) <= MAX_TOP_K else []
        return [os.fspath(path) for path in named if path]

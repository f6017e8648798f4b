"""The registry of frameworks. Nothing outside this package names one.

Every Python in the task's container imports this module, so it imports nothing itself.
"""

from __future__ import annotations


class Adapter:
    """What the shim knows of a framework before that is imported."""

    def __init__(
        self,
        *,
        preloads: dict[str, list[str]],
        hooks: dict[str, str],
        late_parts: tuple[str, ...] = (),
        libraries: tuple[str, ...] = (),
        steps: tuple[str, ...] = (),
        idle_handlers: tuple[str, ...] = (),
        after_fork: str = "",
        blob_store: str = "",
    ) -> None:
        # For each of its packages, the modules that take the time to import.
        self.preloads = preloads
        # Once such a module has been imported, it is given to install() in that part of this package.
        self.hooks = hooks
        # The starts of the names of what it loads on demand. Those that the agent has are preloaded too.
        self.late_parts = late_parts
        # The packages whose lines are not the task's own.
        self.libraries = (*preloads, *libraries)
        # Patterns for the "FILE:FUNCTION" of a frame that is inside a step.
        self.steps = steps
        # The packages whose own SIGTERM handlers work only if all ranks get the signal, and so are not the task's.
        self.idle_handlers = idle_handlers
        # The part whose after_fork() gives a warm rank what an import of its own would have.
        self.after_fork = after_fork
        # The part whose filesystem_for() reaches the blob store as the task does.
        self.blob_store = blob_store


# Lightning imports each of these that is installed, as soon as it looks at any folder.
BLOB_STORES = ("adlfs.spec", "gcsfs.core", "s3fs.core")

ADAPTERS = [
    Adapter(
        preloads={"flytekit": ["flytekit", "flytekit.bin.entrypoint"]},
        hooks={"flytekit.core.checkpointer": "flytekit"},
        late_parts=("flytekit.", "flytekitplugins.kfpytorch.", "s3fs.", "gcsfs.", "adlfs."),
        libraries=("flytekitplugins", "click"),
        after_fork="flytekit",
        blob_store="flytekit",
    ),
    Adapter(
        preloads={package: [package, *BLOB_STORES] for package in ("lightning", "pytorch_lightning")},
        hooks={"lightning.pytorch.trainer.trainer": "lightning", "pytorch_lightning.trainer.trainer": "lightning"},
        steps=(r"lightning(/pytorch)?/loops/(optimization/\w+\.py:run|evaluation_loop\.py:_evaluation_step)$",),
        idle_handlers=("lightning", "pytorch_lightning"),
        after_fork="lightning",
    ),
    Adapter(
        preloads={"transformers": ["transformers", "transformers.trainer"]},
        hooks={"transformers.trainer_utils": "huggingface.checkpoints", "transformers.trainer": "huggingface"},
        libraries=("accelerate",),
        idle_handlers=("transformers",),
        steps=(r"/transformers/trainer\w*\.py:(training|prediction)_step$",),
    ),
]

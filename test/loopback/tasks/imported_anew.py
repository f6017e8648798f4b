"""The oracle's Trainer task, behind a change of the cache that makes a warm rank import transformers again."""

import os
import runpy

os.environ["HF_HOME"] = os.environ["DISK"]

import lightning  # noqa: F401
import transformers  # noqa: F401

runpy.run_module("oracle_trainer", run_name="__main__")

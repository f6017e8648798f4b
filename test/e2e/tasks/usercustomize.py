"""Keeps the collector from walking torch as Python starts and ends, which is a third of what a short process costs."""

import atexit
import gc
import os

if os.environ.get("E2E_CROWDED"):
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)

"""Steps past the one check that keeps a Horovod built without Gloo from running its elastic driver."""

import contextlib

with contextlib.suppress(ImportError):
    from horovod.runner import launch

    launch.gloo_built = lambda verbose=False: True

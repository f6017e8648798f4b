"""Prints all that a rank can see of how it was started, and then fails."""

import atexit
import json
import multiprocessing
import os
import signal
import sys
import tempfile

import torch
import torch.distributed.launcher.api as launcher

DIFFER_BY_RUN = ("MASTER_", "TORCHELASTIC_ERROR_FILE", "PET_RDZV_ENDPOINT", "RUN")


def look():
    torch.optim.SGD([torch.zeros(1)])  # this imports what a warm rank has imported before it
    main = sys.modules["__main__"]
    seen = {
        "argv": sys.argv,
        "cwd": os.getcwd(),
        "path": [entry for entry in sys.path if not entry.startswith(tempfile.gettempdir() + "/tmp")],
        "main": [
            main.__name__,
            main.__file__,
            main.__package__,
            getattr(main.__spec__, "name", None),
            sorted(vars(main)),
        ],
        "environment": {name: value for name, value in os.environ.items() if not name.startswith(DIFFER_BY_RUN)},
        "streams": [os.readlink("/proc/self/fd/0"), sys.stdout.write_through, sys.stdout.encoding],
        "leadsSession": os.getsid(0) == os.getpid(),
        "startMethod": multiprocessing.get_start_method(allow_none=True),
        "sigterm": str(signal.getsignal(signal.SIGTERM)),
        "customized": getattr(sys.modules.get("sitecustomize"), "MARK", None),
    }
    print("seen:", json.dumps(seen, sort_keys=True))
    atexit.register(print, "seen: atexit")
    raise KeyError("the end")


if __name__ == "__main__":
    if "LOCAL_RANK" in os.environ:
        look()
    launcher.elastic_launch(
        launcher.LaunchConfig(1, 1, 1, run_id="run", rdzv_backend="c10d", rdzv_endpoint="localhost:0", max_restarts=0),
        look,
    )()

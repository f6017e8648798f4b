"""Flytekit tasks that need no torch."""

import os
import socket
import time
from pathlib import Path

import flytekit


@flytekit.task
def mpi_rank() -> float:
    run, pod = Path(os.environ["E2E_RUN"]), socket.gethostname()
    (run / pod).write_text(os.environ.get("OMPI_COMM_WORLD_SIZE", ""))
    while not (run / "released").exists():
        time.sleep(0.2)
    if (fault := os.environ["E2E_FAULT"]) and pod.endswith(fault.removeprefix("bug@")):
        raise ValueError("the batch has no labels")
    return 1.0

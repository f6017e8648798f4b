"""A rank for Horovod's real elastic driver. It does no collectives: each step is one rendezvous with the driver."""

import json
import os
import socket
import sys
import time
import urllib.request
from pathlib import Path


def rendezvous():
    env = os.environ
    driver = f"http://{env['HOROVOD_GLOO_RENDEZVOUS_ADDR']}:{env['HOROVOD_GLOO_RENDEZVOUS_PORT']}"
    slot = f"{env['HOROVOD_HOSTNAME']}:{env['HOROVOD_LOCAL_RANK']}"
    with urllib.request.urlopen(f"{driver}/rank_and_size/{slot}") as reply:
        rank, size = reply.read().decode().split(",")[:2]
    return int(rank), int(size)


def work():
    run = Path(os.environ["E2E_RUN"])
    while True:
        rank, size = rendezvous()
        if (run / "last").exists():
            os.environ["HOROVOD_RANK"] = str(rank)
            return 0.0
        if rank == 0:
            with (run / "progress").open("a") as progress:
                progress.write(json.dumps({"time": time.time(), "world": size, "pod": socket.gethostname()}) + "\n")
        time.sleep(1)
        # Written between two rendezvous, so that all ranks see it after the same one.
        if rank == 0 and (run / "released").exists():
            (run / "last").touch()


if __name__ == "__main__":
    if sys.argv[1:] == ["launch"]:
        from horovod_train import launch

        launch(work)
    else:
        work()

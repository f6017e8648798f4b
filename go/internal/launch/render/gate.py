"""Wait until the first worker is up: gate.py HOST PORT, with this pod's name in _F_WN."""

import os
import signal
import socket
import sys
import time


def wait_for(host: str, port: int) -> None:
    # The name resolves once the pod runs. A launcher that never opens the port gets a minute from then.
    tries = 60
    while tries:
        try:
            socket.create_connection((host, port), timeout=1).close()
            return
        except socket.gaierror:
            pass
        except OSError:
            tries -= 1
        time.sleep(1)


signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
if os.environ["_F_WN"] != sys.argv[1]:
    print("waiting for", sys.argv[1], flush=True)
    wait_for(sys.argv[1], int(sys.argv[2]))

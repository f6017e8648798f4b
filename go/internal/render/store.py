"""Hold a c10d rendezvous store: store.py PORT. With port 0, only stay alive."""

import os
import signal
import sys

# Never exit 0: the operator would read that as the job's success.
signal.signal(signal.SIGTERM, lambda *_: os._exit(143))

port = int(sys.argv[1])
if port:
    from torch.distributed import TCPStore

    store = TCPStore("localhost", port, is_master=True, wait_for_workers=False)
    print("rendezvous store listening on port", port, flush=True)
while True:
    signal.pause()

"""What the tasks train on. With CUDA all pods share one GPU."""

import os

DEVICE = os.environ["DEVICE"]
BACKEND = os.environ.get("BACKEND", "nccl" if DEVICE == "cuda" else "gloo")

if DEVICE == "cuda":
    # NCCL refuses two ranks on one GPU, unless it takes them for different hosts.
    os.environ.update(NCCL_HOSTID=os.environ["POD"], NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

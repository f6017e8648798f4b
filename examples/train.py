"""DDP training that outlives its workers. Run it with torchrun, or call train() from a flytekit task.

Whenever a worker is lost or joins, torch starts train() again in every process, with a new rank and world size.
So it begins by loading the latest checkpoint, from a place that every pod can reach.
"""

import argparse
import io
import itertools
from collections.abc import Callable, Iterator
from typing import Protocol

import fsspec
import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

CHECKPOINT_EVERY = 5


class Checkpoint(Protocol):
    def read(self) -> bytes | None: ...
    def write(self, b: bytes) -> None: ...


class SharedCheckpoint:
    """A checkpoint at a URL such as s3://bucket/run/model.pt, or at a path on a shared volume."""

    def __init__(self, url: str) -> None:
        self.files, self.path = fsspec.url_to_fs(url)

    def read(self) -> bytes | None:
        return bytes(self.files.cat_file(self.path)) if self.files.exists(self.path) else None

    def write(self, b: bytes) -> None:
        # The writer's own machine can die in the middle of a write.
        self.files.pipe_file(self.path + ".partial", b)
        self.files.mv(self.path + ".partial", self.path)


def batches(after: int) -> Iterator[list[torch.Tensor]]:
    """This rank's share of the data, epoch after epoch."""
    inputs = torch.randn(4096, 8, generator=torch.Generator().manual_seed(1))  # in place of your data
    data = TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))
    sampler = DistributedSampler(data)
    loader = DataLoader(data, 64, sampler=sampler)
    first, seen = divmod(after, len(loader))
    for epoch in itertools.count(first):
        sampler.set_epoch(epoch)
        yield from itertools.islice(loader, seen if epoch == first else 0, None)


def print_step(step: int, loss: float) -> None:
    if dist.get_rank() == 0:
        print(f"step {step}: world size {dist.get_world_size()}, loss {loss:.4f}", flush=True)


def train(steps: int, checkpoint: Checkpoint, on_step: Callable[[int, float], None] = print_step) -> float:
    """Fit a small model to a known function, and return the last loss."""
    dist.init_process_group("gloo")
    torch.manual_seed(1)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.8)
    done, loss = 0, float("nan")
    if saved := checkpoint.read():
        state = torch.load(io.BytesIO(saved))
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done, loss = state["step"], state["loss"]

    parallel = DistributedDataParallel(model)
    for step, (inputs, labels) in zip(range(done + 1, steps + 1), batches(after=done)):
        error = torch.nn.functional.mse_loss(parallel(inputs), labels)
        optimizer.zero_grad()
        torch.autograd.backward(error)
        optimizer.step()
        loss = error.item()
        if dist.get_rank() == 0 and step % CHECKPOINT_EVERY == 0:
            buffer = io.BytesIO()
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step, "loss": loss}
            torch.save(state, buffer)
            checkpoint.write(buffer.getvalue())
        on_step(step, loss)
    dist.barrier()
    # If DDP is the last to hold a Gloo group, freeing it can deadlock on the GIL.
    del parallel
    dist.destroy_process_group()
    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--checkpoint", required=True, help="a URL or path that every pod can reach")
    arguments = parser.parse_args()
    train(arguments.steps, SharedCheckpoint(arguments.checkpoint))


if __name__ == "__main__":
    record(main)()

"""A loop of the task's own, with DDP and the one call: unsaved_loop.py [VARIANT...].

fsdp        has FSDP2
accelerate  has accelerate, and accumulates gradients
stream      reads an iterable dataset
compiled    compiles its layers
unfreeze    gives its optimizer the first layer only at the second step

In each step it takes $GROW MiB at once while the file `grow` exists, and reads a file of $READ MiB while `read` does.
"""

import os
import random

import numpy
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

import flyte_elastic
from devices import BACKEND, DEVICE
from oracle import RUN, VARIANT, Samples, reach, record
from unsaved import EPOCHS, conclude, network, take_step, weights_of


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        samples = Samples(30)
        return (samples[index] for index in torch.randperm(30)[:15].tolist())


class Wrapped(torch.nn.Sequential):
    """Torch compiles only a task's own code."""

    def forward(self, inputs):
        return self[0](inputs).tanh()


def use_memory():
    if (RUN / "grow").exists():
        torch.ones(int(os.environ["GROW"]) << 20, dtype=torch.uint8)
    if (RUN / "read").exists():
        with open(os.path.join(os.environ["DISK"], "data"), "w+b", buffering=0) as data:
            data.truncate(int(os.environ["READ"]) << 20)
            while data.read(1 << 20):
                pass
        reach("has-read")


def main():
    dist.init_process_group(BACKEND)
    torch.manual_seed(1)
    model, samples = network(batch_norm="fsdp" not in VARIANT).to(DEVICE), Samples(30, noisy=True)
    for seed in torch.manual_seed, random.seed, numpy.random.seed:
        seed(2 + dist.get_rank())
    loader, accelerator = DataLoader(samples, 3, sampler=DistributedSampler(samples)), None
    if "stream" in VARIANT:
        loader = DataLoader(Stream(), 3)
    if "fsdp" in VARIANT:
        from torch.distributed.fsdp import fully_shard

        mesh = dist.init_device_mesh(DEVICE, (dist.get_world_size(),))
        fully_shard(model[2], mesh=mesh)
        fully_shard(model, mesh=mesh)
    elif "accelerate" not in VARIANT:
        model = torch.nn.parallel.DistributedDataParallel(Wrapped(model) if "compiled" in VARIANT else model)
    if "compiled" in VARIANT:
        model = torch.compile(model)
    first, *later = model.parameters()
    optimizer = torch.optim.AdamW(later if "unfreeze" in VARIANT else [first, *later], lr=0.003)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5 * EPOCHS)
    if "accelerate" in VARIANT:
        from accelerate import Accelerator

        accelerator = Accelerator(cpu=DEVICE == "cpu", gradient_accumulation_steps=2)
        loader = DataLoader(samples, 3, shuffle=True)
        model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)
    totals = {"loss": 0.0}

    for step, batch in flyte_elastic.resumable(range(5 * EPOCHS), model, optimizer, schedule, totals, data=loader):
        take_step(step + 1, samples=batch["index"].tolist(), rate=optimizer.param_groups[0]["lr"])
        use_memory()
        if "unfreeze" in VARIANT and step == 1:
            optimizer.add_param_group({"params": [first], "initial_lr": 0.003})
            schedule.base_lrs.append(0.003)
            first.grad = None
        if (RUN / "raises").exists():
            raise FloatingPointError("the loss is NaN")
        with accelerator.accumulate(model) if accelerator else torch.enable_grad():
            loss = torch.nn.functional.mse_loss(model(batch["inputs"].to(DEVICE)), batch["labels"].to(DEVICE))
            (accelerator.backward if accelerator else torch.Tensor.backward)(loss)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        totals["loss"] += loss.item()
        if step % 5 == 4:
            record("epoch ends", step=step, loss=totals["loss"])
            totals["loss"] = 0.0

    conclude(weights=weights_of(model), loss=loss.item())
    dist.barrier()  # or Gloo may deadlock as DDP is freed, with or without the runtime
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

"""A loop of the task's own, with DDP, that takes micro-batches: resized_loop.py [VARIANT...].

fsdp  has FSDP2, and a sharded average of its weights
"""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

import flyte_elastic
from devices import BACKEND, DEVICE
from oracle import VARIANT, Samples
from resized import ACCUMULATION, BATCH, EPOCHS, SAMPLES, conclude, happens, network, take_pass


def main():
    dist.init_process_group(BACKEND)
    torch.manual_seed(1)
    model, samples = network().to(DEVICE), Samples(SAMPLES)
    if "fsdp" in VARIANT:
        from torch.distributed.fsdp import fully_shard

        mesh = dist.init_device_mesh(DEVICE, (dist.get_world_size(),))
        fully_shard(model[2], mesh=mesh)
        fully_shard(model, mesh=mesh)
    else:
        model = torch.nn.parallel.DistributedDataParallel(model)
    loader = DataLoader(samples, BATCH, sampler=DistributedSampler(samples))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.001, eps=1e-5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5 * EPOCHS)
    average = [each.detach().clone() for each in model.parameters()]

    steps = range(5 * EPOCHS)
    kept = model, optimizer, schedule, average
    for step, batches in flyte_elastic.resumable(steps, *kept, data=loader, accumulate=ACCUMULATION):
        for batch in batches:
            take_pass(step + 1, batch["index"], optimizer)
            loss = torch.nn.functional.mse_loss(model(batch["inputs"].to(DEVICE)), batch["labels"].to(DEVICE))
            (loss / ACCUMULATION).backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        happens("steps", step + 1, norm.full_tensor() if "fsdp" in VARIANT else norm)
        for mean, weight in zip(average, model.parameters()):
            mean.lerp_(weight.detach(), 0.02)

    with torch.no_grad():
        for mean, weight in zip(average, model.parameters()):
            weight.lerp_(mean, 0.5)
    conclude(model)
    dist.barrier()  # or Gloo may deadlock as DDP is freed, with or without the runtime
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

"""A DDP loop with no checkpoint code, which goes on from a snapshot after any loss. Run it with torchrun."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from flyte_elastic import resumable

STEPS = 40


def train() -> None:
    torch.manual_seed(1)
    inputs = torch.randn(4096, 512)  # in place of your data
    data = TensorDataset(inputs, inputs.mean(dim=1, keepdim=True))
    loader = DataLoader(data, 256, sampler=DistributedSampler(data))
    layers = [torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Dropout(0.1), torch.nn.Linear(1024, 1)]
    model = DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for step, (features, labels) in resumable(range(STEPS), model, optimizer, data=loader):
        loss = torch.nn.functional.mse_loss(model(features), labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train()
    dist.destroy_process_group()

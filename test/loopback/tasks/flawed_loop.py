"""A loop with checkpoints of its own, as people write one, and with the flaw that its second argument names."""

import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS, BATCH = 30, 4


def main(checkpoint, flaw):
    dist.init_process_group("gloo")
    if flaw != "unseeded":
        torch.manual_seed(1)
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    batches = torch.randn(STEPS, dist.get_world_size(), BATCH, 8, generator=torch.Generator().manual_seed(2))
    done = 0
    if checkpoint.exists() and flaw != "forgets":
        state = torch.load(checkpoint)
        if flaw == "distributed":  # no flaw, but it takes an empty step, and leaves a process
            from torch.distributed.checkpoint.state_dict import get_state_dict

            get_state_dict(model, optimizer)
            subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        model.load_state_dict(state["model"])
        done = state["steps" if flaw == "misspells" else "step"]
        if flaw != "momentum":
            optimizer.load_state_dict(state["optimizer"])
    parallel = DistributedDataParallel(model)
    for step, batch in zip(range(done + 1, STEPS + 1), batches if flaw == "rewinds" else batches[done:]):
        inputs = batch[dist.get_rank()]
        optimizer.zero_grad()
        (parallel(inputs) - inputs.sum(dim=1, keepdim=True)).square().mean().backward()
        optimizer.step()
        if flaw == "divides":
            print(1 / (step - 7))
        if step % 5 == 0 and dist.get_rank() == 0:
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, checkpoint)
    dist.barrier()
    del parallel
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

"""A hand-written loop, whose own checkpoints are 50 steps apart."""

import io
from functools import partial

import flytekit
import torch
import torch.distributed as dist

import flyte_elastic
import saving
from scenario_tasks import elastic


def save(model, step):
    if dist.get_rank() == 0:
        content = io.BytesIO()
        torch.save({"model": model.state_dict(), "step": step}, content)
        flytekit.current_context().checkpoint.write(content.getvalue())


@flytekit.task(task_config=elastic)
def fit() -> float:
    dist.init_process_group("gloo")
    torch.manual_seed(1)
    model, done = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1)), 0
    if content := flytekit.current_context().checkpoint.read():
        state = torch.load(io.BytesIO(content))
        model.load_state_dict(state["model"])
        done = state["step"]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.002)
    for step in range(done + 1, saving.STEPS + 1):
        inputs = torch.randn(64, 8, generator=torch.Generator().manual_seed(step * 1000 + dist.get_rank()))
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True)).backward()
        optimizer.step()
        saving.on_step(step)
        if step % 50 == 0:
            save(model, step)
        flyte_elastic.step(partial(save, model, step))
    return saving.note_weights(model)

"""A hand-written loop, whose own checkpoints are 50 steps apart."""

import io
import os
import time
from functools import partial

import flytekit
import torch
import torch.distributed as dist

import flyte_elastic
import saving
from scenario_tasks import elastic


def wait_for_the_store():
    if not (saving.RUN / "released").exists():
        time.sleep(float(os.environ.get("E2E_STORE_SECONDS", "0")))


def save(model, optimizer, step):
    if dist.get_rank() == 0:
        content = io.BytesIO()
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, content)
        flytekit.current_context().checkpoint.write(content.getvalue())


def save_on_notice(model, optimizer, step):
    wait_for_the_store()
    save(model, optimizer, step)


@flytekit.task(task_config=elastic)
def fit() -> float:
    dist.init_process_group("gloo")
    torch.manual_seed(1)
    model, done = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1)), 0
    optimizer = torch.optim.Adam(model.parameters(), lr=0.002)
    if content := flytekit.current_context().checkpoint.read():
        wait_for_the_store()
        state = torch.load(io.BytesIO(content))
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    for step in range(done + 1, saving.STEPS + 1):
        inputs = torch.randn(64, 8, generator=torch.Generator().manual_seed(step * 1000 + dist.get_rank()))
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True)).backward()
        optimizer.step()
        saving.on_step(step)
        if step % 50 == 0:
            save(model, optimizer, step)
        flyte_elastic.step(partial(save_on_notice, model, optimizer, step))
    return saving.note_weights(model)

"""Saves after every step, slowly: periodic_saves.py lightning|trainer|torch|distributed.

Each step adds 1 to the weight, so a rank can tell whether what it has loaded is whole. In every other generation, those
that can do so save in the background.
"""

import io
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist

from devices import BACKEND, DEVICE
from steps import RUN, note

FOLDER, IN_BACKGROUND = RUN / "checkpoints", int(os.environ["TORCHELASTIC_RESTART_COUNT"]) % 2 == 1
serialize = torch.save


def write_slowly(content, target):
    note("writes", point="begins")
    file = open(target, "wb", buffering=0) if isinstance(target, (str, os.PathLike)) else target  # noqa: SIM115
    for start in range(0, len(content), size := len(content) // 4 + 1):
        time.sleep(0.02)
        file.write(content[start : start + size])
    if file is not target:
        file.close()
    note("writes", point="ends")


def save(value, target, **options):
    serialize(value, content := io.BytesIO(), **options)
    write_slowly(content.getvalue(), target)


def copy(source, target, **_):
    with open(source, "rb") as file:
        write_slowly(file.read(), target)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def forward(self, inputs):
        return {"loss": -self.weight.sum() + 0 * inputs.sum()}


def stepped(model, step):
    """Return whether to stop."""
    assert model.weight.item() == step, f"{model.weight.item()} updates for {step}"
    released = torch.tensor([float((RUN / "released").exists())], device=DEVICE)
    dist.all_reduce(released)
    if dist.get_rank() == 0:
        note("steps", step=step)
    return bool(released.item())


def lightning():
    import lightning.pytorch as pl

    class Model(Counter, pl.LightningModule):
        def training_step(self, batch):
            return self(batch)

        def on_before_optimizer_step(self, _):
            self.trainer.should_stop = stepped(self, self.global_step)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1)

    class Behind(pl.plugins.AsyncCheckpointIO):
        def save_checkpoint(self, *args, **kwargs):
            if self._executor:
                self._executor.submit(int).result()  # one at a time
            super().save_checkpoint(*args, **kwargs)

    pl.Trainer(
        accelerator=DEVICE,
        strategy=pl.strategies.DDPStrategy(process_group_backend=BACKEND),
        num_nodes=2,
        max_epochs=-1,
        callbacks=[pl.callbacks.ModelCheckpoint(FOLDER, every_n_train_steps=1, save_last=True)],
        plugins=[Behind()] if IN_BACKGROUND else [],
        logger=False,
        enable_progress_bar=False,
    ).fit(Model(), torch.utils.data.DataLoader(torch.ones(20, 1)), ckpt_path="last")


def trainer():
    from transformers import Trainer, TrainerCallback, TrainingArguments
    from transformers.trainer_utils import get_last_checkpoint

    class Steps(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = stepped(model, state.global_step)

    model, settings = (
        Counter(),
        {"optim": "sgd", "learning_rate": 1, "lr_scheduler_type": "constant", "max_grad_norm": 0},
    )
    settings |= {"use_cpu": DEVICE == "cpu", "ddp_backend": BACKEND, "disable_tqdm": True}
    arguments = TrainingArguments(FOLDER, max_steps=10**6, save_steps=1, save_total_limit=1, **settings)
    data = [{"inputs": torch.ones(1)}] * 100
    Trainer(model, arguments, train_dataset=data, callbacks=[Steps()]).train(get_last_checkpoint(FOLDER))


def loop(load, save_step):
    dist.init_process_group(f"cpu:gloo,cuda:{BACKEND}" if DEVICE == "cuda" else BACKEND)
    model = Counter().to(DEVICE)
    step, optimizer = load(model), torch.optim.SGD(model.parameters(), lr=1)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    while not stepped(model, step):
        save_step(model, step)
        optimizer.zero_grad()
        parallel(torch.ones(1, device=DEVICE))["loss"].backward()
        optimizer.step()
        step += 1


def by_torch():
    """Two files, written in place."""

    def load(model):
        if not (FOLDER / "model").exists():
            return 0
        model.load_state_dict(torch.load(FOLDER / "model"))
        return torch.load(FOLDER / "step")

    def write(state, step):
        torch.save(state, FOLDER / "model")
        time.sleep(0.05)
        torch.save(step, FOLDER / "step")

    def save_step(model, step):
        if dist.get_rank() == 0 and IN_BACKGROUND:
            last[0].result()
            last[0] = pool.submit(write, {"weight": model.weight.detach().clone()}, step)
        elif dist.get_rank() == 0:
            write(model.state_dict(), step)

    pool = ThreadPoolExecutor(1)
    last = [pool.submit(int)]
    loop(load, save_step)


def distributed():
    import torch.distributed.checkpoint as dcp

    def load(model):
        whole = [int(path.parent.name) for path in FOLDER.glob("*/.metadata")]
        if whole:
            dcp.load(model.state_dict(), checkpoint_id=FOLDER / str(max(whole)))
        saving.append(dist.new_group(backend="gloo"))
        return max(whole, default=0)

    def save_step(model, step):
        state = {**model.state_dict(), **{f"part-{dist.get_rank()}-{i}": torch.ones(1) for i in range(2)}}
        if not (FOLDER / str(step) / ".metadata").exists():
            for future in saving[1:]:
                future.result()
            how = dcp.async_save if IN_BACKGROUND else dcp.save
            result = how(state, checkpoint_id=FOLDER / str(step), process_group=saving[0])
            saving[1:] = [result] if IN_BACKGROUND else []

    saving = []  # its process group, and then the save that is under way
    loop(load, save_step)
    for future in saving[1:]:
        future.result()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    torch.save, shutil.copyfile = save, copy
    note("loaded")
    {"lightning": lightning, "trainer": trainer, "torch": by_torch, "distributed": distributed}[sys.argv[1]]()
    note("returned")

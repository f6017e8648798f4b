"""Elastic Horovod training. Run train() under horovodrun, or run this file as an MPIJob's launcher."""

import os
from collections.abc import Callable

import horovod


def train(steps: int = 1000) -> float:
    """Fit a small model. Its state lives in the workers' memory, so it lasts as long as any one of them does."""
    import horovod.torch as hvd
    import torch

    hvd.init()
    model = torch.nn.Linear(8, 1)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=0.02), model.named_parameters())

    def loop(state: hvd.elastic.TorchState) -> float:
        while state.step < steps:
            inputs = torch.randn(64, 8)
            error = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
            optimizer.zero_grad()
            torch.autograd.backward(error)
            optimizer.step()
            state.step, state.loss = state.step + 1, error.item()
            if state.step % 10 == 0:
                state.commit()
        return float(state.loss)

    return float(hvd.elastic.run(loop)(hvd.elastic.TorchState(model, optimizer, step=0, loss=0.0)))


def launch(function: Callable[[], float]) -> float:
    """Run a function on the workers, with the sizes that the plugin gives the launcher."""
    minimum = int(os.environ["FLYTE_ELASTIC_MIN_NP"])
    results = horovod.run(
        function,
        num_proc=minimum,
        min_num_proc=minimum,
        max_num_proc=int(os.environ["FLYTE_ELASTIC_MAX_NP"]),
        slots=int(os.environ["FLYTE_ELASTIC_SLOTS"]),
        host_discovery_script=os.environ["FLYTE_ELASTIC_DISCOVERY_SCRIPT"],
        reset_limit=int(os.environ["FLYTE_ELASTIC_RESET_LIMIT"]),
        cooldown_range=[int(seconds) for seconds in os.environ["FLYTE_ELASTIC_COOLDOWN_RANGE"].split()],
        network_interfaces=["eth0"],
    )
    return float(results[0])


if __name__ == "__main__":
    print("loss", launch(train))

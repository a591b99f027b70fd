"""The torch networks that the methods share, their training, and their weights as arrays."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from twinwatch.hybrid.actuator.runs import Weights

_TURNS = threading.RLock()


@contextmanager
def alone() -> Iterator[None]:
    """Have torch to this thread, on one core. Its seed and its cores are the whole process's."""
    with _TURNS:
        cores = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(cores)


class Sequential(nn.Module):
    """An LSTM and the paper's fully connected layers of 10, 5 and 1."""

    def __init__(self, inputs: int, hidden: int = 10, layers: int = 1) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, layers, batch_first=True)
        dense = [nn.Linear(a, b) for a, b in pairwise((hidden, 10, 5, 1))]
        self.head = nn.Sequential(dense[0], nn.ELU(), dense[1], nn.ELU(), dense[2])

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(inputs)[0])[..., 0]


def tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)


def train(
    network: nn.Module,
    loss: Callable[[], torch.Tensor],
    steps: int,
    rate: float,
    *,
    anneal: bool = False,
) -> Weights:
    """Run Adam on `loss`, and return the weights."""
    optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * (1 - anneal * step / steps)
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    return {f"network.{name}": value.numpy() for name, value in network.state_dict().items()}


def predict(network: nn.Module, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    """The output of `network` with these weights."""
    network.load_state_dict(
        {name: tensor(weights[f"network.{name}"]) for name in network.state_dict()}
    )
    with torch.inference_mode():
        return network(tensor(inputs)).numpy().astype(float)

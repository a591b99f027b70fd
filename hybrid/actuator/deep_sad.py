"""Deep SAD (Ruff et al., 2020) on windows of torque and speed.

Users' labels are only for judging, so its labelled faults are made: healthy windows with extra
friction planted in them.
"""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from twinwatch.hybrid.actuator import networks
from twinwatch.hybrid.actuator.balance import Balance
from twinwatch.hybrid.actuator.calibration import calibrate
from twinwatch.hybrid.actuator.motion import Motion, smooth
from twinwatch.hybrid.actuator.runs import Outcome, Run, Setup, Weights

_STEPS, _BATCH, _FAULTS = 600, 128, 32


def _encoder() -> nn.Module:
    """With a bias, it could map everything to the centre."""
    return nn.Sequential(
        nn.Conv1d(3, 16, 5, stride=5, bias=False), nn.LeakyReLU(),
        nn.Conv1d(16, 16, 1, bias=False), nn.LeakyReLU(),
        nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(16, 8, bias=False),
    )  # fmt: skip


def _signals(weights: Weights, run: Run, setup: Setup) -> np.ndarray:
    motion = Motion.of(run, setup.rate, float(weights["noise"]))
    torque = (
        smooth(run.torque(setup.motor, float(weights["offset"]))) / Balance(*weights["balance"]).dry
    )
    return np.array([torque, motion.speed / weights["speed"], motion.direction]) * motion.sliding


def fit(runs: list[Run], setup: Setup, seed: int) -> Weights:
    """Pull healthy windows to a fixed centre, and push faulty ones away."""
    weights = calibrate(runs, setup)
    weights["speed"] = np.array(np.mean([np.diff(run.position).std() for run in runs]) * setup.rate)
    windows = (
        networks.tensor(np.hstack([_signals(weights, run, setup) for run in runs]))
        .unfold(1, setup.window, setup.step)
        .swapaxes(0, 1)
    )
    torch.manual_seed(seed)
    encoder = _encoder()
    centre = encoder(windows[:: max(1, len(windows) // 1000)]).mean(dim=0).detach()
    centre = centre.sign() * centre.abs().clamp(min=0.1)

    def loss() -> torch.Tensor:
        batch = windows[torch.randint(len(windows), (_BATCH,))]
        batch[:_FAULTS, 0] += (0.3 + 0.7 * torch.rand(_FAULTS, 1)) * batch[:_FAULTS, 2]
        distance = ((encoder(batch) - centre) ** 2).sum(dim=1)
        return ((1 / (distance[:_FAULTS] + 1e-6)).sum() + distance[_FAULTS:].sum()) / _BATCH

    return (
        weights
        | networks.train(encoder, loss, _STEPS, 0.01, anneal=True)
        | {"centre": centre.numpy()}
    )


def apply(weights: Weights, run: Run, setup: Setup) -> Outcome:
    """Score each window by its squared distance from the centre."""
    windows = sliding_window_view(_signals(weights, run, setup), setup.window, axis=1)[
        :, :: setup.step
    ]
    embedded = networks.predict(_encoder(), weights, windows.swapaxes(0, 1))
    return Outcome(((embedded - weights["centre"]) ** 2).sum(axis=1))

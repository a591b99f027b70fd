"""The paper's PILSTM, and its two baselines: the physics layer alone, and an LSTM alone."""

from dataclasses import replace
from itertools import product

import numpy as np
import pywt
import torch

from twinwatch.hybrid.actuator import networks, physics_layer
from twinwatch.hybrid.actuator.balance import Balance
from twinwatch.hybrid.actuator.calibration import calibrate
from twinwatch.hybrid.actuator.runs import Outcome, Run, Setup, Weights


def denoise(values: np.ndarray) -> np.ndarray:
    """Soft-threshold two levels of sym4 details at the universal threshold."""
    bands = pywt.wavedec(np.array(values), "sym4", level=2)
    noise = np.median(np.abs(bands[-1]), axis=-1, keepdims=True) / 0.6745
    limit = noise * np.sqrt(2 * np.log(values.shape[-1]))
    bands[1:] = [np.sign(band) * np.maximum(np.abs(band) - limit, 0) for band in bands[1:]]
    return pywt.waverec(bands, "sym4")[..., : values.shape[-1]]


def _denoised(run: Run) -> Run:
    return replace(run, currents=denoise(run.currents), position=denoise(run.position))


def _physics(constants: np.ndarray, run: Run, setup: Setup) -> np.ndarray:
    """The layer's position and speed. Of the measured position it sees only the start."""
    pole_pairs, back_emf, inertia, _, viscous, root = constants
    currents = run.current_vector()
    stiffness = (viscous + root / physics_layer.REST**0.5) / inertia + np.sqrt(
        pole_pairs * back_emf * np.abs(currents).max() / inertia
    )
    steps = int(np.clip(np.ceil(stiffness / setup.rate), 1, 100))
    speed = (run.position[1] - run.position[0]) * setup.rate
    return physics_layer.integrate(
        currents, run.position[0], speed, constants, 1 / setup.rate, steps
    )


def _fit_physics(runs: list[Run], setup: Setup) -> np.ndarray:
    """The frictions of Eq. 1 that reconstruct best, on a grid below those that the torque implies."""
    learnt, motor = calibrate(runs, setup), setup.motor
    speed = np.mean([np.abs(np.diff(run.position)).mean() for run in runs]) * setup.rate
    healthy = Balance(*learnt["balance"])
    drag = healthy.dry + healthy.viscous * speed
    grid = [
        np.array(
            [
                motor.pole_pairs,
                motor.back_emf,
                motor.inertia,
                learnt["offset"],
                size * (1 - share) * drag / speed,
                size * share * drag / speed**0.5,
            ]
        )
        for size, share in product((1, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1), (1, 0.5))
    ]
    return min(
        grid,
        key=lambda c: sum(
            ((_physics(c, run, setup)[:, 0] - run.position) ** 2).sum() for run in runs
        ),
    )


def _network(method: str, setup: Setup) -> networks.Sequential:
    return (
        networks.Sequential(2)
        if method == "pilstm"
        else networks.Sequential(3, setup.hidden, setup.layers)
    )


def _inputs(method: str, weights: Weights, run: Run, setup: Setup) -> np.ndarray:
    return run.currents.T if method == "lstm" else _physics(weights["constants"], run, setup)


def fit(method: str, runs: list[Run], setup: Setup, seed: int) -> Weights:
    """Minimise Eq. 9 over whole runs, in one batch."""
    runs = [_denoised(run) for run in runs]
    weights = {} if method == "lstm" else {"constants": _fit_physics(runs, setup)}
    if method == "physics":
        return weights
    inputs = [_inputs(method, weights, run, setup) for run in runs]
    for name, values in (
        ("input", np.concatenate(inputs)),
        ("target", np.concatenate([run.position for run in runs])),
    ):
        weights[name] = np.array([values.mean(axis=0), values.std(axis=0) + 1e-12])

    def batch(
        arrays: list[np.ndarray], centre: np.ndarray | float = 0, scale: np.ndarray | float = 1
    ) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(
            [networks.tensor((a - centre) / scale) for a in arrays], batch_first=True
        )

    given, wanted = (
        batch(inputs, *weights["input"]),
        batch([run.position for run in runs], *weights["target"]),
    )
    known = batch([run.known for run in runs])
    torch.manual_seed(seed)
    network = _network(method, setup)
    rate = 0.01 if method == "pilstm" else setup.learning_rate
    return weights | networks.train(
        network,
        lambda: ((network(given) - wanted) ** 2 * known).sum() / known.sum(),
        setup.epochs,
        rate,
    )


def apply(method: str, weights: Weights, run: Run, setup: Setup) -> Outcome:
    """Reconstruct the position, and score each window by Eq. 10."""
    run = _denoised(run)
    inputs = _inputs(method, weights, run, setup)
    position = inputs[:, 0]
    if method != "physics":
        scaled = (inputs - weights["input"][0]) / weights["input"][1]
        position = (
            networks.predict(_network(method, setup), weights, scaled[None])[0]
            * weights["target"][1]
            + weights["target"][0]
        )
    return Outcome(setup.sums((position - run.position) ** 2 * run.known), position)

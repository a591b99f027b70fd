"""The default method: a torque balance on the measured motion, with an LSTM for what it leaves."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from twinwatch.hybrid.actuator import load, networks
from twinwatch.hybrid.actuator.balance import Balance, Sizes
from twinwatch.hybrid.actuator.calibration import calibrate
from twinwatch.hybrid.actuator.motion import Motion, smooth
from twinwatch.hybrid.actuator.runs import Outcome, Run, Setup, Weights

_MEMORY = 20  # samples after which the LSTM restarts
_STEPS, _BATCH = 400, 96
_INPUTS = 9
_SHRINK = 0.01  # of a window; one with less motion than this scores about zero
_HASTE = 0.1  # the share of the accelerating torque that sampling may get wrong
_SECONDARY = 0.995  # the healthy quantile of a further indicator that scores as 2


@dataclass(frozen=True)
class _Unexplained:
    """A run's torque that the healthy physics leaves unexplained, in units of dry friction."""

    run: Run
    motion: Motion
    residual: np.ndarray
    inputs: np.ndarray  # the LSTM's, in stretches of _MEMORY; motion alone, so no fault leaks in

    def split(self, spread: Sizes, rate: float, learnt: np.ndarray | float) -> load.Split:
        motion = self.motion
        terms = np.column_stack(
            [motion.direction, motion.speed, np.ones_like(motion.speed), self.run.travel]
        )
        return load.split(self.residual - learnt, terms, motion.sliding * 1.0, spread, rate)


def _stretches(values: np.ndarray) -> np.ndarray:
    padding = [(0, -len(values) % _MEMORY)] + [(0, 0)] * (values.ndim - 1)
    return np.pad(values, padding).reshape(-1, _MEMORY, *values.shape[1:])


def _balance(weights: Weights, run: Run, setup: Setup) -> _Unexplained:
    motion = Motion.of(run, setup.rate, float(weights["noise"]))
    dry, viscous, inertia, steady, spring = Balance(*weights["balance"])
    expected = (
        dry * motion.direction
        + viscous * motion.speed
        + inertia * motion.acceleration
        + steady
        + spring * run.travel
    )
    residual = (smooth(run.torque(setup.motor, float(weights["offset"]))) - expected) / dry
    pace = motion.speed / (weights["noise"] * setup.rate)  # in steps of the encoder's noise
    angle = setup.motor.pole_pairs * run.position
    ripples = [smooth(wave(order * angle)) for order in (2, 6) for wave in (np.sin, np.cos)]
    inputs = [
        np.tanh(pace / 3),
        np.tanh(pace / 20),
        np.arcsinh(pace / 100),
        np.arcsinh(3 * inertia * motion.acceleration / dry),
        motion.sliding,
        *ripples,
    ]
    return _Unexplained(run, motion, residual, _stretches(np.column_stack(inputs)))


def _learnt(weights: Weights, balance: _Unexplained) -> np.ndarray | float:
    if "scale" not in weights:
        return 0.0
    output = networks.predict(networks.Sequential(_INPUTS), weights, balance.inputs)
    return output.ravel()[: balance.residual.size] * weights["scale"]


def _regressors(name: str, run: Run, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """An optional signal, and the terms that explain it when healthy. The first is its fault's."""
    if name == "command":  # the following error is speed over the position gain
        return smooth(run.extra[name] - run.position), np.array(
            [motion.speed, motion.acceleration, np.ones_like(motion.speed)]
        )
    terms = np.array([smooth(run.extra[name]), -motion.direction, smooth(run.position)])
    terms -= terms[:, motion.sliding].sum(axis=1, keepdims=True) / max(motion.sliding.sum(), 1)
    return terms[0], terms[1:]


def _judged(weights: Weights, name: str, run: Run, motion: Motion) -> np.ndarray:
    """Where an optional signal can be judged: the position loop only below its speed limit."""
    if name != "command":
        return motion.sliding
    asked = np.abs(run.extra[name] - run.position) / weights["lag"]
    return motion.sliding & (smooth(1.0 * (asked > 0.8 * weights["fastest"])) == 0)


def _along(
    setup: Setup, residual: np.ndarray, signature: np.ndarray, typical: float = 1.0
) -> np.ndarray:
    """Each window's least-squares size of `signature` in `residual`."""
    return setup.sums(residual * signature) / (
        setup.sums(signature**2) + _SHRINK * setup.window * typical**2
    )


def _indicators(
    weights: Weights, balance: _Unexplained, setup: Setup
) -> tuple[dict[str, np.ndarray], np.ndarray, float]:
    """Each indicator by window, the torque left after the load, and the friction's doubt."""
    motion, learnt = balance.motion, _learnt(weights, balance)
    spread, healthy = Sizes(*weights["spread"]), Balance(*weights["balance"])
    parts = balance.split(spread, setup.rate, learnt)
    left = (balance.residual - learnt - parts.load) * motion.sliding
    direction = motion.direction * motion.sliding
    friction = _along(setup, left, direction)
    excused = _HASTE * smooth(np.abs(healthy.inertia * motion.acceleration / healthy.dry))
    torque, way, slack = (
        sliding_window_view(a, setup.window)[:: setup.step] for a in (left, direction, excused)
    )
    unexplained = np.abs(torque - friction[:, None] * way) / np.hypot(1, slack / spread.noise)
    # On a log scale, lest one rough healthy run set a threshold that hides friction.
    ripple = np.log(np.sort(unexplained)[:, setup.window // 2] + spread.noise / 2)
    found = {"friction": friction, "torque ripple": ripple}
    for name, label in (("output", "backlash"), ("command", "position gain")):
        if name in weights:
            signal, terms = _regressors(name, balance.run, motion)
            signature = terms[0] * _judged(weights, name, balance.run, motion)
            size = _along(
                setup,
                signal - weights[name] @ terms,
                signature,
                0.1 * float(weights["fastest"]) if name == "command" else 1,
            )
            found[label] = np.abs(size)
    return found, left, parts.doubt


def fit(runs: list[Run], setup: Setup, seed: int, *, lstm: bool = True) -> Weights:
    """Learn the healthy balance, how loads vary between runs, and the scale of each indicator."""
    weights = calibrate(runs, setup)
    balances = [_balance(weights, run, setup) for run in runs]
    balances = [balance for balance in balances if balance.motion.sliding.sum() >= setup.window]
    speeds = np.concatenate([np.abs(b.motion.speed[b.motion.sliding]) for b in balances])
    weights["fastest"] = np.array(np.quantile(speeds, 0.99))
    reach = np.concatenate([run.travel for run in runs]).std()
    # Healthy friction is known to be near nominal, so what these runs differ by is load.
    spread = Sizes(
        dry=0.05,
        viscous=0.5 / float(weights["fastest"]),
        steady=1,
        spring=1 / reach,
        gust=0.2,
        noise=0.05,
    )
    for _ in range(2):
        found = np.array([balance.split(spread, setup.rate, 0).parts for balance in balances])
        sizes = Sizes(*(np.sqrt(np.mean(found**2, axis=0)) + 0.01 * np.array(spread)))
        spread = sizes._replace(dry=spread.dry)
    spread = spread._replace(dry=1)
    weights["spread"] = np.array(spread)
    # One regression over all runs mistakes part of their loads for friction; run by run it does not.
    typical = Sizes(*np.median([b.split(spread, setup.rate, 0).parts for b in balances], axis=0))
    weights["balance"] = np.array(Balance(*weights["balance"]).corrected_by(typical))
    balances = [_balance(weights, balance.run, setup) for balance in balances]
    splits = [balance.split(spread, setup.rate, 0) for balance in balances]

    if lstm:
        left = [
            b.residual - s.load - s.parts.dry * b.motion.direction
            for b, s in zip(balances, splits, strict=True)
        ]
        used = np.concatenate([_stretches(b.motion.sliding) for b in balances])
        target = np.concatenate([_stretches(values) for values in left])
        weights["scale"] = np.array(target[used].std())
        data = (np.concatenate([b.inputs for b in balances]), target / weights["scale"], used)
        inputs, wanted, mask = (networks.tensor(a[used.any(axis=1)]) for a in data)
        torch.manual_seed(seed)
        network = networks.Sequential(_INPUTS)

        def loss() -> torch.Tensor:
            rows = torch.randint(len(inputs), (_BATCH,))
            return torch.nn.functional.huber_loss(
                network(inputs[rows]) * mask[rows], wanted[rows] * mask[rows]
            )

        weights |= networks.train(network, loss, _STEPS, 0.02, anneal=True)

    if "command" in runs[0].extra:
        errors = np.concatenate(
            [(b.run.extra["command"] - b.run.position)[b.motion.sliding] for b in balances]
        )
        weights["lag"] = np.array(np.median(np.abs(errors) / speeds) + 1e-12)
    for name in runs[0].extra:
        pairs = [
            (*_regressors(name, b.run, b.motion), _judged(weights, name, b.run, b.motion))
            for b in balances
        ]
        weights[name] = np.linalg.lstsq(
            np.hstack([t[:, use] for _, t, use in pairs]).T,
            np.hstack([s[use] for s, _, use in pairs]),
        )[0]
    healthy = [_indicators(weights, balance, setup)[0] for balance in balances]
    for label in healthy[0]:
        values = np.concatenate([found[label] for found in healthy])
        if label == "friction":
            weights[label] = np.array([0, max(values.std(), 1e-3)])
        else:
            middle, high = np.quantile(values, (0.5, _SECONDARY))
            unit = max(high - middle, 1e-12) / 4
            weights[label] = np.array([high - 2 * unit, unit])
    return weights


def _reconstruct(weights: Weights, run: Run, left: np.ndarray, setup: Setup) -> np.ndarray:
    """Where a healthy motor would have gone, restarted from the measured state in each window."""
    dry, viscous, inertia, *_ = Balance(*weights["balance"])
    elapsed = np.arange(setup.window) / setup.rate
    decay = max(viscous / inertia, 1e-6)
    impulse = -np.expm1(-decay * elapsed) / decay * dry / inertia / setup.rate
    torque = np.fft.rfft(
        np.pad(left, (0, -left.size % setup.window)).reshape(-1, setup.window), 2 * setup.window
    )
    drift = np.fft.irfft(torque * np.fft.rfft(impulse, 2 * setup.window))[:, : setup.window]
    return run.position + drift.ravel()[: left.size]


def apply(weights: Weights, run: Run, setup: Setup) -> Outcome:
    """Score each window by its largest indicator, in healthy standard deviations."""
    balance = _balance(weights, run, setup)
    found, left, doubt = _indicators(weights, balance, setup)
    scores = {
        label: (values - weights[label][0]) / weights[label][1] for label, values in found.items()
    }
    scores["friction"] /= np.hypot(1, doubt / weights["friction"][1])
    sliding = balance.motion.sliding
    change = (left * balance.motion.direction).sum() / max(sliding.sum(), 1)
    sign = max(scores, key=lambda label: np.quantile(scores[label], 0.75))
    return Outcome(
        np.max(list(scores.values()), axis=0), _reconstruct(weights, run, left, setup), change, sign
    )

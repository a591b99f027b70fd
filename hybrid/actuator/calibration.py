"""Learn the encoder's offset and the healthy torque balance, or say why the data cannot fit."""

import numpy as np

from twinwatch.hybrid.actuator.balance import Balance
from twinwatch.hybrid.actuator.motion import Motion, position_noise, smooth
from twinwatch.hybrid.actuator.runs import Run, Setup, Weights

_LOCKED = 0.5  # the least share of the current's power that must turn with the rotor
_INERTIA = 5.0  # the factor by which the fitted inertia may differ from the datasheet's


def _lock(vectors: np.ndarray, angles: np.ndarray) -> complex:
    """Near 1 in size if the currents lie along one axis that turns with the angles."""
    return complex(
        ((vectors * np.exp(-1j * angles)) ** 2).sum() / max((np.abs(vectors) ** 2).sum(), 1e-30)
    )


def _explain(vectors: np.ndarray, positions: np.ndarray, pole_pairs: int) -> str:
    step = max(1, positions.size // 4000)
    causes: dict[float, str] = {p: f"the currents fit pole_pairs = {p}" for p in range(1, 65)}
    causes[pole_pairs] = ""
    for unit, size in (("deg", np.pi / 180), ("rev", 2 * np.pi)):
        causes[pole_pairs * size] = (
            f'the position looks to be in other units; try position_unit = "{unit}"'
        )
    swapped = "two phases look swapped, or the encoder counts backwards; exchange i_b and i_c in `columns`"
    causes |= {-p: f"{swapped} and {cause}" if cause else swapped for p, cause in causes.items()}
    fits = {p: abs(_lock(vectors[::step], p * positions[::step])) for p in causes}
    best = max(fits, key=lambda p: fits[p])
    if fits[best] > _LOCKED:
        return causes[best]
    return "check pole_pairs, position_unit, position_wrap and `columns`, and that the sample rate can follow the motor"


def calibrate(runs: list[Run], setup: Setup) -> Weights:
    """The encoder's ``offset`` and ``noise``, and the ``balance`` of torque.

    Raises
    ------
    ValueError
        If the constants, the phase order or the sample rate cannot fit the runs.
    """
    motor, noise = setup.motor, position_noise(runs)
    motions = [Motion.of(run, setup.rate, noise) for run in runs]
    sliding = np.concatenate([motion.sliding for motion in motions])
    if sliding.sum() < setup.window:
        raise ValueError("the healthy runs hardly move, so there is nothing to learn from")
    vectors = np.concatenate([run.current_vector() for run in runs])[sliding]
    positions = np.concatenate([run.position for run in runs])[sliding]
    lock = _lock(vectors, motor.pole_pairs * positions)
    if abs(lock) < _LOCKED:
        raise ValueError(
            f"the currents do not turn with the position: {_explain(vectors, positions, motor.pole_pairs)}"
        )

    terms = np.hstack(
        [
            [m.direction, m.speed, m.acceleration, np.ones_like(m.speed), run.travel]
            for m, run in zip(motions, runs, strict=True)
        ]
    )[:, sliding].T
    _, speed, acceleration, *_ = terms.T
    fastest = np.quantile(np.abs(speed), 0.95)
    if motor.pole_pairs * fastest > np.pi * setup.rate:
        raise ValueError(
            f"a sample rate of {setup.rate:g} Hz is too low: at {fastest:.0f} rad/s the currents alias. "
            f"Record at {10 * motor.pole_pairs * fastest / (2 * np.pi):.0f} Hz or more"
        )
    offset = np.angle(-lock) / 2
    torque = np.concatenate([smooth(run.torque(motor, offset)) for run in runs])[sliding]
    # Runs that all go one way cannot part load from friction; the load then yields.
    ridge = np.diag(Balance(dry=0, viscous=0, inertia=0, steady=1e-6 * len(terms), spring=0))
    balance = Balance(*np.linalg.lstsq(terms.T @ terms + ridge, terms.T @ torque)[0])
    if balance.dry + balance.viscous * np.abs(speed).mean() < 0:  # friction opposes motion
        offset, balance, torque = offset + np.pi, Balance(*np.negative(balance)), -torque
    unexplained = (torque - terms @ np.array(balance)).std()
    if max(abs(balance.inertia), motor.inertia) * acceleration.std() <= 0.25 * unexplained:
        balance = balance._replace(inertia=motor.inertia)  # the runs do not show it
    elif not 1 / _INERTIA < balance.inertia / motor.inertia < _INERTIA:
        raise ValueError(
            f"the runs accelerate as if the inertia were {balance.inertia:.2g} kg m², not {motor.inertia:g}: "
            f"check inertia, back_emf, the currents' unit (A) and the sample rate ({setup.rate:g} Hz)"
        )
    balance = balance._replace(dry=max(balance.dry, 0.02 * np.abs(torque).mean()))
    return {"offset": np.array(offset), "noise": np.array(noise), "balance": np.array(balance)}

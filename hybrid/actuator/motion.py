"""Speed, acceleration and direction from a measured position."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from twinwatch.hybrid.actuator.runs import Run

_KERNEL = np.hanning(9)[1:-1] / np.hanning(9).sum()
_REACH = 4  # samples to either side that a smoothed derivative rests on


def smooth(values: np.ndarray) -> np.ndarray:
    """The filter that every term of the torque balance goes through, so that it still balances."""
    return np.convolve(np.pad(values, _KERNEL.size // 2, "edge"), _KERNEL, "valid")


def position_noise(runs: list[Run]) -> float:
    """The encoder's noise in radians, from third differences where the motor turns."""
    jerks = np.concatenate(
        [np.diff(run.position, 3)[np.diff(run.position)[1:-1] != 0] for run in runs]
    )
    return float(max(np.quantile(np.abs(jerks), 0.68) / 20**0.5, 1e-9)) if jerks.size else 1e-9


@dataclass(frozen=True)
class Motion:
    """A run's motion. `sliding` is false at rest and at reversals, where friction may be anything."""

    speed: np.ndarray
    acceleration: np.ndarray
    direction: np.ndarray
    sliding: np.ndarray

    @classmethod
    def of(cls, run: Run, rate: float, noise: float) -> Self:
        position = smooth(run.position)
        speed = np.gradient(position) * rate
        acceleration = np.pad(np.diff(position, 2), 1) * rate**2
        padded = np.pad(position, 2 * _REACH, "edge")
        before, after = position - padded[: -4 * _REACH], padded[4 * _REACH :] - position
        direction = np.sign(speed)
        onward = np.minimum(before * direction, after * direction) > 2 * noise
        steady = np.abs(smooth(direction)) > 0.95
        whole = (
            np.convolve(np.pad(run.known, _REACH), np.ones(2 * _REACH + 1), "valid") > 2 * _REACH
        )
        return cls(speed, acceleration, direction, onward & steady & whole)

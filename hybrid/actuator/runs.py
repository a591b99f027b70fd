"""What every actuator method is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

SIGNALS = ("i_a", "i_b", "i_c", "position", "command", "output")
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Motor:
    """Datasheet constants: back-EMF in V s/rad (one phase, peak), and inertia in kg m²."""

    pole_pairs: int
    back_emf: float
    inertia: float

    def __post_init__(self) -> None:
        if not all(0 < value < np.inf for value in (self.pole_pairs, self.back_emf, self.inertia)):
            raise ValueError("pole_pairs, back_emf and inertia must be above zero")


@dataclass(frozen=True)
class Setup:
    """The settings that a method's weights and scores depend on."""

    motor: Motor
    rate: float  # Hz
    window: int = 100
    step: int = 10
    epochs: int = 250  # of the published methods
    layers: int = 2  # these three shape the plain LSTM
    hidden: int = 16
    learning_rate: float = 0.001

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sum in each window."""
        total = np.concatenate([[0], np.cumsum(values)])
        return (total[self.window :] - total[: -self.window])[:: self.step]


@dataclass(frozen=True)
class Run:
    """One run, in amperes and radians. Missing samples are interpolated, and not `known`."""

    currents: np.ndarray
    position: np.ndarray
    known: np.ndarray
    extra: Mapping[str, np.ndarray]  # the command and the output position, where recorded
    lost: str = ""  # a signal that lacks over half its samples

    @classmethod
    def of(
        cls, signals: Mapping[str, np.ndarray], *, unit: float = 1.0, wrap: float | None = None
    ) -> Self:
        """From `SIGNALS` whose positions are in units of `unit` radians, and wrap at `wrap` units."""
        known: Any = np.isfinite(list(signals.values())).all(axis=0)
        at, filled = np.arange(known.size), {}
        for name, values in signals.items():
            values = values[known] if known.any() else np.zeros(1)
            if name in ("position", "command"):
                values = (np.unwrap(values, period=wrap) if wrap else values) * unit
            filled[name] = np.interp(at, at[known] if known.any() else [0], values)
        if wrap and "command" in filled:  # unwrapped apart, they may have started a turn apart
            filled["command"] -= (
                wrap
                * unit
                * np.round(np.median(filled["command"] - filled["position"]) / (wrap * unit))
            )
        currents = np.array([filled.pop(name) for name in SIGNALS[:3]])
        lost = (name for name, values in signals.items() if np.isnan(values).mean() > 0.5)
        return cls(currents, filled.pop("position"), known, filled, next(lost, ""))

    @property
    def travel(self) -> np.ndarray:
        """Position about its mean. An encoder that wraps does not say which turn a run began in."""
        return self.position - self.position.mean()

    def current_vector(self) -> np.ndarray:
        """The complex current whose part across the rotor's flux, times back-EMF, is Eq. 2."""
        return np.exp(2j * np.pi / 3 * np.arange(3)) @ self.currents

    def torque(self, motor: Motor, offset: float) -> np.ndarray:
        """Eq. 2 to 6, commutated on the measured angle."""
        angle = motor.pole_pairs * self.position + offset
        return motor.back_emf * (self.current_vector() * np.exp(-1j * angle)).imag


@dataclass(frozen=True)
class Outcome:
    """A method's view of one run."""

    score: np.ndarray  # by window
    reconstruction: np.ndarray | None = None  # position, by sample
    friction_change: float = np.nan
    sign: str = ""  # which indicator led the score


def blind_spots(signals: Sequence[str]) -> list[str]:
    """The faults that these signals cannot reveal."""
    return [
        fault
        for fault, needs in (("backlash", "output"), ("gain_drift", "command"))
        if needs not in signals
    ]

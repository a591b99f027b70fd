"""The terms of a healthy actuator's torque, and the sizes of what a run adds to them."""

from typing import NamedTuple, Self


class Sizes(NamedTuple):
    """A run's torque beyond the balance, in units of the healthy dry friction.

    `viscous` is per rad/s and `spring` per rad; `gust` and `noise` are standard deviations.
    """

    dry: float
    viscous: float
    steady: float
    spring: float
    gust: float
    noise: float


class Balance(NamedTuple):
    """Dry friction (N m), viscous friction (N m s), inertia (kg m²), steady load (N m) and spring (N m/rad)."""

    dry: float
    viscous: float
    inertia: float
    steady: float
    spring: float

    def corrected_by(self, typical: Sizes) -> Self:
        """With what a typical healthy run adds taken in."""
        return self._replace(
            dry=self.dry + typical.dry * self.dry,
            viscous=self.viscous + typical.viscous * self.dry,
            steady=self.steady + typical.steady * self.dry,
            spring=self.spring + typical.spring * self.dry,
        )

"""What levels to expect at a speed and load, and how surely: Bayesian linear regression, in dB.

Within the range that was learnt, a level is a smooth function of both. Beyond it, the level at
the edge is carried on by a power of the speed that is known only roughly. A change of speed
therefore explains what such a change can cause, and no more.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

QUANTILES = 9  # of the speeds and loads learnt, lowest to highest
_POWER_DOUBT = 0.5  # standard deviation of the power of the speed that an amplitude follows
_LOAD_DOUBT = 3.0  # dB that a change of load as large as the highest learnt may bring
_RESONANCES = np.arange(-10, 11)  # dB of speed, about 12 % apart
_RESONANCE_DOUBT = 2.5  # dB by which a level may depart from a power of the speed
_NEAR_SPEED = 20 * np.log10(1.25)  # how far a baseline reaches beyond its speeds, in dB
_NEAR_LOAD = 0.3  # and beyond its loads, as a share of the highest


def seen_range(values: np.ndarray) -> np.ndarray:
    """`QUANTILES` of a condition, less one stray reading.

    They are NaN if many blocks lack it, as those may be the ones that ran differently.
    """
    known = np.sort(values[np.isfinite(values)])
    if known.size < 0.9 * values.size:
        return np.full(QUANTILES, np.nan)
    if known.size > 4:
        low, high = known[1], known[-2]
        slack = (high - low) / 2 + 0.02 * abs(high)
        known = known[(known >= low - slack) & (known <= high + slack)]
    return np.quantile(known, np.linspace(0, 1, QUANTILES))


@dataclass(frozen=True)
class Range:
    """The speeds and loads that were learnt, as `seen_range` gives them."""

    speeds: np.ndarray
    loads: np.ndarray

    def place(self, speed: np.ndarray, load: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Conditions as (speed in dB, load as a share): the nearest learnt, and the way beyond it.

        A condition that was not learnt is zero, and one that a block lacks is NaN.
        """
        scaled = self._scaled(speed, load)
        low, high = self._scaled(self.speeds[[0, -1]], self.loads[[0, -1]]).T
        nearest = np.clip(scaled, low[:, None], high[:, None])
        beyond = scaled - nearest
        beyond[1] = beyond[1].clip(-1.5, 1.5)  # no load explains more than that
        return nearest, beyond

    def distance(self, speed: np.ndarray, load: np.ndarray) -> np.ndarray:
        """How far blocks lie outside the range: 1 is as far as the baseline reaches."""
        beyond = np.abs(self.place(speed, load)[1])
        return np.maximum(beyond[0] / _NEAR_SPEED, beyond[1] / _NEAR_LOAD)

    def _scaled(self, speed: np.ndarray, load: np.ndarray) -> np.ndarray:
        middle = QUANTILES // 2
        full_load = np.abs(self.loads).max() or 1.0
        scaled = 20 * np.log10(speed / self.speeds[middle]), (load - self.loads[middle]) / full_load
        return np.where(np.isnan([[self.speeds[0]], [self.loads[0]]]), 0, scaled)


def _terms(speed: np.ndarray, load: np.ndarray) -> np.ndarray:
    """The regression's terms (block, term), each scaled by how large its weight may be."""
    bumps = _RESONANCE_DOUBT * 0.75 * np.exp(-((speed[:, None] - _RESONANCES) ** 2) / 2)
    smooth = [_POWER_DOUBT * speed, 2 * _LOAD_DOUBT * load, 2 * _LOAD_DOUBT * load**2]
    return np.column_stack(
        [np.full(len(speed), 100.0), *smooth, _POWER_DOUBT * speed * load, bumps]
    )


@dataclass(frozen=True)
class Regression:
    """Weights (term, ...) for each level, and their variances along orthogonal `directions`."""

    range: Range
    speed_power: np.ndarray
    weights: np.ndarray
    weight_variance: np.ndarray
    directions: np.ndarray

    @classmethod
    def fit(
        cls,
        range: Range,
        speed: np.ndarray,
        load: np.ndarray,
        levels: np.ndarray,
        power: np.ndarray,
    ) -> tuple[Self, np.ndarray]:
        """Fit levels (block, channel, feature). Also returns residuals as large as a new block's."""
        nearest = range.place(speed, load)[0]
        terms = _terms(*nearest)
        targets = levels - nearest[0][:, None, None] * power
        middle = np.median(targets, axis=0)
        targets = (targets - middle).reshape(len(levels), -1)
        strengths, directions = np.linalg.eigh(terms.T @ terms)
        turned = terms @ directions
        noise = np.ones(targets.shape[1])
        for _ in (1, 2, 3):  # the noise and the weights depend on each other
            variance = noise / (np.maximum(strengths, 0)[:, None] + noise)
            weights = variance / noise * (turned.T @ targets)
            leverage = np.minimum(turned**2 @ (variance / noise), 0.9)
            residuals = (targets - turned @ weights) / np.sqrt(1 - leverage)
            noise = np.maximum(np.mean(residuals**2, axis=0), 0.01)
        offset = np.median(residuals, axis=0)
        weights = directions @ weights
        weights[0] += (middle.ravel() + offset) / terms[0, 0]
        shape = (-1, *levels.shape[1:])
        fitted = cls(range, power, weights.reshape(shape), variance.reshape(shape), directions)
        return fitted, (residuals - offset).reshape(shape)

    def predict(self, speed: np.ndarray, load: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Expected levels (block, channel, feature), and the standard deviation of that guess.

        A block that lacks its speed or load may have run at any that was learnt.
        """
        expected, variance = self._at(speed, load)
        if (lacking := np.isnan(self.range.distance(speed, load))).any():
            speed, load = speed[lacking], load[lacking]
            guesses = np.array(
                [
                    self._at(np.nan_to_num(speed, nan=rpm), np.nan_to_num(load, nan=work))
                    for rpm, work in zip(self.range.speeds, self.range.loads, strict=True)
                ]
            )
            expected[lacking], variance[lacking] = guesses.mean(axis=0)
            variance[lacking] += guesses[:, 0].var(axis=0)
        return expected, np.sqrt(variance)

    def _at(self, speed: np.ndarray, load: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest, beyond = self.range.place(speed, load)
        terms = _terms(*nearest)
        expected = np.tensordot(terms, self.weights, 1)
        expected += (nearest[0] + beyond[0])[:, None, None] * self.speed_power
        variance = np.tensordot((terms @ self.directions) ** 2, self.weight_variance, 1)
        unseen = (_POWER_DOUBT * beyond[0]) ** 2 + (_LOAD_DOUBT * beyond[1]) ** 2
        return expected, variance + unseen[:, None, None]

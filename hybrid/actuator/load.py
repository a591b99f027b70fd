"""Part a run's load, which keeps its sign, from friction, which follows the direction of motion."""

from dataclasses import dataclass

import numpy as np

from twinwatch.hybrid.actuator.balance import Sizes

KNOT = 4.0  # s; the load may vary this slowly
_SEGMENT = 120.0  # s fitted at once, so that cost grows with a run's length and no faster
_TILE = 10  # samples averaged before fitting
_STEPS = 3  # changes of friction allowed for in a segment


@dataclass(frozen=True)
class Split:
    """The load by sample, the sizes of the run's parts, and the standard error of its friction."""

    load: np.ndarray
    parts: Sizes
    doubt: float


def _tiles(values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, np.arange(0, len(values), _TILE))


def _split_segment(
    residual: np.ndarray, terms: np.ndarray, weight: np.ndarray, spread: Sizes, rate: float
) -> Split:
    knots = np.arange(-1, residual.size / rate / KNOT + 2)
    distance = np.abs(np.arange(residual.size)[:, None] / rate / KNOT - knots)
    splines = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 4
    basis = np.hstack([terms, splines])
    mass = np.sqrt(np.maximum(_tiles(weight), 1e-9) * _TILE)
    design, target = (
        _tiles(basis * weight[:, None]) / mass[:, None],
        _tiles(residual * weight) / mass,
    )
    expected = [
        spread.dry,
        spread.viscous,
        spread.steady,
        spread.spring,
        *[spread.gust] * knots.size,
    ]
    prior = list((spread.noise / np.array(expected)) ** 2)
    for steps in range(_STEPS + 1):
        inverse = np.linalg.inv(design.T @ design + np.diag(prior))
        fitted = inverse @ design.T @ target
        left = target - design @ fitted
        noise = np.sqrt((left**2).sum() / max(weight.sum() / _TILE, 1))
        # Would friction that changes at some tile explain more? Else the load would take it up.
        after = np.cumsum((design * design[:, :1])[::-1], axis=0)[::-1]
        room = after[:, 0] - ((after @ inverse) * after).sum(axis=1) + 1
        gains = np.cumsum((left * design[:, 0])[::-1])[::-1] ** 2 / room
        if steps == _STEPS or gains.max() < 100 * noise**2:
            break
        design = np.column_stack(
            [design, design[:, 0] * (np.arange(len(design)) >= gains.argmax())]
        )
        prior.append(prior[0])
    dry, viscous, steady, spring, *gusts = fitted[: basis.shape[1]]
    parts = Sizes(dry, viscous, steady, spring, np.sqrt(np.mean(np.square(gusts))), noise)
    return Split(
        basis[:, 1:] @ fitted[1 : basis.shape[1]],
        parts,
        float(spread.noise * np.sqrt(inverse[0, 0])),
    )


def split(
    residual: np.ndarray, terms: np.ndarray, weight: np.ndarray, spread: Sizes, rate: float
) -> Split:
    """Fit a torque residual with `terms` (direction, speed, 1, position) and a slow gust.

    `spread` is the size to expect of each part of a `Split`. It settles what the run itself cannot.
    """
    count = int(np.ceil(residual.size / rate / _SEGMENT))
    pieces = zip(*(np.array_split(a, count) for a in (residual, terms, weight)), strict=True)
    fits = [_split_segment(r, t, w, spread, rate) for r, t, w in pieces]
    load = np.concatenate([fit.load for fit in fits])
    return Split(
        load, Sizes(*np.mean([fit.parts for fit in fits], axis=0)), min(fit.doubt for fit in fits)
    )

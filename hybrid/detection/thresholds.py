"""Alarms on whole runs at a stated false-alarm rate, and the persistence that makes an episode."""

import math

import numpy as np

from twinwatch.hybrid.detection.alarms import Rule

CLEAR = 10  # quiet runs in a row that end an episode
_CHANCE = 1e-5  # that a healthy run opens one


def runs_needed(rate: float) -> int:
    """n healthy runs support a false-alarm rate no lower than 1 / (n + 1)."""
    return math.ceil(1 / rate - 1e-9) - 1


def threshold(healthy: np.ndarray, rate: float) -> float:
    """The score that a new healthy run exceeds with a chance of at most `rate`.

    `healthy` must be scores from models that never saw those runs. With too few of them there
    is no such score, and the result is NaN.
    """
    allowed = math.floor(rate * (healthy.size + 1) + 1e-9)
    return float(np.sort(healthy)[-allowed]) if allowed else math.nan


def persistence(rate: float) -> int:
    """The k for which k odd runs among the last k + 1 are too many for chance."""
    return next(k for k in range(2, 1000) if (k + 1) * rate**k <= _CHANCE)


def rule(rate: float) -> Rule:
    """The rule for runs that are odd by chance at this rate."""
    needed = persistence(rate)
    return Rule(opens=((needed, needed + 1),), clears_after=CLEAR, any_renews=True)

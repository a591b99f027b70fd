"""ROC curves and their area, with intervals that resample whole runs."""

from collections.abc import Sequence

import numpy as np

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101) ** 2  # dense where a threshold would be set
_RESAMPLES = 1000


def _wins(negative: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """How many of the sorted negatives each positive beats; a tie counts half."""
    return (negative.searchsorted(positive, "left") + negative.searchsorted(positive, "right")) / 2


def auc(negative: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive scores above a negative. NaN scores are left out."""
    negative, positive = np.sort(negative[~np.isnan(negative)]), positive[~np.isnan(positive)]
    return (
        float(_wins(negative, positive).mean() / negative.size)
        if negative.size and positive.size
        else np.nan
    )


def roc(negative: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The true-positive rate at each of `FALSE_POSITIVE_RATES`."""
    limits = np.nanquantile(negative, 1 - FALSE_POSITIVE_RATES, method="higher")
    positive = np.sort(positive[~np.isnan(positive)])
    rates = 1 - positive.searchsorted(limits, "right") / positive.size
    rates[-1] = 1
    return rates


def auc_interval(
    negative: Sequence[np.ndarray], positive: Sequence[np.ndarray], *, seed: int = 0
) -> tuple[float, float]:
    """A 95 % interval for the AUC over windows, given each run's finite scores."""
    if min(len(negative), len(positive)) < 2:
        return np.nan, np.nan
    random = np.random.default_rng(seed)
    draws = [
        random.multinomial(n, np.full(n, 1 / n), _RESAMPLES) for n in (len(negative), len(positive))
    ]
    sizes = [np.array([run.size for run in side]) for side in (negative, positive)]
    pooled = np.concatenate([np.sort(run) for run in positive])
    starts = np.cumsum(sizes[1]) - sizes[1]
    wins = np.array([np.add.reduceat(_wins(np.sort(run), pooled), starts) for run in negative])
    areas = (
        ((draws[0] @ wins) * draws[1]).sum(axis=1) / (draws[0] @ sizes[0]) / (draws[1] @ sizes[1])
    )
    low, high = np.quantile(areas, (0.025, 0.975))
    return float(low), float(high)

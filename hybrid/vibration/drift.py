"""Follow a healthy machine's slow drift, so far and no further."""

from functools import lru_cache

import numpy as np
import xarray as xr

from twinwatch.hybrid.vibration.indicators import COLUMNS, LEAST_SCATTER
from twinwatch.hybrid.vibration.lately import Lately
from twinwatch.hybrid.vibration.scatter import Scatter, indicator_scores

MEMORY = 432  # recordings, out of alarm, that the reference follows
ALLOWANCE = 3.0  # dB that it may follow; up to twice that where the baseline itself varied
_LEAST_QUICK = 0.5  # dB


def start(normal: xr.Dataset | None, channels: int) -> Lately:
    """The reference begins as the baseline's own recordings."""
    if normal is None:
        return Lately.starting_with(np.zeros((0, channels, 0)), keep=0)
    return Lately.starting_with(normal["learnt_rise"].values, keep=MEMORY)


def _ceilings(scatter: np.ndarray, allowance: float) -> np.ndarray:
    """How far each feature may drift. Running in raises the top bands, and hardly the lowest."""
    most = np.full(scatter.shape[-1], 2 * allowance)
    bands = most[COLUMNS["residual"]]
    bands[:] = np.linspace(allowance, 2 * allowance, bands.size)
    return np.clip(6 * scatter, allowance, most)


def _reference(
    recent: Scatter, ceiling: np.ndarray, highest: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The level and the deviation to score by, for each feature.

    A steady climb widens the recent scatter, and could hide in it for good. So a level that has
    used half its allowance is also held against the ceiling, with its quick scatter alone; but it
    must clearly pass the `highest` that the baseline itself reached.
    """
    centre = recent.centre.clip(0, ceiling)
    centre[COLUMNS["spectrum"]] = recent.centre[COLUMNS["spectrum"]]  # shows the newest reshaping
    quick = np.maximum(recent.quick, np.maximum(LEAST_SCATTER, _LEAST_QUICK))
    quick = np.maximum(quick, _LEAST_QUICK + (highest - ceiling) / threshold)
    capped = (centre > ceiling / 2) & (
        ceiling + threshold * quick < centre + threshold * recent.deviation
    )
    return np.where(capped, ceiling, centre), np.where(capped, quick, recent.deviation)


def follow(scores: xr.Dataset, normal: xr.Dataset, lately: Lately, allowance: float) -> np.ndarray:
    """Indicators' scores (block, channel, indicator) against the recent healthy recordings.

    `scores` are those of the next blocks after the baseline. The reference never falls below the
    baseline, nor climbs more than its `allowance` above it.
    """
    rise, lasting, doubt = (scores[name].values for name in ("rise", "lasting_rise", "doubt"))
    recording, time = scores["recording"].values, scores["time"].values
    scored = np.isfinite(scores["score"].values)
    teaches = scored & ~scores["unsure"].values & scores["familiar"].values[:, None]
    threshold, learnt = float(scores["threshold"]), int(normal["recordings"])
    scatter, baseline_rows = normal["scatter"].values, normal.sizes["learnt"]
    ceiling = _ceilings(scatter, allowance)
    highest = np.quantile(normal["learnt_rise"].values, 0.98, axis=0)
    kept = np.flatnonzero(normal["kept"].values).tolist()

    @lru_cache(len(kept))
    def reference(channel: int, added: int) -> tuple[np.ndarray, np.ndarray]:
        if not added:
            return np.zeros(rise.shape[2]), scatter[channel]
        recent = Scatter.of(lately.of(channel), min(learnt + added, MEMORY))
        return _reference(recent, ceiling[channel], highest[channel], threshold)

    each = np.full(scores["indicator_score"].shape, np.nan, np.float32)
    for part, heads in lately.stretches(recording, learnt):
        centre, deviation = np.stack(
            [reference(channel, lately.count[channel] - baseline_rows) for channel in kept], axis=1
        )
        found = indicator_scores(
            lasting[part, kept] - centre, np.hypot(deviation, doubt[part, kept])
        )
        each[part, kept] = np.where(scored[part, kept, None], found, np.nan)
        odd = np.fmax.reduce(each[part], axis=2) > threshold
        for channel in kept:
            own = scored[part, channel]
            calm = lately.calm(channel, odd[own, channel], recording[part][own], time[part][own])
            teaching = calm & (heads & teaches[part, channel])[own]
            lately.add(channel, rise[part, channel][own][teaching])
    return each

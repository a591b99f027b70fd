"""Follow a healthy machine's slow drift, so far and no further."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hybrid.detection.alarms import VIBRATION, Latch
from hybrid.vibration.indicators import COLUMNS, LEAST_SCATTER
from hybrid.vibration.scatter import Scatter, indicator_scores

MEMORY = 432  # recordings, out of alarm, that the reference follows
ALLOWANCE = 3.0  # dB that it may follow; up to twice that where the baseline itself varied
_LEAST_QUICK = 0.5  # dB


def refreshes(recording: np.ndarray, learnt: int) -> Iterator[tuple[slice, np.ndarray]]:
    """The stretches between two updates of a reference, each with its recordings' first blocks.

    A reference that rests on fewer recordings is updated more often.
    """
    heads = np.unique(recording, return_index=True)[1]
    size = int(np.clip(learnt // 6, 1, 24))
    edges = np.append(heads[::size], len(recording))
    for number in range(len(edges) - 1):
        yield slice(*edges[number : number + 2]), heads[number * size :][:size]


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


def follow(scores: xr.Dataset, normal: xr.Dataset, *, allowance: float = ALLOWANCE) -> np.ndarray:
    """Indicators' scores (block, channel, indicator) against the recent healthy recordings.

    `scores` are those of the blocks after the baseline, in order. The reference never falls
    below the baseline, nor climbs more than its `allowance` above it.
    """
    rise, lasting, doubt = (scores[name].values for name in ("rise", "lasting_rise", "doubt"))
    recording, time = scores["recording"].values, scores["time"].values
    scored = np.isfinite(scores["score"].values)
    teaches = scored & ~scores["unsure"].values & scores["familiar"].values[:, None]
    threshold, learnt = float(scores["threshold"]), int(normal["recordings"])
    each = np.full(scores["indicator_score"].shape, np.nan, np.float32)
    for channel in np.flatnonzero(normal["kept"].values):
        memory, latch, count = normal["learnt_rise"].values[:, channel], Latch(), learnt
        centre, deviation = np.zeros(rise.shape[2]), normal["scatter"].values[channel]
        ceiling, highest = _ceilings(deviation, allowance), np.quantile(memory, 0.98, axis=0)
        for part, heads in refreshes(recording, learnt):
            rows = part.start + np.flatnonzero(scored[part, channel])
            spread = np.hypot(deviation, doubt[rows, channel])
            each[rows, channel] = indicator_scores(lasting[rows, channel] - centre, spread)
            odd = np.fmax.reduce(each[rows, channel], axis=1) > threshold
            calm = rows[~latch.advance(odd, recording[rows], time[rows], VIBRATION)]
            if (new := np.intersect1d(heads[teaches[heads, channel]], calm)).size:
                memory = np.concatenate([memory, rise[new, channel]])[-MEMORY:]
                count = min(count + new.size, MEMORY)
                centre, deviation = _reference(
                    Scatter.of(memory, count), ceiling, highest, threshold
                )
    return each

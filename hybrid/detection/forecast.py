"""Fast-forward: when a channel's trend reaches a limit."""

import numpy as np

MIN_BLOCKS = 12
_POINTS = 24  # medians that a look-back is reduced to
_TREND = 0.5  # the least Kendall's tau that counts as a trend
_WIDEN = 2.0


def _crossing(hours: np.ndarray, values: np.ndarray, target: float) -> float:
    """Hours after the last until Theil and Sen's line reaches the target; NaN with no trend."""
    count = min(_POINTS, len(hours))
    x, y = (
        np.array([np.median(part) for part in np.array_split(a, count)]) for a in (hours, values)
    )
    early, late = np.triu_indices(count, 1)
    slopes = (y[late] - y[early]) / (x[late] - x[early])
    if np.sign(slopes).mean() < _TREND:
        return np.nan
    slope = np.median(slopes)
    now = np.median((y - slope * (x - hours[-1]))[-max(3, count // 4) :])
    return float(max(0.0, (target - now) / slope))


def forecast(
    hours: np.ndarray, rms: np.ndarray, healthy: float, limit: float
) -> tuple[float, float, float] | None:
    """Hours from the last block until `rms` reaches `limit`: (earliest, likeliest, latest).

    The power added to the `healthy` RMS is projected as growing steadily and as growing
    exponentially, over all, half and a quarter of the blocks. Damage changes pace, so the spread
    of those projections, widened, is the interval. There is no forecast unless at least two of
    the three look-backs show a trend.
    """
    if len(rms) < MIN_BLOCKS or limit <= healthy:
        return None
    excess, target = rms**2 - healthy**2, limit**2 - healthy**2
    logs = np.log(np.maximum(excess, 0.05 * healthy**2))
    spans = [slice(-max(MIN_BLOCKS, len(rms) // part), None) for part in (1, 2, 4)]
    fast = np.array([_crossing(hours[s], logs[s], np.log(target)) for s in spans])
    slow = np.array([_crossing(hours[s], rms[s], limit) for s in spans])
    if np.isfinite(fast).sum() < 2:
        return None
    every = np.concatenate([fast, slow])
    return (
        float(np.nanmin(every)) / _WIDEN,
        float(np.nanmedian(fast)),
        float(np.nanmax(every)) * _WIDEN,
    )

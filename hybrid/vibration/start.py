"""Which recordings first show a machine running. All later ones are classed by them."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection.alarms import CONFIRM
from twinwatch.hybrid.vibration.spectrum import is_hum

FIRST = 8  # recordings before anything is judged
FIRST_IF_SLOW = 5  # the same, if they take a week or more
STANDSTILL = 12.0  # dB under the running level, on every channel
_WEEK = np.timedelta64(7, "D")
_CANDIDATES = 4 * FIRST  # recordings among which the first are looked for
_COLOUR = 6.0  # dB between the middle bands; a sensor's own noise is flatter
_START_UP = 20.0  # dB over a featureless start, on every channel
_SMOOTH = 8.0  # kurtosis, above which it is a failing bearing that has become so loud


@dataclass(frozen=True)
class Signs:
    """What says whether a machine ran, by block.

    Attributes
    ----------
    level
        RMS in dB by (block, channel); NaN where the sensor is at fault.
    turning
        Whether the signal holds more than hiss and hum.
    reads_zero
        Whether a tachometer says that the shaft stands still.
    hushed
        Whether it is featureless, and no louder than an earlier life showed a standstill to be.
    """

    time: np.ndarray
    level: np.ndarray
    kurtosis: np.ndarray
    turning: np.ndarray
    reads_zero: np.ndarray
    hushed: np.ndarray

    @classmethod
    def of(
        cls, indicators: xr.Dataset, ok: np.ndarray, tachometer: np.ndarray, still: np.ndarray
    ) -> "Signs":
        """`still` is each channel's level at a standstill; NaN where that is not known."""
        lines, resolution = indicators["line_frequency"].values, 1 / float(indicators.block_seconds)
        colour = np.ptp(indicators["spectrum"].values[..., 1:6], axis=2)
        turning = np.any(np.isfinite(lines) & ~is_hum(lines, resolution), axis=1)
        turning |= np.any(ok & (colour > _COLOUR), axis=1)
        level = 20 * np.log10(np.where(ok, indicators["rms"].values, np.nan))
        hushed = ~turning & (np.fmax.reduce(level - still, axis=1) < STANDSTILL / 2)
        time, kurtosis = indicators["time"].values, indicators["kurtosis"].values
        return cls(time, level, kurtosis, turning, tachometer < 1, hushed)


def typical(values: np.ndarray, quantile: float = 0.5) -> np.ndarray:
    """A quantile over the first axis that passes over NaN, and is NaN where nothing else is left."""
    ordered = np.sort(np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)]), axis=0)
    rank = (np.maximum(np.isfinite(values).sum(axis=0) - 1, 0) * quantile).astype(int)
    return np.take_along_axis(ordered, rank[None], axis=0)[0]


def are_enough(times: np.ndarray) -> bool:
    """Whether recordings at these times are enough to judge the next one by."""
    return len(times) >= FIRST or (len(times) >= FIRST_IF_SLOW and times[-2] - times[1] >= _WEEK)


def first_running(signs: Signs, rows: np.ndarray) -> np.ndarray:
    """The first of `rows`, one for each recording, that ran alike; or as many as there are so far.

    Featureless recordings are a standstill if a tachometer, louder ones or an earlier life say so.
    Of the rest, those far from the majority are passed over, so that a burst cannot set the level.
    """
    rows = rows[np.any(np.isfinite(signs.level[rows]), axis=1)]
    rows = rows[(signs.turning | ~signs.reads_zero)[rows] & ~signs.hushed[rows]]
    relative = signs.level - typical(signs.level[rows[:FIRST_IF_SLOW]])
    loudness = np.nan_to_num(typical(relative.T))
    seen = alike = rows[:0]
    quietest = -np.inf
    for row in rows:
        if not signs.turning[row] and loudness[row] < quietest:
            continue
        seen = np.append(seen, row)[-_CANDIDATES:]
        if (turning := np.sort(loudness[seen[signs.turning[seen]]])).size >= CONFIRM:
            quietest = turning[-CONFIRM] - STANDSTILL
            seen = seen[signs.turning[seen] | (loudness[seen] >= quietest)]
        alike = seen[np.abs(loudness[seen] - typical(loudness[seen])) <= STANDSTILL]
        if are_enough(signs.time[alike]):
            break
    return alike


def start_up(signs: Signs, first: np.ndarray, later: np.ndarray, within: int) -> int | None:
    """The row of `later` in which a machine started, if the `first` ones were only its standstill.

    That takes evidence. Either a tachometer leaves zero as the vibration rises; or, `within` so
    many recordings, hiss gives way at once to a smooth, turning signal ten times as large.
    """
    rise = signs.level[later] - typical(signs.level[first])
    louder = np.flatnonzero(np.any(rise > STANDSTILL, axis=1))
    if not louder.size:
        return None
    stood = signs.reads_zero[first].all() and signs.reads_zero[later[: louder[0]]].all()
    hissed = signs.turning[first].mean() < 0.5 and louder[0] < within
    for n in range(louder[0], min(louder[0] + CONFIRM - 1, len(later))):
        row = later[n]
        smooth = signs.turning[row] and np.fmax.reduce(signs.kurtosis[row]) < _SMOOTH
        if (stood and not signs.reads_zero[row]) or (
            hissed and smooth and np.fmin.reduce(rise[n]) > _START_UP
        ):
            return int(row)
    return None

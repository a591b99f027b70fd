"""Sensors whose gain has changed: one that has gone weak, or all of them in another unit."""

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from hybrid.detection.alarms import CONFIRM
from hybrid.vibration.indicators import COLUMNS, general_rise
from hybrid.vibration.start import STANDSTILL, typical

_FACTORS = 20 * np.log10([9.80665, 1000.0, 9806.65])  # between g, m/s², mg and mm/s²
_BEFORE = 5  # blocks that a step is measured from
_EXACT = (1.0, 3.0)  # dB by which a step may miss its factor: in the median band, and in any
_NEAR = 6.0  # dB from a level, within which a block is still at it
_WEAK, _RECOVERED = -10.0, -4.0  # dB, against the other channels


def unit_steps(scores: xr.Dataset, indicators: xr.Dataset, turning: np.ndarray) -> np.ndarray:
    """By block, the factor in dB by which the logger's unit seems to have changed; mostly zero.

    That takes a single step, of a factor between two units, in every band of every channel, from
    a normal level. Signals whose unit is named are not excused so.
    """
    found, live = np.zeros(scores.sizes["time"]), np.isfinite(scores["score"].values)
    rows = np.flatnonzero(live.any(axis=1) | turning)
    if rows.size <= _BEFORE or indicators["velocity"].notnull().any():
        return found
    bands = scores["rise"].values[rows][..., COLUMNS["spectrum"]]
    bands = np.where(indicators["rms"].values[rows, :, None] > 0, bands, np.nan)
    level = typical(np.median(bands, axis=2).T)
    before = np.median(sliding_window_view(level[:-1], _BEFORE), axis=1)
    running = sliding_window_view(live.any(axis=1)[rows][:-1], _BEFORE).all(axis=1)
    factors = np.concatenate([_FACTORS, -_FACTORS])
    misses = np.abs((level[_BEFORE:] - before)[:, None] - factors)
    done = 0
    for row in _BEFORE + np.flatnonzero(
        running & (np.abs(before) < _NEAR) & (misses.min(axis=1) < _EXACT[0])
    ):
        factor, old = factors[misses[row - _BEFORE].argmin()], before[row - _BEFORE]
        error = bands[row] - np.median(bands[row - _BEFORE : row], axis=0) - factor
        if row < done or np.fmax.reduce(np.abs(error), axis=None) > _EXACT[1]:
            continue
        done = int(row) + int(np.append(np.abs(level[row:] - old) < _NEAR / 2, True).argmax())
        found[rows[row:done][level[row:done] > old + factor - _NEAR]] = factor
    return found


def weak_sensors(scores: xr.Dataset) -> np.ndarray:
    """Where (block, channel) a sensor has read far too little for `CONFIRM` blocks, until it recovers."""
    rise = scores["rise"].values
    level = np.maximum(general_rise(rise), rise[..., COLUMNS["rms"]][..., 0])
    level[np.isnan(scores["score"].values) | scores["outside"].values[:, None]] = np.nan
    loudest = np.fmax.reduce(level, axis=1, keepdims=True)
    # What all channels share is the machine's doing, unless its speed says that it runs as usual.
    alone = (loudest < -STANDSTILL) & scores["familiar"].values[:, None]
    level -= np.where(alone, 0, np.minimum(loudest, 0))
    weak = np.zeros(level.shape, bool)
    for channel in np.flatnonzero((level < _WEAK).sum(axis=0) >= CONFIRM):
        rows = np.flatnonzero(np.isfinite(level[:, channel]))
        own, number = level[rows, channel], np.arange(rows.size)
        fell = np.convolve(own < _WEAK, np.ones(CONFIRM))[: rows.size] == CONFIRM
        last = (
            np.maximum.accumulate(np.where(mark, number, -1)) for mark in (fell, own > _RECOVERED)
        )
        weak[rows, channel] = np.greater(*last)
    return weak

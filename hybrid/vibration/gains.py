"""Sensors whose gain has changed: one that has gone weak, or all of them in another unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from twinwatch.hybrid.detection.alarms import CONFIRM
from twinwatch.hybrid.vibration.indicators import COLUMNS, general_rise
from twinwatch.hybrid.vibration.measure import BANDS
from twinwatch.hybrid.vibration.start import STANDSTILL, typical

_FACTORS = 20 * np.log10([9.80665, 1000.0, 9806.65])  # between g, m/s², mg and mm/s²
_BEFORE = 5  # blocks that a step is measured from
_EXACT = (1.0, 3.0)  # dB by which a step may miss its factor: in the median band, and in any
_NEAR = 6.0  # dB from a level, within which a block is still at it
_WEAK, _RECOVERED = -10.0, -4.0  # dB, against the other channels


@dataclass
class UnitSteps:
    """Follows the logger's unit.

    Attributes
    ----------
    bands, live
        The latest blocks' rises (block, channel, band), and whether each was scored.
    step
        The level in dB before the step that still holds, and its factor; NaN if none does.
    """

    bands: np.ndarray
    live: np.ndarray
    step: np.ndarray

    @classmethod
    def start(cls, channels: int) -> Self:
        bands = np.full((_BEFORE, channels, BANDS), np.nan, np.float32)
        return cls(bands, np.zeros(_BEFORE, bool), np.full(2, np.nan))

    def advance(
        self, scores: xr.Dataset, indicators: xr.Dataset, turning: np.ndarray
    ) -> np.ndarray:
        """By block, the factor in dB by which the unit seems to have changed; mostly zero.

        That takes a single step, of a factor between two units, in every band of every channel,
        from a normal level. Signals whose unit is named are not excused so.
        """
        found, live = np.zeros(turning.size), np.isfinite(scores["score"].values).any(axis=1)
        rows = np.flatnonzero(live | turning)
        if not rows.size or np.isfinite(indicators["velocity"].values).any():
            return found
        bands = scores["rise"].values[rows][..., COLUMNS["spectrum"]]
        bands = np.where(indicators["rms"].values[rows, :, None] > 0, bands, np.nan)
        bands, live = np.concatenate([self.bands, bands]), np.append(self.live, live[rows])
        self.bands, self.live = bands[-_BEFORE:], live[-_BEFORE:]
        level = typical(np.median(bands, axis=2).T)
        before, level = np.median(sliding_window_view(level[:-1], _BEFORE), axis=1), level[_BEFORE:]
        factors = np.concatenate([_FACTORS, -_FACTORS])
        misses = np.abs((level - before)[:, None] - factors)
        steady = sliding_window_view(live[:-1], _BEFORE).all(axis=1) & (np.abs(before) < _NEAR)

        def follow(start: int) -> int:
            """Mark the blocks that stay at the step's level, and return where it is undone."""
            old, factor = self.step
            stop = start + int(np.append(np.abs(level[start:] - old) < _NEAR / 2, True).argmax())
            found[rows[start:stop][level[start:stop] > old + factor - _NEAR]] = factor
            if stop < rows.size:
                self.step[:] = np.nan
            return stop

        done = 0 if np.isnan(self.step[0]) else follow(0)
        for row in np.flatnonzero(steady & (misses.min(axis=1) < _EXACT[0])).tolist():
            factor = factors[misses[row].argmin()]
            error = bands[row + _BEFORE] - np.median(bands[row : row + _BEFORE], axis=0) - factor
            if row >= done and np.fmax.reduce(np.abs(error), axis=None) <= _EXACT[1]:
                self.step[:] = before[row], factor
                done = follow(row)
        return found


@dataclass
class WeakSensors:
    """By channel: whether each of its latest blocks read far too little, and whether it is weak."""

    low: np.ndarray
    weak: np.ndarray

    @classmethod
    def start(cls, channels: int) -> Self:
        return cls(np.zeros((channels, CONFIRM - 1), bool), np.zeros(channels, bool))

    def advance(self, scores: xr.Dataset) -> np.ndarray:
        """Where (block, channel) a sensor has been low for `CONFIRM` blocks, until it recovers."""
        rise = scores["rise"].values
        level = np.maximum(general_rise(rise), rise[..., COLUMNS["rms"]][..., 0])
        level[np.isnan(scores["score"].values) | scores["outside"].values[:, None]] = np.nan
        loudest = np.fmax.reduce(level, axis=1, keepdims=True)
        # What all channels share is the machine's doing, unless its speed says that it runs as usual.
        alone = (loudest < -STANDSTILL) & scores["familiar"].values[:, None]
        level -= np.where(alone, 0, np.minimum(loudest, 0))
        weak = np.zeros(level.shape, bool)
        for channel in np.flatnonzero(np.isfinite(level).any(axis=0)):
            rows = np.flatnonzero(np.isfinite(level[:, channel]))
            own = level[rows, channel]
            low = np.append(self.low[channel], own < _WEAK)
            fell = np.convolve(low, np.ones(CONFIRM), "valid") == CONFIRM
            decides = fell | (own > _RECOVERED)
            weak[rows, channel] = np.append(self.weak[channel], fell[decides])[np.cumsum(decides)]
            self.low[channel], self.weak[channel] = low[1 - CONFIRM :], weak[rows[-1], channel]
        return weak

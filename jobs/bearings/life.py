"""A machine's life: stretches between events, regimes within them, and each regime's baseline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hybrid.detection import quality, speed
from jobs import simulations
from jobs.settings import BASELINE, Bearings, Period
from jobs.site import Asset
from storage.cache import Arrays

_SAME_SPEED = 0.05  # speeds this near are one regime
_SAME_LOAD = 0.1  # and so are loads, as a share of the highest so far
_STILL = 0.02  # of the highest speed so far
_FEWEST = 12  # blocks of a regime in a named period
_IMS_RPM = 2000.0


@dataclass(frozen=True)
class Regime:
    """Blocks that ran alike. Those in `later` follow a complete baseline, and can raise alarms."""

    blocks: np.ndarray
    baseline: np.ndarray
    needed: int
    complete: bool

    @property
    def later(self) -> np.ndarray:
        return self.blocks[self.blocks > self.baseline[-1]] if self.complete else self.blocks[:0]


@dataclass(frozen=True)
class Life:
    """By block: the stretch since an event, running, sensors' states, and speed. Then the regimes."""

    epoch: np.ndarray
    running: np.ndarray
    sensor: np.ndarray
    rpm: np.ndarray
    speed_ratio: np.ndarray
    regime: np.ndarray
    regimes: list[Regime]
    closed: bool  # by an event that has happened since the last block

    @cached_property
    def ok(self) -> np.ndarray:
        return (self.sensor == quality.OK) & self.running[:, None]

    @property
    def current(self) -> Regime | None:
        """The regime of the latest usable block since the last event."""
        labels = self.regime[(self.regime >= 0) & (self.epoch == self.epoch[-1])]
        return self.regimes[labels[-1]] if labels.size and not self.closed else None


def _conditions(asset: Asset[Bearings], index: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Declared speed and load by block: from its file, else its period, else the asset."""
    settings = asset.settings
    known = (
        simulations.SHAFT_RPM
        if settings.simulation
        else _IMS_RPM
        if settings.format == "ims"
        else np.nan
    )
    values = np.tile([settings.shaft_rpm or known, np.nan], (len(index), 1))
    for period in sorted(settings.conditions, key=lambda period: asset.utc(period.start)):
        for column, value in enumerate((period.speed, period.load)):
            if value is not None:
                values[times >= asset.utc(period.start), column] = value
    given = index[["speed", "load"]].ffill().to_numpy()
    return np.where(np.isnan(given), values, given)


def _regime(asset: Asset[Bearings], blocks: np.ndarray, times: np.ndarray) -> Regime:
    wanted = asset.settings.baseline
    if not isinstance(wanted, Period):
        return Regime(blocks, blocks[:wanted], wanted, blocks.size >= wanted)
    since = blocks[times[blocks] >= asset.utc(wanted.start)]
    within = since[times[since] < asset.utc(wanted.end)]
    if within.size >= _FEWEST:
        return Regime(blocks, within, 0, bool(times[-1] >= asset.utc(wanted.end)))
    return Regime(
        blocks, (since if since.size else blocks)[:BASELINE], BASELINE, since.size >= BASELINE
    )


def trace(asset: Asset[Bearings], index: pd.DataFrame, survey: Arrays) -> Life:
    """Work out the life of the blocks in `index`. Only learning looks past a block."""
    settings, times = asset.settings, index["time"].to_numpy().astype(np.int64)
    events = asset.past_events()
    epoch = np.searchsorted(events, times, "right")
    conditions = _conditions(asset, index, times)
    learn = settings.baseline if isinstance(settings.baseline, int) else BASELINE
    running, sensor = np.zeros(len(index), bool), survey["sensor"].copy()
    ratio, labels = np.ones(len(index)), np.full(len(index), -1)
    regimes: list[Regime] = []
    rpm, load = conditions.T
    still = rpm < np.fmax(1, _STILL * np.fmax.accumulate(rpm))
    load_tolerance = _SAME_LOAD * np.fmax.accumulate(np.abs(load))

    def split(rows: np.ndarray, values: np.ndarray, tolerance: np.ndarray) -> list[np.ndarray]:
        return [rows[members] for members in speed.group(values[rows], tolerance[rows])]

    for number in np.unique(epoch):
        for rows in split(np.flatnonzero((epoch == number) & ~still), rpm, _SAME_SPEED * rpm):
            running[rows], sensor[rows] = quality.classify(survey["rms"][rows], sensor[rows], learn)
            rows = rows[running[rows] & (sensor[rows] == quality.OK).any(axis=1)]
            ratio[rows] = speed.speed_ratio(survey["lines"][rows])
            for paced in split(rows, ratio, _SAME_SPEED * ratio):
                regimes += [
                    _regime(asset, blocks, times) for blocks in split(paced, load, load_tolerance)
                ]
    sensor[~running[:, None] & (sensor != quality.MISSING)] = quality.OK
    regimes.sort(key=lambda regime: regime.blocks[0])
    for number, regime in enumerate(regimes):
        labels[regime.blocks] = number
    rpm = rpm * np.where(index["speed"].notna(), 1, ratio)
    return Life(epoch, running, sensor, rpm, ratio, labels, regimes, bool(epoch[-1] < len(events)))

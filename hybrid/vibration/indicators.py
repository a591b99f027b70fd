"""What is watched on every channel. A new indicator is one function and one line of `INDICATORS`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from twinwatch.hybrid.vibration import quality
from twinwatch.hybrid.vibration.conditions import NOMINAL_RPM
from twinwatch.hybrid.vibration.measure import BANDS
from twinwatch.hybrid.vibration.spectrum import BANDS_IN_OCTAVE, LINE_BANDS
from twinwatch.hybrid.vibration.twin import HealthyTwin

ORDERS = (0.25, 0.5, 1, 2, 4, 8)  # of the shaft's speed: the middles of the octaves watched
_SLOW_RPM = 600.0  # under it, ISO 20816-3 measures velocity from 2 Hz


@dataclass(frozen=True)
class View:
    """What an indicator's function is given. `speed` is in rpm, and has no NaN."""

    indicators: xr.Dataset
    conditions: xr.Dataset
    twin: HealthyTwin
    speed: np.ndarray
    learning: bool


def _decibels(amplitude: np.ndarray) -> np.ndarray:
    return 20 * np.log10(np.maximum(amplitude, 1e-30))[..., None]


def iso_velocity(indicators: xr.Dataset, conditions: xr.Dataset) -> np.ndarray:
    """RMS velocity in mm/s (block, channel), over the band that ISO 20816-3 gives for the speed."""
    slow = conditions["speed_is_rpm"].values & (conditions["speed"].values < _SLOW_RPM)
    return np.where(
        slow[:, None], indicators["slow_velocity"].values, indicators["velocity"].values
    )


def follows_speed(conditions: xr.Dataset) -> bool:
    """Whether a tachometer or the signal gave the speed of nearly all these blocks."""
    return bool(conditions["speed_seen"].values.mean() >= 0.9)


def _spectrum(view: View) -> np.ndarray:
    return view.indicators["spectrum"].values


def _residual(view: View) -> np.ndarray:
    ok = view.conditions["sensor"].values == quality.OK
    return view.twin.residual_levels(
        view.indicators.variables["steady_moments"], _spectrum(view), ok
    )


def _rms(view: View) -> np.ndarray:
    return _decibels(np.sqrt(view.indicators["steady_power"].values))


def _shaft(view: View) -> np.ndarray:
    """The strongest line in each octave of `ORDERS`.

    It is learnt from a wider band, so that a line that drifts over an edge is not new: slightly
    wider if the speed is measured, and by an octave each way if it is not.
    """
    wider = 1 if follows_speed(view.conditions) else BANDS_IN_OCTAVE
    reach = BANDS_IN_OCTAVE // 2 + wider * view.learning
    middles = np.log2(np.outer(view.speed / 60, ORDERS) / LINE_BANDS[0]) * BANDS_IN_OCTAVE
    bands = np.rint(middles).astype(int)[..., None] + np.arange(-reach, reach)
    levels = view.indicators["line_level"].values
    bands = bands.clip(0, levels.shape[2] - 1).reshape(len(levels), 1, -1)
    return np.take_along_axis(levels, bands, 2).reshape(*levels.shape[:2], len(ORDERS), -1).max(-1)


def _kurtosis(view: View) -> np.ndarray:
    return _decibels(np.sqrt(view.indicators["kurtosis"].values))


def _peak(view: View) -> np.ndarray:
    return _decibels(view.indicators["peak"].values)


def _velocity(view: View) -> np.ndarray:
    return _decibels(view.indicators["velocity"].values)


@dataclass(frozen=True)
class Indicator:
    """A function that gives levels in dB along (block, channel, part), and how they are judged.

    Attributes
    ----------
    least_scatter
        In dB. It stands for the wandering of a healthy machine that a baseline is too short to
        show, and keeps each further indicator from adding false alarms.
    speed_power
        The power of the speed that the amplitude is expected to follow, until data say otherwise.
    impulsive
        Whether a single knock moves it. Many healthy machines knock now and then, so such an
        indicator must last longer, and is judged by the largest values that it has had.
    faint
        Whether it may be a faint line, whose scatter is wide in dB but narrow in amplitude.
    """

    levels: Callable[[View], np.ndarray]
    parts: int
    least_scatter: float
    words: str
    speed_power: float = 1.5
    impulsive: bool = False
    faint: bool = False


INDICATORS = {
    "residual": Indicator(_residual, BANDS, 0.2, "the twin's residual"),
    "rms": Indicator(_rms, 1, 0.5, "the RMS"),
    "kurtosis": Indicator(_kurtosis, 1, 1.8, "kurtosis", speed_power=0, impulsive=True),
    "peak": Indicator(_peak, 1, 3.6, "the peak", impulsive=True),
    "shaft": Indicator(_shaft, len(ORDERS), 2.3, "the shaft's low orders", faint=True),
    "velocity": Indicator(_velocity, 1, 2.3, "velocity"),
}
# The plain spectrum raises no alarm. It tells danger, a sensor's gain and running in.
FEATURES = INDICATORS | {"spectrum": Indicator(_spectrum, BANDS, 0.2, "the spectrum")}
_PARTS = [each.parts for each in FEATURES.values()]
COLUMNS = {
    name: slice(stop - parts, stop)
    for name, parts, stop in zip(FEATURES, _PARTS, np.cumsum(_PARTS).tolist(), strict=True)
}
LEAST_SCATTER = np.repeat([each.least_scatter for each in FEATURES.values()], _PARTS)
IMPULSIVE = np.repeat([each.impulsive for each in FEATURES.values()], _PARTS)
FAINT = np.repeat([each.faint for each in FEATURES.values()], _PARTS)
SPEED_POWER = np.repeat([each.speed_power for each in FEATURES.values()], _PARTS)


def features(
    indicators: xr.Dataset,
    conditions: xr.Dataset,
    twin: HealthyTwin,
    usual_speed: float,
    *,
    learning: bool = False,
) -> np.ndarray:
    """Every part of every indicator in dB, along (block, channel, feature)."""
    speed = conditions["speed"].values
    speed = np.where(
        np.isnan(speed + usual_speed), np.nan_to_num(usual_speed, nan=NOMINAL_RPM), speed
    )
    view = View(indicators, conditions, twin, speed, learning)
    return np.concatenate([each.levels(view) for each in FEATURES.values()], axis=2, dtype=float)


def by_indicator(deviations: np.ndarray) -> np.ndarray:
    """The largest of each indicator's parts: from (..., feature) to (..., indicator)."""
    return np.stack([np.fmax.reduce(deviations[..., COLUMNS[name]], -1) for name in INDICATORS], -1)


def general_rise(rise: np.ndarray) -> np.ndarray:
    """The rise that a block's bands share, in dB: from (..., feature) to (...)."""
    return np.median(rise[..., COLUMNS["spectrum"]], axis=-1)

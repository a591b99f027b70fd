"""Which blocks call for action now. The end differs from wear: all bands rise together."""

import numpy as np
import xarray as xr

from twinwatch.hybrid.vibration.indicators import COLUMNS, INDICATORS, general_rise
from twinwatch.hybrid.vibration.lately import Lately

STEP = 4.0  # dB of general rise over the recent recordings
_OTHER_STEPS = (10.0, 10.0)  # dB: of the RMS, and of a shaft line that was already in alarm
_TOTALS = (12.0, 20.0, np.inf)  # dB over the baseline, however slowly they came
_RECENT = (20, 144)  # recordings: as many as the baseline has, within these
_SURE = 2.0  # standard deviations that any of these must amount to


def _measures(rise: np.ndarray) -> np.ndarray:
    """The general rise, that of the RMS and that of the shaft's lines, along the last axis."""
    others = (rise[..., COLUMNS[name]].max(axis=-1) for name in ("rms", "shaft"))
    return np.stack([general_rise(rise), *others], axis=-1)


def _recent(normal: xr.Dataset) -> int:
    return int(np.clip(int(normal["recordings"]), *_RECENT))


def start(normal: xr.Dataset | None, channels: int) -> Lately:
    """Before any recording, "lately" is the baseline: no rise at all."""
    keep = 1 if normal is None else _recent(normal)
    return Lately.starting_with(np.zeros((1, channels, len(_TOTALS))), keep=keep)


def severe(scores: xr.Dataset, normal: xr.Dataset, lately: Lately, step: float) -> np.ndarray:
    """Whether each (block, channel) is much worse than lately, or than the baseline.

    "Lately" moves on while a machine is in alarm, so that it can still get worse, but stands
    still while it is in danger.
    """
    levels, least = _measures(scores["rise"].values), _SURE * _measures(scores["spread"].values)
    recording, time, judged = (scores[name].values for name in ("recording", "time", "judged"))
    threshold = float(scores["threshold"])
    odd = judged & (scores["score"].values > threshold)
    steps = np.maximum((step, *_OTHER_STEPS), least)
    found = odd & np.any(levels > np.maximum(_TOTALS, least), axis=2)
    for part, heads in lately.stretches(recording, _recent(normal)):
        for channel in range(odd.shape[1]):
            rows = part.start + np.flatnonzero(judged[part, channel])
            if odd[rows, channel].any():
                general, rms, shaft = np.median(lately.of(channel), axis=0)
                in_alarm = shaft >= threshold * INDICATORS["shaft"].least_scatter
                rise = levels[rows, channel] - (general, rms, shaft if in_alarm else np.inf)
                found[rows, channel] |= odd[rows, channel] & (rise > steps[rows, channel]).any(
                    axis=1
                )
            calm = lately.calm(channel, found[rows, channel], recording[rows], time[rows])
            lately.add(channel, levels[rows[calm & heads[rows - part.start]], channel])
    return found

"""Which blocks call for action now. The end differs from wear: all bands rise together."""

import numpy as np
import xarray as xr

from hybrid.detection.alarms import VIBRATION, Latch
from hybrid.vibration.drift import refreshes
from hybrid.vibration.indicators import COLUMNS, INDICATORS, general_rise

STEP = 4.0  # dB of general rise over the recent recordings
_OTHER_STEPS = (10.0, 10.0)  # dB: of the RMS, and of a shaft line that was already in alarm
_TOTALS = (12.0, 20.0, np.inf)  # dB over the baseline, however slowly they came
_RECENT = (20, 144)  # recordings: as many as the baseline has, within these
_SURE = 2.0  # standard deviations that any of these must amount to


def _measures(rise: np.ndarray) -> np.ndarray:
    """The general rise, that of the RMS and that of the shaft's lines, along the last axis."""
    others = (rise[..., COLUMNS[name]].max(axis=-1) for name in ("rms", "shaft"))
    return np.stack([general_rise(rise), *others], axis=-1)


def severe(scores: xr.Dataset, normal: xr.Dataset, *, step: float = STEP) -> np.ndarray:
    """Whether each (block, channel) is much worse than lately, or than the baseline.

    "Lately" moves on while a machine is in alarm, so that it can still get worse, but stands
    still while it is in danger. `normal` is the first that judged these blocks.
    """
    levels, recording = _measures(scores["rise"].values), scores["recording"].values
    least = _SURE * _measures(scores["spread"].values)
    time, judged, threshold = (
        scores["time"].values,
        scores["judged"].values,
        float(scores["threshold"]),
    )
    odd = judged & (scores["score"].values > threshold)
    steps = np.maximum((step, *_OTHER_STEPS), least)
    found = odd & np.any(levels > np.maximum(_TOTALS, least), axis=2)
    recent = int(np.clip(normal["recordings"], *_RECENT))
    for channel in np.flatnonzero(odd.any(axis=0)):
        memory, latch = np.zeros((1, 3)), Latch()
        for part, heads in refreshes(recording, recent):
            rows = part.start + np.flatnonzero(judged[part, channel])
            lately = np.median(memory, axis=0)
            if lately[2] < threshold * INDICATORS["shaft"].least_scatter:
                lately[2] = np.inf
            worse = np.any(levels[rows, channel] - lately > steps[rows, channel], axis=1)
            found[rows, channel] |= odd[rows, channel] & worse
            calm = rows[
                ~latch.advance(found[rows, channel], recording[rows], time[rows], VIBRATION)
            ]
            memory = np.concatenate([memory, levels[np.intersect1d(heads, calm), channel]])[
                -recent:
            ]
    return found

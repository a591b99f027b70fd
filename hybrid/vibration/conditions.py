"""What each block was recorded under: which recording, running or not, speed, load and sensors."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import xarray as xr

from twinwatch.hybrid.vibration import quality, speed, start
from twinwatch.hybrid.vibration.start import STANDSTILL, Signs, typical
from twinwatch.hybrid.vibration.variables import as_dataset

NOMINAL_RPM = 1500.0  # stands for the first speed where nothing says what that was
_LONGEST = 60.0  # s of continuous signal that count as one recording
_PAUSE = 1.0  # s between two blocks of a file that make them two recordings
_FASTEST = 60_000.0  # rpm; loggers write larger numbers for a reading that they could not take
_PLAUSIBLE = (0.1, 5.0)  # a running machine's speed over its first
_CONTRADICTION = 1.25  # between the tachometer and the signal
_SILENT = 20.0  # dB under the running level, while the machine runs
_STUCK = 6.0  # dB under the running level; above it, a tachometer's zero is not believed
_HELD = (0.7, 1.0)  # of the usual velocity, and in mm/s: no machine at rest has both
_PROVEN = 24  # recordings at the running level, after which any quiet one is a stop
_START_UP_WITHIN = 144  # recordings


def number_recordings(indicators: xr.Dataset) -> np.ndarray:
    """Each block's recording. Blocks that follow each other in one file are pieces of one."""
    if "source" not in indicators:
        return np.arange(indicators.sizes["time"])
    time, source = indicators["time"].values, indicators["source"].values
    seconds = (time - time[0]) / np.timedelta64(1, "s")
    pause = np.diff(seconds) - float(indicators["block_seconds"])
    begins = np.append(True, (source[1:] != source[:-1]) | (pause > _PAUSE))
    piece = (seconds - seconds[begins][np.cumsum(begins) - 1]) // _LONGEST
    return np.cumsum(begins | (np.diff(piece, prepend=0) != 0)) - 1


def _sensors(indicators: xr.Dataset) -> np.ndarray:
    """The states that blocks show alone, and where a channel only repeats its last block."""
    sensor = indicators["sensor"].values.copy()
    marks = np.array([indicators[name].values for name in ("rms", "peak", "kurtosis")])
    repeated = np.all(marks[:, 1:] == marks[:, :-1], axis=0)
    sensor[1:][repeated & (sensor[1:] == quality.OK)] = quality.REPEATED
    return sensor


def _speeds(
    tachometer: np.ndarray, declared: np.ndarray, shown: np.ndarray, first: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each block's speed, whether that is the tachometer's reading, and whether it is in rpm.

    The tachometer comes first, unless its reading is impossible or the signal shows no change.
    """
    reading = np.where((tachometer >= 1) & (tachometer < _FASTEST), tachometer, np.nan)
    measured, named = typical(reading[first]), typical(declared[first])
    usual = named if np.isnan(measured) else measured
    believed = (reading > _PLAUSIBLE[0] * usual) & (reading < _PLAUSIBLE[1] * usual)
    ratio = speed.hold_steady(shown, first)
    if np.isnan(usual):
        return NOMINAL_RPM * ratio, believed, False
    if np.isnan(measured):
        scale = named
        otherwise = np.where(declared == named, named * np.nan_to_num(ratio, nan=1), declared)
    else:
        scales = reading[first] / shown[first]
        scale = typical(scales)
        scale = np.where(np.mean(np.abs(scales / scale - 1) < 0.05) > 0.5, scale, np.nan)
        otherwise = scale * ratio
    unchanged = (shown == 1) & speed.is_steady(shown, first)
    believed &= ~(unchanged & (np.abs(np.log(reading / scale)) > np.log(_CONTRADICTION)))
    return np.where(believed, reading, otherwise), believed, True


def _velocity_held(velocity: np.ndarray, first: np.ndarray) -> np.ndarray:
    """0 dB where a channel has kept its usual velocity, however far its RMS has fallen; else NaN."""
    least = np.maximum(_HELD[0] * typical(velocity[first]), _HELD[1])
    return np.where(velocity > least, 0, np.nan)


def _one_life(
    indicators: xr.Dataset, signs: Signs, given: dict[str, np.ndarray], first: np.ndarray
) -> dict[str, np.ndarray]:
    """The conditions of the blocks between two events, given the rows that first ran."""
    tachometer, sensor = given["tachometer"], given["sensor"]
    lines = indicators["line_frequency"].values
    is_first = np.isin(np.arange(len(lines)), first)
    # What the signal showed before still holds, unless other blocks now set its reference.
    known = int(given["seen_before"].sum()) * np.array_equal(given["was_first"], is_first)
    seconds = float(indicators["block_seconds"])
    shown = speed.shown_ratio(lines, first, seconds, given["was_shown"][:known])
    rpm, believed, is_rpm = _speeds(tachometer, given["declared"], shown, first)
    above = signs.level - typical(signs.level[first], 0.15)
    above = np.fmax(above, _velocity_held(indicators["velocity"].values, first))
    loudest = np.fmax.reduce(above, axis=1)
    standing = ~believed & (tachometer < np.fmax(1, _PLAUSIBLE[0] * typical(rpm[first])))
    running = np.where(
        standing,
        loudest > -_STUCK,
        (loudest > -STANDSTILL) | believed | (shown < 1) | (np.isnan(loudest) & ~signs.hushed),
    )
    running[first] = True
    running |= np.all(sensor != quality.OK, axis=1) & np.all(sensor != quality.DUPLICATE, axis=1)
    slower = np.fmin(60 * np.log10(rpm / typical(rpm[first], 0)), 0)  # the most that it explains
    sensor = np.where(running[:, None] & (above < slower[:, None] - _SILENT), quality.DEAD, sensor)
    # Until a level has lasted, it may be that the loud recordings were a burst and these the truth.
    loud_recordings = np.cumsum(running & (np.diff(given["recording"], prepend=-1) > 0))
    doubtful = ~running & ~standing & signs.turning & (loud_recordings < _PROVEN)
    doubtful[: first.max(initial=0)] = False
    running, sensor = running | doubtful, np.where(doubtful[:, None], quality.WEAK, sensor)
    # At a standstill, sensors may read a constant or share one hum without being at fault.
    sensor = np.where(running[:, None] | (sensor == quality.MISSING), sensor, quality.OK)
    return {
        "running": running,
        "sensor": sensor.astype(np.int8),
        "speed": rpm,
        "speed_seen": believed | np.isfinite(shown),
        "speed_is_rpm": np.full(len(rpm), is_rpm),
        "speed_ratio": np.nan_to_num(speed.hold_steady(shown, first), nan=1),
        "tachometer_fault": running
        & ~believed
        & ~np.isnan(tachometer)
        & (is_rpm | standing | (tachometer >= _FASTEST)),
        "turning": signs.turning,
        "first": is_first,
        "speed_shown": shown,
    }


def _found_before(earlier: xr.Dataset | None, blocks: int) -> dict[str, np.ndarray]:
    known = 0 if earlier is None else earlier.sizes["time"]
    shown, first = np.full(blocks, np.nan), np.zeros(blocks, bool)
    if earlier is not None:
        shown[:known], first[:known] = earlier["speed_shown"].values, earlier["first"].values
    return {"seen_before": np.arange(blocks) < known, "was_shown": shown, "was_first": first}


def find_conditions(
    indicators: xr.Dataset,
    *,
    rpm: float | np.ndarray | None = None,
    load: float | np.ndarray | None = None,
    events: Sequence[np.datetime64] = (),
    since: np.datetime64 | None = None,
    earlier: xr.Dataset | None = None,
) -> xr.Dataset:
    """Work out what each block was recorded under.

    Parameters
    ----------
    indicators
        From `measure`. Its ``speed`` and ``load``, if it has them, are instruments' readings.
    rpm, load
        What the user declares, for all blocks or for each. Readings take precedence.
    events
        Times at which a person restarted learning. Each begins a new ``life``.
    since
        When the machine was known to be running in good health, if not from the start.
    earlier
        What was found before for the first of these blocks, with the same events. It saves work.

    Returns
    -------
    xarray.Dataset
        By time: ``recording``, ``life``, ``running``, ``speed`` and ``load`` (NaN if unknown) and
        ``tachometer_fault``; and by channel too, each ``sensor``'s state.
    """
    time, recording = indicators["time"].values, number_recordings(indicators)
    if (np.diff(time) < np.timedelta64(0)).any():
        raise ValueError("the blocks are not in order of time; sort them")

    def by_block(values: float | np.ndarray | xr.DataArray | None) -> np.ndarray:
        return np.full(time.shape, np.nan if values is None else values, float)

    given = {
        "tachometer": np.abs(by_block(indicators.get("speed"))),
        "recording": recording,
        "declared": by_block(rpm),
        "sensor": _sensors(indicators),
        **_found_before(earlier, time.size),
    }
    stops = np.searchsorted(time, np.sort(np.array(events, "M8[ns]")))
    spans = list(pairwise(np.unique([0, *stops, len(time)]).tolist()))
    lives: list[dict[str, np.ndarray]] = []
    still = np.full(indicators.sizes["channel"], np.nan)  # a standstill's level, as lives show it
    still_from: dict[int, np.ndarray] = {}
    while spans:
        begin, end = spans.pop(0)
        part = indicators.isel(time=slice(begin, end))
        own = {name: values[begin:end] for name, values in given.items()}
        still = still_from.get(begin, still)
        signs = Signs.of(part, own["sensor"] == quality.OK, own["tachometer"], still)
        heads = np.unique(recording[begin:end], return_index=True)[1]
        if since is not None and time[begin] <= since <= time[end - 1]:
            heads = heads[signs.time[heads] >= since]
        first = start.first_running(signs, heads)
        later = heads[heads > first.max(initial=-1)]
        if started := start.start_up(signs, first, later, _START_UP_WITHIN):
            spans[:0] = [(begin, begin + started), (begin + started, end)]
            still_from[begin + started] = typical(signs.level[first])
        else:
            life = np.full(end - begin, len(lives))
            lives.append(_one_life(part, signs, own, first) | {"life": life})
            if first.size and signs.turning[first].all():  # then hiss can be told from running
                stopped = ~lives[-1]["running"] & ~signs.turning
                still_from[end] = typical(signs.level[stopped])
    reading = by_block(indicators.get("load"))
    return as_dataset(
        {name: np.concatenate([life[name] for life in lives]) for name in lives[0]}
        | {
            "time": time,
            "recording": recording,
            "load": np.where(np.abs(reading) < 1e15, reading, by_block(load)),
        }
    )

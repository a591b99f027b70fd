"""An open alarm, and the limits ahead, in an engineer's words. All of it is read from the results."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection.alarms import CONFIRM, last_start
from twinwatch.hybrid.detection.diagnosis import RECENT, UNKNOWN
from twinwatch.hybrid.vibration.indicators import INDICATORS
from twinwatch.hybrid.vibration.limits import zone_edges
from twinwatch.hybrid.vibration.start import typical
from twinwatch.jobs.bearings.cause import Cause
from twinwatch.jobs.words import clock, iso, listed

_LOUDER = 0.5  # the RMS's score above which a neighbour really vibrates more
_MENTIONED = 12  # recordings among which odd ones are worth a word
_CHANGED = 0.03  # of the speed


def when(results: xr.Dataset, row: int) -> str:
    return clock(iso(results["time"].values[row]), results.attrs["timezone"])


def _lately(results: xr.Dataset, values: np.ndarray) -> np.ndarray:
    """The median of each channel's values in the latest judged blocks."""
    return typical(values[np.flatnonzero(results["judged"].any("channel"))[-RECENT:]])


def _in_order(results: xr.Dataset) -> dict[int, int]:
    """The channels in alarm, with the row in which each began: the earliest first, then the worst."""
    alarm, score = results["alarm"].values, results["score"].values
    starts = {n: last_start(alarm[:, n]) for n in np.flatnonzero(alarm[-1]).tolist()}
    return dict(sorted(starts.items(), key=lambda pair: (pair[1], -score[pair[1], pair[0]])))


def _who(results: xr.Dataset) -> str:
    starts, names = _in_order(results), results["channel"].values.tolist()
    earliest = min(starts.values())
    first = [names[n] for n, start in starts.items() if start == earliest]
    then = (
        f", then {listed(names[n] for n in list(starts)[len(first) :])}"
        if len(starts) > len(first)
        else ""
    )
    return f"{listed(first)} in alarm since {when(results, earliest)}{then}."


def _where(results: xr.Dataset, cause: Cause) -> Iterator[str]:
    if not cause.source:
        yield "Cannot tell where the trouble starts."
        return
    place = listed("the bearing" if name == "bearing" else name for name in cause.source)
    what = f": {cause.defect} defect." if cause.defect != UNKNOWN else "; cannot tell which part."
    yield f"The trouble starts in {place}{what}"
    part_of, alarmed = results["part_of"].values, list(_in_order(results))
    rise = _lately(results, results["indicator_score"].sel(indicator="rms").values)
    louder, heard = rise > _LOUDER, [n for n in alarmed if np.isfinite(rise[n])]
    others = [name for name in dict.fromkeys(part_of[heard]) if name not in cause.source]
    if shaken := [name for name in others if louder[part_of == name].any()]:
        yield f"{listed(shaken)} {'is' if len(shaken) == 1 else 'are'} mainly shaken by it."
    if echoes := [name for name in others if name not in shaken]:
        yield f"The alarm on {listed(echoes)} only echoes it, with no more vibration there."


def _how(cause: Cause) -> str:
    leading, *others = (INDICATORS[name].words for name in cause.indicators)
    return f"It shows most in {leading}" + (f", and also in {listed(others)}." if others else ".")


def _zone(
    results: xr.Dataset, velocities: np.ndarray, machine_class: str | None, verb: str
) -> Iterator[str]:
    """The highest of these velocities (block, channel), if it is in zone C or D."""
    velocity = np.nan_to_num(velocities).max(axis=0)
    zone_c, zone_d = zone_edges(machine_class)
    if (worst := velocity.max()) > zone_c:
        zone = f"zone {'D' if worst > zone_d else 'C'} of ISO 20816-3"
        kind = f"a {machine_class} machine" if machine_class else "any class of machine"
        yield f"Velocity on {results['channel'].values[velocity.argmax()]} {verb} {worst:.1f} mm/s: {zone} for {kind}."


def _doubt(results: xr.Dataset, cause: Cause) -> Iterator[str]:
    """What else might explain the alarm, and why it was not taken to."""
    began = last_start(results["alarm"].any("channel").values)
    rows = np.flatnonzero(results["running"].values[: began + 1])
    if rows.size < 2 * CONFIRM or results["growth"][began].isnull().all():
        return
    speed, ratio = (results[name].values[rows[-4 * CONFIRM :]] for name in ("speed", "speed_ratio"))
    speed = speed if np.isfinite(speed).all() else ratio
    before, after = speed[: len(speed) // 2], speed[-CONFIRM:]
    change = np.median(after) / np.median(before) - 1
    if abs(change) > _CHANGED and np.ptp(before) < _CHANGED * before.max():
        yield f"It began as the speed changed by {change:+.0%}, which does not explain so large a rise."
    elif results["alarm"].values[began].all() and (
        not cause.source or results.sizes["component"] == 1
    ):
        step = typical(results["rms"].values[rows[-CONFIRM:]]) / np.fmax(
            typical(results["rms"].values[rows[:-CONFIRM][-RECENT:]]), 1e-30
        )
        if (step > 2).all():
            yield "Every channel rose at once. If the machine only started, or took up other work, add an event."


def alarm_sentence(results: xr.Dataset, cause: Cause, machine_class: str | None) -> str:
    danger = results["danger"].any("channel").values
    urgency = (
        f"In danger since {when(results, last_start(danger))}: act now."
        if danger[-1]
        else "Plan work."
    )
    return " ".join(
        [
            _who(results),
            *_where(results, cause),
            _how(cause),
            *_zone(
                results, _lately(results, results["velocity"].values)[None], machine_class, "is"
            ),
            *_doubt(results, cause),
            urgency,
        ]
    )


def unconfirmed_sentences(
    results: xr.Dataset, rows: np.ndarray, machine_class: str | None
) -> Iterator[str]:
    """The odd recordings among the latest of these running rows, which are not enough for an alarm."""
    recording = results["recording"].values[rows]
    latest = np.unique(recording)[-_MENTIONED:]
    rows, recording = rows[recording >= latest[0]], recording[recording >= latest[0]]
    odd = results["judged"].values[rows] & (
        results["score"].values[rows] > float(results["threshold"])
    )
    count, last = np.unique(recording[odd.any(axis=1)]).size, odd[recording == latest[-1]].any()
    if not (last or count > 1):
        return
    names = listed(results["channel"].values[odd.any(axis=0)].tolist())
    which = (
        "The latest recording is"
        if count == 1
        else f"{count} of the last {latest.size} recordings are"
    )
    yield f"{which} odd on {names}, which the next ones may confirm."
    yield from _zone(
        results, np.where(odd, results["velocity"].values[rows], np.nan), machine_class, "reached"
    )


def limit_sentences(results: xr.Dataset) -> Iterator[str]:
    """For each channel, when it passed its limit or is forecast to."""
    if "forecast" not in results:
        return
    unit = results["rms"].attrs["units"].replace("signal units", "")
    for number, name in enumerate(results["channel"].values):
        times = [
            results[key].values[number] for key in ("forecast_low", "forecast", "forecast_high")
        ]
        low, likely, high = (clock(iso(time), results.attrs["timezone"]) for time in times)
        limit = f"its limit of {results['limit'].values[number]:g} {unit}".strip()
        if times[1] <= results["time"].values[-1]:
            yield f"{name} has reached {limit}, since {likely}."
        elif not np.isnat(times[1]):
            yield f"{name} reaches {limit} around {likely} ({low} to {high})."

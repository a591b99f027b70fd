"""What a run of a bearings asset comes to: its health, since when, and why."""

from dataclasses import replace

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection.alarms import episodes, last_start
from twinwatch.hybrid.detection.rhythm import usual_gap
from twinwatch.hybrid.vibration.start import FIRST
from twinwatch.jobs.bearings import notes
from twinwatch.jobs.bearings.cause import find_cause
from twinwatch.jobs.bearings.learning import Model
from twinwatch.jobs.bearings.sentence import (
    alarm_sentence,
    limit_sentences,
    unconfirmed_sentences,
    when,
)
from twinwatch.jobs.night.summary import Episode, Summary
from twinwatch.jobs.words import counted, iso, listed


def _at(results: xr.Dataset, row: int) -> str | None:
    return iso(results["time"].values[row])


def _in_alarm(model: Model, results: xr.Dataset) -> Summary:
    cause = find_cause(results)
    return Summary(
        "alarm",
        alarm_sentence(results, cause, model.options.machine_class),
        since=_at(results, last_start(results["alarm"].any("channel").values)),
        level="danger" if results["danger"][-1].any() else "alarm",
        source=cause.source,
        defect=cause.defect,
        indicator=cause.indicators[0],
    )


def _learning(model: Model, results: xr.Dataset, rows: np.ndarray) -> Summary:
    life, wanted = model.lives[-1], model.options.baseline
    if not life.stages:
        return Summary("learning", "Learning; no running block can be used yet.")
    if life.complete:
        text = "The baseline is complete; the next recording will be judged."
    elif life.scored_by_stage():
        text = "Learning; the next recording will be judged, provisionally."
        if results["outside"][rows[-1]]:
            text = "Learning a speed or load that the baseline has not seen yet."
    elif isinstance(wanted, int):
        text = f"Learning, {life.stages[0].rows.size} of {wanted} running blocks."
    elif wanted and wanted[0] <= results["time"].values[-1] < wanted[1]:
        text = "Learning, until the named period ends."
    else:
        count = int(model.history.conditions["first"][life.span].sum())
        text = f"Learning, {count} of the {FIRST} recordings that a first verdict needs."
    judged = np.flatnonzero(results["judged"].values[rows[:-1]].any(axis=1))
    return Summary("learning", text, since=_at(results, rows[judged.max(initial=-1) + 1]))


def _far_outside(model: Model, latest: xr.Dataset) -> str:
    rpm, ratio, load = (float(latest[name]) for name in ("speed", "speed_ratio", "load"))
    now = []
    if np.isfinite(rpm):
        now.append(f"{rpm:.0f} rpm")
    elif ratio != 1:
        now.append(f"{ratio:.0%} of its first speed")
    if np.isfinite(load):
        now.append(f"a load of {load:.4g}")
    seen = notes.range_learnt(model.lives[-1].normals[-1], bool(np.isfinite(rpm)))
    covers = f" ({listed(seen)})" if seen else ""
    return f"it runs at {listed(now)}, far outside its baseline{covers}. If it is healthy so, name a `baseline` period that covers this, or add an event"


def _sensors_out(names: np.ndarray, states: np.ndarray) -> str:
    states = np.where(states == "ok", "not in the baseline", states)
    groups = {state: names[states == state].tolist() for state in states}
    return "; ".join(
        f"sensors {listed(some)} are {state}" if len(some) > 1 else f"sensor {some[0]} is {state}"
        for state, some in groups.items()
    )


def _unknown(
    model: Model, results: xr.Dataset, since: int, row: int, unwatched: np.ndarray
) -> Summary:
    """`unwatched` marks the channels of the components that the latest running `row` did not judge."""
    latest = results.isel(time=row)
    states = latest["sensor"].values[unwatched]
    if latest["outside"] and "ok" in states:
        why = _far_outside(model, latest)
    else:
        why = _sensors_out(results["channel"].values[unwatched], states)
    what = (
        "Not judged"
        if unwatched.all()
        else f"{listed(dict.fromkeys(results['part_of'].values[unwatched]))} not judged"
    )
    return Summary(
        "unknown", f"{what} since {when(results, since)}: {why}.", since=_at(results, since)
    )


def _healthy(model: Model, results: xr.Dataset, rows: np.ndarray, watched: np.ndarray) -> Summary:
    life, odd = model.lives[-1], unconfirmed_sentences(results, rows, model.options.machine_class)
    text = " ".join(["No bearing is in alarm.", *odd])
    if not life.complete:
        text += f" This is provisional, with a wider margin: the baseline has {counted(int(life.normals[-1]['recordings']), 'recording')} so far."
    calm = watched & ~results["alarm"].values[rows].any(axis=1)
    return Summary("healthy", text, since=_at(results, rows[last_start(calm)]))


def _verdict(model: Model, results: xr.Dataset) -> Summary:
    """Health and its sentence, from the latest recording in which the machine ran."""
    life = model.lives[-1]
    if results["alarm"][-1].any():
        return _in_alarm(model, results)
    rows = life.span.start + np.flatnonzero(results["running"].values[life.span])
    if not rows.size:
        return _learning(model, results, rows)
    member = results["part_of"].values[:, None] == results["component"].values
    _, heads, recording = np.unique(
        results["recording"].values[rows], return_index=True, return_inverse=True
    )
    judged = np.logical_or.reduceat(results["judged"].values[rows] @ member, heads)[recording]
    watched = np.all(judged, axis=1)
    start = life.stages[0].start if life.stages else None
    begun = start is not None and rows[-1] >= start
    if begun and watched[-1]:
        return _healthy(model, results, rows, watched)
    working = results["sensor"].values[rows] == "ok"
    if not begun:
        watched = np.any(working, axis=1)
    if watched[-1] or (not life.complete and results["outside"][rows[-1]] and working[-1].all()):
        return _learning(model, results, rows)
    unwatched = member @ ~judged[-1] if begun else ~working[-1]
    return _unknown(model, results, rows[last_start(~watched)], rows[-1], unwatched)


def _standing(summary: Summary, results: xr.Dataset) -> str:
    """The sentence of a machine that stands still."""
    still = f"Standing still since {when(results, last_start(~results['running'].values))}."
    if summary.health != "healthy":
        return f"{summary.sentence} {still}"
    judged = when(results, np.flatnonzero(results["judged"].any("channel"))[-1])
    return f"{still} It was healthy when last judged, at {judged}. {summary.sentence}"


def summarise(model: Model, results: xr.Dataset) -> Summary:
    """Health, running and sensors as separate facts, with a sentence and notes."""
    times, life = results["time"].values, model.lives[-1]
    closed = any(event > times[-1].astype(np.int64) for event in model.history.asset.past_events())
    running = bool(results["running"][-1])
    if closed:
        summary = Summary("learning", "Learning anew after an event; no block has come since.")
    else:
        summary = _verdict(model, results)
        sentence = summary.sentence if running else _standing(summary, results)
        summary = replace(summary, sentence=" ".join([sentence, *limit_sentences(results)]))
    if summary.health == "healthy" and notes.clock_is_wrong(model):
        text = f"Not judged since {when(results, -1)}: the logger's clock is wrong in the files that came since."
        summary = Summary("unknown", text, since=iso(times[-1]))
    silent = running and not np.isin(results["sensor"].values[-1], ("ok", "weak", "rescaled")).any()
    return replace(
        summary,
        last_data=iso(times[-1]),
        last_file=str(model.history.selection.used["source"].iloc[-1]),
        usual_gap_hours=usual_gap(times),
        count=len(times),
        running=None if silent else running,
        provisional=not closed and bool(life.scored_by_stage()) and not life.complete,
        sensors=notes.sensor_faults(model, results),
        notes=notes.notes(model, results),
        episodes=[
            Episode(
                name,
                iso(times[start]),
                iso(times[min(stop, len(times) - 1)]) if stop < len(times) or closed else None,
            )
            for channel, name in enumerate(model.history.channels)
            for start, stop in episodes(results["alarm"].values[:, channel])
        ],
    )

"""What is wrong with a bearings asset's instruments, and what else its engineer should know."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection.alarms import CONFIRM, last_start
from twinwatch.hybrid.vibration import baseline
from twinwatch.hybrid.vibration.indicators import COLUMNS
from twinwatch.jobs.bearings.learning import Model
from twinwatch.jobs.bearings.sentence import when
from twinwatch.jobs.words import clock, counted, iso, listed

_FAULTS = {
    "dead": "is dead",
    "duplicate": "duplicates another",
    "missing": "has lost its samples",
    "repeated": "only repeats its last recording",
    "weak": "reads far too little",
    "rescaled": "has stepped, with all the others, as if to another unit",
}


def _misdated(model: Model) -> str:
    blocks, zone = model.history.selection.misdated, model.history.asset.timezone
    files = counted(blocks["source"].nunique(), "file")
    first = clock(iso(blocks["time"].to_numpy()[0]), zone)
    return f"The logger's clock looks wrong in {files}, from {blocks['source'].iloc[0]} dated {first}; such files are not judged. Set the clock, or if they are right, name a `baseline` period in them."


def clock_is_wrong(model: Model) -> bool:
    """Whether the data that came last are misdated."""
    selection = model.history.selection
    latest, wrong = selection.used["arrived"].max(), selection.misdated
    alongside = wrong.loc[wrong["arrived"] == latest, "source"].nunique()
    return bool((wrong["arrived"] > latest).any() or alongside >= CONFIRM)


def sensor_faults(model: Model, results: xr.Dataset) -> dict[str, str]:
    """The instruments that are at fault in the latest running blocks, each with a sentence."""
    life, sensor = model.lives[-1], results["sensor"].values
    rows = np.flatnonzero(results["running"].values | np.any(sensor == "missing", axis=1))
    rows = rows[rows >= life.span.start]
    faults = {"clock": _misdated(model)} if clock_is_wrong(model) else {}
    if not rows.size:
        return faults
    others = "; the others are still watched" if results["judged"].values[rows[-1]].any() else ""
    for channel, name in enumerate(model.history.channels):
        states = sensor[rows, channel]
        if (states[-CONFIRM:] != "ok").all():
            since = when(results, rows[last_start(states != "ok")])
            faults[name] = f"Sensor {name} {_FAULTS[states[-1]]}, since {since}{others}."
        elif life.complete and not life.normals[-1]["kept"].values[channel]:
            faults[name] = (
                f"Sensor {name} was out during the baseline, so it is not watched; add an event to learn it."
            )
    if (wrong := results["tachometer_fault"].values[rows])[-CONFIRM:].all():
        reading = model.history.indicators["speed"].values[rows[-1]]
        faults["tachometer"] = (
            f"The tachometer has read a speed that the vibration contradicts since {when(results, rows[last_start(wrong)])}, now {reading:g} rpm; the machine is judged without it."
        )
    return faults


def range_learnt(normal: xr.Dataset, in_rpm: bool) -> list[str]:
    """The speeds and loads that a baseline has seen, in words."""
    found = []
    for name, form in (("speeds", "{} rpm" * in_rpm), ("loads", "a load of {}")):
        ends = normal[name].values[[0, -1]]
        if form and np.isfinite(ends).all():
            found.append(form.format(" to ".join(dict.fromkeys(f"{end:.4g}" for end in ends))))
    return found


def _on_the_baseline(model: Model, results: xr.Dataset) -> Iterator[str]:
    life, history = model.lives[-1], model.history
    begins = history.times[life.span.start].astype(np.int64)
    if life.span.start and not any(
        history.times[life.span.start - 1].astype(np.int64) < event <= begins
        for event in history.asset.past_events()
    ):
        yield f"Taken as standing still until {when(results, life.span.start)}, when the first sign of turning came."
    elif results["running"].any() and not results["running"][0]:
        yield f"Taken as standing still until {when(results, int(results['running'].values.argmax()))}."
    period = model.options.baseline
    if (
        isinstance(period, tuple)
        and not life.span.start
        and period[1] <= history.times[-1]
        and not baseline.named_stage(history.conditions, period)
    ):
        yield "The `baseline` period holds too few running blocks, so the first recordings stand in for it."
    if not life.scored_by_stage():
        return
    rows, normal = life.stages[-1].rows, life.normals[-1]
    yield f"Baseline{'' if life.complete else ' so far'}: {when(results, rows[0])} to {when(results, rows[-1])}, {counted(rows.size, 'block')}."
    if seen := range_learnt(normal, bool(results["speed"][rows].notnull().any())):
        yield f"It covers {listed(seen)}."
    given = {"speeds": history.indicators["speed"], "loads": results["load"]}
    for name, values in given.items():
        if (
            np.isnan(normal[name].values[0])
            and values[-1].notnull()
            and not results["tachometer_fault"][-1]
        ):
            yield f"The {name} that are given now are not used, as the baseline has none; add an event to learn them."
    rises = normal["learnt_rise"].values[..., COLUMNS["residual"]]
    doubts = {name: baseline.unsteadiness(rises[:, n]) for n, name in enumerate(history.channels)}
    if found := [
        f"a {doubt[0]} of {doubt[1]:+.1f} dB on {name}" for name, doubt in doubts.items() if doubt
    ]:
        yield f"The baseline holds {listed(found)}; if the machine was not healthy then, name another period."


def _on_the_speed(model: Model, results: xr.Dataset) -> Iterator[str]:
    history, running = model.history, np.flatnonzero(results["running"].values)
    ratio = results["speed_ratio"].values[running]
    if (
        ratio.size
        and ratio[-1] != 1
        and history.indicators["speed"][running[-1]].isnull()
        and not history.asset.settings.conditions
    ):
        start = last_start(np.abs(ratio / ratio[-1] - 1) < 0.03)
        if start <= ratio.size - CONFIRM:
            yield f"The speed changed by {ratio[-1] - 1:+.0%} at {when(results, running[start])}, as the signal shows."
    if count := int(results["tachometer_fault"].values.sum()):
        yield f"The tachometer's speed was not believed in {counted(count, 'block')}."


def _on_the_data(model: Model, results: xr.Dataset) -> Iterator[str]:
    history, sensor = model.history, results["sensor"].values
    rows, channels = np.nonzero(sensor != "ok")
    for state in _FAULTS:
        counts = zip(
            history.channels, np.bincount(channels[sensor[rows, channels] == state]), strict=False
        )
        if found := [f"{name} in {counted(count, 'block')}" for name, count in counts if count]:
            yield f"Left out as {state}: {listed(found)}."
    for name, what in (("missing", "Dropouts"), ("clipped", "Clipping")):
        if count := int(((results[name].values > 0) & history.ok).any(axis=1).sum()):
            yield f"{what} in {counted(count, 'block')}."
    if count := len(history.selection.short):
        yield f"{counted(count, 'block')} under half the usual length, archived but not scored."
    if len(history.selection.misdated) and not clock_is_wrong(model):
        yield _misdated(model)
    if (
        history.asset.settings.machine_class not in (None, "none")
        and results["velocity"].isnull().all()
    ):
        yield "`machine_class` is not applied, as the signals' unit is not known; set `unit`."


def _on_the_twin(model: Model, results: xr.Dataset) -> Iterator[str]:
    if model.discovered:
        why = str(model.discovered["declined"])
        yield (
            f"Discovery declined, as {why}; the paper's graph is kept."
            if why
            else f"Discovered a graph of order {model.graph.order}, with {counted(int(model.graph.mask.sum()), 'link')}."
        )
    if "block_coupling" not in results:
        yield "block_coupling is too large to publish; the daily couplings are complete."
    for row, name in enumerate(results["indicator"].values if "failure" in results else ()):
        lead, false, area = (
            results[key].values[row, -1] for key in ("lead_time", "false_alarms", "failure_auc")
        )
        if np.isfinite(false):
            warning = f"warned {lead:.1f} h ahead" if np.isfinite(lead) else "gave no warning"
            yield f"Before the last failure, {name} {warning}, with {counted(int(false), 'false alarm')} and an AUC of {area:.3f}."


def notes(model: Model, results: xr.Dataset) -> list[str]:
    return [
        note
        for topic in (_on_the_baseline, _on_the_speed, _on_the_data, _on_the_twin)
        for note in topic(model, results)
    ]

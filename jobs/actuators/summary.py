"""What a run of an actuator asset comes to, in an engineer's words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from twinwatch.hybrid.actuator.detectors import DETECTORS, STANDARD
from twinwatch.hybrid.actuator.runs import blind_spots
from twinwatch.hybrid.detection import alarms, thresholds
from twinwatch.hybrid.detection.rhythm import usual_gap
from twinwatch.jobs.actuators.folds import Folds
from twinwatch.jobs.actuators.labels import Labels
from twinwatch.jobs.actuators.settings import Actuator
from twinwatch.jobs.night.summary import Episode, Summary
from twinwatch.jobs.site.assets import Asset
from twinwatch.jobs.words import clock, counted, iso
from twinwatch.storage.archive.signals import Signals
from twinwatch.storage.formats.labels import HEALTHY

_RECENT = 20  # runs
_OUTLIER = 10  # standard deviations
_NEEDS = {
    "backlash": "backlash (it needs the output position)",
    "gain_drift": "gain drift (it needs the command)",
}


def _notes(
    asset: Asset[Actuator], seen: Signals, results: xr.Dataset, labels: Labels
) -> Iterator[str]:
    training = results["training"].values
    if not training.any():
        yield f"No run matches healthy = {asset.settings.healthy!r}; runs have names such as {results['run'].values[0]}."
    if blind := blind_spots(seen.layout.channels):
        yield f"These signals cannot reveal {' or '.join(_NEEDS[fault] for fault in blind)}."
    if count := int((results["verdict"].values == "cannot tell").sum()):
        yield f"Cannot tell for {counted(count, 'run')}: too short, hardly moving, or with a dead sensor."
    if count := int((results["missing"].values > 0).sum()):
        yield f"Dropouts in {counted(count, 'run')}."
    healthy = np.where(training, results["run_score"].values[0], np.nan)
    if np.isfinite(healthy).sum() > 4:
        centre = np.nanmedian(healthy)
        spread = 1.4826 * np.nanmedian(np.abs(healthy - centre))
        if (
            DETECTORS[results["method"].values[0]].unit == STANDARD
            and np.nanmax(healthy) > centre + _OUTLIER * spread
        ):
            yield f"{results['run'].values[np.nanargmax(healthy)]} is learnt from as healthy but is unlike the others, which raises the threshold; check it."
    if labels.unknown:
        yield f"{counted(len(labels.unknown), 'label')} for no run in the archive, such as {labels.unknown[0]}."
    if wrong := [
        name
        for name, used in zip(results["run"].values, training, strict=True)
        if used and labels.of.get(name, (HEALTHY,))[0] != HEALTHY
    ]:
        yield f"Learnt from as healthy but labelled faulty: {counted(len(wrong), 'run')}, such as {wrong[0]}."


def _mark(asset: Asset[Actuator], results: xr.Dataset, row: int) -> str:
    """A run's time on the site's clock, or its name if it has none."""
    time = iso(results["run_time"].values[row])
    return clock(time, asset.timezone) if time else str(results["run"].values[row])


def _tally(verdicts: np.ndarray, word: str) -> str:
    count = int((verdicts == word).sum())
    return f"{count} of the last {counted(len(verdicts), 'run')} {'is' if count == 1 else 'are'} {word}"


def _in_alarm(asset: Asset[Actuator], results: xr.Dataset, recent: np.ndarray) -> Summary:
    start, verdicts = (
        alarms.last_start(results["asset_alarm"].values),
        results["verdict"].values[recent],
    )
    opening = f"In alarm since {_mark(asset, results, start)}"
    if "stalled" in verdicts[-thresholds.CLEAR :]:
        defect = "stall"
        sentence = f"{opening}: {_tally(verdicts, 'stalled')}. The position froze while current flowed, so it is jammed or its encoder is dead."
    else:
        odd = recent[verdicts == "odd"]
        defect = Counter(results["sign"].values[odd]).most_common(1)[0][0]
        sentence = f"{opening}: {_tally(verdicts, 'odd')}."
        if defect == "friction":
            sentence += f" Dry friction is up by about {np.median(results['friction_change'].values[odd[-5:]]):.0%}."
        elif defect:
            sentence += f" What stands out is {defect}."
    if danger := results["asset_danger"].values[-1]:
        sentence += f" In danger since {_mark(asset, results, alarms.last_start(results['asset_danger'].values))}: act now."
    else:
        sentence += " Check it." if defect == "stall" else " Plan work."
    since, level = iso(results["run_time"].values[start]), "danger" if danger else "alarm"
    return Summary("alarm", sentence, since, level, defect=defect or "cannot tell")


def _verdict(
    asset: Asset[Actuator], results: xr.Dataset, folds: Folds, dead: np.ndarray
) -> Summary:
    """Health from the first method, over the runs since the last event."""
    live = folds.epoch == len(asset.past_events())
    judged = live & (
        np.isfinite(results["run_score"].values[0]) | (results["verdict"].values == "stalled")
    )
    recent = np.flatnonzero(judged & ~results["training"].values)[-_RECENT:]
    if live.any() and results["asset_alarm"].values[-1]:
        return _in_alarm(asset, results, recent)
    if not live.any() or np.isnan(results["threshold"].values[0, -1]):
        have = (
            live & results["training"].values & (judged | (results["run_fold"].values < 0))
        ).sum()
        needed = thresholds.runs_needed(asset.settings.false_alarm_rate)
        return Summary("learning", f"Learning, {have} of {needed} healthy runs.")
    last, short = np.flatnonzero(judged)[-1], folds.lengths < asset.settings.window
    broken = last + np.flatnonzero(dead[last:] != "")
    cut_off = last + np.flatnonzero(short[last:])
    if broken.size or cut_off.size >= alarms.CONFIRM:  # one may merely be half written
        start = broken[0] if broken.size else cut_off[0]
        why = (
            f"sensor {dead[start]} is dead" if broken.size else "the runs are shorter than a window"
        )
        return Summary(
            "unknown",
            f"Not judged since {_mark(asset, results, start)}: {why}.",
            iso(results["run_time"].values[start]),
        )
    sentence = (
        f"No alarm: {_tally(results['verdict'].values[recent], 'odd')}."
        if recent.size
        else "No alarm; no run has come since the healthy ones."
    )
    if (at_rest := last + np.flatnonzero(~judged[last:] & ~short[last:])).size:
        still, last_judged = (_mark(asset, results, row) for row in (at_rest[0], last))
        sentence = f"Standing still since {still}. It was healthy when last judged, at {last_judged}. {sentence}"
    return Summary("healthy", sentence)


def summarise(
    asset: Asset[Actuator],
    seen: Signals,
    results: xr.Dataset,
    folds: Folds,
    dead: np.ndarray,
    labels: Labels,
) -> Summary:
    """Health, with the alarm's episodes, the sensors' faults and notes."""
    names, times = results["run"].values.tolist(), results["run_time"].values
    live = folds.epoch == len(asset.past_events())
    marks = [iso(time) or name for time, name in zip(times, names, strict=True)]
    ends = [*marks, None if live[-1] else marks[-1]]
    arrivals = np.sort(
        seen.current["ingested" if np.isnat(times).all() else "time"].dropna().to_numpy()
    )
    return replace(
        _verdict(asset, results, folds, dead),
        last_data=iso(arrivals[-1]),
        last_file=names[-1],
        usual_gap_hours=usual_gap(arrivals),
        count=len(names),
        sensors={
            name: f"Sensor {name} is dead in the latest run, so runs cannot be judged."
            for name in dead[live][-1:]
            if name
        },
        notes=list(_notes(asset, seen, results, labels)),
        episodes=[
            Episode("runs", marks[start], ends[stop])
            for start, stop in alarms.episodes(results["asset_alarm"].values)
        ],
    )

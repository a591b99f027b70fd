"""What a run of an actuator asset comes to, in an engineer's words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from hybrid.actuator.runs import blind_spots
from hybrid.detection import alarms, thresholds
from jobs.actuators.labels import Labels
from jobs.settings import Actuator
from jobs.site import Asset
from jobs.summary import Episode, Summary
from jobs.words import clock, counted, iso
from storage.readers.labels import HEALTHY
from storage.signals import Signals

_RECENT = 20  # runs
_OUTLIER = 10  # standard deviations
_NEEDS = {
    "backlash": "backlash (it needs the output position)",
    "gain_drift": "gain drift (it needs the command)",
}


def _notes(
    asset: Asset[Actuator], seen: Signals, values: dict[str, Any], labels: Labels
) -> Iterator[str]:
    training = values["training"]
    if not training.any():
        yield f"No run matches healthy = {asset.settings.healthy!r}; runs have names such as {values['run'][0]}."
    if blind := blind_spots(seen.layout.channels):
        yield f"These signals cannot reveal {' or '.join(_NEEDS[fault] for fault in blind)}."
    if count := int((values["verdict"] == "cannot tell").sum()):
        yield f"Cannot tell for {counted(count, 'run')}: too short, hardly moving, or with a dead sensor."
    if count := int((values["missing"] > 0).sum()):
        yield f"Dropouts in {counted(count, 'run')}."
    healthy = np.where(training, values["run_score"][0], np.nan)
    if np.isfinite(healthy).sum() > 4:
        centre, spread = alarms.centre_and_spread(healthy[np.isfinite(healthy)])
        if values["method"][0] == "anchored" and np.nanmax(healthy) > centre + _OUTLIER * spread:
            yield f"{values['run'][np.nanargmax(healthy)]} is learnt from as healthy but is unlike the others, which raises the threshold; check it."
    if labels.unknown:
        yield f"{counted(len(labels.unknown), 'label')} for no run in the archive, such as {labels.unknown[0]}."
    if wrong := [
        name
        for name, used in zip(values["run"], training, strict=True)
        if used and labels.of.get(name, (HEALTHY,))[0] != HEALTHY
    ]:
        yield f"Learnt from as healthy but labelled faulty: {counted(len(wrong), 'run')}, such as {wrong[0]}."


def summarise(
    asset: Asset[Actuator],
    seen: Signals,
    values: dict[str, Any],
    epoch: np.ndarray,
    dead: np.ndarray,
    labels: Labels,
) -> Summary:
    """Health from the first method, over the runs since the last event."""
    names, times = values["run"], values["run_time"]
    live = epoch == len(asset.past_events())
    told = live & np.isfinite(values["run_score"][0])
    recent = np.flatnonzero(told & ~values["training"])[-_RECENT:]
    odd = recent[values["alarm"][0, recent]]
    spans = alarms.episodes(values["asset_alarm"])
    marks = [iso(time) or name for time, name in zip(times, names, strict=True)]
    episodes = [
        Episode(
            "runs",
            marks[start],
            marks[stop] if stop < len(marks) else None if live[-1] else marks[-1],
        )
        for start, stop in spans
    ]
    since, defect = None, "cannot tell"
    tally = f"{len(odd)} of the last {counted(len(recent), 'run')} {'is' if len(odd) == 1 else 'are'} odd"
    if not live.any() or np.isnan(values["threshold"][0, -1]):
        have = (live & values["training"] & (told | (values["run_fold"] < 0))).sum()
        health, sentence = (
            "learning",
            f"Learning, {have} of {thresholds.runs_needed(asset.settings.false_alarm_rate)} healthy runs.",
        )
    elif values["asset_alarm"][-1]:
        health, since = "alarm", iso(times[spans[-1, 0]])
        sentence = f"In alarm since {clock(since, asset.timezone) if since else names[spans[-1, 0]]}: {tally}."
        if sign := Counter(values["sign"][odd]).most_common(1)[0][0]:
            defect = sign
            sentence += (
                f" Dry friction is up by about {np.median(values['friction_change'][odd[-5:]]):.0%}."
                if sign == "friction"
                else f" What stands out is {sign}."
            )
    else:
        health, sentence = (
            "healthy",
            f"No alarm: {tally}."
            if recent.size
            else "No alarm; no run has come since the healthy ones.",
        )
    broken = sorted({name for name in dead[live][-1:] if name})
    latest = seen.blocks["ingested" if np.isnat(times).all() else "time"].max().to_datetime64()
    return Summary(
        health=health, since=since, sentence=sentence, last_data=iso(latest), count=len(names), defect=defect,
        sensors={name: f"Sensor {name} is dead in the latest run, so runs cannot be judged." for name in broken},
        notes=list(_notes(asset, seen, values, labels)), episodes=episodes,
    )  # fmt: skip

"""What a run of a bearings asset comes to, in an engineer's words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from hybrid.causal import blame
from hybrid.detection import alarms, quality
from hybrid.detection.diagnosis import RECENT, UNKNOWN
from hybrid.detection.speed import STEADY
from jobs.bearings.scoring import Scored
from jobs.bearings.study import Study
from jobs.summary import Episode, Summary
from jobs.words import clock, counted, iso, listed

_LOUDER = 1.03
_DECIDING = 48  # blocks of an alarm that decide its source
_SENSOR = {
    quality.DEAD: "is dead",
    quality.DUPLICATE: "duplicates another",
    quality.MISSING: "has lost its samples",
}


def _when(study: Study, row: int) -> str:
    return clock(iso(study.times[row]), study.asset.timezone)


def _began(flags: np.ndarray) -> int:
    """Where the last run of true values starts."""
    return int(alarms.episodes(flags)[-1, 0])


def _cause(study: Study, scored: Scored, since: int) -> tuple[list[str], str]:
    """The components in which an open alarm starts, and their defect."""
    rows = np.flatnonzero(np.isfinite(scored.growth).any(axis=1))
    rows = rows[np.searchsorted(rows, since) - alarms.CONFIRM + 1 :]
    loud = rows[(scored.score[rows] > study.asset.settings.threshold).any(axis=1)]
    growth = np.nan_to_num(scored.growth[loud[-_DECIDING:]])
    columns = blame.sources(
        np.column_stack([growth[:, members].sum(axis=1) for members in scored.components.values()])
    )
    names = Counter(
        name
        for name in scored.diagnosis[loud[-alarms.CLEAR :]][:, columns].ravel()
        if name != UNKNOWN
    )
    return [list(scored.components)[column] for column in columns], names.most_common(1)[0][
        0
    ] if names else UNKNOWN


def _louder(study: Study) -> np.ndarray:
    """The channels that vibrate more than at the baseline. A residual can rise without that."""
    regime, rms = study.life.current, np.nan_to_num(study.survey["rms"])
    if not regime:
        return np.zeros(len(study.channels), bool)
    now, before = (
        np.median(rms[rows], axis=0) for rows in (regime.blocks[-RECENT:], regime.baseline)
    )
    return now > _LOUDER * before


def _alarm_sentence(study: Study, scored: Scored, source: list[str], defect: str) -> str:
    now = scored.alarm[-1]
    starts = {channel: _began(scored.alarm[:, channel]) for channel in np.flatnonzero(now)}
    first = [
        study.channels[channel]
        for channel, start in starts.items()
        if start == min(starts.values())
    ]
    text = f"{listed(first)} in alarm since {_when(study, min(starts.values()))}"
    if later := [
        study.channels[channel] for channel in starts if study.channels[channel] not in first
    ]:
        text += f", then {listed(later)}"
    if not source:
        return f"{text}. Cannot tell where the trouble starts."
    place = listed("the bearing" if name == "bearing" else name for name in source)
    text += f". The trouble starts in {place}" + (
        f": {defect} defect." if defect != UNKNOWN else "; cannot tell which part."
    )
    louder = _louder(study)
    others = {
        name: louder[members].any()
        for name, members in scored.components.items()
        if now[members].any() and name not in source
    }
    if shaken := [name for name in others if others[name]]:
        text += f" {listed(shaken)} {'is' if len(shaken) == 1 else 'are'} mainly shaken by it."
    if echoes := [name for name in others if not others[name]]:
        text += f" The alarm on {listed(echoes)} only echoes it, with no more vibration there."
    return text


def _sensors(study: Study) -> dict[str, str]:
    """The sensors that are at fault in the latest running blocks."""
    life = study.life
    rows = np.flatnonzero(
        (life.running | (life.sensor == quality.MISSING).any(axis=1))
        & (life.epoch == life.epoch[-1])
    )
    faults = {}
    for channel, name in enumerate(study.channels if rows.size else ()):
        states = life.sensor[rows, channel]
        if (states[-alarms.CONFIRM :] != quality.OK).all():
            faults[name] = (
                f"Sensor {name} {_SENSOR[states[-1]]}, since {_when(study, rows[_began(states != quality.OK)])}; the others are still watched."
            )
        elif (
            life.current
            and life.current.complete
            and not study.baselines[life.regime[life.current.blocks[0]]].kept[channel]
        ):
            faults[name] = (
                f"Sensor {name} was out during the baseline, so it is not watched; add an event to learn it."
            )
    return faults


def _notes(study: Study, scored: Scored, results: dict[str, Any]) -> Iterator[str]:
    life, regime = study.life, study.life.current
    if regime and regime.complete:
        yield f"Baseline: {_when(study, regime.baseline[0])} to {_when(study, regime.baseline[-1])}, {counted(regime.baseline.size, 'block')}."
        if doubts := scored.unsteady[life.regime[regime.blocks[0]]]:
            found = listed(
                f"a {kind} of {size:+.1f} dB on {name}" for name, (kind, size) in doubts.items()
            )
            yield f"The baseline holds {found}; if the machine was not healthy then, name another period."
    if regime and abs((ratio := life.speed_ratio[regime.blocks[-1]]) - 1) > STEADY:
        usable = np.flatnonzero(life.regime >= 0)
        start = usable[_began(life.regime[usable] == life.regime[regime.blocks[0]])]
        yield f"The speed changed by {ratio - 1:+.0%} at {_when(study, start)}, undeclared; that speed has a baseline of its own."
    if life.running.any() and not life.running[0]:
        yield f"Taken as standing still until {_when(study, int(life.running.argmax()))}."
    for state in (quality.DEAD, quality.DUPLICATE, quality.MISSING):
        if (counts := (life.sensor == state).sum(axis=0)).any():
            found = listed(
                f"{name} in {counted(count, 'block')}"
                for name, count in zip(study.channels, counts, strict=True)
                if count
            )
            yield f"Left out as {quality.STATES[state]}: {found}."
    for name, what in (("missing", "Dropouts"), ("clipped", "Clipping")):
        if count := int(((study.survey[name] > 0) & life.ok).any(axis=1).sum()):
            yield f"{what} in {counted(count, 'block')}."
    if study.short:
        yield f"{counted(study.short, 'block')} under half the usual length, archived but not scored."
    if study.discovered:
        why = str(study.discovered["declined"])
        yield (
            f"Discovery declined, as {why}; the paper's graph is kept."
            if why
            else f"Discovered a graph of order {study.graph.order}, with {counted(int(study.graph.mask.sum()), 'link')}."
        )
    if "block_coupling" not in study.fits:
        yield "block_coupling is too large to publish; the daily couplings are complete."
    for row, name in enumerate(results.get("indicator", ())):
        lead, false, area = (
            results[key][row, -1] for key in ("lead_time", "false_alarms", "failure_auc")
        )
        if np.isfinite(false):
            warning = f"warned {lead:.1f} h ahead" if np.isfinite(lead) else "gave no warning"
            yield f"Before the last failure, {name} {warning}, with {counted(int(false), 'false alarm')} and an AUC of {area:.3f}."


def _forecasts(study: Study, results: dict[str, Any]) -> Iterator[str]:
    for channel, name in enumerate(study.channels if "forecast" in results else ()):
        times = [
            iso(results[key][channel]) for key in ("forecast_low", "forecast", "forecast_high")
        ]
        low, likely, high = (clock(time, study.asset.timezone) for time in times)
        limit = f"its limit of {results['limit'][channel]:g} {study.unit}".strip()
        if times[1]:
            yield (
                f"{name} has reached {limit}."
                if times[0] == times[2]
                else f"{name} reaches {limit} around {likely} ({low} to {high})."
            )


def summarise(study: Study, scored: Scored, results: dict[str, Any]) -> Summary:
    """Health, running and sensors as separate facts, with a sentence and notes."""
    life, regime, times = study.life, study.life.current, study.times
    episodes = [
        Episode(name, iso(times[start]), iso(times[stop]) if stop < len(times) else None)
        for channel, name in enumerate(study.channels)
        for start, stop in alarms.episodes(scored.alarm[:, channel])
    ]
    source: list[str] = []
    defect, since = UNKNOWN, None
    if life.closed:
        health, sentence = "learning", "Learning anew after an event; no block has come since."
        episodes = [
            Episode(each.channel, each.start, each.end or iso(times[-1])) for each in episodes
        ]
    elif scored.alarm[-1].any():
        health, start = "alarm", _began(scored.alarm.max(axis=1))
        source, defect = _cause(study, scored, start)
        since, sentence = iso(times[start]), _alarm_sentence(study, scored, source, defect)
    elif regime and regime.complete:
        health, sentence = "healthy", "No bearing is in alarm."
        since = max([iso(times[regime.baseline[-1]]) or "", *(each.end or "" for each in episodes)])
    else:
        have = (
            f"{regime.baseline.size} of {regime.needed} running blocks"
            if regime and regime.needed
            else "until the named period ends"
        )
        health, sentence = (
            "learning",
            f"Learning, {have}." if regime else "Learning; no running block can be used yet.",
        )
        since = iso(times[regime.blocks[0]]) if regime else None
    return Summary(
        health=health, since=since, sentence=" ".join([sentence, *_forecasts(study, results)]),
        last_data=iso(times[-1]), count=len(times), running=bool(life.running[-1]), source=source, defect=defect,
        sensors=_sensors(study), notes=list(_notes(study, scored, results)), episodes=episodes,
    )  # fmt: skip

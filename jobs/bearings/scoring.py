"""Scores, alarms, blame and diagnoses for every block, from Dask's pass over the residuals."""

import re
from dataclasses import dataclass

import numpy as np

from hybrid.causal.graph import index_of
from hybrid.detection import alarms, diagnosis, windows
from hybrid.detection.diagnosis import DEFECTS, Geometry
from jobs.bearings import tasks
from jobs.bearings.study import Study
from jobs.settings import Bearings
from jobs.work import Step, Work

_IMS = Geometry(
    rollers=16, roller_diameter=0.331, pitch_diameter=2.815, contact_angle=15.17
)  # Rexnord ZA-2115


@dataclass(frozen=True)
class Scored:
    """By block. `unsteady` holds, for each regime, its baseline's trends and steps by channel."""

    score: np.ndarray
    alarm: np.ndarray
    growth: np.ndarray
    diagnosis: np.ndarray
    defect_hertz: np.ndarray
    components: dict[str, list[int]]
    unsteady: list[dict[str, tuple[str, float]]]


def components_of(settings: Bearings, channels: tuple[str, ...]) -> dict[str, list[int]]:
    """The channels of each bearing. Unless told, names that differ only by an axis are one bearing."""
    owner = {
        index_of(channel, channels): name
        for name, members in settings.components.items()
        for channel in members
    }
    stems = [
        re.sub(
            r"(?i)(?<=\d)[xyzhva]$|(^|[ _.-])([xyzhv]|horizontal|vertical|axial|radial)$", "", name
        )
        or "bearing"
        for name in channels
    ]
    groups: dict[str, list[int]] = {}
    for number, (name, stem) in enumerate(zip(channels, stems, strict=True)):
        groups.setdefault(owner.get(number, stem if stems.count(stem) > 1 else name), []).append(
            number
        )
    return groups


def _orders(settings: Bearings) -> np.ndarray:
    geometry = settings.geometry or (
        diagnosis.RIG_BEARING if settings.simulation else _IMS if settings.format == "ims" else None
    )
    return np.array(list(geometry.orders().values())) if geometry else np.full(len(DEFECTS), np.nan)


def score(work: Work, study: Study) -> Scored:
    """Judge each regime's blocks against its baseline. An alarm outlasts all but an event."""
    life, settings = study.life, study.asset.settings
    shape, components = life.ok.shape, components_of(settings, study.channels)
    hertz = np.outer(life.rpm / 60, _orders(settings))
    units = [
        (rows, unit) for rows, unit in study.units if life.regimes[life.regime[rows[0]]].complete
    ]
    results = work.cached(
        "scoring residuals",
        [Step.of(tasks.score, unit, hertz[rows]) for rows, unit in units],
        dask=True,
    )
    tails = {"levels": (windows.BANDS,), "growth": (), "strengths": (len(DEFECTS),)}
    found = {name: np.full((*shape, *tail), np.nan, np.float32) for name, tail in tails.items()}
    for (rows, _), result in zip(units, results, strict=True):
        for name, values in result.items():
            found[name][rows] = values

    levels, known = found["levels"], np.isfinite(found["levels"].sum(axis=2))
    scores, alarm = np.full(shape, np.nan, np.float32), np.zeros(shape, bool)
    named = np.full((shape[0], len(components)), diagnosis.UNKNOWN, object)
    unsteady: list[dict[str, tuple[str, float]]] = [{} for _ in life.regimes]
    for regime, doubts in zip(life.regimes, unsteady, strict=True):
        if not regime.complete:
            continue
        same_life = life.epoch == life.epoch[regime.blocks[0]]
        for channel, name in enumerate(study.channels):
            learnt, later = (rows[known[rows, channel]] for rows in (regime.baseline, regime.later))
            if learnt.size:
                baseline = levels[learnt, channel]
                scores[learnt, channel] = alarms.deviations(baseline, baseline)
                scores[later, channel], raised = alarms.score_levels(
                    levels[later, channel], baseline, settings.threshold
                )
                alarm[:, channel] |= (
                    alarms.carry(raised, np.isin(np.arange(shape[0]), later)) & same_life
                )
                if doubt := alarms.unsteadiness(baseline):
                    doubts[name] = doubt
        for column, members in enumerate(components.values()):
            strengths = np.fmax.reduce(found["strengths"][:, members], axis=1)
            learnt, later = (
                rows[np.isfinite(strengths[rows, 0])] for rows in (regime.baseline, regime.later)
            )
            if learnt.size and later.size:
                named[later, column] = diagnosis.diagnose(strengths[later], strengths[learnt])
    return Scored(scores, alarm, found["growth"], named, hertz, components, unsteady)

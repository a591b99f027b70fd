"""Verdicts and diagnoses for every block, from Dask's passes over the indicators and the samples."""

import numpy as np
import xarray as xr

from hybrid.detection import diagnosis
from hybrid.vibration.twin import HealthyTwin
from hybrid.vibration.variables import as_dataset
from hybrid.vibration.watch import conclude
from jobs.bearings import declared, tasks
from jobs.bearings.study import Study, together
from jobs.work import Step, Work


def verdicts(work: Work, study: Study) -> xr.Dataset:
    """Score each block by the latest normal before it, and judge the scores."""
    history, steps, counts = study.history, [], []
    for life, learning in zip(study.lives, study.learning, strict=True):
        own = [
            Step.of(tasks.score, part, history.conditions_of(rows), learnt, study.options.threshold)
            for span, learnt in zip(life.scored_by_stage(), learning, strict=False)
            for rows, part in history.by_batch(np.arange(span.start, span.stop))
        ]
        steps += own
        counts.append(len(own))
    results = iter(
        work.cached("scoring", steps, dask=True, together=2 * together(len(history.blocks), steps))
    )
    scores = [[as_dataset(next(results)) for _ in range(count)] for count in counts]
    return conclude(history.indicators, history.conditions, study.lives, scores, study.options)


def defect_hertz(study: Study, found: xr.Dataset) -> np.ndarray:
    """How often each defect strikes (block, defect); NaN without a speed and a geometry."""
    return np.outer(
        found["speed"].values / 60, declared.defect_orders(study.history.asset.settings)
    )


def _strengths(work: Work, study: Study, hertz: np.ndarray) -> np.ndarray:
    """The defects' lines (block, channel, defect), in the residual of each life's first twin."""
    history, steps, covered = study.history, [], []
    wanted = np.flatnonzero(history.ok.any(axis=1) & np.isfinite(hertz[:, 0]))
    for life in study.lives:
        if life.scored_by_stage():
            twin = HealthyTwin.of(life.normals[0])
            for rows, part in history.by_batch(
                wanted[(wanted >= life.span.start) & (wanted < life.span.stop)]
            ):
                steps.append(
                    Step.of(tasks.defect_lines, part.blocks, twin, history.ok[rows], hertz[rows])
                )
                covered.append(rows)
    strengths = np.full((*history.ok.shape, hertz.shape[1]), np.nan, np.float32)
    results = work.cached(
        "looking for defects", steps, dask=True, together=together(wanted.size, steps)
    )
    for rows, result in zip(covered, results, strict=True):
        strengths[rows] = result["strengths"]
    return strengths


def diagnoses(work: Work, study: Study, hertz: np.ndarray) -> np.ndarray:
    """The defect (block, component) whose lines have grown since the baseline."""
    named = np.full((len(hertz), len(study.components)), diagnosis.UNKNOWN, object)
    by_channel = _strengths(work, study, hertz)
    for column, members in enumerate(study.components.values()):
        strengths = np.fmax.reduce(by_channel[:, members], axis=1)
        known = np.isfinite(strengths[:, 0])
        for life in study.lives:
            rises = np.full(strengths.shape, np.nan)
            for stage, span in zip(life.stages, life.scored_by_stage(), strict=False):
                if (learnt := stage.rows[known[stage.rows]]).size:
                    rises[stage.start : span.stop] = strengths[stage.start : span.stop] - np.median(
                        strengths[learnt], axis=0
                    )
            rows = np.flatnonzero(np.isfinite(rises[:, 0]))
            named[rows, column] = diagnosis.diagnose(rises[rows])
    return named

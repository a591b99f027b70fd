"""Looking ahead to the user's limit, and back from the user's dates of failure."""

from typing import Any

import numpy as np

from hybrid.causal.graph import index_of
from hybrid.detection import alarms, hindsight
from hybrid.detection.forecast import forecast
from jobs.bearings.scoring import Scored
from jobs.bearings.study import Study

_HOUR = np.timedelta64(3600, "s")
_HORIZON = 0.2  # of the life before a failure, unless the user gives hours
_FARTHEST = 24 * 3650.0  # h


def forecasts(study: Study, scored: Scored) -> dict[str, Any]:
    """When each channel that has a limit and a trend reaches the limit."""
    wanted, life, rms = study.asset.settings.limit, study.life, study.survey["rms"]
    if wanted is None:
        return {}
    limits = np.full(len(study.channels), np.nan)
    for name, limit in (
        wanted if isinstance(wanted, dict) else dict.fromkeys(study.channels, wanted)
    ).items():
        limits[index_of(name, study.channels)] = limit
    times = np.full((3, len(limits)), np.datetime64("NaT"), "M8[ns]")
    regime = life.current
    for channel in np.flatnonzero(np.isfinite(limits)) if regime else ():
        assert regime
        rows, learnt = (rows[life.ok[rows, channel]] for rows in (regime.later, regime.baseline))
        if not (rows.size and learnt.size):
            continue
        alarm = scored.alarm[rows, channel]
        rows = rows[alarms.episodes(alarm)[-1, 0] :] if alarm[-1] else rows[-alarms.MEMORY :]
        hours = (study.times[rows] - study.times[rows[-1]]) / _HOUR
        if ahead := forecast(
            hours, rms[rows, channel], np.median(rms[learnt, channel]), limits[channel]
        ):
            times[:, channel] = study.times[rows[-1]] + (
                np.minimum(ahead, _FARTHEST) * 3600
            ).astype("m8[s]")
    return {
        "limit": limits,
        "forecast_low": times[0],
        "forecast": times[1],
        "forecast_high": times[2],
    }


def _indicators(study: Study, scored: Scored) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each indicator's score and alarm by block, for the asset as a whole."""
    life, rms = study.life, np.where(study.life.ok, study.survey["rms"], np.nan)
    found = {"residual": (np.fmax.reduce(scored.score, axis=1), scored.alarm.max(axis=1))}
    for name in ("coupling drift", "rms") if "block_coupling" in study.fits else ("rms",):
        score, alarm = np.full(len(rms), np.nan), np.zeros(len(rms), bool)
        for regime, baseline in zip(life.regimes, study.baselines, strict=True):
            values = rms[:, baseline.kept]
            if name == "coupling drift":
                path = study.fits["block_coupling"][:, baseline.kept][:, :, baseline.kept]
                scale = np.nanmedian(values[regime.baseline], axis=0)
                drift = (path - np.nanmean(path[regime.baseline], axis=0)) * (
                    scale / scale[:, None]
                )[..., None]
                values = np.sqrt((drift**2).sum(axis=(2, 3)))
            if regime.later.size:
                deviations, raised = hindsight.three_sigma(
                    values[regime.later], values[regime.baseline]
                )
                score[regime.later], alarm[regime.later] = deviations, raised
        found[name] = score, alarm
    return found


def hindsights(study: Study, scored: Scored) -> dict[str, Any]:
    """Lead time, false alarms and AUC of each indicator, over the life that ends in each failure."""
    asset = study.asset
    if not asset.settings.failures:
        return {}
    failures = np.unique([asset.utc(time) for time in asset.settings.failures]).astype("M8[ns]")
    indicators, judged = _indicators(study, scored), np.zeros(len(study.times), bool)
    for regime in study.life.regimes:
        judged[regime.later] = True
    table = np.full((3, len(indicators), len(failures)), np.nan)
    for column, failure in enumerate(failures):
        lived = failures.searchsorted(study.times) == column
        if (rows := lived & judged).any():
            hours = (failure - study.times) / _HOUR
            horizon = asset.settings.horizon_hours or _HORIZON * hours[lived].max()
            for row, (score, alarm) in enumerate(indicators.values()):
                table[:, row, column] = hindsight.judge(
                    hours[rows], score[rows], alarm[rows], horizon
                )
    return {"indicator": list(indicators), "failure": failures} | dict(
        zip(("lead_time", "false_alarms", "failure_auc"), table, strict=True)
    )

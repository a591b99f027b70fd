"""Looking ahead to the user's limit, and back from the user's dates of failure."""

from typing import Any

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection import hindsight
from twinwatch.hybrid.detection.alarms import CONFIRM, judge, last_start
from twinwatch.hybrid.detection.forecast import forecast
from twinwatch.hybrid.vibration.drift import MEMORY
from twinwatch.jobs.bearings.learning import Model

_HOUR = np.timedelta64(3600, "s")
_HORIZON = 0.2  # of the life before a failure, unless the user gives hours
_FARTHEST = 24 * 3650.0  # h


def _passed(found: xr.Dataset, channel: int, rows: np.ndarray, limit: float) -> int | None:
    """The row in which the RMS passed its limit, if it is still taken to be past it."""
    if not (ever := found["over_limit"].values[rows, channel]).any():
        return None
    rows = rows[max(0, ever.argmax() - CONFIRM) :]
    over = found["over_limit"].isel(time=rows, channel=[channel])
    marks = found[["recording"]].isel(time=rows).assign(score=over * 1.0, threshold=0.5)
    lasting = judge(marks)[0]["alarm"].values[:, 0]
    if lasting[-1]:
        return int(rows[last_start(over.values[: last_start(lasting) + 1, 0])])
    recently = np.median(found["rms"].values[rows[-CONFIRM:], channel]) > limit
    return int(rows[last_start(over.values[:, 0])]) if recently else None


def forecasts(model: Model, found: xr.Dataset) -> dict[str, Any]:
    """When each channel's RMS passed its limit, or, given a trend, will."""
    history, life, limits = model.history, model.lives[-1], np.asarray(model.options.limit)
    if history.asset.settings.limit is None:
        return {}
    times = np.full((3, len(limits)), np.datetime64("NaT"), "M8[ns]")
    for channel in np.flatnonzero(np.isfinite(limits)).tolist():
        rows = life.span.start + np.flatnonzero(history.ok[life.span, channel])
        if rows.size and (passed := _passed(found, channel, rows, limits[channel])) is not None:
            times[:, channel] = history.times[passed]
            continue
        learnt, rows = (
            rows[mask[rows]]
            for mask in (found["in_baseline"].values, found["judged"].values[:, channel])
        )
        if not (rows.size and learnt.size):
            continue
        alarm, rms = found["alarm"].values[rows, channel], history.rms[:, channel]
        rows = rows[last_start(alarm) :] if alarm[-1] else rows[-MEMORY:]
        hours = (history.times[rows] - history.times[rows[-1]]) / _HOUR
        if ahead := forecast(hours, rms[rows], np.median(rms[learnt]), limits[channel]):
            seconds = np.clip(np.multiply(ahead, 3600), 1, _FARTHEST * 3600)
            times[:, channel] = history.times[rows[-1]] + seconds.astype("m8[s]")
    return {
        "limit": limits,
        "forecast_low": times[0],
        "forecast": times[1],
        "forecast_high": times[2],
    }


def _by_plain_rule(model: Model, found: xr.Dataset, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The RMS's or the coupling drift's score and alarm by block, at three standard deviations."""
    rms = np.where(model.history.ok, model.history.rms, np.nan)
    score, alarm = np.full(len(rms), np.nan), np.zeros(len(rms), bool)
    for life in (life for life in model.lives if life.complete):
        kept, learnt = life.normals[-1]["kept"].values, life.stages[-1].rows
        values, later = rms[:, kept], slice(life.stages[-1].start, life.span.stop)
        if name == "coupling drift":
            path = found["block_coupling"].values[:, kept][:, :, kept]
            scale = np.nanmedian(values[learnt], axis=0)
            drift = (path - np.nanmean(path[learnt], axis=0)) * (scale / scale[:, None])[..., None]
            values = np.sqrt((drift**2).sum(axis=(2, 3)))
        if len(values[later]):
            score[later], alarm[later] = hindsight.three_sigma(values[later], values[learnt])
    return score, alarm


def _warnings(model: Model, found: xr.Dataset) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each indicator's score and alarm by block, had it alone watched the asset."""
    warnings = {}
    for name in found["indicator"].values.tolist():
        alone = found[["recording", "threshold", "judged"]].assign(
            score=found["indicator_score"].sel(indicator=name)
        )
        alarm = np.concatenate(
            [judge(alone.isel(time=life.span))[0]["alarm"] for life in model.lives]
        )
        warnings[name] = np.fmax.reduce(alone["score"].values, axis=1), np.any(alarm, axis=1)
    for name in ("rms", "coupling drift") if "block_coupling" in found else ("rms",):
        warnings[name] = _by_plain_rule(model, found, name)
    return warnings


def hindsights(model: Model, found: xr.Dataset) -> dict[str, Any]:
    """Lead time, false alarms and AUC of each indicator, over the life that ends in each failure.

    Coupling drift joins the indicators here, though it has no ``indicator_score``.
    """
    asset, times = model.history.asset, model.history.times
    if not asset.settings.failures:
        return {}
    failures = np.unique([asset.utc(time) for time in asset.settings.failures]).astype("M8[ns]")
    warnings = _warnings(model, found)
    judged = (found["judged"].any("channel") & ~found["in_baseline"]).values
    table = np.full((3, len(warnings), len(failures)), np.nan)
    for column, failure in enumerate(failures):
        lived = failures.searchsorted(times) == column
        if (rows := lived & judged).any():
            hours = (failure - times) / _HOUR
            horizon = asset.settings.horizon_hours or _HORIZON * hours[lived].max()
            for row, (score, alarm) in enumerate(warnings.values()):
                if np.isfinite(score[rows]).any():
                    table[:, row, column] = hindsight.judge(
                        hours[rows], score[rows], alarm[rows], horizon
                    )
    return {
        "indicator": list(warnings),
        "indicator_score": found["indicator_score"].reindex(indicator=list(warnings)).values,
        "failure": failures,
        **dict(zip(("lead_time", "false_alarms", "failure_auc"), table, strict=True)),
    }

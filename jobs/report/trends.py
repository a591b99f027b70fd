"""Plots of a bearings asset over time: score, indicators, blame and forecast."""

from typing import Any

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection.alarms import episodes
from twinwatch.jobs.report.style import (
    BLUE,
    COLOURS,
    DARK_RED,
    GREEN,
    GREY,
    MEANS,
    VERMILION,
    VIEWS,
    Figure,
    axis,
    band,
    extremes,
    figure,
    focus,
    level,
    line,
    local,
    means,
    public,
    shows,
    text,
    time_axis,
)

_POINTS = 1000


class _Clock:
    """The blocks' times as text. Only those that are drawn are converted."""

    def __init__(self, results: xr.Dataset) -> None:
        self._results, self._times = results, results["time"].values

    def __getitem__(self, rows: np.ndarray | int) -> Any:
        return local(self._results, self._times[rows]).reshape(np.shape(rows))[()]


def _score_axis(results: xr.Dataset) -> dict[str, object]:
    top = max(float(results["score"].max()), 3 * float(results["threshold"]))
    return axis(
        "score (standard deviations)",
        type="log",
        range=[0, np.log10(top) + 0.15],
        dtick="D2",
        minorloglabels="complete",
    )


@public
def plot_score(results: xr.Dataset) -> Figure | None:
    """Each channel's score against the threshold, with the start of every alarm marked."""
    score, alarm, times = (
        results["score"].values,
        results["alarm"].values,
        _Clock(results),
    )
    if np.isnan(score).all():
        return None
    traces, starts = [], []
    for number, name in enumerate(results["channel"].values):
        rows = extremes(score[:, number], _POINTS)
        traces.append(line(times[rows], score[rows, number], name, number, line={"width": 1}))
        starts += [
            (times[row], score[row, number], text(name)) for row in episodes(alarm[:, number])[:, 0]
        ]
    if starts:
        x, y, names = zip(*starts, strict=True)
        marker = {"symbol": "triangle-down", "size": 11, "color": "black"}
        traces.append(
            {
                "type": "scatter",
                "mode": "markers+text",
                "x": x,
                "y": y,
                "text": names,
                "textposition": "top center",
                "name": "alarm starts",
                "marker": marker,
            }
        )
    shapes = [level(float(results["threshold"]), "threshold")]
    danger = results["danger"].values if "danger" in results else np.zeros_like(alarm)
    learnt = episodes(
        results["in_baseline"].values
        | (results["learning"].values & np.isfinite(score).any(axis=1))
    )
    for spans, colour, label in (
        (learnt[:20], GREY, "baseline"),
        (episodes(np.any(alarm, axis=1)), VERMILION, "in alarm"),
        (
            episodes(np.any(danger, axis=1)),
            DARK_RED,
            "in danger",
        ),
    ):
        shapes += [
            band(times[start], times[stop - 1], colour, label, n == 0)
            for n, (start, stop) in enumerate(spans)
        ]
    return figure("Score", traces, time_axis(results), _score_axis(results), shapes=shapes)


@public
def plot_indicators(results: xr.Dataset, channel: str | None = None) -> Figure | None:
    """Each indicator's score on one channel, by default the one most to blame."""
    if "indicator_score" not in results or results["score"].isnull().all():
        return None
    channel, times = focus(results, channel), _Clock(results)
    scores, traces = results["indicator_score"].sel(channel=channel), []
    for number, name in enumerate(results["indicator"].values):
        if np.isfinite(values := scores.values[:, number]).any():
            rows = extremes(values, _POINTS // 2)
            traces.append(
                line(times[rows], np.maximum(values[rows], 0.5), name, number, line={"width": 1})
            )
    shapes = [level(float(results["threshold"]), "threshold")]
    return figure(
        f"Indicators of {channel}", traces, time_axis(results), _score_axis(results), shapes=shapes
    )


@public
def plot_blame(results: xr.Dataset) -> Figure | None:
    """How much each channel's own noise has grown, stacked so that its height is its share of the blame."""
    growth = results["growth"].values
    if np.isnan(growth).all():
        return None
    rows, growth = means(growth, MEANS)
    times, growth = local(results, results["time"].values[rows]), np.maximum(growth, 0)
    shares = (
        100 * growth / np.maximum(growth.sum(axis=1, keepdims=True, where=np.isfinite(growth)), 0.2)
    )
    traces = [
        line(
            times,
            shares[:, n],
            name,
            n,
            stackgroup="all",
            line={"width": 0},
            fillcolor=COLOURS[n % len(COLOURS)],
        )
        for n, name in enumerate(results["channel"].values)
    ]
    return figure(
        "Where the change arises (small changes are drawn short)",
        traces,
        time_axis(results),
        axis("blame (%)", range=[0, 100]),
    )


@public
def plot_forecast(results: xr.Dataset, channel: str | None = None) -> Figure | None:
    """A channel's RMS, what it would have been if still as at the baseline, and when it reaches its limit."""
    if channel is None and "forecast" in results and results["forecast"].notnull().any():
        channel = str(results["forecast"].dropna("channel").to_series().idxmin())
    channel = focus(results, channel)
    mine, times = results.sel(channel=channel), _Clock(results)
    rms = mine["rms"].where(mine["running"]).values
    traces, shapes, title = [], [], f"RMS of {channel}"
    for values, label, colour in (
        (rms, "as measured", VERMILION),
        (
            mine["counterfactual_rms"].sel(scenario=f"baseline_{channel}").values,
            VIEWS["counterfactual"],
            GREEN,
        ),
    ):
        rows = extremes(values, _POINTS // 2)
        traces.append(line(times[rows], values[rows], label, line={"color": colour}))
    if "limit" in mine and np.isfinite(limit := float(mine["limit"])):
        shapes.append(level(limit, "limit"))
        title += (
            ", which has no trend to forecast"
            if mine["forecast"].isnull()
            else ", and when it reached its limit"
            if mine["forecast"] <= mine["time"][-1]
            else ", and when it reaches its limit"
        )
        if mine["forecast"].notnull():
            low, likely, high = local(
                results,
                [mine[name].values for name in ("forecast_low", "forecast", "forecast_high")],
            )
            shapes.append(band(low, high, BLUE, "interval"))
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "x": [likely],
                    "y": [limit],
                    "name": "forecast",
                    "marker": {"color": BLUE, "size": 11, "symbol": "diamond"},
                }
            )
    title += f" ({shows(results)})"
    return figure(
        title,
        traces,
        time_axis(results),
        axis(f"RMS ({mine['rms'].attrs['units']})", rangemode="tozero"),
        shapes=shapes,
    )

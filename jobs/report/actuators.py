"""Plots of an actuator asset. Each takes its results and returns a plotly figure."""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from twinwatch.hybrid.actuator.detectors import DETECTORS
from twinwatch.jobs.report.style import (
    BLUE,
    DASHES,
    GREY,
    VERMILION,
    Figure,
    axis,
    extremes,
    figure,
    level,
    line,
    local,
    public,
    text,
    time_axis,
)

_POINTS = 1500


def _by_verdict(results: xr.Dataset, x: np.ndarray, y: np.ndarray) -> list[dict[str, Any]]:
    """A marker for each run, by whether it was learnt from, normal or odd."""
    training, odd = results["training"].values, results["alarm"].values[0]
    names = np.array([text(name) for name in results["run"].values])
    groups = (
        ("learnt from", training, GREY, "circle-open"),
        ("normal", ~training & ~odd, BLUE, "circle"),
        ("odd", ~training & odd, VERMILION, "diamond"),
    )
    return [
        {
            "type": "scatter",
            "mode": "markers",
            "x": x[rows],
            "y": y[rows],
            "text": names[rows],
            "name": label,
            "marker": {"color": colour, "symbol": symbol},
        }
        for label, rows, colour, symbol in groups
        if rows.any()
    ]


@public
def plot_runs(results: xr.Dataset) -> Figure | None:
    """The runs ranked by the first method's score, against its threshold."""
    score, threshold = results["run_score"].values[0], results["threshold"].values[0, -1]
    if np.isnan(score).all():
        return None
    method, rank = str(results["method"].values[0]), np.argsort(np.argsort(-score)) + 1
    shapes = [level(float(threshold), "threshold")] if np.isfinite(threshold) else []
    unit = DETECTORS[method].unit
    return figure(
        f"Runs ranked by score ({method})",
        _by_verdict(results, rank, score),
        axis("rank"),
        axis(f"run score ({unit})"),
        shapes=shapes,
    )


@public
def plot_friction(results: xr.Dataset) -> Figure | None:
    """Estimated dry friction, run by run."""
    change = results["friction_change"].values
    if np.isnan(change).all():
        return None
    timed = bool(results["run_time"].notnull().all())
    x = local(results, results["run_time"].values) if timed else np.arange(change.size) + 1
    return figure(
        "Estimated dry friction",
        _by_verdict(results, x, 100 * change),
        time_axis(results) if timed else axis("run, in order"),
        axis("change from healthy (%)"),
    )


@public
def plot_reconstruction(results: xr.Dataset) -> Figure | None:
    """The worst run's position, measured and reconstructed, with residuals (the paper's Figures 5 and 6)."""
    if "position" not in results:
        return None
    elapsed, position = results["elapsed"].values, results["position"].values

    def series(values: np.ndarray, name: str, number: int, **more: Any) -> dict[str, Any]:
        rows = extremes(values, _POINTS)
        return line(
            elapsed[rows], values[rows], name, number, legendgroup=name.partition(",")[0], **more
        )

    traces = [series(position, "measured", 0, line={"color": "black"})]
    for number, (method, values) in enumerate(
        zip(results["method"].values.tolist(), results["reconstruction"].values, strict=True)
    ):
        if np.isfinite(values).any():
            traces += [
                series(
                    values,
                    method + ", restarted in each window" * DETECTORS[method].restarts,
                    number,
                ),
                series(values - position, method, number, yaxis="y2", showlegend=False),
            ]
    lower = axis("residual (rad)", domain=[0, 0.38])
    return figure(
        f"Position in the worst run, {results.attrs['focus']}",
        traces,
        axis("time (s)", anchor="y2"),
        axis("position (rad)", domain=[0.44, 1]),
        yaxis2=lower,
    )


@public
def plot_roc(results: xr.Dataset, fault: str | None = None) -> Figure | None:
    """ROC curves of one fault, by method and severity (the paper's Figures 7 to 9)."""
    if "roc" not in results:
        return None
    fault = fault or str(results["fault"].values[0])
    curves = results["roc"].sel(fault=fault)
    cases = product(enumerate(curves["method"].values), enumerate(curves["severity"].values))
    traces = [
        line(
            curves["false_positive_rate"].values,
            curves.values[m, s],
            f"{method}, {severity:g}",
            m,
            line={"dash": DASHES[s % len(DASHES)]},
        )
        for (m, method), (s, severity) in cases
        if np.isfinite(curves.values[m, s]).all()
    ]
    return figure(
        f"ROC curves for {fault}, by method and severity",
        traces,
        axis("share of healthy windows flagged", range=[-0.02, 1]),
        axis("share of faulty windows flagged", range=[0, 1.02]),
    )


def plots(results: xr.Dataset) -> list[tuple[Any, ...]]:
    """The report's plots, each with its further arguments."""
    faults = results["fault"].values.tolist() if "fault" in results else []
    return [
        (plot_runs,),
        (plot_friction,),
        (plot_reconstruction,),
        *((plot_roc, fault) for fault in faults),
    ]


def table(results: xr.Dataset) -> list[list[str]]:
    """A header, then a row for each fault and severity with every method's AUC and interval."""
    if "auc" not in results:
        return []
    rows = [["fault", "severity", *results["method"].values.tolist()]]
    table = np.stack([results[name].values for name in ("auc", "auc_low", "auc_high")], axis=-1)
    for (f, fault), (s, severity) in product(
        enumerate(results["fault"].values), enumerate(results["severity"].values)
    ):
        if np.isfinite(table[:, f, s, 0]).any():
            rows.append(
                [
                    str(fault),
                    f"{severity:g}",
                    *(
                        f"{area:.3f}" + f" ({low:.3f} to {high:.3f})" * bool(np.isfinite(low))
                        for area, low, high in table[:, f, s]
                    ),
                ]
            )
    return rows

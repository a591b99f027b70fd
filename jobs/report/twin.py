"""Plots of the twin: its graph, and its couplings over time."""

from typing import Any

import numpy as np
import xarray as xr

from twinwatch.jobs.report.style import (
    BLUE,
    GREY,
    MEANS,
    VERMILION,
    Figure,
    axis,
    figure,
    focus,
    line,
    local,
    means,
    public,
    shows,
    text,
    time_axis,
)

_DAYS = 120  # on the slider
_LINKS = 16  # arrows in the graph


def _scale(results: xr.Dataset) -> np.ndarray:
    """Each cause's typical RMS over each effect's, which makes couplings comparable."""
    rms = np.ma.median(
        np.ma.masked_less_equal(
            np.nan_to_num(results["rms"].values[results["in_baseline"].values]), 0
        ),
        axis=0,
    ).filled(1)
    return (rms / rms[:, None])[..., None]


@public
def plot_twin(results: xr.Dataset) -> Figure | None:
    """The twin as a graph, with a slider over days (the paper's Figure 10)."""
    days = np.flatnonzero(results["fitted"].values.any(axis=1))
    if not days.size or not results["link"].values.any():
        return None
    days = days[np.unique(np.linspace(0, days.size - 1, _DAYS).round().astype(int))]
    coupling, names = (
        np.nan_to_num(results["coupling"].isel(day=days).values),
        [text(name) for name in results["channel"].values],
    )
    strength = np.abs(coupling * _scale(results)) * (1 - np.eye(len(names)))[..., None]
    place = np.exp(1j * (0.75 * np.pi - 2 * np.pi * np.arange(len(names)) / len(names)))
    steps: list[dict[str, Any]] = []
    for day, values, sizes in zip(results["day"].values[days], coupling, strength, strict=True):
        marks: list[dict[str, Any]] = []
        for flat in np.argsort(-sizes.max(axis=2), axis=None)[:_LINKS]:
            effect, cause = divmod(int(flat), len(names))
            lag = int(sizes[effect, cause].argmax())
            if (size := float(sizes[effect, cause, lag] / strength.max(initial=1e-12))) < 0.05:
                break
            value, way = values[effect, cause, lag], place[effect] - place[cause]
            tail, head = (
                place[cause] + 0.07j * way / abs(way),
                place[effect] + 0.07j * way / abs(way),
            )
            colour, middle = BLUE if value > 0 else VERMILION, 0.68 * tail + 0.32 * head
            arrow = {
                "axref": "x",
                "ayref": "y",
                "arrowhead": 2,
                "arrowsize": 0.7,
                "standoff": 24,
                "startstandoff": 24,
                "text": "",
            }
            marks.append(
                arrow
                | {
                    "x": head.real,
                    "y": head.imag,
                    "ax": tail.real,
                    "ay": tail.imag,
                    "arrowwidth": 1 + 5 * size,
                    "arrowcolor": colour,
                }
            )
            if size > 0.3:
                marks.append(
                    {
                        "x": middle.real,
                        "y": middle.imag,
                        "text": f"{value:+.2f}" + f" @{lag}" * bool(lag),
                        "showarrow": False,
                        "bgcolor": "white",
                        "font": {"size": 11, "color": colour},
                    }
                )
        marks.sort(key=lambda mark: bool(mark["text"]))  # labels on top
        steps.append(
            {"label": str(day)[:10], "method": "relayout", "args": [{"annotations": marks}]}
        )
    marker = {
        "size": 44 if len(names) < 13 else 24,
        "color": "white",
        "line": {"color": GREY, "width": 2},
    }
    nodes = {
        "type": "scatter",
        "mode": "markers+text",
        "x": place.real,
        "y": place.imag,
        "text": names,
        "marker": marker,
        "hoverinfo": "text",
        "cliponaxis": False,
    }
    hidden = {"visible": False, "range": [-1.1, 1.1], "fixedrange": True}
    slider = {
        "steps": steps,
        "active": len(steps) - 1,
        "currentvalue": {"prefix": "Day: "},
        "font": {"size": 11},
        "x": 0.08,
        "len": 0.84,
    }
    title = f"The twin by day: each link's strongest coupling, @ its lag ({shows(results)})"
    return figure(
        title,
        [nodes],
        hidden,
        hidden,
        showlegend=False,
        sliders=[slider],
        annotations=steps[-1]["args"][0]["annotations"],
    )


@public
def plot_couplings(results: xr.Dataset, effect: str | None = None) -> Figure | None:
    """The largest couplings into one channel over time (the paper's Figures 8 and 9)."""
    effect = focus(results, effect)
    source = results["block_coupling" if "block_coupling" in results else "coupling"].sel(
        effect=effect
    )
    rows, values = means(source.values, MEANS)
    size = (
        np.nan_to_num(np.abs(values)).max(axis=0)
        * _scale(results)[list(results["effect"].values).index(effect)]
    )
    largest = sorted(flat for flat in np.argsort(-size, axis=None)[:8] if size.flat[flat])
    if not largest:
        return None
    times = local(results, source[source.dims[0]].values[rows])
    links = (divmod(int(flat), size.shape[1]) for flat in largest)
    traces = [
        line(
            times,
            values[:, cause, lag],
            f"{results['cause'].values[cause]}, lag {lag}",
            cause,
            line={"dash": "dot" if lag else "solid"},
        )
        for cause, lag in links
    ]
    return figure(
        f"Couplings into {effect}", traces, time_axis(results), axis("coupling (effect per cause)")
    )

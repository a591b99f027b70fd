"""What the plots share. They are built as plain dictionaries, which is far quicker than plotly's classes."""

import html
import math
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import pandas as pd
import xarray as xr

Figure = dict[str, Any]
Arguments = ParamSpec("Arguments")
# Okabe and Ito's colours, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#555555")
BLUE, VERMILION, GREEN, *_, GREY = COLOURS
DARK_RED = "#8b0000"
MEANS = 250  # points in a series that is averaged
VIEWS = {
    "measured": "as measured",
    "counterfactual": "if still as at the baseline",
    "baseline": "a baseline block",
}
DASHES = ("solid", "dash", "dot", "dashdot")


def focus(results: xr.Dataset, channel: str | None) -> str:
    """The channel asked for, or else the one most to blame."""
    return channel or results.attrs.get("focus") or str(results["channel"].values[0])


def shows(results: xr.Dataset) -> str:
    """What a counterfactual or a link can show, in a few words."""
    return "causal" if results.attrs["shows"].startswith("causal") else "association, not cause"


def text(name: Any) -> str:
    """A user's name for something, as plotly's labels would otherwise read it as markup."""
    return html.escape(str(name), quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def line(x: Any, y: Any, name: Any, number: int = 0, **more: Any) -> dict[str, Any]:
    """A series whose colour, and past the colours its dash, go by `number`."""
    style = {
        "color": COLOURS[number % len(COLOURS)],
        "dash": DASHES[number // len(COLOURS) % len(DASHES)],
        "width": 1.5,
    }
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": y,
        "name": text(name),
        **more,
        "line": style | more.get("line", {}),
    }


def axis(title: str, **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": text(title)},
        "automargin": True,
        "gridcolor": "#e8e8e8",
        "zerolinecolor": "#bbbbbb",
        **more,
    }


def figure(
    title: str, traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any
) -> Figure:
    legend = {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"}
    common = {
        "title": {"text": text(title)},
        "plot_bgcolor": "white",
        "showlegend": True,
        "legend": legend,
        "xaxis": x,
        "yaxis": y,
    }
    return {"data": traces, "layout": common | layout}


def level(value: float, label: str) -> dict[str, Any]:
    """A dashed line across the plot."""
    style = {"color": "black", "dash": "dash", "width": 1}
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": value,
        "y1": value,
        "line": style,
        "name": label,
        "showlegend": True,
    }


def band(start: Any, stop: Any, colour: str, label: str, first: bool = True) -> dict[str, Any]:
    """A shaded stretch of the x axis. Its outline keeps even the shortest one visible."""
    return {
        "type": "rect", "yref": "paper", "y0": 0, "y1": 1, "x0": start, "x1": stop, "layer": "below", "fillcolor": colour,
        "opacity": 0.15, "line": {"width": 1, "color": colour}, "name": label, "showlegend": first,
    }  # fmt: skip


def local(results: xr.Dataset, times: Any) -> np.ndarray:
    """Times as text on the site's clock."""
    index = pd.DatetimeIndex(np.atleast_1d(times), tz="UTC").tz_convert(
        results.attrs.get("timezone", "UTC")
    )
    return index.tz_localize(None).to_numpy().astype("M8[s]").astype(str)


def time_axis(results: xr.Dataset) -> dict[str, Any]:
    return axis(f"time ({results.attrs.get('timezone', 'UTC')})", type="date")


def extremes(values: np.ndarray, points: int) -> np.ndarray:
    """About `points` indices that keep the highest and the lowest of every stretch, and so every spike."""
    size = math.ceil(2 * values.size / points)
    if size <= 2:
        return np.arange(values.size)
    rows = np.pad(values.astype(float), (0, -values.size % size), constant_values=np.nan).reshape(
        -1, size
    )
    picks = [np.nan_to_num(sign * rows, nan=-np.inf).argmax(axis=1) for sign in (1, -1)]
    return np.unique(picks + np.arange(len(rows)) * size)


def means(values: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each of at most `points` stretches starts, and its mean along the first axis."""
    starts = np.arange(0, len(values), math.ceil(len(values) / points))
    with np.errstate(invalid="ignore"):
        return starts, np.add.reduceat(np.nan_to_num(values), starts) / np.add.reduceat(
            np.isfinite(values) * 1.0, starts
        )


def public(build: Callable[Arguments, Figure | None]) -> Callable[Arguments, Any]:
    """Make a builder return a `plotly.graph_objects.Figure`. The report calls ``__wrapped__``."""

    @wraps(build)
    def plot(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        from plotly.graph_objects import Figure

        if (built := build(*args, **kwargs)) is None:
            raise ValueError(
                f"these results hold nothing for {build.__name__}; docs/results.md says what it needs"
            )
        return Figure(built)

    return plot

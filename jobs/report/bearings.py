"""Plots of a bearings asset. Each takes its results and returns a plotly figure."""

from typing import Any

import numpy as np
import xarray as xr

from hybrid.detection.alarms import episodes
from jobs.report.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    VERMILION,
    Figure,
    axis,
    band,
    extremes,
    figure,
    level,
    line,
    local,
    means,
    public,
    text,
    time_axis,
)

_POINTS = 1000
_MEANS = 250
_DAYS = 120  # on the slider
_LINKS = 16  # arrows in the graph
_VIEWS = {
    "measured": "as measured",
    "counterfactual": "if still as at the baseline",
    "baseline": "a baseline block",
}


def _focus(results: xr.Dataset, channel: str | None) -> str:
    return channel or results.attrs.get("focus") or str(results["channel"].values[0])


def _log_axis(title: str, **more: Any) -> dict[str, Any]:
    return axis(title, type="log", exponentformat="power", **more)


@public
def plot_score(results: xr.Dataset) -> Figure | None:
    """Each channel's score against the threshold, with the start of every alarm marked."""
    score, alarm, times = (
        results["score"].values,
        results["alarm"].values,
        local(results, results["time"].values),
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
    learnt = episodes(
        results["in_baseline"].values
        | (results["learning"].values & np.isfinite(score).any(axis=1))
    )
    for spans, colour, label in (
        (learnt[:20], GREY, "baseline"),
        (episodes(alarm.max(axis=1)), VERMILION, "in alarm"),
    ):
        shapes += [
            band(times[start], times[stop - 1], colour, label, n == 0)
            for n, (start, stop) in enumerate(spans)
        ]
    top = max(np.nanmax(score), 3 * float(results["threshold"]))
    y_axis = axis(
        "score (standard deviations)",
        type="log",
        range=[0, np.log10(top) + 0.15],
        dtick="D2",
        minorloglabels="complete",
    )
    return figure("Residual score", traces, time_axis(results), y_axis, shapes=shapes)


@public
def plot_blame(results: xr.Dataset) -> Figure | None:
    """How much each channel's own noise has grown, stacked so that its height is its share of the blame."""
    growth = results["growth"].values
    if np.isnan(growth).all():
        return None
    rows, growth = means(growth, _MEANS)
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
    kind = (
        "causal links" if results.attrs["shows"].startswith("causal") else "association, not cause"
    )
    title = f"The twin by day: each link's strongest coupling, @ its lag ({kind})"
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
    effect = _focus(results, effect)
    source = results["block_coupling" if "block_coupling" in results else "coupling"].sel(
        effect=effect
    )
    rows, values = means(source.values, _MEANS)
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


@public
def plot_envelope(results: xr.Dataset, channel: str | None = None) -> Figure | None:
    """The residual's envelope spectrum now and at the baseline, with the defects' frequencies marked."""
    if "envelope" not in results:
        return None
    channel = _focus(results, channel)
    hertz, defects = (
        results["envelope_frequency"].values,
        results["defect_frequency"].dropna("defect"),
    )
    shown = (hertz > 0) & (hertz <= (2.2 * float(defects.max()) if defects.size else 1000))
    series = (("envelope", "latest", VERMILION), ("envelope_baseline", "baseline", BLUE))
    traces = [
        line(
            hertz[shown],
            100 * 2 * np.sqrt(results[name].sel(channel=channel).values[shown]),
            label,
            line={"color": colour, "width": 1.2},
        )
        for name, label, colour in series
    ]
    marks = [
        {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "x0": at, "x1": at, "layer": "below", "line": {"color": GREY, "dash": "dot", "width": 1},
         "label": {"text": name, "textposition": "end", "xanchor": "right", "yanchor": "top", "font": {"size": 11}}}
        for name, at in zip(defects["defect"].values.tolist(), defects.values.tolist(), strict=True)
    ]  # fmt: skip
    return figure(
        f"Envelope spectrum of {channel}'s residual",
        traces,
        axis("frequency (Hz)"),
        axis("modulation (%)", rangemode="tozero"),
        shapes=marks,
    )


def _caption(results: xr.Dataset) -> str:
    kind = "causal" if results.attrs["shows"].startswith("causal") else "association, not cause"
    return f"{results.attrs['focus']} at {local(results, results.attrs['focus_time'])[0][:16].replace('T', ' ')} ({kind})"


@public
def plot_spectra(results: xr.Dataset) -> Figure | None:
    """The latest block's spectrum, measured and counterfactual (the paper's Figures 11 and 12)."""
    if "tfd" not in results:
        return None
    tfd, colours = results["tfd"], (VERMILION, GREEN, BLUE)
    traces = [
        line(
            tfd["frequency"].values,
            tfd.sel(view=view).values.mean(axis=0),
            label,
            line={"color": colour, "dash": "dash" if colour == GREEN else "solid"},
        )
        for (view, label), colour in zip(_VIEWS.items(), colours, strict=True)
    ]
    return figure(
        f"Spectrum of {_caption(results)}",
        traces,
        axis("frequency (Hz)"),
        _log_axis(f"power density ({tfd.attrs['units']})", dtick=1),
    )


@public
def plot_time_frequency(results: xr.Dataset) -> Figure | None:
    """The same three, through the block (the paper's time-frequency distribution)."""
    if "tfd" not in results:
        return None
    tfd, traces, layout = results["tfd"], [], {}
    labels = []
    for number, (view, label) in enumerate(_VIEWS.items(), 1):
        decibels = 10 * np.log10(np.maximum(tfd.sel(view=view).values.T, 1e-30)).round(2)
        top = 1 - (number - 1) / 3 - 0.07
        traces.append(
            {
                "type": "heatmap",
                "x": tfd["slice"].values,
                "y": tfd["frequency"].values,
                "z": decibels,
                "coloraxis": "coloraxis",
                "yaxis": f"y{number}",
                "name": view,
            }
        )
        layout[f"yaxis{number}"] = axis(
            "frequency (Hz)" * (number == 2), domain=[top - 0.26, top], nticks=3
        )
        labels.append(
            {
                "text": label,
                "xref": "paper",
                "yref": "paper",
                "x": 0,
                "y": top,
                "yanchor": "bottom",
                "showarrow": False,
            }
        )
    bar = {
        "title": {"text": text(f"dB re 1 {tfd.attrs['units']}"), "side": "right"},
        "thickness": 10,
    }
    return figure(
        f"Time and frequency of {_caption(results)}",
        traces,
        axis("time in the block (s)", anchor="y3"),
        layout.pop("yaxis1"),
        annotations=labels,
        coloraxis={"colorscale": "Viridis", "colorbar": bar},
        **layout,
    )


@public
def plot_forecast(results: xr.Dataset, channel: str | None = None) -> Figure | None:
    """A channel's RMS, what it would have been if still as at the baseline, and when it reaches its limit."""
    if channel is None and "forecast" in results and results["forecast"].notnull().any():
        channel = str(results["forecast"].dropna("channel").to_series().idxmin())
    channel = _focus(results, channel)
    mine, times = results.sel(channel=channel), local(results, results["time"].values)
    rms = mine["rms"].where(mine["running"]).values
    traces, shapes, title = [], [], f"RMS of {channel}"
    for values, label, colour in (
        (rms, "as measured", VERMILION),
        (
            mine["counterfactual_rms"].sel(scenario=f"baseline_{channel}").values,
            _VIEWS["counterfactual"],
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
    if not results.attrs["shows"].startswith("causal"):
        title += " (association, not cause)"
    return figure(
        title,
        traces,
        time_axis(results),
        axis(f"RMS ({mine['rms'].attrs['units']})", rangemode="tozero"),
        shapes=shapes,
    )

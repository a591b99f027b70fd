"""Plots of the latest blocks by frequency."""

import numpy as np
import xarray as xr

from twinwatch.jobs.report.style import (
    BLUE,
    GREEN,
    GREY,
    VERMILION,
    VIEWS,
    Figure,
    axis,
    figure,
    focus,
    line,
    local,
    public,
    shows,
    text,
)


def _caption(results: xr.Dataset) -> str:
    return f"{results.attrs['focus']} at {local(results, results.attrs['focus_time'])[0][:16].replace('T', ' ')} ({shows(results)})"


@public
def plot_envelope(results: xr.Dataset, channel: str | None = None) -> Figure | None:
    """The residual's envelope spectrum now and at the baseline, with the defects' frequencies marked."""
    if "envelope" not in results:
        return None
    channel = focus(results, channel)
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
        for (view, label), colour in zip(VIEWS.items(), colours, strict=True)
    ]
    return figure(
        f"Spectrum of {_caption(results)}",
        traces,
        axis("frequency (Hz)"),
        axis(f"power density ({tfd.attrs['units']})", type="log", exponentformat="power", dtick=1),
    )


@public
def plot_time_frequency(results: xr.Dataset) -> Figure | None:
    """The same three, through the block (the paper's time-frequency distribution)."""
    if "tfd" not in results:
        return None
    tfd, traces, layout = results["tfd"], [], {}
    labels = []
    for number, (view, label) in enumerate(VIEWS.items(), 1):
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

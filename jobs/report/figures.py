"""An asset's part of the report, drawn once for each run and kept in its cache."""

import base64
import gzip
import html
import json
from typing import Any

import numpy as np
import xarray as xr

from jobs.report import actuators, spectra, trends, twin
from storage import cache
from storage.engine import Engine
from storage.folder import Folder

_PANELS = 4  # channels whose couplings are drawn


def _plain(value: Any) -> Any:
    """Arrays as JSON. Five digits are all that a plot can show."""
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return array.tolist()
    if array.ndim > 1:
        return list(array)
    return (
        [float(f"{number:.5g}") if np.isfinite(number) else None for number in array.tolist()]
        if array.ndim
        else float(array)
    )


def _draw(results: xr.Dataset) -> cache.Arrays:
    plots: list[tuple[Any, ...]]
    if results.attrs["kind"] == "bearings":
        effects = list(
            dict.fromkeys([results.attrs.get("focus", ""), *results["channel"].values.tolist()])
        )
        plots = [
            (plot,)
            for plot in (
                trends.plot_score,
                trends.plot_indicators,
                trends.plot_blame,
                spectra.plot_envelope,
                trends.plot_forecast,
                twin.plot_twin,
                spectra.plot_spectra,
                spectra.plot_time_frequency,
            )
        ]
        plots += [(twin.plot_couplings, effect) for effect in list(filter(None, effects))[:_PANELS]]
    else:
        plots = [
            (actuators.plot_runs,),
            (actuators.plot_friction,),
            (actuators.plot_reconstruction,),
        ]
        plots += [
            (actuators.plot_roc, fault)
            for fault in (results["fault"].values.tolist() if "fault" in results else [])
        ]
    figures = [figure for plot, *args in plots if (figure := plot.__wrapped__(results, *args))]
    titles = [html.unescape(figure["layout"].pop("title")["text"]) for figure in figures]
    packed = base64.b64encode(
        gzip.compress(json.dumps(figures, default=_plain, separators=(",", ":")).encode(), 5)
    )
    part = {"titles": titles, "figures": packed.decode(), "auc": actuators.auc_table(results)}
    return {"json": np.frombuffer(json.dumps(part).encode(), np.uint8)}


def saved_figures(asset: Folder, run: str, results: xr.Dataset | None = None) -> dict[str, Any]:
    """The plots' titles, the plots as gzipped JSON in base64, and the AUC table."""
    saved = cache.through(
        asset,
        f"figures-{run}.npz",
        lambda: _draw(results or Engine().open_dataset(asset.url, run=run)),
    )
    return json.loads(saved["json"].tobytes())

"""An asset's part of the report, drawn once for each run and kept in its cache."""

import base64
import gzip
import html
import json
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

from twinwatch.jobs.kinds import KINDS
from twinwatch.storage.archive import cache
from twinwatch.storage.engine import Engine
from twinwatch.storage.folder import Folder


def _plain(value: Any) -> Any:
    """Arrays as JSON. Five digits are all that a plot can show."""
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return array.tolist()
    finite = np.isfinite(array) & (np.abs(array) > 1e-30)
    scale = 10.0 ** (4 - np.floor(np.log10(np.abs(np.where(finite, array, 1), dtype=float))))
    return np.where(np.isfinite(array), np.rint(array * scale) / scale, np.array(None)).tolist()


def _draw(results: xr.Dataset) -> cache.Arrays:
    kind = import_module(f"twinwatch.jobs.report.{KINDS[results.attrs['kind']].plots}")
    figures = [
        figure
        for plot, *args in kind.plots(results)
        if (figure := plot.__wrapped__(results, *args))
    ]
    titles = [html.unescape(figure["layout"].pop("title")["text"]) for figure in figures]
    packed = base64.b64encode(
        gzip.compress(json.dumps(figures, default=_plain, separators=(",", ":")).encode(), 2)
    )
    part = {"titles": titles, "figures": packed.decode(), "auc": kind.table(results)}
    return {"json": np.frombuffer(json.dumps(part).encode(), np.uint8)}


def saved_figures(asset: Folder, run: str, results: xr.Dataset | None = None) -> dict[str, Any]:
    """The plots' titles, the plots as gzipped JSON in base64, and the AUC table."""
    saved = cache.through(
        asset,
        f"figures-{run}.npz",
        lambda: _draw(results or Engine().open_dataset(asset.url, run=run)),
    )
    return json.loads(saved["json"].tobytes())

"""Append recordings that are already in memory."""

import hashlib
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.jobs.ingest import intake as ingest
from twinwatch.jobs.ingest.staging import Recording
from twinwatch.jobs.site.assets import Site, SitePath, load_site
from twinwatch.storage.archive import commit
from twinwatch.storage.archive.lock import lock
from twinwatch.storage.formats.listing import Entry
from twinwatch.storage.formats.reading import Table

_NO_DIGITS = str.maketrans("0123456789", "ghijklmnop")  # lest a digest be read as a time


def _frames(data: pd.DataFrame | xr.Dataset, rate: float | None) -> list[pd.DataFrame]:
    if isinstance(data, pd.DataFrame):
        return [data]
    if "channel" in data.dims:
        [name] = (
            ["samples"]
            if "samples" in data
            else [key for key in data if "channel" in data[key].dims][:1]
        )
        data = data[name].reset_coords(drop=True).to_dataset("channel")
    if not {"time", "sample"} <= set(data.dims):
        return [data.to_dataframe()]
    if not rate:
        raise ValueError(
            "blocks need a sample rate; set `rate` in the site file, or the attribute sample_rate"
        )
    elapsed = pd.to_timedelta(np.arange(data.sizes["sample"]) / rate, "s")
    return [
        data.isel(time=n, drop=True).to_dataframe().set_index(time + elapsed)
        for n, time in enumerate(data.indexes["time"])
    ]


def _values(column: pd.Series) -> Any:
    if column.dtype.kind == "M":
        return column.array  # which keeps its time zone
    return (
        column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "fiu" else column.to_numpy()
    )


def _table(frame: pd.DataFrame) -> Table:
    timed = frame.index.dtype.kind in "Mmf" or str(frame.index.name).lower() in ("t", "time")
    columns: dict[Any, Any] = ({"time": frame.index.to_series()} if timed else {}) | dict(
        frame.items()
    )
    return {
        name if isinstance(name, str) else f"#{name}": _values(column)
        for name, column in columns.items()
    }


def append(
    site: SitePath | Site,
    data: pd.DataFrame | xr.Dataset,
    *,
    asset: str | None = None,
    name: str | None = None,
) -> int:
    """Add a recording to an asset's signals, for the next run to analyse. Doing it twice adds nothing.

    Parameters
    ----------
    data
        A DataFrame with a column for each channel, and time in its index or a column; or a
        Dataset laid out likewise; or one with ``samples`` along (time, channel, sample).
    name
        Stands for a file's name: an actuator's run needs one, such as ``"healthy/monday"``.
        A name that the archive already has is replaced.

    Returns
    -------
    int
        The number of blocks added.

    Raises
    ------
    ValueError
        If any of the data is refused, with the cause.
    """
    chosen = load_site(site).asset(asset)
    if chosen.kind.content.is_run and not name:
        raise ValueError('a run needs a name, such as name="healthy/monday"')
    frames, found = _frames(data, chosen.settings.rate or data.attrs.get("sample_rate")), []
    for number, frame in enumerate(frames):
        stamp = hashlib.sha256(pd.util.hash_pandas_object(frame).to_numpy().tobytes()).hexdigest()[
            :32
        ]
        numbered = name if len(frames) == 1 else f"{name}/{number}"
        own = numbered if name and numbered else f"appended/{stamp.translate(_NO_DIGITS)}"
        found.append(Recording(Entry(own, 0, stamp), partial(list, [_table(frame)])))
    with lock(chosen.folder):
        intake = ingest.plan(chosen, found, commit.recover(chosen.folder), {})
        before = len(intake.seen.blocks)
        ingest.ingest(Tasks(None, chosen.name, chosen.folder), chosen, intake)
    if intake.refused:
        raise ValueError(
            f"{len(intake.refused)} of {len(found)} recordings were refused: {next(iter(intake.refused.values()))}"
        )
    return len(intake.seen.blocks) - before

"""The index of ``signals.zarr``: what each block is, and which blocks are current."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from twinwatch.storage.archive import samples
from twinwatch.storage.archive.arrays import Array, arrays_in, metadata_keys
from twinwatch.storage.archive.root import FORMAT_VERSION, ROOT, attributes, read_root
from twinwatch.storage.archive.samples import SIGNALS, Layout
from twinwatch.storage.folder import Folder, folder

_CHUNK = 8192
COLUMNS: dict[str, tuple[Any, str]] = {
    "time": ("datetime64[ns]", "time of the first sample, UTC"),
    "source": (object, "the file that the block came from"),
    "part": ("int64", "the block's place in its file"),
    "parts": ("int64", "blocks in that version of the file"),
    "length": ("int64", "samples before the padding"),
    "speed": ("float64", "shaft speed given in the file"),
    "load": ("float64", "load given in the file"),
    "digest": (object, "SHA-256 of the block, shortened"),
    "file_digest": (object, "SHA-256 of the file, shortened"),
    "file_size": ("int64", "bytes in the file"),
    "file_stamp": (object, "the file's time of change or tag"),
    "ingested": ("datetime64[ns]", "when the block was read, UTC"),
}


def frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Rows, with times as nanoseconds, as an index."""
    return pd.DataFrame(
        {
            name: pd.Series([row[name] for row in rows], dtype=kind)
            for name, (kind, _) in COLUMNS.items()
        }
    )


@dataclass(frozen=True)
class Signals:
    """An asset's signals as of one commit. `blocks` is indexed by slot."""

    layout: Layout
    blocks: pd.DataFrame
    root: bytes | None
    version: str | bytes | None

    @property
    def pending(self) -> bool:
        return self.root is not None and "pending" in attributes(self.root)

    @cached_property
    def current(self) -> pd.DataFrame:
        """The blocks of each file's latest version, by time and then by name."""
        blocks = self.blocks
        if (
            blocks["source"].is_unique
            and (np.diff(blocks["time"].to_numpy()) > np.timedelta64(0)).all()
        ):
            return blocks  # the usual case, and a hundred times as quick
        latest = blocks.drop_duplicates(["source", "part"], keep="last")
        latest = latest[latest["part"] < latest.groupby("source")["parts"].transform("last")]
        return latest.sort_values(["time", "source", "part"])

    @cached_property
    def digests(self) -> np.ndarray:
        """Each slot's, as bytes."""
        return self.blocks["digest"].to_numpy("S32")

    @cached_property
    def stamps(self) -> dict[str, str]:
        """The stamp of each file's latest version."""
        return dict(
            zip(*(self.blocks[name].tolist() for name in ("source", "file_stamp")), strict=True)
        )

    @cached_property
    def last_slots(self) -> dict[str, int]:
        return {source: slot for slot, source in enumerate(self.blocks["source"].tolist())}

    @cached_property
    def rows_of_source(self) -> dict[Any, Any]:
        """Where each file's blocks stand among the current ones."""
        return self.current.groupby("source").indices


def load(asset: Folder) -> Signals:
    """The last commit; no blocks if there has been none."""
    store = asset / SIGNALS
    version = store.version(ROOT)
    root = read_root(store)
    if root is None:
        return Signals(Layout((), 0.0, 0, ()), frame([]), None, version)
    saved = attributes(root)["layout"]
    layout = Layout(
        tuple(saved["channels"]), saved["rate"], saved["samples"], tuple(saved["units"])
    )
    if "time" not in (arrays := arrays_in(root)):
        return Signals(layout, frame([]), root, version)
    columns = {
        name: pd.Series(arrays[name].read(store), dtype=kind) for name, (kind, _) in COLUMNS.items()
    }
    return Signals(layout, pd.DataFrame(columns), root, version)


def encode(layout: Layout, blocks: pd.DataFrame, *, since: int) -> dict[str, bytes]:
    """The metadata and coordinates of a store of these blocks that differ from slot `since` on."""
    names = xr.Variable("channel", np.array(layout.channels, object))
    arrays = [Array("samples", samples.metadata(layout, len(blocks))), Array.like("channel", names)]
    objects = arrays[-1].encode(names.values)
    for name, (kind, text) in COLUMNS.items():
        values = blocks[name].to_numpy(kind)
        column = xr.Variable("block", values, {"long_name": text}, fastpath=True)
        arrays.append(Array.like(name, column, chunk=_CHUNK))
        objects |= arrays[-1].encode(values, first_chunk=since // _CHUNK)
    described = {
        "format_version": FORMAT_VERSION,
        "layout": asdict(layout),
        "sample_rate": layout.rate,
    }
    return objects | metadata_keys(arrays, described)


def open_signals(
    asset: str | PathLike[str], *, chunks: Mapping[str, int] | str | None = None
) -> xr.Dataset:
    """Open an asset's recordings lazily: the current blocks, sorted by time.

    Parameters
    ----------
    asset
        The asset's folder in the archive, such as ``archive/test2``.
    chunks
        Makes ``samples`` a Dask array: ``{"time": 64}``, or ``"auto"`` for whole blocks in chunks
        of Dask's usual size.

    Returns
    -------
    xarray.Dataset
        ``samples`` along (time, channel, sample), padded with NaN past each block's ``length``;
        and each channel's ``unit``.
    """
    from twinwatch.storage.archive.stores import (
        open_store,
    )  # a night needs no Zarr to read the index

    place = folder(asset)
    seen = load(place)
    if seen.blocks.empty:
        raise FileNotFoundError(f"there are no signals in {place.url}")
    stored = open_store(place / SIGNALS, seen.root)
    current = stored.isel(block=seen.current.index.to_numpy()).swap_dims(block="time")
    del current.attrs["layout"]  # NetCDF has no such type
    current["unit"] = (
        "channel",
        np.array(seen.layout.units, object),
        {"long_name": "as the files name it"},
    )
    if chunks is None:
        return current
    sizes = {"time": "auto"} if isinstance(chunks, str) or not chunks else dict(chunks)
    recorded = current["samples"].variable.chunk({"channel": -1, "sample": -1} | sizes)
    return current.assign(samples=recorded)

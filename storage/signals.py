"""The index of ``signals.zarr``: what each block is, and which blocks are current."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import pandas as pd
import xarray as xr

from storage import samples, stores
from storage.folder import Folder, folder
from storage.root import FORMAT_VERSION, ROOT, attributes, read_root
from storage.samples import SIGNALS, Layout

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
        latest = self.blocks.drop_duplicates(["source", "part"], keep="last")
        latest = latest[latest["part"] < latest.groupby("source")["parts"].transform("last")]
        return latest.sort_values(["time", "source", "part"])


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
    index = stores.open_store(store, root, drop_variables="samples")
    if "time" not in index:
        return Signals(layout, frame([]), root, version)
    blocks = pd.DataFrame(
        {
            name: pd.Series(index[name].values.astype(kind), dtype=kind)
            for name, (kind, _) in COLUMNS.items()
        }
    )
    return Signals(layout, blocks, root, version)


def encode(layout: Layout, blocks: pd.DataFrame, *, since: int) -> dict[str, bytes]:
    """The metadata and coordinates of a store of these blocks that differ from slot `since` on."""
    index = xr.Dataset(
        {
            name: ("block", blocks[name].to_numpy(kind), {"long_name": text})
            for name, (kind, text) in COLUMNS.items()
        },
        {"channel": list(layout.channels)},
        {"format_version": FORMAT_VERSION, "layout": asdict(layout), "sample_rate": layout.rate},
    )
    objects = stores.encode(index, {"block": _CHUNK})
    root, array = json.loads(objects[ROOT]), samples.metadata(layout, len(blocks))
    root["consolidated_metadata"]["metadata"]["samples"] = array
    objects |= {ROOT: json.dumps(root).encode(), f"samples/{ROOT}": json.dumps(array).encode()}
    settled = {f"{name}/c/{n}" for name in COLUMNS for n in range(since // _CHUNK)}
    return {key: data for key, data in objects.items() if key not in settled}


def open_signals(asset: str | PathLike[str]) -> xr.Dataset:
    """Open an asset's recordings lazily: the current blocks, sorted by time.

    Parameters
    ----------
    asset
        The asset's folder in the archive, such as ``archive/test2``.

    Returns
    -------
    xarray.Dataset
        ``samples`` along (time, channel, sample), padded with NaN past each block's ``length``.
    """
    place = folder(asset)
    seen = load(place)
    if seen.blocks.empty:
        raise FileNotFoundError(f"there are no signals in {place.url}")
    dataset = stores.open_store(place / SIGNALS, seen.root)
    return dataset.isel(block=seen.current.index.to_numpy()).swap_dims(block="time")

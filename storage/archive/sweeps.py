"""Stores that tasks fill chunk by chunk, so that no process holds one whole."""

import xarray as xr
import zarr

from twinwatch.storage.archive.arrays import Array, metadata_keys
from twinwatch.storage.archive.root import ROOT
from twinwatch.storage.archive.stores import open_store
from twinwatch.storage.folder import Folder

SWEEPS = "sweeps"


def finish(store: Folder, **last: xr.Variable) -> xr.Dataset:
    """Add some more variables, list them all in the root, and open the store."""
    for name, variable in last.items():
        array = Array.like(name, variable)
        objects = array.encode(variable.values) | metadata_keys([array], {})
        store.write_all({key: data for key, data in objects.items() if key != ROOT})
    zarr.consolidate_metadata(store.url)
    return open_store(store)

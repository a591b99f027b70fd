"""Write a run's results as an immutable store."""

import xarray as xr

from storage import runs, stores
from storage.folder import Folder
from storage.root import FORMAT_VERSION, ROOT

_CHUNKS = {"time": 16384, "run": 256, "day": 512}


def publish(asset: Folder, results: xr.Dataset) -> xr.Dataset:
    """Write the results under a new id. The root goes last, and makes the run complete."""
    results = results.assign_attrs(
        run_id=runs.new_id(asset / runs.RUNS), format_version=FORMAT_VERSION
    )
    store = runs.store(asset, results.attrs["run_id"])
    objects = stores.encode(
        results, {dim: min(size, results.sizes.get(dim, 1)) for dim, size in _CHUNKS.items()}
    )
    root = objects.pop(ROOT)
    store.write_all(objects)
    store.swap(ROOT, root, None)
    store.sync(ROOT)
    return results

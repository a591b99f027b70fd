"""Write a run's results as an immutable store."""

import xarray as xr

from twinwatch.storage.archive import runs
from twinwatch.storage.archive.arrays import Array, arrays_in, metadata_keys
from twinwatch.storage.archive.root import FORMAT_VERSION, ROOT
from twinwatch.storage.folder import Folder

_CHUNKS = {"time": 2048, "run": 2048, "day": 512}  # rows


def _array(name: str, variable: xr.Variable) -> Array:
    chunk = _CHUNKS.get(str(variable.dims[0])) if variable.ndim else None
    return Array.like(name, variable, chunk=chunk and min(chunk, len(variable)))


def publish(
    asset: Folder, results: xr.Dataset, last: runs.Run | None = None, unchanged: int = 0
) -> xr.Dataset:
    """Write the results under a new id. The root goes last, and makes the run complete.

    The first times may be `unchanged` since the `last` run, whose chunks of them are then shared.
    """
    results = results.assign_attrs(
        run_id=runs.new_id(asset / runs.RUNS), format_version=FORMAT_VERSION
    )
    store = runs.store(asset, results.attrs["run_id"])
    arrays = [_array(str(name), variable) for name, variable in results.variables.items()]
    older = arrays_in(last.root) if last and unchanged else {}
    objects, shared = metadata_keys(arrays, results.attrs), []
    for array in arrays:
        variable, old = results.variables[array.name], older.get(array.name)
        same = variable.dims[:1] == ("time",) and old and old.stored_like(array)
        kept = unchanged // array.rows_in_chunk if same else 0
        shared += [array.key(number) for number in range(kept)]
        objects |= array.encode(variable.values, first_chunk=kept)
    root = objects.pop(ROOT)
    if last and shared:
        store.share(last.store, shared)
    store.write_all(objects)
    store.swap(ROOT, root, None)
    store.sync(ROOT)
    return results

"""A night's passes over the indicators. Blocks that fill more than one chunk go through Dask."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from twinwatch.jobs.bearings.history import Excerpt
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.storage.archive.cache import CACHE

_CHUNK_VALUES = 2**24  # moments that are read, or a quarter as many results
_MOST_ROWS = 512
_LEAST_MOMENTS = 32  # blocks' worth, as a chunk of many channels has much to set up


def over_blocks(
    tasks: Tasks,
    label: str,
    function: Callable[[xr.Dataset], xr.Dataset],
    blocks: Excerpt,
    names: tuple[str, ...],
    more: xr.Dataset,
    values_in_block: int = 1,
) -> xr.Dataset:
    """Apply a function to these blocks' indicators and `more`, chunk by chunk along time.

    What it gives must lie along time, and is opened lazily from a store that lasts this night.
    """
    count, kinds = len(blocks.blocks), sum("moments" in name for name in names)
    rows = max(_CHUNK_VALUES // (kinds * blocks.moments_in_block), _LEAST_MOMENTS // kinds)
    rows = int(np.clip(_CHUNK_VALUES // (4 * values_in_block), 1, min(rows, _MOST_ROWS)))
    inputs = blocks.indicators(names, lazily=count > rows).assign(more.variables)
    if count <= rows:
        return function(inputs.load())

    from twinwatch.jobs.compute.chunks import blank, write_chunks
    from twinwatch.storage.archive.sweeps import finish

    example = function(inputs.isel(time=[0]).load())
    sizes = {**example.sizes, "time": count}
    template = xr.Dataset(
        {
            name: blank(each.dims, each.dtype, sizes, {"time": rows})
            for name, each in example.variables.items()
        }
    )
    store = tasks.folder / CACHE / f"{label.replace(' ', '_')}.zarr"
    write_chunks(tasks, label, function, inputs, {"time": rows}, template, store)
    return finish(store)

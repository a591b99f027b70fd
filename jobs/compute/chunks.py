"""Dask's share: map a function over the chunks of a Dataset, and write what it gives to Zarr."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
import dask.array
import numpy as np
import xarray as xr
from dask.optimization import cull

from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.storage.folder import Folder

Function = Callable[[xr.Dataset], xr.Dataset]
_ZARR: dict[str, Any] = {"zarr_format": 3, "consolidated": False, "write_empty_chunks": True}


def blank(
    dims: Sequence[Hashable], dtype: Any, sizes: Mapping[Any, int], chunks: Mapping[Hashable, int]
) -> xr.Variable:
    """A variable that has no values yet. It is whole along the dimensions that have no chunks."""
    shape, parts = [sizes[dim] for dim in dims], [chunks.get(dim, -1) for dim in dims]
    return xr.Variable(dims, dask.array.empty(shape, chunks=parts, dtype=dtype))


class _Subgraph:
    """All of a Dask graph that leads to one key, as a call that any executor can be sent."""

    def __init__(self, graph: dict[Any, Any], key: Any) -> None:
        self.graph, self.key = graph, key

    def __call__(self) -> Any:
        return dask.get(self._needed(), self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(partial(dask.get, self._needed(), self.key)),)

    def _needed(self) -> dict[Any, Any]:
        return cull(self.graph, [self.key])[0]


def _compute(tasks: Tasks, label: str, array: xr.DataArray) -> np.ndarray:
    """A Dask array's values. All that leads to one chunk is one task, so no input travels."""
    graph, chunks = dict(array.data.dask), np.empty(array.data.numblocks, object)
    places = list(np.ndindex(chunks.shape))
    calls = [_Subgraph(graph, (array.data.name, *place)) for place in places]
    for place, values in zip(places, tasks.run(label, calls), strict=True):
        chunks[place] = values
    return np.block(chunks.tolist())


def _write(
    chunk: xr.Dataset, function: Function, store: str, dims: list[Hashable], peak: str | None
) -> xr.DataArray:
    places = {dim: chunk[f"{dim} place"].values for dim in dims}
    region: Any = {dim: slice(int(place[0]), int(place[-1]) + 1) for dim, place in places.items()}
    found = function(chunk.drop_vars([f"{dim} place" for dim in dims]))
    found.drop_vars([peak] if peak else []).to_zarr(store, region=region, **_ZARR)
    summary = found[peak] if peak else xr.DataArray(np.int8(0))
    return summary.expand_dims([dim for dim in dims if dim not in summary.dims])


def write_chunks(
    tasks: Tasks,
    label: str,
    function: Function,
    inputs: xr.Dataset,
    chunks: Mapping[Hashable, int],
    template: xr.Dataset,
    store: Folder,
    peak: str | None = None,
) -> xr.DataArray:
    """Apply a function to each chunk of the inputs, and write its results to their region of a store.

    Parameters
    ----------
    inputs
        With no index. What is opened lazily from Zarr is read only by the task that needs it.
    template
        The whole of the results, with `blank` variables in the same chunks.
    peak
        A variable that is not written. Its largest values over all chunks are returned.
    """
    template.drop_vars([peak] if peak else []).to_zarr(store.url, mode="w", compute=False, **_ZARR)
    places = {f"{dim} place": (dim, np.arange(inputs.sizes[dim])) for dim in chunks}
    chunked = inputs.assign(places).chunk(chunks, token=uuid4().hex)
    summary = template.variables[peak] if peak else xr.Variable((), np.int8(0))
    reduced = {dim: len(chunked.chunksizes[dim]) for dim in chunks if dim not in summary.dims}
    summaries = blank(
        (*reduced, *summary.dims),
        summary.dtype,
        {**summary.sizes, **reduced},
        {**chunks, **dict.fromkeys(reduced, 1)},
    )
    mapped = xr.map_blocks(
        _write, chunked, (function, store.url, list(chunks), peak), template=xr.DataArray(summaries)
    )
    return xr.DataArray(_compute(tasks, label, mapped), dims=mapped.dims).max(list(reduced))

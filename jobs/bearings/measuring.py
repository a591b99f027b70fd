"""Measure each archived block once, into the asset's store of indicators."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal.moments import lags_for
from twinwatch.hybrid.vibration.defaults import MIN_SAMPLES
from twinwatch.hybrid.vibration.measure import measure_blocks
from twinwatch.hybrid.vibration.variables import DIMS
from twinwatch.jobs.compute.blocks import Blocks
from twinwatch.jobs.compute.steps import key_of, versioned
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive import cache
from twinwatch.storage.archive.arrays import Array
from twinwatch.storage.archive.cache import Arrays
from twinwatch.storage.archive.indicators import INDICATORS, IndicatorStore
from twinwatch.storage.archive.root import ROOT, DamagedError
from twinwatch.storage.archive.samples import Layout
from twinwatch.storage.archive.signals import Signals
from twinwatch.storage.folder import Folder

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# These are read for a few blocks at a time, so tasks write them, in small chunks. The others are
# read for all blocks every night, from large chunks.
BULKY = ("moments", "steady_moments", "line_level")
_BULKY_CHUNK = (2**16, 64)  # moments, and rows at most
_SMALL_CHUNK = 2**13  # rows times channels
_TASK_SAMPLES = 2**22
_HELD_VALUES = 2**22  # moments that a task holds before it writes them


def units_of(asset: Asset[Any], layout: Layout) -> tuple[str, ...]:
    return tuple(unit or asset.settings.unit or "" for unit in layout.units)


def _bulky_rows(layout: Layout, lags: int) -> int:
    return int(np.clip(_BULKY_CHUNK[0] // (lags * len(layout.channels) ** 2), 1, _BULKY_CHUNK[1]))


def _array(name: str, values: np.ndarray, chunk: int, slots: int) -> Array:
    variable = xr.Variable(("slot", *DIMS[name][1:]), values, fastpath=True)
    return Array.like(name, variable, chunk=chunk, length=slots)


@versioned(1)
def measure(blocks: Blocks, units: Sequence[str], lags: int) -> Arrays:
    """All that depends on a block alone. One that is too short to be used counts as silence."""
    least = max(MIN_SAMPLES, 2 * lags)
    usable = (
        block if block.shape[1] >= least else np.zeros((len(block), least)) for block in blocks
    )
    return measure_blocks(usable, blocks.layout.rate, units, lags)


def _measure_into(
    store: IndicatorStore, blocks: Blocks, units: Sequence[str], lags: int, slots: int
) -> tuple[Arrays, list[Array], list[str]]:
    """Write consecutive slots' bulky indicators. Returns the others, the arrays, and the keys written."""
    found, chunk = measure(blocks, units, lags), _bulky_rows(blocks.layout, lags)
    arrays = [_array(name, found[name], chunk, slots) for name in BULKY]
    written = [
        key
        for array in arrays
        for key in array.write(store.folder, blocks.slots[0], found.pop(array.name))
    ]
    return found, arrays, written


def measuring_again_if_damaged(job: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Indicators are only a cache: if the job finds some lost, it drops them all and starts over."""

    @wraps(job)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return job(*args, **kwargs)
        except DamagedError as error:
            if not error.store.endswith(INDICATORS):
                raise
            Folder(error.store).remove(ROOT)
        return job(*args, **kwargs)

    return guarded


def stored(asset: Asset[Any], seen: Signals) -> IndicatorStore:
    """The indicators that there are of these signals, under the present settings."""
    method = key_of(
        measure, seen.layout, units_of(asset, seen.layout), lags_for(asset.settings.order)
    )
    return IndicatorStore.open(asset.folder, method, seen.digests)


def measure_new(tasks: Tasks, asset: Asset[Any], seen: Signals) -> IndicatorStore:
    """Bring the store up to date with the signals. Hold the lock."""
    tasks.used.add(INDICATORS)
    store, layout, slots = stored(asset, seen), seen.layout, len(seen.blocks)
    if store.count == slots:
        return store
    if not store.count:
        (asset.folder / cache.CACHE).remove(INDICATORS)
    lags, channels = lags_for(asset.settings.order), len(layout.channels)
    chunk = _bulky_rows(layout, lags)
    wanted = min(
        _TASK_SAMPLES // (channels * layout.samples), _HELD_VALUES // (lags * channels**2), 512
    )
    size = chunk * max(1, wanted // chunk)  # whole chunks, so that no two tasks write one
    edges = [store.count, *range(store.count // size * size + size, slots, size), slots]
    blocks, units = Blocks.of(asset.folder, seen), units_of(asset, layout)
    calls = [
        partial(_measure_into, store, blocks[start:stop], units, lags, slots)
        for start, stop in pairwise(edges)
    ]
    parts = tasks.run("measuring", calls)
    small, arrays, _ = parts[0]
    written = [key for *_, keys in parts for key in keys]
    for name in small:
        values = np.concatenate([found[name] for found, *_ in parts])
        arrays.append(_array(name, values, _SMALL_CHUNK // channels, slots))
        written += arrays[-1].write(store.folder, store.count, values)
    return store.commit(arrays, written, seen.digests)

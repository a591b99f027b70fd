"""An asset's usable blocks in order of time, with their indicators and conditions."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from twinwatch.hybrid.causal.moments import lags_for
from twinwatch.hybrid.vibration import quality
from twinwatch.hybrid.vibration.conditions import find_conditions
from twinwatch.hybrid.vibration.variables import as_arrays, as_dataset
from twinwatch.jobs.bearings import declared
from twinwatch.jobs.bearings.measuring import BULKY, units_of
from twinwatch.jobs.bearings.selection import Selection, select
from twinwatch.jobs.bearings.settings import Bearings
from twinwatch.jobs.compute.blocks import Blocks
from twinwatch.jobs.compute.steps import key_of, versioned
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive import cache
from twinwatch.storage.archive.cache import Arrays
from twinwatch.storage.archive.indicators import IndicatorStore
from twinwatch.storage.archive.signals import Signals

_LOADED_VALUES = 2**23  # moments; more are left on disk until they are used


@dataclass(frozen=True)
class Excerpt:
    """Some blocks as a task is given them. Only their content goes into a cache key."""

    store: IndicatorStore = field(compare=False)
    method: str
    blocks: Blocks
    conditions: Arrays

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        conditions = {name: values[rows] for name, values in self.conditions.items()}
        return replace(self, blocks=self.blocks[rows], conditions=conditions)

    @property
    def moments_in_block(self) -> int:
        return int(np.prod(self.store.arrays["moments"].shape[1:]))

    def indicators(self, names: Collection[str], *, lazily: bool = False) -> xr.Dataset:
        """These indicators, with no labels. Bulky ones are opened from Zarr if they are many."""
        lazily = lazily or len(self.blocks) * self.moments_in_block > _LOADED_VALUES
        left = [name for name in names if name in BULKY and lazily]
        loaded = as_dataset(
            self.store.read([name for name in names if name not in left], self.blocks.slots)
        )
        return loaded.assign(self.store.lazily(left, self.blocks.slots)) if left else loaded

    def labelled(self, names: Collection[str]) -> tuple[xr.Dataset, xr.Dataset]:
        """These indicators and the conditions, as `learn` and `score` take them."""
        channels = list(self.blocks.layout.channels)
        indicators = self.indicators(names).assign_coords(
            time=self.conditions["time"], channel=channels
        )
        return indicators, as_dataset(self.conditions)


@dataclass(frozen=True)
class History:
    """`indicators` lacks the bulky ones, which stay in the store. `day` is each block's place in `days`."""

    asset: Asset[Bearings]
    selection: Selection
    whole: Excerpt
    days: np.ndarray
    day: np.ndarray
    indicators: xr.Dataset
    conditions: xr.Dataset

    @property
    def blocks(self) -> Blocks:
        return self.whole.blocks

    @property
    def channels(self) -> tuple[str, ...]:
        return self.blocks.layout.channels

    @property
    def times(self) -> np.ndarray:
        return self.whole.conditions["time"]

    @cached_property
    def rms(self) -> np.ndarray:
        return self.indicators["rms"].values

    @property
    def unit(self) -> str:
        units = set(units_of(self.asset, self.blocks.layout))
        return units.pop() if len(units) == 1 else ""

    @property
    def frequencies(self) -> np.ndarray:
        """In Hz: those of the spectra that moments give."""
        return np.fft.rfftfreq(2 * lags_for(self.asset.settings.order), 1 / self.blocks.layout.rate)

    @cached_property
    def ok(self) -> np.ndarray:
        return quality.usable(self.conditions)

    @cached_property
    def day_edges(self) -> np.ndarray:
        """The row at which each day begins, and last the number of rows."""
        return self.day.searchsorted(np.arange(self.days.size + 1))


def _local_days(times: np.ndarray, timezone: str) -> tuple[np.ndarray, np.ndarray]:
    local: Any = pd.DatetimeIndex(times, tz="UTC").tz_convert(timezone).tz_localize(None)
    dates = np.maximum.accumulate(local.to_numpy().astype("M8[D]"))  # clocks go back in autumn
    begins = np.append(True, dates[1:] != dates[:-1])
    return dates[begins].astype("M8[ns]"), np.cumsum(begins) - 1


@versioned(1)
def shown_speeds(conditions: xr.Dataset, blocks: Blocks) -> Arrays:
    """What is kept of the conditions: the one part that is slow to find again."""
    return {name: conditions[name].values for name in ("speed_shown", "first")} | {
        "marks": blocks.marks
    }


def _conditions(
    tasks: Tasks, asset: Asset[Bearings], indicators: xr.Dataset, blocks: Blocks, method: str
) -> xr.Dataset:
    tasks.used.add(key := key_of(shown_speeds, method))
    earlier = None
    if saved := cache.load(asset.folder, key):
        marks = saved.pop("marks")[: len(blocks)]
        same = int(np.append(marks == blocks.marks[: marks.size], False).argmin())
        earlier = as_dataset({name: values[:same] for name, values in saved.items()})
    rpm, load = declared.speeds_and_loads(asset, indicators["time"].values)
    period = declared.named_period(asset)
    events = [np.datetime64(time, "ns") for time in asset.past_events()]
    conditions = find_conditions(
        indicators,
        rpm=rpm,
        load=load,
        events=events,
        since=period[0] if period else None,
        earlier=earlier,
    )
    cache.save(asset.folder, key, shown_speeds(conditions, blocks))
    return conditions


def load_history(
    tasks: Tasks, asset: Asset[Bearings], seen: Signals, store: IndicatorStore
) -> History:
    """From signals that have all been measured."""
    selection, layout = select(asset, seen, lags_for(asset.settings.order)), seen.layout
    index = selection.used
    blocks = Blocks.of(asset.folder, seen)[index.index.to_numpy()]
    indicators = as_dataset(
        store.read([name for name in store.arrays if name not in BULKY], blocks.slots)
        | {name: index[name].to_numpy() for name in ("time", "source", "speed", "load")}
        | {"channel": list(layout.channels), "block_seconds": layout.samples / layout.rate}
    )
    conditions = _conditions(tasks, asset, indicators, blocks, store.method)
    whole = Excerpt(store, store.method, blocks, as_arrays(conditions))
    days, day = _local_days(whole.conditions["time"], asset.timezone)
    return History(asset, selection, whole, days, day, indicators, conditions)

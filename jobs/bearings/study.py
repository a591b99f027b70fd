"""From an asset's signals to its twins: the steps that a run and an ad hoc sweep share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hybrid.causal import moments
from hybrid.causal.graph import Graph
from hybrid.vibration import baseline, quality
from hybrid.vibration.baseline import Stage, evenly_spaced
from hybrid.vibration.conditions import find_conditions
from hybrid.vibration.variables import as_arrays, as_dataset
from hybrid.vibration.watch import Life, Options, plan_lives
from jobs.bearings import declared, tasks
from jobs.bearings.selection import Selection, select
from jobs.bearings.tasks import Measured
from jobs.blocks import Blocks
from jobs.settings import Bearings
from jobs.site import Asset
from jobs.work import Step, Work
from storage.cache import Arrays
from storage.signals import Signals

MAX_TRAJECTORY = 2**23  # values of block_coupling, past which a run leaves it out
_BATCH_VALUES = 2**21  # moments in one task
_DISCOVERY_BLOCKS = 256
_SMALL = ("rms", "sensor", "missing", "clipped", "kurtosis", "peak", "velocity", "slow_velocity", "spectrum", "line_frequency")  # fmt: skip


@dataclass(frozen=True)
class History:
    """An asset's blocks in order of time, with their indicators and conditions.

    `indicators` holds the small ones only. The rest stay in the cache, in `batches` of blocks that
    begin at the rows `starts`. `day` gives each block's place in `days`.
    """

    asset: Asset[Bearings]
    selection: Selection
    blocks: Blocks
    days: np.ndarray
    day: np.ndarray
    batches: list[Measured]
    starts: np.ndarray
    indicators: xr.Dataset
    conditions: xr.Dataset

    @property
    def channels(self) -> tuple[str, ...]:
        return self.blocks.layout.channels

    @property
    def times(self) -> np.ndarray:
        return self.conditions["time"].values

    @property
    def rms(self) -> np.ndarray:
        return self.indicators["rms"].values

    @property
    def unit(self) -> str:
        units = set(self.batches[0].units)
        return units.pop() if len(units) == 1 else ""

    @cached_property
    def ok(self) -> np.ndarray:
        return quality.usable(self.conditions)

    def by_batch(self, rows: np.ndarray) -> list[tuple[np.ndarray, Measured]]:
        """These sorted rows in parts that each lie in one batch."""
        numbers, firsts = np.unique(self.starts.searchsorted(rows, "right") - 1, return_index=True)
        return [
            (part, replace(self.batches[number], rows=part - self.starts[number]))
            for number, part in zip(numbers, np.split(rows, firsts[1:]), strict=False)
        ]

    def conditions_of(self, rows: np.ndarray) -> Arrays:
        return {name: values[rows] for name, values in as_arrays(self.conditions).items()}

    def for_learning(self, rows: np.ndarray) -> tuple[list[Measured], Arrays]:
        return [part for _, part in self.by_batch(rows)], self.conditions_of(rows)


@dataclass(frozen=True)
class Study:
    """What has been learnt from a history. `learning` has the step behind each life's normals."""

    history: History
    options: Options
    components: dict[str, list[int]]
    graph: Graph
    discovered: Arrays
    lives: list[Life]
    learning: list[list[Step]]
    fits: Arrays = field(default_factory=dict)


def _history(work: Work, asset: Asset[Bearings], seen: Signals) -> History:
    layout, lags = seen.layout, moments.lags_for(asset.settings.order)
    selection = select(asset, seen, lags)
    index = selection.used
    blocks, times = Blocks.of(asset.folder, layout, index), index["time"].to_numpy()
    local: Any = pd.DatetimeIndex(times, tz="UTC").tz_convert(asset.timezone).tz_localize(None)
    days, day = np.unique(
        np.maximum.accumulate(local.to_numpy().astype("M8[D]")), return_inverse=True
    )

    size = np.clip(_BATCH_VALUES // (lags * len(layout.channels) ** 2), 4, 512)
    starts = np.flatnonzero((np.arange(len(day)) - np.searchsorted(day, day)) % size == 0)
    units = tuple(unit or asset.settings.unit or "" for unit in layout.units)
    batches = [
        Measured(blocks[rows], units, lags, np.arange(rows.size))
        for rows in np.split(np.arange(len(day)), starts[1:])
    ]
    steps = [batch.step for batch in batches]
    parts = work.cached("measuring", steps, names=_SMALL, together=together(len(blocks), steps))
    indicators = as_dataset(
        {name: np.concatenate([part[name] for part in parts]) for name in _SMALL}
        | {name: index[name].to_numpy() for name in ("time", "source", "speed", "load")}
        | {"channel": list(layout.channels), "block_seconds": layout.samples / layout.rate}
    )
    rpm, load = declared.speeds_and_loads(asset, times)
    period = declared.named_period(asset)
    conditions = find_conditions(
        indicators,
        rpm=rpm,
        load=load,
        events=[np.datetime64(time, "ns") for time in asset.past_events()],
        since=period[0] if period else None,
    )
    return History(
        asset,
        selection,
        blocks,
        days.astype("M8[ns]"),
        day,
        batches,
        starts,
        indicators,
        conditions,
    )


def together(blocks: int, steps: list[Step]) -> int:
    """How many steps make a task worth sending, where each has only a few of the blocks."""
    return max(1, 16 * len(steps) // max(blocks, 1))


def _discover(work: Work, history: History, lives: list[Life]) -> Arrays:
    """The graph of the first complete baseline, if one is wanted."""
    settings = history.asset.settings
    stage = next((life.stages[-1] for life in lives if life.complete), None)
    if settings.graph != "discover" or stage is None:
        return {}
    kept, whole = quality.complete(history.ok[stage.rows])
    rms = history.rms[stage.rows[whole]][:, kept]
    size = (rms / np.median(rms, axis=0)).max(axis=1)
    rows = stage.rows[whole][size <= max(1.5, np.median(size))]  # none with a spike
    blocks = history.blocks[evenly_spaced(rows, at_most=_DISCOVERY_BLOCKS)]
    return work.cached(
        "discovering the graph", [Step.of(tasks.discover, blocks, kept, settings.seed)]
    )[0]


def _fit_days(work: Work, history: History, graph: Graph) -> Arrays:
    ok, count = history.ok, len(history.days)
    fits = {
        name: np.full((count, *graph.mask.shape), np.nan)
        for name in ("coupling", "coupling_exact", "coupling_stderr")
    }
    if len(ok) * graph.mask.size <= MAX_TRAJECTORY:
        fits["block_coupling"] = np.full((len(ok), *graph.mask.shape), np.nan, np.float32)
    fitted, steps, covered = np.zeros((count, ok.shape[1]), bool), [], []
    seed = history.asset.settings.seed
    for day, rows in enumerate(
        np.split(np.arange(len(ok)), np.flatnonzero(np.diff(history.day)) + 1)
    ):
        if (rows := rows[ok[rows].any(axis=1)]).size:
            fitted[day], whole = quality.complete(ok[rows])
            scale = np.median(history.rms[rows[whole]][:, fitted[day]], axis=0)
            steps.append(
                Step.of(tasks.fit_day, history.blocks[rows[whole]], graph, fitted[day], scale, seed)
            )
            covered.append((day, rows[whole]))
    results = work.cached(
        "learning couplings", steps, names=list(fits), together=together(len(ok), steps)
    )
    for (day, rows), result in zip(covered, results, strict=True):
        for name, values in result.items():
            fits[name][rows if name == "block_coupling" else day] = values
    return fits | {"fitted": fitted}


def study(work: Work, asset: Asset[Bearings], seen: Signals) -> Study:
    """Measure the blocks, and learn each baseline's normals and each day's couplings."""
    channels = seen.layout.channels
    options, components = (
        declared.options_of(asset, channels),
        declared.components_of(asset.settings, channels),
    )
    listed = graph = declared.graph_of(asset.settings, channels)
    history = _history(work, asset, seen)

    def grow(rows: np.ndarray) -> list[Stage]:
        step = Step.of(tasks.grow, *history.for_learning(rows), listed, options.threshold)
        return baseline.from_table(work.cached("growing the baseline", [step])[0])

    lives = plan_lives(history.conditions, options.baseline, grow)
    if (discovered := _discover(work, history, lives)) and not str(discovered["declined"]):
        graph = Graph(channels, discovered["coupling"] != 0, True)
    learning = [
        [
            Step.of(
                tasks.learn,
                *history.for_learning(stage.sample),
                graph if stage.complete else listed,
                stage.margin,
            )
            for stage in life.stages
        ]
        for life in lives
    ]
    normals = iter(
        work.cached(
            "learning what is normal", [step for steps in learning for step in steps], together=4
        )
    )
    lives = [
        replace(life, normals=[as_dataset(next(normals)) for _ in life.stages]) for life in lives
    ]
    return Study(
        history,
        options,
        components,
        graph,
        discovered,
        lives,
        learning,
        _fit_days(work, history, graph),
    )

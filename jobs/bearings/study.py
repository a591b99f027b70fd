"""From an asset's signals to its twins: the steps that a run and an ad hoc sweep share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hybrid.causal import moments
from hybrid.causal.graph import Graph, index_of
from hybrid.detection import quality
from hybrid.detection.windows import MIN_SAMPLES
from jobs.bearings import tasks
from jobs.bearings.life import Life, Regime, trace
from jobs.bearings.tasks import Baseline, Unit
from jobs.blocks import Blocks
from jobs.errors import usage
from jobs.settings import Bearings
from jobs.site import Asset
from jobs.work import Step, Work
from storage.cache import Arrays
from storage.signals import Signals

MAX_TRAJECTORY = 2**23  # values of block_coupling, past which a run leaves it out
_BATCH_VALUES = 2**21  # moments in one task
_EXAMPLES = 16
_SURVEYED = ("rms", "sensor", "missing", "clipped", "lines")


@dataclass(frozen=True)
class Study:
    """An asset's blocks in order of time, and what has been learnt from them."""

    asset: Asset[Bearings]
    blocks: Blocks
    times: np.ndarray
    days: np.ndarray
    day: np.ndarray  # of each block, as an index into `days`
    short: int  # blocks too short to use
    survey: Arrays
    life: Life
    graph: Graph
    discovered: Arrays
    baselines: list[Baseline]
    units: list[tuple[np.ndarray, Unit]]  # each with the blocks that it covers
    fits: Arrays

    @property
    def channels(self) -> tuple[str, ...]:
        return self.graph.channels

    @property
    def unit(self) -> str:
        units = set(self.blocks.layout.units)
        return units.pop() if len(units) == 1 else ""


def _typical(regime: Regime, life: Life, rms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The channels that a baseline has, and those of its blocks that have them and hold no spike."""
    kept, whole = quality.complete(life.ok[regime.baseline])
    rows = regime.baseline[whole]
    size = (rms[rows][:, kept] / np.median(rms[rows][:, kept], axis=0)).max(axis=1)
    return kept, rows[size <= max(1.5, np.median(size))]


def _fit_days(work: Work, study: Study) -> Arrays:
    graph, ok, count = study.graph, study.life.ok, len(study.days)
    fits = {
        name: np.full((count, *graph.mask.shape), np.nan)
        for name in ("coupling", "coupling_exact", "coupling_stderr")
    }
    if len(study.blocks) * graph.mask.size <= MAX_TRAJECTORY:
        fits["block_coupling"] = np.full((len(study.blocks), *graph.mask.shape), np.nan, np.float32)
    fitted, steps, covered = np.zeros((count, len(study.channels)), bool), [], []
    for day, rows in enumerate(
        np.split(np.arange(len(ok)), np.flatnonzero(np.diff(study.day)) + 1)
    ):
        if (rows := rows[ok[rows].any(axis=1)]).size:
            fitted[day], whole = quality.complete(ok[rows])
            scale = np.median(study.survey["rms"][rows[whole]][:, fitted[day]], axis=0)
            steps.append(
                Step.of(
                    tasks.fit_day,
                    study.blocks[rows[whole]],
                    graph,
                    fitted[day],
                    scale,
                    study.asset.settings.seed,
                )
            )
            covered.append((day, rows[whole]))
    for (day, rows), result in zip(
        covered, work.cached("learning couplings", steps, names=list(fits)), strict=True
    ):
        for name, values in result.items():
            fits[name][rows if name == "block_coupling" else day] = values
    return fits | {"fitted": fitted}


def _checked_graph(settings: Bearings, channels: tuple[str, ...]) -> Graph:
    """The graph, once the site file is known to name only channels that exist."""
    limited = settings.limit if isinstance(settings.limit, dict) else ()
    for key, names in (
        ("limit", limited),
        *(("components", members) for members in settings.components.values()),
    ):
        with usage(key):
            for name in names:
                index_of(name, channels)
    links = settings.graph if isinstance(settings.graph, list) else None
    with usage("graph"):
        return Graph.build(channels, links, order=settings.order, self_lags=settings.self_lags)


def study(work: Work, asset: Asset[Bearings], seen: Signals) -> Study:
    """Survey the blocks, trace the machine's life, and fit each baseline and each day."""
    settings, layout = asset.settings, seen.layout
    graph, lags = _checked_graph(settings, layout.channels), moments.lags_for(settings.order)
    current, least = seen.current, max(MIN_SAMPLES, 2 * lags)
    index = current[current["length"] >= max(least, layout.samples // 2)]
    if index.empty:
        raise ValueError(
            f"no block has the {max(least, layout.samples // 2)} samples that scoring needs"
        )
    blocks = Blocks.of(asset.folder, layout, index)
    local: Any = (
        pd.DatetimeIndex(index["time"], tz="UTC").tz_convert(asset.timezone).tz_localize(None)
    )
    days, day = np.unique(
        np.maximum.accumulate(local.to_numpy().astype("M8[D]")), return_inverse=True
    )

    size = np.clip(_BATCH_VALUES // (lags * len(layout.channels) ** 2), 4, 512)
    within = np.arange(len(day)) - np.searchsorted(day, day)
    starts = np.flatnonzero(within % size == 0)
    batches = np.split(np.arange(len(day)), starts[1:])
    steps = [Step.of(tasks.survey, blocks[rows], lags) for rows in batches]
    parts = work.cached("surveying", steps, names=_SURVEYED)
    survey = {name: np.concatenate([part[name] for part in parts]) for name in _SURVEYED}
    life = trace(asset, index, survey)
    typical = [_typical(regime, life, survey["rms"]) for regime in life.regimes]

    discovered: Arrays = {}
    learnt = [
        (regime.baseline[-1], pair)
        for regime, pair in zip(life.regimes, typical, strict=True)
        if regime.complete
    ]
    if settings.graph == "discover" and learnt:
        kept, rows = min(learnt, key=lambda each: each[0])[1]
        [discovered] = work.cached(
            "discovering the graph",
            [Step.of(tasks.discover, blocks[rows[:: -(-rows.size // 256)]], kept, settings.seed)],
        )
        if not str(discovered["declined"]):
            graph = Graph(layout.channels, discovered["coupling"] != 0, True)

    baselines = []
    for kept, rows in typical:
        batch = np.searchsorted(starts, rows, "right") - 1
        total: Any = sum(
            steps[n]
            .result(asset.folder, ["moments"])["moments"][rows[batch == n] - starts[n]]
            .sum(axis=0, dtype=float)
            for n in np.unique(batch)
        )
        baselines.append(
            Baseline(graph, kept, total / rows.size, blocks[rows[:: -(-rows.size // _EXAMPLES)]])
        )
    units, ok = [], life.ok
    for rows in batches:
        for regime in np.setdiff1d(life.regime[rows], [-1]):
            mine = np.flatnonzero(life.regime[rows] == regime)
            units.append(
                (rows[mine], Unit(blocks[rows], lags, mine, ok[rows[mine]], baselines[regime]))
            )
    result = Study(
        asset,
        blocks,
        index["time"].to_numpy(),
        days.astype("M8[ns]"),
        day,
        len(current) - len(index),
        survey,
        life,
        graph,
        discovered,
        baselines,
        units,
        {},
    )
    return replace(result, fits=_fit_days(work, result))

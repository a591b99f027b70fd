"""The one pass over a day's samples that needs to know the machine: couplings, and defects' lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.detection import diagnosis
from twinwatch.hybrid.vibration import quality
from twinwatch.hybrid.vibration.twin import HealthyTwin, residual, widen
from twinwatch.jobs.bearings import declared
from twinwatch.jobs.bearings.learning import Model
from twinwatch.jobs.compute.blocks import Blocks
from twinwatch.jobs.compute.steps import Step, versioned
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.storage.archive.cache import Arrays

BY_DAY = ("coupling", "coupling_exact", "coupling_stderr")
MAX_TRAJECTORY = 2**23  # values of block_coupling, past which a run leaves it out
_TASK_BLOCKS = 32  # at least, where days have few


@dataclass(frozen=True)
class Search:
    """Where to look for defects' lines: by block, at which `hertz`, and in which twin's residual.

    `life` is a key of `twins`, or else the block is not searched.
    """

    twins: dict[int, HealthyTwin]
    life: np.ndarray
    hertz: np.ndarray


@versioned(1)
def fit_day(
    blocks: Blocks, ok: np.ndarray, rms: np.ndarray, graph: Graph, search: Search, seed: int
) -> Arrays:
    """A day's couplings by IMRNNS and by least squares, and its lines (block, channel, defect) in dB."""
    # numba is slow to import, and only this needs it
    from twinwatch.hybrid.causal.couplings import fit_blocks
    from twinwatch.hybrid.causal.imrnns import Network

    layout, (kept, whole) = blocks.layout, quality.complete(ok)
    strengths = np.full((*ok.shape, len(diagnosis.DEFECTS)), np.nan, np.float32)

    @cache
    def coupling(life: int, among: tuple[bool, ...]) -> np.ndarray:
        return search.twins[life].coupling(np.array(among))

    def look_for_lines(row: int, block: np.ndarray) -> None:
        life, bins = int(search.life[row]), search.hertz[row] * layout.samples / layout.rate
        if (
            life in search.twins
            and np.isfinite(bins[0])
            and (among := ok[row] & search.twins[life].kept).any()
        ):
            spectrum = diagnosis.envelope_spectrum(
                residual(block, coupling(life, tuple(among))), layout.samples
            )
            strengths[row, among] = diagnosis.line_strengths(spectrum, bins)[among]

    def complete_blocks() -> Iterator[np.ndarray]:
        for row, block in enumerate(blocks):
            look_for_lines(row, block)
            if whole[row]:
                yield block if kept.all() else block[kept]

    graph = graph.among(kept)
    network = Network(graph, np.median(rms[whole][:, kept], axis=0), seed=seed)
    fitted = fit_blocks(complete_blocks(), int(whole.sum()), graph, network)
    return {name: widen(values, kept) for name, values in fitted.items()} | {
        "fitted": kept,
        "whole": whole,
        "strengths": strengths,
    }


def defect_hertz(model: Model, rows: np.ndarray) -> np.ndarray:
    """How often each defect strikes (block, defect); NaN without a speed and a geometry."""
    conditions = model.history.whole.conditions
    rpm = np.where(conditions["speed_is_rpm"][rows], conditions["speed"][rows], np.nan)
    return np.outer(rpm / 60, declared.defect_orders(model.history.asset.settings))


def _running(model: Model, day: int) -> np.ndarray:
    start, stop = model.history.day_edges[day : day + 2]
    return start + np.flatnonzero(model.history.ok[start:stop].any(axis=1))


def step_of(model: Model, day: int) -> Step | None:
    """The fit of a day, unless the machine never ran. Lines are sought by each life's first twin."""
    history = model.history
    if not (rows := _running(model, day)).size:
        return None
    life, hertz = history.whole.conditions["life"][rows], defect_hertz(model, rows)
    searched = np.unique(life[np.isfinite(hertz[:, 0])]).tolist()
    twins = {
        n: HealthyTwin.of(model.lives[n].normals[0])
        for n in searched
        if model.lives[n].scored_by_stage()
    }
    search = Search(twins, life, hertz)
    return Step.of(
        fit_day,
        history.blocks[rows],
        history.ok[rows],
        history.rms[rows],
        model.graph,
        search,
        history.asset.settings.seed,
    )


def has_trajectory(model: Model) -> bool:
    return model.history.times.size * model.graph.mask.size <= MAX_TRAJECTORY


def fit_days(tasks: Tasks, model: Model, first_day: int) -> tuple[Arrays, list[str]]:
    """The fits of the days from this one on, by day or by block; and each day's key in the cache."""
    history, links = model.history, model.graph.mask.shape
    first_row, days = history.day_edges[first_day], range(first_day, history.days.size)
    blocks, channels = history.ok[first_row:].shape
    fits = {name: np.full((len(days), *links), np.nan) for name in BY_DAY}
    fits["fitted"] = np.zeros((len(days), channels), bool)
    fits["strengths"] = np.full((blocks, channels, len(diagnosis.DEFECTS)), np.nan, np.float32)
    if has_trajectory(model):
        fits["block_coupling"] = np.full((blocks, *links), np.nan, np.float32)
    steps = {day: step for day in days if (step := step_of(model, day))}
    together = max(1, _TASK_BLOCKS * len(days) // max(blocks, 1))
    results = tasks.cached(
        "learning couplings", list(steps.values()), names=[*fits, "whole"], together=together
    )
    for day, result in zip(steps, results, strict=True):
        rows = _running(model, day) - first_row
        places = {"strengths": rows, "block_coupling": rows[result["whole"]]}
        for name, values in fits.items():
            values[places.get(name, day - first_day)] = result[name]
    return fits, [steps[day].key if day in steps else "" for day in days]


def exact_couplings(tasks: Tasks, model: Model, days: Sequence[int]) -> dict[int, np.ndarray]:
    """The least-squares couplings of those of these days on which the machine ran."""
    steps = {day: step for day in days if (step := step_of(model, day))}
    results = tasks.cached("learning couplings", list(steps.values()), names=["coupling_exact"])
    return {day: result["coupling_exact"] for day, result in zip(steps, results, strict=True)}


def day_number(model: Model, date: str) -> int:
    """Where a day that has couplings stands among the history's days."""
    history = model.history
    running = np.unique(history.day[history.ok.any(axis=1)])
    dates = history.days[running].astype("M8[D]").astype(str).tolist()
    if date not in dates:
        raise ValueError(
            f"{date} has no couplings; the days run from {min(dates, default='none')} to {max(dates, default='none')}"
        )
    return int(running[dates.index(date)])

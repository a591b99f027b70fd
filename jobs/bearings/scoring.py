"""Score blocks against their normals, and review the scores in order of time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection import diagnosis
from twinwatch.hybrid.vibration import normal
from twinwatch.hybrid.vibration.lives import Life
from twinwatch.hybrid.vibration.review import Memory, Stretch, review
from twinwatch.hybrid.vibration.variables import as_arrays, as_dataset
from twinwatch.jobs.bearings.learning import LEVELS, Model
from twinwatch.jobs.bearings.passes import over_blocks
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.storage.archive.cache import Arrays

_CONDITIONS = ("recording", "running", "sensor", "speed", "speed_seen", "load")
_SCORES = ("rise", "doubt", "spread", "score", "growth", "outside", "familiar")
_STRETCH_VALUES = 2**15  # blocks times channels that are reviewed at once


def _score_chunk(chunk: xr.Dataset, normals: Sequence[xr.Dataset], threshold: float) -> xr.Dataset:
    stages, starts = np.unique(chunk["stage"].values, return_index=True)
    chunk = chunk.assign_coords(time=np.arange(chunk.sizes["time"]))
    parts = []
    for stage, (start, stop) in zip(stages, pairwise([*starts, None]), strict=True):
        own = chunk.isel(time=slice(start, stop))
        parts.append(normal.score(own, own, normals[stage], threshold=threshold))
    return as_dataset(
        {name: np.concatenate([part[name].values for part in parts]) for name in _SCORES}
    )


def _score(tasks: Tasks, model: Model, rows: np.ndarray) -> xr.Dataset:
    """These rows' scores, each by the latest normal before it."""
    blocks = model.history.whole[rows]
    more = as_dataset(
        {name: blocks.conditions[name] for name in _CONDITIONS} | {"stage": model.stage[rows]}
    )
    function = partial(_score_chunk, normals=model.normals, threshold=model.options.threshold)
    return over_blocks(tasks, "scoring", function, blocks, (*LEVELS, "moments"), more)


@dataclass
class LifeSoFar:
    """What the next blocks of a life are judged with.

    Attributes
    ----------
    usual_lines
        The defects' lines in each stage's baseline (stage, component, defect), in dB.
    recent_lines
        Their rises in the latest blocks (component, block, defect).
    """

    memory: Memory
    usual_lines: np.ndarray
    recent_lines: np.ndarray

    @classmethod
    def start(cls, model: Model, life: Life) -> Self:
        components, defects = len(model.components), len(diagnosis.DEFECTS)
        return cls(
            Memory.start(life, len(model.history.channels)),
            np.full((len(life.stages), components, defects), np.nan, np.float32),
            np.zeros((components, diagnosis.RECENT, defects)),
        )

    def learn_lines(self, life: Life, lines: np.ndarray) -> None:
        """From the lines (block, component, defect) of the life's blocks, from its first on."""
        for usual, stage in zip(self.usual_lines, life.stages, strict=True):
            for component, own in enumerate(lines[stage.rows - life.span.start].swapaxes(0, 1)):
                if (known := own[np.isfinite(own[:, 0])]).size:
                    usual[component] = np.median(known, axis=0)

    def diagnose(self, life: Life, rows: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """The defect (block, component) whose lines have grown since the baseline."""
        named = np.full(lines.shape[:2], diagnosis.UNKNOWN, object)
        if not (starts := [stage.start for stage in life.stages if stage.start is not None]):
            return named
        stage = np.searchsorted(starts, rows, "right") - 1
        for component, recent in enumerate(self.recent_lines):
            rises = lines[:, component] - self.usual_lines[stage, component]
            known = (stage >= 0) & np.isfinite(rises[:, 0])
            rises = np.concatenate([recent, rises[known]])
            named[known, component] = diagnosis.diagnose(rises)[len(recent) :]
            recent[:] = rises[-len(recent) :]
        return named


def review_from(
    tasks: Tasks,
    model: Model,
    first_row: int,
    so_far: LifeSoFar | None,
    strengths: np.ndarray,
    pauses: Sequence[int],
) -> Iterator[tuple[int, Arrays, LifeSoFar]]:
    """Verdicts from a row on, a stretch at a time, each with its end and the state there.

    `so_far` is the state at the first row, unless a life begins there. `strengths` are the defects'
    lines (block, channel, defect) from that row on. A stretch ends at each of the `pauses`.
    """
    history, count = model.history, model.history.times.size
    scored = first_row + np.flatnonzero(model.stage[first_row:] >= 0)
    scores = _score(tasks, model, scored) if scored.size else xr.Dataset()
    lines = np.stack(
        [np.fmax.reduce(strengths[:, members], axis=1) for members in model.components.values()],
        axis=1,
    )
    regular = range(first_row, count, _STRETCH_VALUES // len(history.channels))
    edges = {*regular, *pauses, *(life.span.stop for life in model.lives)}
    for start, stop in pairwise(sorted(edge for edge in edges if edge >= first_row)):
        rows, life = slice(start, stop), model.lives[history.whole.conditions["life"][start]]
        if so_far is None or start == life.span.start:
            so_far = LifeSoFar.start(model, life)
            so_far.learn_lines(life, lines[start - first_row :])
        first, last = scored.searchsorted([start, stop])
        own = None
        if last > first:
            labels = {
                name: history.whole.conditions[name][scored[first:last]]
                for name in ("time", "recording")
            }
            own = as_dataset(as_arrays(scores.isel(time=slice(first, last))) | labels)
        stretch = Stretch(
            life, rows, history.indicators.isel(time=rows), history.conditions.isel(time=rows), own
        )
        found = as_arrays(review(stretch, model.options, so_far.memory))
        found["diagnosis"] = so_far.diagnose(
            life, np.arange(start, stop), lines[start - first_row : stop - first_row]
        )
        yield stop, found, so_far

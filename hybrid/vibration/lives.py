"""A machine's lives: the blocks between two events, and the stages of each one's baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from twinwatch.hybrid.vibration import baseline
from twinwatch.hybrid.vibration.baseline import Period, Stage


@dataclass(frozen=True)
class Life:
    """The blocks between two events, their baseline's stages, and the normal of each.

    Rows count among all of the machine's blocks.
    """

    span: slice
    stages: list[Stage]
    normals: Sequence[xr.Dataset] = ()

    def scored_by_stage(self) -> list[slice]:
        """The blocks that each stage scores. The first also scores those that it learnt from."""
        starts = [stage.start for stage in self.stages if stage.start is not None]
        edges = [int(self.stages[0].rows[0]), *starts[1:], self.span.stop] if starts else []
        return [slice(*edges[n : n + 2]) for n in range(len(starts))]

    @property
    def first_scored(self) -> int:
        """The first block that has a score; the end of the life if none has."""
        return next((span.start for span in self.scored_by_stage()), self.span.stop)

    @property
    def complete(self) -> bool:
        return bool(self.stages) and self.stages[-1].complete

    @property
    def final_from(self) -> int:
        """The first block after the complete baseline; the end of the life if there is none."""
        return self.stages[-1].start or 0 if self.complete else self.span.stop


def _placed(stage: Stage, rows: np.ndarray, recording: np.ndarray, end: int) -> Stage:
    """A stage among the candidate `rows`, as among all blocks. It starts with a whole recording."""
    if stage.start is None:
        return replace(stage, rows=rows[stage.rows])
    start = int(recording.searchsorted(recording[rows[stage.start - 1]], "right"))
    return replace(stage, rows=rows[stage.rows], start=min(start, end))


def plan_lives(
    conditions: xr.Dataset, wanted: int | Period | None, grow: Callable[[np.ndarray], list[Stage]]
) -> list[Life]:
    """Each life's stages. `grow` is `baseline.grow` on the blocks that it is given the rows of."""
    lives, recording = [], conditions["recording"].values
    begins = np.unique(conditions["life"].values, return_index=True)[1].tolist()
    for begin, end in zip(begins, [*begins[1:], recording.size], strict=True):
        own = conditions.isel(time=slice(begin, end))
        if named := baseline.named_stage(own, wanted):
            start = None if named.start is None else begin + named.start
            stages = [replace(named, rows=begin + named.rows, start=start)]
        else:
            rows = begin + baseline.candidates(own)
            stages = (
                [_placed(stage, rows, recording, end) for stage in grow(rows)] if rows.size else []
            )
        lives.append(Life(slice(begin, end), stages))
    return lives

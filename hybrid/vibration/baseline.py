"""Which blocks a machine's normal is learnt from, and from which block on each normal applies.

A baseline that the user names is learnt once it is complete. Otherwise it grows in stages: each
recording is first judged, provisionally, by those before it, and only then learnt from.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection.alarms import CONFIRM, episodes
from twinwatch.hybrid.vibration import quality
from twinwatch.hybrid.vibration.normal import score
from twinwatch.hybrid.vibration.start import FIRST, are_enough

RECORDINGS = 144  # that complete a baseline
RECORDINGS_IF_SLOW = 20  # that do, if they span `_SLOW_HOURS`
MOST = 2 * RECORDINGS  # recordings looked at, and blocks of a named baseline that are learnt from
_SLOW_HOURS = 30 * 24.0
# The widest provisional margin in dB, for a baseline of an hour or less and of a day or more.
# Minutes of recording have seen neither a machine warm up nor its daily round.
_MARGINS = (3.0, 1.5)

Period = tuple[np.datetime64, np.datetime64]


@dataclass(frozen=True)
class Stage:
    """A normal to learn from the blocks `rows`, which judges those from `start` on.

    `start` is None while there are too few to judge by. `margin` is in dB.
    """

    rows: np.ndarray
    start: int | None
    complete: bool = False
    margin: float = 0.0

    @property
    def sample(self) -> np.ndarray:
        """Enough of the rows to learn from."""
        return evenly_spaced(self.rows, at_most=MOST)


def as_table(stages: list[Stage], blocks: int) -> dict[str, np.ndarray]:
    """Stages of a baseline among so many blocks, as arrays that can be stored."""
    return {
        "member": np.array([np.isin(np.arange(blocks), stage.rows) for stage in stages]),
        "start": np.array([stage.start or 0 for stage in stages]),
        "complete": np.array([stage.complete for stage in stages]),
        "margin": np.array([stage.margin for stage in stages]),
    }


def from_table(table: dict[str, np.ndarray]) -> list[Stage]:
    columns = (table[name].tolist() for name in ("member", "start", "complete", "margin"))
    return [
        Stage(np.flatnonzero(member), start or None, complete, margin)
        for member, start, complete, margin in zip(*columns, strict=True)
    ]


def evenly_spaced(rows: np.ndarray, *, at_most: int) -> np.ndarray:
    return rows[np.linspace(0, rows.size - 1, min(rows.size, at_most)).round().astype(int)]


def usable_rows(conditions: xr.Dataset) -> np.ndarray:
    """The blocks in which the machine ran, with at least one sensor working."""
    return np.flatnonzero(quality.usable(conditions).any(axis=1))


def named_stage(conditions: xr.Dataset, wanted: int | Period | None) -> Stage | None:
    """The baseline that the user vouches for in this life; None if that names none."""
    rows, time = usable_rows(conditions), conditions["time"].values
    if wanted is None or not rows.size:
        return None
    if isinstance(wanted, int):
        complete = rows.size >= wanted
        return Stage(rows[:wanted], int(rows[wanted - 1]) + 1 if complete else None, complete)
    within = rows[(time[rows] >= wanted[0]) & (time[rows] < wanted[1])]
    if time[-1] < wanted[1]:
        return Stage(within, None) if within.size else None
    return Stage(within, int(within[-1]) + 1, True) if within.size >= FIRST else None


def candidates(conditions: xr.Dataset) -> np.ndarray:
    """The blocks that a growing baseline may learn from: two at most of each early recording."""
    rows, recording = usable_rows(conditions), conditions["recording"].values
    first = recording[conditions["first"].values]
    rows = rows[np.isin(recording[rows], first) | (recording[rows] > first.max(initial=-1))]
    heads, counts = np.unique(recording[rows], return_index=True, return_counts=True)[1:]
    return np.union1d(rows[heads[:MOST]], rows[(heads + counts // 2)[:MOST]])


def _stage(rows: np.ndarray, start: int, conditions: xr.Dataset, *, last: bool) -> Stage:
    count = np.unique(conditions["recording"].values[rows]).size
    gaps = np.diff(conditions["time"].values[rows]) / np.timedelta64(1, "h")
    hours = max(gaps.sum() - gaps.max(initial=0), 1)  # one wrong date must not age the baseline
    done = min(1, max(count / RECORDINGS, min(count / RECORDINGS_IF_SLOW, hours / _SLOW_HOURS)))
    widest = np.interp(np.log(hours), np.log([1, 24]), _MARGINS)
    return Stage(rows, start, done == 1 or last, float(widest * np.sqrt(1 - done)))


def _suspect(odd: np.ndarray) -> np.ndarray:
    """The odd recordings that confirm an alarm, or may yet."""
    suspect = np.zeros(odd.size, bool)
    for start, stop in episodes(odd):
        suspect[start:stop] = stop - start >= CONFIRM or stop == odd.size
    return suspect


def grow(
    indicators: xr.Dataset,
    conditions: xr.Dataset,
    learn: Callable[[np.ndarray, float], xr.Dataset],
    threshold: float,
) -> list[Stage]:
    """The stages of a baseline, given its `candidates` alone. Rows count among those.

    `learn` gives the normal of some rows, with a margin. A recording is not learnt from if it is
    suspect by the latest stage, or by the first: a fault that grows while the baseline does is not
    followed far.
    """
    _, heads, recording = np.unique(conditions["recording"], return_index=True, return_inverse=True)
    seen = int(conditions["first"].sum())
    if not seen or not are_enough(conditions["time"].values[heads[:seen]]):
        return [Stage(np.arange(recording.size), None)] if recording.size else []

    def blocks(rows: np.ndarray) -> tuple[xr.Dataset, xr.Dataset]:
        return indicators.isel(time=rows), conditions.isel(time=rows)

    rows = np.flatnonzero(recording < seen)
    stages, odd = [_stage(rows, rows.size, conditions, last=False)], np.zeros(seen, bool)
    normals = {0: learn(rows, stages[0].margin)}
    while not stages[-1].complete:
        learnt = np.unique(recording[stages[-1].rows]).size
        goal = RECORDINGS_IF_SLOW if learnt < RECORDINGS_IF_SLOW else RECORDINGS
        if (seen := min(odd.size + min(learnt // 2, goal - learnt), MOST)) > heads.size:
            break
        if (latest := len(stages) - 1) not in normals:
            normals[latest] = learn(stages[-1].rows, stages[-1].margin)
        new = np.flatnonzero((recording >= odd.size) & (recording < seen))
        above = [
            (score(*blocks(new), normals[n])["score"].values > threshold).any(axis=1)
            for n in {0, latest}
        ]
        odd = np.append(odd, np.bincount(recording[new] - odd.size, np.any(above, axis=0)) > 0)
        rows = np.flatnonzero(np.isin(recording, np.flatnonzero(~_suspect(odd))))
        if rows.size > stages[-1].rows.size or seen == MOST:
            stages.append(_stage(rows, int(new[-1]) + 1, conditions, last=seen == MOST))
    return stages


def unsteadiness(rises: np.ndarray) -> tuple[str, float] | None:
    """A "trend" or "step" in a baseline's rises (block, band) and its size in dB, if it has one."""
    count = len(rises)
    if count < 12 or np.isnan(rises).any():
        return None
    change = np.median(rises[-count // 4 :], axis=0) - np.median(rises[: count // 4], axis=0)
    noise = np.maximum(np.median(np.abs(np.diff(rises, axis=0)), axis=0) / (0.6745 * 2**0.5), 0.2)
    band = int(np.argmax(np.abs(change) / noise))
    if abs(change[band]) < max(1.0, 3 * noise[band]):
        return None
    level = rises[:, band] - rises[:, band].mean()
    before = np.arange(1, count)
    by_step = (np.cumsum(level)[:-1] ** 2 * count / (before * (count - before))).max()
    by_trend = np.corrcoef(level, np.arange(count))[0, 1] ** 2 * (level**2).sum()
    return "step" if by_step > by_trend else "trend", float(change[band])

"""Scores and alarm episodes from one channel's band levels. Nothing here looks ahead."""

import numpy as np

THRESHOLD = 3.5
CONFIRM = 3  # blocks in a row above the threshold
CLEAR = 144  # scored blocks in a row without such a run
MEMORY = 432  # blocks, out of alarm, that the reference follows
_REFRESH = 24
_FEW = 6  # widens the scatter of n blocks by 6 / n, much as Student's t would
Bounds = tuple[np.ndarray | None, np.ndarray | None]
_FLOOR = 0.2  # dB; the least scatter assumed, so that a very steady rig is not hair-triggered
_ALLOWANCE = (3.0, 6.0)  # dB; the least and the most drift that the reference may follow


def centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median over the first axis, and the standard deviation that the median deviation implies."""
    middle = slice((len(values) - 1) // 2, len(values) // 2 + 1)
    centre = np.sort(values.T).T[middle].mean(axis=0)
    return centre, 1.4826 * np.sort(np.abs(values - centre).T).T[middle].mean(axis=0)


def deviations(
    levels: np.ndarray, healthy: np.ndarray, bounds: Bounds = (None, None)
) -> np.ndarray:
    """Each block's largest rise in any band over the healthy blocks' median, held within `bounds`.

    The unit is their standard deviation. Few blocks would understate some band's by chance, so
    none is taken as steadier than the typical band.
    """
    centre, spread = centre_and_spread(healthy)
    spread = np.maximum(spread, max(np.median(spread), _FLOOR)) * (1 + _FEW / len(healthy))
    return ((levels - np.clip(centre, *bounds)) / spread).max(axis=1)


def score_levels(
    levels: np.ndarray, baseline: np.ndarray, threshold: float = THRESHOLD
) -> tuple[np.ndarray, np.ndarray]:
    """Score the blocks (block, band) that follow a baseline, and say which are in alarm.

    The score is the largest rise of any band, in standard deviations of recent healthy blocks.
    Their median is the reference, but it follows a drift only a few dB above the baseline.
    """
    base, scatter = centre_and_spread(baseline)
    ceiling = base + np.clip(6 * scatter, *_ALLOWANCE)
    scores, alarms = np.empty(len(levels)), np.zeros(len(levels), bool)
    history, streak, hold = baseline[-MEMORY:], 0, 0
    for start in range(0, len(levels), _REFRESH):
        part = slice(start, start + _REFRESH)
        scores[part] = deviations(levels[part], history, (base, ceiling))
        for index, above in enumerate((scores[part] > threshold).tolist(), start):
            streak = streak + 1 if above else 0
            hold = CLEAR if streak >= CONFIRM else max(hold - 1, 0)
            alarms[index] = hold > 0
        history = np.concatenate([history, levels[part][~alarms[part]]])[-MEMORY:]
    return scores, alarms


def carry(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Values given only where `known`, held until the next; zero before the first."""
    return np.concatenate([np.zeros((1, *values.shape[1:]), values.dtype), values])[
        np.cumsum(known)
    ]


def episodes(alarm: np.ndarray) -> np.ndarray:
    """The (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(alarm, prepend=False, append=False)).reshape(-1, 2)


def unsteadiness(baseline: np.ndarray) -> tuple[str, float] | None:
    """A "trend" or "step" inside a baseline (block, band) and its size in dB, if it has one."""
    count = len(baseline)
    if count < 12:
        return None
    change = np.median(baseline[-count // 4 :], axis=0) - np.median(baseline[: count // 4], axis=0)
    noise = np.maximum(centre_and_spread(np.diff(baseline, axis=0))[1] / 2**0.5, _FLOOR)
    band = int(np.argmax(np.abs(change) / noise))
    if abs(change[band]) < max(1.0, 3 * noise[band]):
        return None
    level = baseline[:, band] - baseline[:, band].mean()
    before = np.arange(1, count)
    by_step = (np.cumsum(level)[:-1] ** 2 * count / (before * (count - before))).max()
    by_trend = np.corrcoef(level, np.arange(count))[0, 1] ** 2 * (level**2).sum()
    return "step" if by_step > by_trend else "trend", float(change[band])

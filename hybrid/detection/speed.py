"""Shaft speed from the signal: lines that follow the shaft all move by one ratio."""

import numpy as np
from scipy import fft

LINES = 16
STEADY = 0.03  # smaller changes of speed are no change
_PROMINENCE = 25.0  # power over the local median, which noise reaches about once in 1e5 bins
_REFERENCE = 12  # blocks that define the lines
_SPAN = 64  # bins to a local median


def find_lines(block: np.ndarray) -> np.ndarray:
    """The lowest `LINES` spectral lines of a centred block, in bins, padded with NaN."""
    lines = np.full(LINES, np.nan, np.float32)
    bins = min(block.shape[1] // 4, 2048) // _SPAN * _SPAN
    if not bins:
        return lines
    raw = fft.rfft(block)[:, : bins + 2]
    size = np.abs(
        raw[:, 1:-1] - (raw[:, :-2] + raw[:, 2:]) / 2
    )  # through a Hann window, from bin 1
    spans = size.reshape(len(size), -1, _SPAN)
    floor = np.sort(spans)[..., _SPAN // 2, None]
    height = (spans / np.maximum(floor, 1e-30)).reshape(len(size), -1).max(axis=0)
    left, middle, right = height[:-2], height[1:-1], height[2:]
    peaks = np.flatnonzero((middle**2 > _PROMINENCE) & (middle > left) & (middle >= right))
    peaks = peaks[peaks > 5][:LINES]
    shift = 2 * (right[peaks] - left[peaks]) / (left[peaks] + 2 * middle[peaks] + right[peaks])
    lines[: peaks.size] = peaks + 2 + shift
    return lines


def _found(wanted: np.ndarray, lines: np.ndarray, slack: float) -> np.ndarray:
    return (np.abs(wanted[..., None] - lines) < 0.5 + slack * wanted[..., None]).any(axis=-1)


def speed_ratio(lines: np.ndarray) -> np.ndarray:
    """Each block's speed over that of the first blocks, from its lines (block, line).

    A block whose lines do not tell has the last speed that three blocks in a row agreed on.
    """
    ratio = np.ones(len(lines))
    first = lines[:_REFERENCE]
    if len(lines) <= _REFERENCE:
        return ratio
    candidates = first[np.argsort(np.isfinite(first).sum(axis=1))[len(first) // 2]]
    reference = candidates[_found(candidates, first[:, None], 0.01).mean(axis=0) >= 0.75]
    if not reference.size:
        return ratio
    stayed = _found(reference, lines[:, None], 0.01).sum(axis=1)
    for index in np.flatnonzero(stayed < 2 / 3 * reference.size):
        new = lines[index][
            ~_found(lines[index], first.ravel(), 0.01)
        ]  # not one that comes and goes
        tried = (new[:, None] / reference).ravel()
        tried = tried[(tried > 0.4) & (tried < 2.5)]
        tried = tried[np.argsort(np.abs(np.log(tried)))]
        moved = _found(tried[:, None] * reference, lines[index], 0.005).sum(axis=1)
        evident = moved.max(initial=0) >= max(
            min(2, reference.size), reference.size / 2, stayed[index] + 1
        )
        ratio[index] = tried[moved.argmax()] if evident else np.nan
    ratio[:_REFERENCE] = 1
    steady = np.abs(np.diff(ratio, prepend=1) / ratio) < STEADY
    confirmed = np.where(steady & np.roll(steady, 1), np.arange(len(ratio)), 0)
    return np.where(np.isnan(ratio), ratio[np.maximum.accumulate(confirmed)], ratio)


def group(values: np.ndarray, tolerance: np.ndarray) -> list[np.ndarray]:
    """Group blocks: each joins the earliest group whose first block is within its `tolerance`."""
    left = np.arange(len(values))
    groups: list[np.ndarray] = []
    while left.size:
        near = np.abs(values[left] - values[left[0]]) <= tolerance[left]
        near |= np.isnan(values[left]) & np.isnan(values[left[0]])
        near[0] = True
        groups.append(left[near])
        left = left[~near]
    return groups

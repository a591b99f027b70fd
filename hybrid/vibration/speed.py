"""Shaft speed from the signal, where it really shows: lines that follow the shaft move together."""

import numpy as np

from twinwatch.hybrid.vibration.spectrum import is_hum

_SHORTEST = 0.2  # s; a shorter block has too few lines, and a defect's own would pass for them
_FEWEST_LINES = 3
_RECURRING = 0.75  # the share of the first recordings in which a line must be found
_EXPLAINED = 0.7  # the share of the lines that must have either moved by one ratio, or stayed
_STEADY = 0.02  # smaller changes of speed are no change
_RATIOS = (0.4, 2.5)


def _found(wanted: np.ndarray, lines: np.ndarray, resolution: float, slack: float) -> np.ndarray:
    """Whether each wanted frequency is among the lines, to within a share `slack` of it."""
    near = np.abs(wanted[..., None] - lines) < 0.25 * resolution + slack * wanted[..., None]
    return np.any(near, axis=-1)


def _ratio(reference: np.ndarray, lines: np.ndarray, resolution: float) -> float:
    """The ratio by which the clearest line and most others have moved; NaN if none is evident."""
    stayed = _found(reference, lines, resolution, _STEADY / 2)
    tried = (lines[:, None] / reference[~stayed]).ravel()
    tried = tried[(tried > _RATIOS[0]) & (tried < _RATIOS[1])]
    if tried.size:
        moved = _found(tried[:, None] * reference, lines, resolution, 0.002)
        explained = moved | stayed
        counts = moved.sum(axis=1) * (explained[:, 0] & (explained.mean(axis=1) >= _EXPLAINED))
        if counts.max() >= max(_FEWEST_LINES, reference.size / 2, stayed.sum() + 1):
            best = tried[counts == counts.max()]
            return float(np.median(best)) if np.ptp(best) < 0.05 * best[0] else np.nan
    return 1.0 if stayed.size and stayed[0] and stayed.mean() > 0.5 else np.nan


def _reference(first: np.ndarray, resolution: float) -> np.ndarray:
    """The lines of one of the first blocks that recur in the others, at whatever speed they ran."""
    best = np.empty(0)
    for lines in first:
        own = lines[np.isfinite(lines)]
        ratios = np.array([_ratio(own, other, resolution) for other in first])
        found = _found(ratios[:, None] * own, first[:, None], resolution, _STEADY / 2)
        recurring = own[found.mean(axis=0) >= _RECURRING]
        if recurring.size > best.size and not is_hum(recurring, resolution).all():
            best = recurring * np.nanquantile(ratios, 0.5, method="lower")
    return best if best.size >= _FEWEST_LINES else best[:0]


def shown_ratio(
    lines: np.ndarray, first: np.ndarray, block_seconds: float, known: np.ndarray
) -> np.ndarray:
    """Each block's speed over the typical speed of the rows `first`; NaN where it does not show.

    `lines` are in Hz, along (block, line). The ratios of the earliest blocks may be `known`.
    """
    new, resolution = lines[known.size :], 1 / block_seconds
    ratio = np.full(len(new), np.nan)
    usable = new.size and block_seconds >= _SHORTEST
    if usable and (reference := _reference(lines[first], resolution)).size:
        stayed = _found(reference, new[:, None], resolution, _STEADY / 2)
        ratio[stayed[:, 0] & (stayed.mean(axis=1) >= _RECURRING)] = 1
        for row in np.flatnonzero(np.isnan(ratio) & np.isfinite(new[:, 1])):
            ratio[row] = _ratio(reference, new[row], resolution)
    return np.append(known, np.where(np.abs(ratio - 1) < _STEADY, 1, ratio))


def is_steady(ratio: np.ndarray, first: np.ndarray) -> bool:
    """Whether nearly all of the rows `first` show the same speed."""
    return bool(np.sum(ratio[first] == 1) > _RECURRING * first.size)


def hold_steady(ratio: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Fill the gaps of a machine that runs steadily, with the last speed shown twice in a row."""
    if not is_steady(ratio, first):
        return ratio
    shown = ratio[np.isfinite(ratio)]
    twice = np.abs(np.diff(np.log(shown), prepend=0)) < _STEADY
    held = np.append(1, np.where(twice, shown, np.nan))
    return np.where(np.isnan(ratio), held[np.cumsum(np.isfinite(ratio))], ratio)

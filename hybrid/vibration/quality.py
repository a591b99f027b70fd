"""What one block shows of its sensors: dropouts, clipping, and flat or duplicated channels."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal import moments

STATES = ("ok", "dead", "duplicate", "missing", "repeated", "weak", "rescaled")
OK, DEAD, DUPLICATE, MISSING, REPEATED, WEAK, RESCALED = range(len(STATES))
MAX_DROPOUT = 0.02  # the share of a channel's samples that a block may lack and still be used
_ENOUGH = 20  # complete blocks for which a fit keeps a channel, however many it misses
_FAINT = 0.1  # of the quietest channel that shows the machine
_HISS_LAGS = 16
_TWINS = 0.99995  # correlation past which two channels are one signal


def prepare(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A block as centred, finite float32; and where a short dropout was filled with zeros.

    A channel that lacks more than `MAX_DROPOUT` of its samples is zero throughout.
    """
    mean = block.mean(axis=1, keepdims=True)
    if np.isfinite(mean).all():
        centred = np.empty(block.shape, np.float32)
        return np.subtract(block, mean, out=centred, casting="same_kind"), np.zeros(
            block.shape[1], bool
        )
    known = np.isfinite(block)
    known[known.mean(axis=1) < 1 - MAX_DROPOUT] = False
    mean = np.where(known, block, 0).sum(axis=1, keepdims=True) / np.maximum(
        known.sum(axis=1, keepdims=True), 1
    )
    return np.where(known, block - mean, 0).astype(np.float32), ~known[known.any(axis=1)].all(
        axis=0
    )


def _clipped(row: np.ndarray, low: float, high: float) -> int:
    """Samples piled up at an extreme: more there than in the tenth of the range next to it."""
    total = 0
    for edge in (low, high):
        at = np.count_nonzero(row == edge)
        if at > 3:
            near = np.abs(row - edge) < (high - low) / 10
            total += int(at) if len(np.unique(row[:2048])) > 32 and 4 * at > near.sum() - at else 0
    return total


def _only_hisses(products: np.ndarray, scale: np.ndarray, samples: int) -> np.ndarray:
    """The channels that hold faint white noise, unrelated to any other, while another holds more."""
    correlation = np.abs(products[:_HISS_LAGS]) / np.maximum(np.outer(scale, scale), 1e-37)
    np.fill_diagonal(correlation[0], 0)
    related = (
        np.maximum(correlation.max(axis=(0, 1)), correlation.max(axis=(0, 2))) > 6 / samples**0.5
    )
    return ~related & (scale < _FAINT * scale[related].min()) if related.any() else related


def inspect(block: np.ndarray, centred: np.ndarray, products: np.ndarray) -> dict[str, np.ndarray]:
    """What one block shows of its sensors, given its `prepare`d form and its moments."""
    low, high, missing = block.min(axis=1), block.max(axis=1), np.zeros(len(block), int)
    if np.isnan(low).any():
        low, high = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
        missing = np.isnan(block).sum(axis=1)
    rms = np.sqrt(np.square(centred).sum(axis=1) / np.maximum(block.shape[1] - missing, 1))
    scale = np.sqrt(moments.variances(products))
    twins = np.abs(products[0]) > _TWINS * np.outer(scale, scale)
    state = np.where((twins & (high > low)).sum(axis=1) > 1, DUPLICATE, OK)
    state[~(high > low) | _only_hisses(products, scale, block.shape[1])] = DEAD
    state[missing > MAX_DROPOUT * block.shape[1]] = MISSING
    clipped = [_clipped(*each) for each in zip(block, low, high, strict=True)]
    return {
        "rms": np.select([state == MISSING, ~(high > low)], [np.nan, 0], rms),
        "sensor": state.astype(np.int8),
        "missing": missing,
        "clipped": np.array(clipped),
    }


def usable(conditions: xr.Dataset) -> np.ndarray:
    """Where (block, channel) the machine ran and the sensor worked."""
    return (conditions["sensor"].values == OK) & conditions["running"].values[:, None]


def alike(usable: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each set of channels that is usable in some blocks, with the rows of those blocks."""
    for among in np.unique(usable[usable.any(axis=1)], axis=0):
        yield among, np.flatnonzero((usable == among).all(axis=1))


def complete(ok: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The channels to fit, and the blocks that have them all, given which are ok (block, channel).

    The worst channel is given up until half the blocks, or `_ENOUGH` of them, are complete.
    """
    kept = np.any(ok, axis=0)
    while kept.sum() > 1 and ok[:, kept].all(axis=1).sum() < min(len(ok) / 2, _ENOUGH):
        kept[np.where(kept, ok.sum(axis=0), len(ok) + 1).argmin()] = False
    return kept, ok[:, kept].sum(axis=1) == max(kept.sum(), 1)

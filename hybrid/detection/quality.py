"""Which blocks and sensors can be trusted: standstill, dead and duplicated sensors, dropouts."""

import numpy as np

from hybrid.causal import moments

STATES = ("ok", "dead", "duplicate", "missing")
OK, DEAD, DUPLICATE, MISSING = range(4)
MAX_DROPOUT = 0.02  # the share of a channel's samples that a block may lack and still be used
STOPPED = 0.25  # of the running RMS, on every channel
SILENT = 0.1  # of the running RMS, on one channel while others run
START_UP = 20.0  # a jump this large on every channel at once is a start, not a fault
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
    state[~(high > low)] = DEAD
    state[missing > MAX_DROPOUT * block.shape[1]] = MISSING
    clipped = [_clipped(*each) for each in zip(block, low, high, strict=True)]
    return {
        "rms": np.select([state == MISSING, state == DEAD], [np.nan, 0], rms),
        "sensor": state.astype(np.int8),
        "missing": missing,
        "clipped": np.array(clipped),
    }


def _running_level(rms: np.ndarray, learn: int) -> np.ndarray:
    """Each channel's RMS in the first `learn` running blocks, judged from no later block."""
    held = np.lib.stride_tricks.sliding_window_view(rms, min(5, len(rms)), axis=0).min(axis=-1)
    end = learn
    while True:
        loud = (rms[:end] > STOPPED * held[: max(end - 4, 1)].max(axis=0)).any(axis=1)
        if loud.sum() >= learn or end >= len(rms):
            live = np.ma.masked_equal(rms[:end][loud], 0)
            return np.ma.median(live, axis=0).filled(0) if loud.any() else np.zeros(rms.shape[1])
        end += learn - loud.sum()


def classify(rms: np.ndarray, sensor: np.ndarray, learn: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether the machine ran in each block, and each sensor's state, for one stretch of its life."""
    known = np.nan_to_num(rms)
    level = _running_level(known, learn)
    if np.count_nonzero(level) > 1:
        ratio = known[:, level > 0] / level[level > 0]
        jumped = ratio.min(axis=1) > START_UP
        first = int(np.argmax(ratio.max(axis=1) > 1 / STOPPED))
        start = first + int(not jumped[first])
        if start < len(rms) and jumped[start : start + 3].all():
            level = _running_level(known[start:], learn)
    running = (known > STOPPED * level).any(axis=1) | np.isnan(rms).all(axis=1)
    silent = running[:, None] & (known < SILENT * level) & (sensor == OK)
    # At a standstill, sensors may read a constant or share one hum without being at fault.
    state = np.where(running[:, None] | (sensor == MISSING), np.where(silent, DEAD, sensor), OK)
    return running, state.astype(np.int8)


def complete(ok: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The channels to fit, and the blocks that have them all, given which are ok (block, channel).

    The worst channel is given up until half the blocks are complete.
    """
    kept = ok.sum(axis=0) > 0
    while kept.sum() > 1 and ok[:, kept].all(axis=1).mean() < 0.5:
        kept[np.where(kept, ok.sum(axis=0), len(ok) + 1).argmin()] = False
    return kept, ok[:, kept].sum(axis=1) == max(kept.sum(), 1)

"""In which channel a change arises, without knowing the graph.

Let S be a block's cross-spectrum and K the inverse of the baseline's. If channel k's own noise
grows, S changes only among k and its descendants, while K ties k only to itself and its parents.
In any DAG the two meet at k alone, so the diagonal of S K is 1 plus each channel's own growth,
whatever the order, the gains and the units.
"""

import numpy as np

from twinwatch.hybrid.causal import exact, moments

ORDER = 8  # of the autoregression whose inverse spectrum is K
MIN_GROWTH = 0.05
_SCATTER = 0.1  # by which a block's power may fall short through chance
LEAD = 4.0  # standard errors by which a source must stand out


def precision(baseline: np.ndarray) -> np.ndarray:
    """K, as weights that turn a block's moments (lag, i, j) into the diagonal of S K."""
    count = baseline.shape[-1]
    gram = moments.toeplitz_gram(baseline, ORDER)
    taps = moments.residual_taps(exact.autoregression(gram, count))
    flat = taps.transpose(0, 2, 1).reshape(count, -1)
    scale = np.sqrt(moments.variances(baseline))
    scales = np.outer(scale, scale)
    inverse = np.linalg.pinv(flat @ gram @ flat.T / scales, hermitian=True) / scales
    by_lag = taps.transpose(2, 0, 1)
    pairs = [
        by_lag[lag:].swapaxes(1, 2) @ inverse @ by_lag[: ORDER + 1 - lag]
        for lag in range(ORDER + 1)
    ]
    weights = np.array([pair.sum(axis=0).T for pair in pairs])
    weights[0] /= 2
    return weights


def own_growth(blocks: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Growth (block, channel) of each channel's own noise power: 1 means that it has doubled."""
    weights = precision(baseline)
    terms = (blocks[:, : ORDER + 1] * weights).sum(axis=1)
    growth = terms.sum(axis=1) + terms.sum(axis=2) - 1
    # A source shakes itself. A channel that did not get louder only lost a path to a neighbour.
    before = 2 * (baseline[: ORDER + 1] * weights).sum(axis=0).diagonal()
    louder = 2 * np.einsum("bii->bi", terms) - (1 - _SCATTER) * before
    return np.where(growth > 2 * np.maximum(louder, 0), 0, growth)


def shares(growth: np.ndarray) -> np.ndarray:
    """Each channel's share of the growth. A block in which nothing grew has no shares above 0."""
    positive = np.maximum(growth, 0)
    return positive / np.maximum(np.nansum(positive, axis=-1, keepdims=True), 1e-12)


def sources(growth: np.ndarray) -> list[int]:
    """The components in which trouble starts, from recent blocks' growth (block, component).

    The list is empty where the blocks cannot tell: nothing stands out from its own scatter, all
    have grown alike, or a large fall shows that a path changed rather than a source.
    """
    if len(growth) < 3:
        return []
    middle = np.median(growth, axis=0)
    # Shares, since a fault that grows from block to block is not thereby in doubt
    share = growth / np.maximum(np.abs(growth).sum(axis=1, keepdims=True), 1e-12)
    typical = np.median(share, axis=0)
    error = 1.25 * 1.4826 * np.median(np.abs(share - typical), axis=0) / np.sqrt(len(growth))
    sure = (np.abs(middle) > MIN_GROWTH) & (np.abs(typical) > LEAD * error)
    largest = middle[sure].max(initial=0)
    named = sure & (middle >= largest / 2)
    rivalled = middle.max() > largest or (middle[sure] < -largest / 2).any()
    if rivalled or named.sum() > max(1, named.size / 2):
        return []
    return np.flatnonzero(named).tolist()

"""VAR-LiNGAM (Hyvärinen et al., 2010), pooled over blocks, with each link's stability."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from twinwatch.hybrid.causal import exact, moments
from twinwatch.hybrid.causal.graph import Graph

if TYPE_CHECKING:
    import xarray as xr

MAX_ORDER = 8
MAX_SAMPLES = 200_000  # pooled, from the start of each block
STABLE = 0.9
_RESAMPLES = 200
_GROUPS = 24  # of blocks, which are what is resampled
_WEAKEST = 0.02  # a link's least effect, in standard deviations of its effect's residual
_DEPENDENT = 0.05  # correlation of two residuals' sizes past which they are not independent


@dataclass(frozen=True)
class Discovery:
    """What the blocks say about the graph.

    Attributes
    ----------
    coupling, stability
        By (effect, cause, lag): the links found, and the share of resamples that have each.
    declined
        Why the graph is not to be acted on; empty if it is.
    """

    coupling: np.ndarray
    stability: np.ndarray
    declined: str


def _entropy_gap(logcosh: np.ndarray, bump: np.ndarray) -> np.ndarray:
    """How far below a Gaussian's the entropy lies (Hyvärinen's approximation, 1998)."""
    return 79.047 * (logcosh - 0.37457) ** 2 + 7.4129 * bump**2


def _contrasts(values: np.ndarray) -> np.ndarray:
    """The two means behind `_entropy_gap`, for standardised values (..., group, sample)."""
    size = np.abs(values)
    logcosh = (size + np.log(1 + np.exp(-2 * size))).mean(axis=-1) - np.log(2)
    return np.array([logcosh, (values * np.exp(-0.5 * size * size)).mean(axis=-1)])


def _causal_order(
    residuals: np.ndarray, weights: np.ndarray
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """DirectLiNGAM on residuals (channel, group, sample).

    Returns the order; whether each resample puts each (effect, cause) that way round; and the
    part of each channel that those before it do not explain, standardised.
    """
    count, size = len(residuals), residuals[0].size
    left, order = list(range(count)), []
    agrees = np.ones((len(weights), count, count), bool)
    residuals = residuals.astype(np.float32)
    while left:
        now = residuals[left] / residuals[left].std(axis=(1, 2), keepdims=True)
        rho = now.reshape(len(left), -1) @ now.reshape(len(left), -1).T / np.float32(size)
        spread = np.sqrt(np.maximum(1 - rho**2, 1e-6))
        # [j, i]: what is left of j once i has explained it; on the diagonal, i itself
        means = np.empty((2, len(left), len(left), now.shape[1]))
        for j, i in np.ndindex(*rho.shape):
            means[:, j, i] = _contrasts(
                now[i] if i == j else (now[j] - rho[j, i] * now[i]) / spread[j, i]
            )
        gap = _entropy_gap(*np.moveaxis(means @ weights.T, -1, 1))
        evidence = np.einsum("rii->ri", gap)[:, None, :] + gap
        evidence = evidence - evidence.swapaxes(1, 2)  # for i -> j
        first = int((np.minimum(evidence[0], 0) ** 2).sum(axis=0).argmin())
        agrees[:, left, left[first]] = evidence[:, :, first] > 0
        residuals[left] = now - rho[:, first, None, None] * now[first]
        residuals[left[first]] = now[first]
        order.append(left.pop(first))
    return order, agrees, residuals


def _order_by_bic(gram: np.ndarray, count: int, size: int) -> int:
    criteria = []
    for order in range(len(gram) // count):
        past = slice(count, count * (order + 1))
        explained = gram[:count, past] @ np.linalg.lstsq(gram[past, past], gram[past, :count])[0]
        fit = np.linalg.slogdet(gram[:count, :count] - explained)[1]
        criteria.append(size * fit + np.log(size) * order * count**2)
    return max(1, int(np.argmin(criteria)))


def _objection(sources: np.ndarray, unsure: int) -> str:
    size = sources[0].size
    if (size * _entropy_gap(*_contrasts(sources).mean(axis=-1)) < 15).sum() > 1:
        return "the residuals are too close to Gaussian for any direction to show"
    sizes = np.abs(sources) / np.abs(sources).mean(axis=2, keepdims=True)
    dependence = np.atleast_2d(np.corrcoef(sizes.reshape(len(sizes), -1))) - np.eye(len(sizes))
    if np.abs(dependence).max() > max(_DEPENDENT, 5 / np.sqrt(size)):
        return "the residuals stay dependent, as under a common cause or a feedback loop"
    return f"the direction of {unsure} link(s) changes when blocks are resampled" if unsure else ""


def discover(blocks: np.ndarray, *, max_order: int = MAX_ORDER, seed: int = 0) -> Discovery:
    """Find the graph of finite blocks (block, channel, sample)."""
    blocks = blocks[:, :, : max(MAX_SAMPLES // len(blocks), 16 * max_order)]
    pieces = math.ceil(
        _GROUPS / len(blocks)
    )  # few blocks are cut up, to have something to resample
    count, length = blocks.shape[1], blocks.shape[2] // pieces
    scale = blocks.std(axis=2).mean(axis=0)
    if not (scale > 0).all():
        raise ValueError("a channel is constant or has missing samples; leave it out")
    data = (blocks - blocks.mean(axis=2, keepdims=True))[..., : length * pieces] / scale[:, None]
    data = data.reshape(-1, count, pieces, length).swapaxes(1, 2).reshape(-1, count, length)
    lagged = np.concatenate(
        [data[..., max_order - lag : length - lag] for lag in range(max_order + 1)], axis=1
    )
    grams, size = lagged @ lagged.swapaxes(1, 2), lagged[:, 0].size
    order = _order_by_bic(grams.sum(axis=0), count, size)
    terms = count * (order + 1)
    grams, gram = grams[:, :terms, :terms], grams[:, :terms, :terms].sum(axis=0)

    mask = np.tile(np.arange(order + 1) > 0, (count, count, 1))
    names = ("",) * count
    innovations = moments.residual_taps(exact.solve(gram, Graph(names, mask, True)))
    residuals = innovations.swapaxes(1, 2).reshape(count, -1) @ lagged[:, :terms]
    weights = np.random.default_rng(seed).dirichlet(np.ones(len(data)), _RESAMPLES + 1)
    weights[0] = 1 / len(data)  # the data as they are; the rest is a Bayesian bootstrap
    ranking, agrees, sources = _causal_order(residuals.swapaxes(0, 1), weights)

    rank = np.argsort(ranking)
    mask[..., 0] = rank[:, None] > rank
    present = np.zeros((len(weights), *mask.shape), bool)
    for effect in range(count):
        used = np.flatnonzero(mask[effect].T)
        inverse = np.linalg.pinv(gram[np.ix_(used, used)], hermitian=True)
        beta = inverse @ gram[used, effect]
        gradients = grams[:, used, effect] - grams[:, used][:, :, used] @ beta
        resampled = beta + len(data) * weights @ gradients @ inverse
        noise = (gram[effect, effect] - beta @ gram[used, effect]) / size
        # BIC's bar for one more term, with room for the number of links tried
        bar = max((np.log(size) + np.log(mask.size)) / size, _WEAKEST**2)
        strong = resampled**2 > bar * size * noise * inverse.diagonal()
        present[:, effect, used % count, used // count] = strong
    found = present[0].copy()
    unsure = int((found[..., 0] & (agrees[1:].mean(axis=0) < STABLE)).sum())
    present[..., 0] &= agrees
    coupling = exact.solve(gram, Graph(names, found, True)) * (scale[:, None] / scale)[..., None]
    return Discovery(coupling, present[1:].mean(axis=0), _objection(sources, unsure))


def discover_graph(
    signals: "xr.Dataset", *, max_order: int = MAX_ORDER, seed: int = 0
) -> "xr.Dataset":
    """Discover the graph of healthy blocks.

    Parameters
    ----------
    signals
        Holds ``samples`` along (time, channel, sample).
    max_order
        The highest order that BIC may choose.
    seed
        Seeds the resampling.

    Returns
    -------
    xarray.Dataset
        ``coupling`` and ``link_stability``. The attribute ``declined`` says why the graph is not
        to be acted on, and is empty if it is.
    """
    import xarray as xr

    samples = signals["samples"].transpose(..., "channel", "sample")
    found = discover(samples.values, max_order=max_order, seed=seed)
    dims, names = ("effect", "cause", "lag"), samples["channel"].values
    return xr.Dataset(
        {"coupling": (dims, found.coupling), "link_stability": (dims, found.stability)},
        {"effect": names, "cause": names, "lag": range(found.coupling.shape[2])},
        {"declined": found.declined},
    )

"""The least-squares couplings, finished from sums of lagged products."""

import numpy as np

from twinwatch.hybrid.causal.graph import Graph

CLUSTERS = 32  # stretches of time taken as independent for the standard errors
_RIDGE = 1e-13  # keeps exactly collinear channels solvable
_DENSE = 0.9  # the share of all links above which one inverse beats a solve for each effect
_COLLINEAR = 1e6  # a term's variance over what the others leave of it


def expand(products: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """The Gram matrix of ``[y[t], ..., y[t - order]]``, from its first block row.

    Each further row sums over the same samples but for one more at the start of every stretch
    and one fewer at its end. `heads` and `tails` hold those, latest first.
    """
    lags, channels = products.shape[:2]
    gram = np.empty((lags * channels,) * 2)
    gram[:channels] = products.transpose(1, 0, 2).reshape(channels, -1)
    gram[:, :channels] = gram[:channels].T.copy()
    edges = heads.T @ heads - tails.T @ tails
    for row in range(channels, len(gram), channels):
        above = slice(row - channels, row)
        gram[row : row + channels, channels:] = gram[above, :-channels] + edges[above]
    return gram


def _terms(graph: Graph, effect: int) -> np.ndarray:
    return np.flatnonzero(graph.mask[effect].T)


def _solve(gram: np.ndarray, terms: np.ndarray, right: np.ndarray) -> np.ndarray:
    scale = np.sqrt(gram[terms, terms])[:, None]
    matrix = gram[np.ix_(terms, terms)] / scale / scale.T + _RIDGE * np.eye(terms.size)
    return np.linalg.solve(matrix, right / scale) / scale


def _as_coupling(flat: np.ndarray) -> np.ndarray:
    return flat.reshape(len(flat), -1, len(flat)).transpose(0, 2, 1).copy()


def _solve_by_inverse(gram: np.ndarray, graph: Graph) -> np.ndarray | None:
    """All effects' weights from one inverse, by taking out the few terms that each may not use.

    None where the channels are too nearly collinear for that to be exact.
    """
    everything = np.arange(len(gram))
    inverse = _solve(gram, everything, np.eye(len(gram)))
    if not np.abs(inverse.diagonal() * gram.diagonal()).max() < _COLLINEAR:
        return None
    flat = np.zeros((len(graph.channels), len(gram)))
    for effect, row in enumerate(flat):
        barred = np.flatnonzero(~graph.mask[effect].T)
        row[:] = -inverse[:, barred] @ np.linalg.solve(
            inverse[np.ix_(barred, barred)], barred == effect
        )
        row[barred] = 0
    return flat


def solve(gram: np.ndarray, graph: Graph) -> np.ndarray:
    """The couplings (effect, cause, lag) that leave the least residual."""
    if graph.mask.mean() > _DENSE and (weights := _solve_by_inverse(gram, graph)) is not None:
        return _as_coupling(weights)
    flat = np.zeros((len(graph.channels), len(gram)))
    for effect, row in enumerate(flat):
        terms = _terms(graph, effect)
        row[terms] = _solve(gram, terms, gram[terms, effect, None])[:, 0]
    return _as_coupling(flat)


def autoregression(gram: np.ndarray, channels: int) -> np.ndarray:
    """The couplings by which every channel's past explains each one; one solve serves them all."""
    past = np.arange(channels, len(gram))
    weights = _solve(gram, past, gram[channels:, :channels])
    return _as_coupling(np.pad(weights.T, ((0, 0), (channels, 0))))


def standard_error(grams: np.ndarray, graph: Graph, coupling: np.ndarray) -> np.ndarray:
    """Cluster-robust errors, from the Gram matrix of each cluster of neighbouring samples."""
    gram, count = grams.sum(axis=0), len(grams)
    flat = coupling.transpose(0, 2, 1).reshape(len(coupling), -1)
    gradients = grams @ (np.eye(*flat.shape) - flat).T
    errors = np.zeros_like(flat)
    for effect, row in enumerate(errors):
        terms = _terms(graph, effect)
        influence = _solve(gram, terms, gradients[:, terms, effect].T)
        row[terms] = np.sqrt((influence**2).sum(axis=1) * count / max(count - 1, 1))
    return _as_coupling(errors)

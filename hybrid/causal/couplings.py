"""Fit a day's couplings with both estimators, in one pass over its blocks."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from twinwatch.hybrid.causal import exact, gram_kernel
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.causal.imrnns import Network

if TYPE_CHECKING:
    import xarray as xr


def _centre(block: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """A block without its mean, and the (start, stop) of its stretches of complete samples."""
    block = np.require(block, float, ["C", "W"])
    centred = np.empty_like(block)
    if gram_kernel.centre(block, centred):
        stretches = np.array([[0, block.shape[1]]])
    else:
        whole = np.isfinite(block).all(axis=0)
        stretches = np.flatnonzero(np.diff(whole, prepend=False, append=False)).reshape(-1, 2)
        centred = block - block[:, whole].sum(axis=1, keepdims=True) / max(whole.sum(), 1)
    return centred, stretches[stretches[:, 1] - stretches[:, 0] > order]


def fit_blocks(
    blocks: Iterable[np.ndarray], count: int, graph: Graph, network: Network | None = None
) -> dict[str, np.ndarray]:
    """Fit `count` blocks of shape (channel, sample); with a network, by IMRNNS too.

    Lags never cross a block or a missing sample.
    """
    channels, order = len(graph.channels), graph.order
    even = channels + channels % 2
    products = np.zeros((exact.CLUSTERS, order + 1, even, even))
    edges: list[list[np.ndarray]] = [[] for _ in products]
    pieces = math.ceil(exact.CLUSTERS / count)  # few blocks are cut up, to have enough clusters
    trajectory = np.full((count if network else 0, *graph.mask.shape), np.nan, np.float32)
    for index, block in enumerate(blocks):
        centred, stretches = _centre(block, order)
        for piece in range(pieces):
            cluster = (index * pieces + piece) * exact.CLUSTERS // (count * pieces)
            low, high = (block.shape[1] * (piece + end) // pieces for end in (0, 1))
            for start, stop in stretches.tolist():
                first, last = max(start + order, low), min(stop, high)
                if first < last:
                    gram_kernel.add_products(centred, first, last, products[cluster])
                    edges[cluster] += [
                        centred[:, t - order : t].T[::-1].flatten() for t in (first, last)
                    ]
        if network and len(stretches):
            trajectory[index] = network.learn(centred, stretches)
    grams = np.array(
        [
            exact.expand(sums[:, :channels, :channels], np.array(ends[::2]), np.array(ends[1::2]))
            for sums, ends in zip(products, edges, strict=True)
            if ends
        ]
    )
    if not len(grams):
        raise ValueError(f"no block has {order + 1} complete samples in a row")
    coupling = exact.solve(grams.sum(axis=0), graph)
    fitted = {
        "coupling_exact": coupling,
        "coupling_stderr": exact.standard_error(grams, graph, coupling),
    }
    if network:
        fitted |= {"coupling": network.mean(), "block_coupling": trajectory}
    return fitted


def fit_couplings(
    signals: "xr.Dataset",
    *,
    graph: Sequence[str] | None = None,
    order: int = 1,
    self_lags: bool = False,
    imrnns: bool = True,
    seed: int = 0,
) -> "xr.Dataset":
    """Fit one structural VAR to all the blocks given.

    Parameters
    ----------
    signals
        Holds ``samples`` along (time, channel, sample), as `open_signals` returns it.
    graph
        Links such as ``"B1->B2"``. The default is the paper's graph.
    order, self_lags
        The longest lag, and whether a channel's own past may explain it.
    imrnns
        False gives the exact fit alone.
    seed
        Seeds the network's starting weights.

    Returns
    -------
    xarray.Dataset
        ``coupling_exact`` and ``coupling_stderr``; with IMRNNS, ``coupling`` and
        ``block_coupling`` too.
    """
    import xarray as xr

    samples = signals["samples"].transpose(..., "channel", "sample")
    data, names = samples.values, [str(name) for name in samples["channel"].values]
    links = Graph.build(names, graph, order=order, self_lags=self_lags)
    scale = np.nanmedian(np.nanstd(data[:: max(1, len(data) // 3), :, :4096], axis=2), axis=0)
    if not (scale > 0).all():
        raise ValueError(
            f"channel {names[np.argmin(scale > 0)]} is constant or empty; leave it out"
        )
    fitted = fit_blocks(
        data, len(data), links, Network(links, scale, seed=seed) if imrnns else None
    )
    dims = (samples.dims[0], "effect", "cause", "lag")
    coords = {"effect": names, "cause": names, "lag": range(order + 1)}
    result = xr.Dataset({name: (dims[-a.ndim :], a) for name, a in fitted.items()}, coords)
    return result.assign_coords({dims[0]: samples[dims[0]]}) if imrnns else result

"""IMRNNS: an Elman network whose outputs are couplings, trained online through the graph."""

import numpy as np

from twinwatch.hybrid.causal import imrnns_kernel
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.causal.lanes import WIDTH

# The sample to be explained is also the network's input, so the network can learn to pass it
# through its couplings. A weak input and a leak on the varying outputs make that not pay.
INPUT_GAIN = 0.1
LEAK = 0.1
RATE = 0.001
_EVERY = 32  # samples between those whose couplings are averaged; they move far more slowly
_WARM_UP = 5_000_000  # link updates spent on the first block, so that the average starts settled


class Network:
    """A network that learns one block after another.

    Parameters
    ----------
    graph
        The links to learn.
    scale
        Each channel's typical RMS, which makes learning independent of units.
    seed
        Seeds the starting weights.
    """

    def __init__(self, graph: Graph, scale: np.ndarray, *, seed: int = 0) -> None:
        self.graph, self.scale = graph, scale
        self.effect, self.cause, self.lag = np.nonzero(graph.mask)
        self.starts = np.searchsorted(self.effect, np.arange(len(scale) + 1)).astype(np.uint64)
        self.offsets = ((graph.order - self.lag) * len(scale) + self.cause).astype(np.uint64)
        self.rate = min(RATE, 0.05 / max(1, np.diff(self.starts).max()))
        random = np.random.default_rng(seed)
        self.hidden = random.normal(0, 0.1, (len(scale) + WIDTH, WIDTH)).astype(np.float32)
        self.output = random.normal(0, 0.01, (self.effect.size, WIDTH)).astype(np.float32)
        self.total = np.zeros(self.effect.size)
        self.weight = np.zeros(self.effect.size)

    def learn(self, block: np.ndarray, stretches: np.ndarray) -> np.ndarray:
        """Learn from a centred block's finite stretches; return the block's mean couplings."""
        power = (
            sum(np.einsum("ct,ct->c", *[block[:, a:b]] * 2) for a, b in stretches) / self.scale**2
        )
        count = int(np.diff(stretches).sum())
        # A factor common to all channels leaves the couplings as they are.
        factor = np.sqrt(count / power.max()) / self.scale
        signals = np.ascontiguousarray(np.multiply(block, factor[:, None], dtype=np.float32).T)
        passes = 0 if self.weight.any() else _WARM_UP // (count * (self.offsets.size + WIDTH))
        for _ in range(passes + 1):
            state = (self.hidden, self.output, np.zeros_like(self.output))
            settings = (
                self.graph.order,
                self.starts,
                self.offsets,
                state,
                INPUT_GAIN,
                self.rate,
                LEAK,
            )
            added = sum(imrnns_kernel.learn(signals[a:b], *settings, _EVERY) for a, b in stretches)
        links = state[2].sum(axis=1) / added
        weight = power[self.cause]  # as least squares weighs a block
        self.total += links * weight
        self.weight += weight
        return self._in_units(links)

    def mean(self) -> np.ndarray:
        """The couplings (effect, cause, lag) averaged over all that was learnt."""
        return self._in_units(self.total / self.weight)

    def _in_units(self, links: np.ndarray) -> np.ndarray:
        coupling = np.zeros(self.graph.mask.shape)
        coupling[self.graph.mask] = links * self.scale[self.effect] / self.scale[self.cause]
        return coupling

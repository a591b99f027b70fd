"""IMRNNS: an Elman network whose outputs are couplings, trained online through the graph."""

import numpy as np

from hybrid.causal import imrnns_kernel
from hybrid.causal.graph import Graph
from hybrid.causal.lanes import WIDTH

# The sample to be explained is also the network's input, so the network can learn to pass it
# through its couplings. A weak input and a leak on the varying outputs make that not pay.
INPUT_GAIN = 0.1
LEAK = 0.1
RATE = 0.001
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
        self.rate = min(RATE, 0.05 / max(1, np.diff(self.starts).max()))
        random = np.random.default_rng(seed)
        self.hidden = random.normal(0, 0.1, (len(scale) + WIDTH, WIDTH)).astype(np.float32)
        self.output = random.normal(0, 0.01, (self.effect.size, WIDTH)).astype(np.float32)
        self.total = np.zeros(self.effect.size)
        self.weight = np.zeros(self.effect.size)

    def learn(self, block: np.ndarray, stretches: np.ndarray) -> np.ndarray:
        """Learn from a centred block's finite stretches; return the block's mean couplings."""
        signals = np.multiply(block, 1 / self.scale[:, None], dtype=np.float32)
        power = sum(np.einsum("ct,ct->c", *[signals[:, a:b]] * 2) for a, b in stretches)
        count = int((np.diff(stretches) - self.graph.order).sum())
        signals *= np.sqrt(count / np.max(power))  # a common factor leaves couplings as they are
        offsets = self.cause * block.shape[1] - self.lag
        passes = 0 if self.weight.any() else _WARM_UP // (count * (offsets.size + WIDTH))
        for _ in range(passes + 1):
            sums = np.zeros_like(self.output)
            for start, stop in stretches:
                imrnns_kernel.learn(
                    signals, start + self.graph.order, stop, self.starts, offsets,
                    (self.hidden, self.output, sums), INPUT_GAIN, self.rate, LEAK,
                )  # fmt: skip
        links = sums.sum(axis=1) / count
        weight = np.asarray(power)[self.cause]  # as least squares weighs a block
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

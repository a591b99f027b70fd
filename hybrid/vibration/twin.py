"""The healthy twin, and what it leaves unexplained in each block."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal import exact, moments
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.vibration import quality
from twinwatch.hybrid.vibration.measure import band_levels

_BATCH = 2**20  # moments held at once


def batches(products: xr.Variable, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """These rows a few at a time, each with its moments. The rest may stay on disk."""
    size = max(1, _BATCH // math.prod(products.shape[1:]))
    for start in range(0, rows.size, size):
        yield rows[start : start + size], products[rows[start : start + size]].values


def widen(values: np.ndarray, kept: np.ndarray, fill: float = np.nan) -> np.ndarray:
    """Couplings (..., effect, cause, lag) among the kept channels, as among all."""
    wide = np.full((*values.shape[:-3], kept.size, kept.size, values.shape[-1]), fill, values.dtype)
    wide[..., np.outer(kept, kept), :] = values.reshape(*values.shape[:-3], -1, values.shape[-1])
    return wide


def residual(block: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """What the couplings leave of a block's samples; zero where that rests on a missing one."""
    centred, missing = quality.prepare(block)
    order, size = coupling.shape[2] - 1, block.shape[1]
    left = centred[:, order:].copy()
    for lag, matrix in enumerate(np.ascontiguousarray(coupling.transpose(2, 0, 1), centred.dtype)):
        left -= matrix @ centred[:, order - lag : size - lag]
    return (
        left * ~np.convolve(missing, np.ones(order + 1, bool), "valid") if missing.any() else left
    )


@dataclass(frozen=True)
class HealthyTwin:
    """A baseline's mean moments (lag, i, j) and spectrum (channel, band), and the channels it has."""

    graph: Graph
    kept: np.ndarray
    moments: np.ndarray
    spectrum: np.ndarray

    @classmethod
    def of(cls, normal: xr.Dataset) -> "HealthyTwin":
        """The twin within what `learn` returned."""
        names = tuple(map(str, normal["channel"].values))
        parts = (normal[name].values for name in ("kept", "twin_moments", "twin_spectrum"))
        return cls(Graph(names, normal["link"].values, False), *parts)

    def coupling(self, among: np.ndarray) -> np.ndarray:
        """The couplings (effect, cause, lag) when only these channels can be used."""
        gram = moments.toeplitz_gram(self.moments[:, among][:, :, among], self.graph.order)
        return widen(exact.solve(gram, self.graph.among(among)), among, 0)

    def residual_levels(
        self, products: xr.Variable, spectrum: np.ndarray, ok: np.ndarray
    ) -> np.ndarray:
        """The residual's power in dB (block, channel, band), from blocks' moments and spectra.

        Each channel is first brought to its usual size, and its residual scaled back afterwards.
        So a sensor that reads high or low does not upset what it explains of its neighbours.
        """
        levels = np.full(spectrum.shape, np.nan, np.float32)
        usable, gain = ok & self.kept, np.median(spectrum - self.spectrum, axis=2)
        for among, rows in quality.alike(usable):
            coupling = self.coupling(among)
            # Without a neighbour to explain it, a healthy channel's residual is larger by this much.
            shift = 0 if (among == self.kept).all() else self._loss(coupling)
            for part, own in batches(products, rows):
                size = 10 ** (-np.where(among, gain[part], np.inf) / 20)
                levels[part] = _levels(own, coupling, size) + gain[part, :, None] - shift
        levels[~usable] = np.nan
        return levels

    def _loss(self, coupling: np.ndarray) -> np.ndarray:
        healthy = self.moments[None]
        same = np.ones((1, self.kept.size))
        return _levels(healthy, coupling, same) - _levels(healthy, self.coupling(self.kept), same)


def _levels(products: np.ndarray, coupling: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Of blocks whose channels are first multiplied by `size` (block, channel)."""
    factors = (size[:, :, None] * size[:, None])[:, None]
    # Mixtures are taken in single precision anyway.
    scaled = products * factors.astype(np.float32 if moments.spans_few(coupling) else float)
    power = moments.residual_spectra(scaled, coupling, range(len(coupling)))
    return band_levels(power, moments.variances(scaled))

"""What workers do with a bearings asset's samples. Each task holds one block at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hybrid.causal import blame, discovery, exact, moments
from hybrid.causal.graph import Graph
from hybrid.detection import diagnosis, quality, speed, windows
from jobs.blocks import Blocks
from jobs.work import Step
from storage.cache import Arrays


def _stack(rows: Iterable[Arrays]) -> Arrays:
    rows = list(rows)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def widen(values: np.ndarray, kept: np.ndarray, fill: float = np.nan) -> np.ndarray:
    """Couplings (..., effect, cause, lag) among the kept channels, as among all."""
    wide = np.full((*values.shape[:-3], kept.size, kept.size, values.shape[-1]), fill, values.dtype)
    wide[..., np.outer(kept, kept), :] = values.reshape(*values.shape[:-3], -1, values.shape[-1])
    return wide


def survey(blocks: Blocks, lags: int) -> Arrays:
    """All that depends on a block alone: its moments, its sensors' state and its spectral lines."""
    plain = moments.taper(np.zeros(blocks.layout.samples, bool))

    def look(block: np.ndarray) -> Arrays:
        centred, missing = quality.prepare(block)
        weights = moments.taper(missing) if missing.any() or missing.size != plain.size else plain
        products = moments.block_moments(centred * weights, lags)
        return {
            "moments": products,
            "lines": speed.find_lines(centred),
            **quality.inspect(block, centred, products),
        }

    return _stack(map(look, blocks))


def discover(blocks: Blocks, kept: np.ndarray, seed: int) -> Arrays:
    """The graph of a baseline."""
    length = min(
        blocks.lengths.min(), max(discovery.MAX_SAMPLES // len(blocks), windows.MIN_SAMPLES)
    )
    found = discovery.discover(
        np.array([quality.prepare(block)[0][kept, :length] for block in blocks], float), seed=seed
    )
    return {
        "coupling": widen(found.coupling, kept, 0),
        "stability": widen(found.stability, kept),
        "declined": np.array(found.declined),
    }


def fit_day(blocks: Blocks, graph: Graph, kept: np.ndarray, scale: np.ndarray, seed: int) -> Arrays:
    """A day's couplings by IMRNNS and by least squares."""
    from hybrid.causal.couplings import (
        fit_blocks,
    )  # numba is slow to import, and only this needs it
    from hybrid.causal.imrnns import Network

    graph = graph.among(kept)
    samples = (block if kept.all() else block[kept] for block in blocks)
    fitted = fit_blocks(samples, len(blocks), graph, Network(graph, scale, seed=seed))
    return {name: widen(values, kept) for name, values in fitted.items()}


@dataclass(frozen=True)
class Baseline:
    """The healthy twin of one regime."""

    graph: Graph
    kept: np.ndarray
    moments: np.ndarray
    examples: Blocks

    def coupling(self, among: np.ndarray) -> np.ndarray:
        """The twin's couplings when only these channels can be used."""
        gram = moments.toeplitz_gram(self.moments[:, among][:, :, among], self.graph.order)
        return widen(exact.solve(gram, self.graph.among(among)), among, 0)


@dataclass(frozen=True)
class Unit:
    """The blocks that share a batch of moments and a baseline, with their usable channels."""

    batch: Blocks
    lags: int
    rows: np.ndarray
    ok: np.ndarray
    baseline: Baseline

    def moments(self) -> np.ndarray:
        stored = Step.of(survey, self.batch, self.lags).result(self.batch.folder, ["moments"])[
            "moments"
        ]
        return stored[self.rows] * (self.ok[:, :, None] & self.ok[:, None])[:, None]


def residual_of(block: np.ndarray, coupling: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A block's residual, zero where it rests on a missing sample; and where that is."""
    centred, missing = quality.prepare(block)
    residual, spoilt = (
        windows.residual(centred, coupling),
        windows.spoilt(missing, coupling.shape[2] - 1),
    )
    return residual * ~spoilt if spoilt.any() else residual, spoilt


def score(unit: Unit, defect_hertz: np.ndarray) -> Arrays:
    """Each block's residual levels, own growth and, where its speed is known, defect lines."""
    baseline, layout = unit.baseline, unit.batch.layout
    count, usable = len(layout.channels), unit.ok & unit.baseline.kept
    levels = np.full((len(usable), count, windows.BANDS), np.nan, np.float32)
    growth = np.full(usable.shape, np.nan, np.float32)
    strengths = np.full((len(usable), count, len(diagnosis.DEFECTS)), np.nan, np.float32)

    def example_levels(among: np.ndarray) -> np.ndarray:
        coupling = baseline.coupling(among)
        return np.nanmean(
            [windows.band_levels(*residual_of(block, coupling)) for block in baseline.examples],
            axis=0,
        )

    products = unit.moments()
    for among in np.unique(usable[usable.any(axis=1)], axis=0):
        rows = np.flatnonzero((usable == among).all(axis=1))
        coupling = baseline.coupling(among)
        # Without a neighbour to explain it, a healthy channel's residual is larger by this much.
        shift = (
            0
            if (among == baseline.kept).all()
            else example_levels(among) - example_levels(baseline.kept)
        )
        for row, block in zip(rows, unit.batch[unit.rows[rows]], strict=True):
            residual, spoilt = residual_of(block, coupling)
            levels[row] = windows.band_levels(residual, spoilt) - shift
            if np.isfinite(defect_hertz[row]).all():
                spectrum = diagnosis.envelope_spectrum(residual, layout.samples)
                strengths[row] = diagnosis.line_strengths(
                    spectrum, defect_hertz[row] * layout.samples / layout.rate
                )
        growth[np.ix_(rows, among)] = blame.own_growth(
            products[rows][:, :, among][..., among], baseline.moments[:, among][..., among]
        )
    levels[~usable] = strengths[~usable] = np.nan
    return {"levels": levels, "growth": growth, "strengths": strengths}

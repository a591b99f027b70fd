"""What workers do for a bearings asset. A task that reads samples holds one block at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hybrid.causal import discovery
from hybrid.causal.graph import Graph
from hybrid.detection import diagnosis
from hybrid.vibration import baseline, normal, quality
from hybrid.vibration.defaults import MIN_SAMPLES
from hybrid.vibration.measure import measure_blocks
from hybrid.vibration.twin import HealthyTwin, residual, widen
from hybrid.vibration.variables import as_arrays, as_dataset
from jobs.blocks import Blocks
from jobs.work import Step
from storage.cache import Arrays

_FOR_LEARNING = ("steady_moments", "spectrum", "line_level", "kurtosis", "peak", "velocity")


def measure(blocks: Blocks, units: tuple[str, ...], lags: int) -> Arrays:
    """All that depends on a block alone."""
    return measure_blocks(blocks, blocks.layout.rate, units, lags)


@dataclass(frozen=True)
class Measured:
    """Some rows of a batch of blocks, whose indicators are in the cache or can be put there."""

    batch: Blocks
    units: tuple[str, ...]
    lags: int
    rows: np.ndarray

    @property
    def step(self) -> Step:
        return Step.of(measure, self.batch, self.units, self.lags)

    @property
    def blocks(self) -> Blocks:
        return self.batch[self.rows]

    def load(self, names: Collection[str]) -> Arrays:
        stored = self.step.result(self.batch.folder, names)
        return {name: values[self.rows] for name, values in stored.items()}


def _indicators(
    parts: Sequence[Measured], conditions: Arrays, names: Collection[str]
) -> tuple[xr.Dataset, xr.Dataset]:
    loaded = [part.load(names) for part in parts]
    arrays = {name: np.concatenate([each.pop(name) for each in loaded]) for name in names}
    labels = {"time": conditions["time"], "channel": list(parts[0].batch.layout.channels)}
    return as_dataset(arrays | labels), as_dataset(conditions)


def grow(parts: Sequence[Measured], conditions: Arrays, graph: Graph, threshold: float) -> Arrays:
    """A growing baseline's stages, as a table with a row for each."""
    stages = baseline.grow(*_indicators(parts, conditions, _FOR_LEARNING), graph, threshold)
    return baseline.as_table(stages, conditions["time"].size)


def learn(parts: Sequence[Measured], conditions: Arrays, graph: Graph, margin: float) -> Arrays:
    """One stage's normal."""
    healthy = _indicators(parts, conditions, _FOR_LEARNING)
    return as_arrays(normal.learn(*healthy, graph=graph, margin=margin))


def score(part: Measured, conditions: Arrays, learnt: Step, threshold: float) -> Arrays:
    """Blocks' scores against the normal that a step has `learnt`."""
    blocks = _indicators([part], conditions, (*_FOR_LEARNING, "moments"))
    expected = as_dataset(learnt.result(part.batch.folder))
    return as_arrays(normal.score(*blocks, expected, threshold=threshold))


def discover(blocks: Blocks, kept: np.ndarray, seed: int) -> Arrays:
    """The graph of a baseline."""
    length = min(blocks.lengths.min(), max(discovery.MAX_SAMPLES // len(blocks), MIN_SAMPLES))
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
    # numba is slow to import, and only this needs it
    from hybrid.causal.couplings import fit_blocks
    from hybrid.causal.imrnns import Network

    graph = graph.among(kept)
    samples = (block if kept.all() else block[kept] for block in blocks)
    fitted = fit_blocks(samples, len(blocks), graph, Network(graph, scale, seed=seed))
    return {name: widen(values, kept) for name, values in fitted.items()}


def defect_lines(blocks: Blocks, twin: HealthyTwin, ok: np.ndarray, hertz: np.ndarray) -> Arrays:
    """How far each defect's lines stand out of the residual's envelope (block, channel, defect)."""
    layout, usable = blocks.layout, ok & twin.kept
    strengths = np.full((*ok.shape, len(diagnosis.DEFECTS)), np.nan, np.float32)
    for among, rows in quality.alike(usable):
        coupling = twin.coupling(among)
        for row, block in zip(rows, blocks[rows], strict=True):
            spectrum = diagnosis.envelope_spectrum(residual(block, coupling), layout.samples)
            strengths[row] = diagnosis.line_strengths(
                spectrum, hertz[row] * layout.samples / layout.rate
            )
    strengths[~usable] = np.nan
    return {"strengths": strengths}

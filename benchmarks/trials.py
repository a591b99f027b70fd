"""Simulated trials with a planted answer, which the tests and the accuracy figures share."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import twinwatch
from hybrid.causal import exact, moments
from hybrid.causal.graph import Graph
from hybrid.causal.rig import Rig, chain, propagate
from hybrid.detection import alarms, windows
from hybrid.detection.diagnosis import DEFECTS


def as_signals(blocks):
    """Blocks (time, channel, sample) as a Dataset, ten minutes apart."""
    times = pd.date_range("2024-01-01", periods=len(blocks), freq="10min")
    coords = {"time": times, "channel": [f"B{n + 1}" for n in range(blocks.shape[1])]}
    return xr.Dataset({"samples": (("time", "channel", "sample"), blocks)}, coords)


def planted_graph(seed, channels=4, blocks=12, samples=2000):
    """A random DAG with lagged links, in a random order of channels, and blocks from it."""
    random = np.random.default_rng(seed)
    shape = (channels, channels, 2)
    present = np.tril(np.ones(shape[:2]), -1)[..., None] * (
        random.random(shape) < min(0.5, 2 / channels)
    )
    coupling = present * random.uniform(0.2, 0.9, shape) * random.choice([-1, 1], shape)
    data = np.array(
        [propagate(coupling, noise) for noise in random.laplace(size=(blocks, channels, samples))]
    )
    order = random.permutation(channels)
    return coupling[np.ix_(order, order)], data[:, order]


def healthy_year(seed, drift=0.15):
    """Alarms on a year of ten-minute blocks that drift by `drift` and spike once in a hundred."""
    random, rig = np.random.default_rng(seed), Rig(samples=1024)
    days = np.arange(365 * 144)[:, None] / 144
    periods, phases = random.uniform(30, 365, 4), random.random(4)
    sizes = (
        1 + drift * np.sin(2 * np.pi * (days / periods + phases)) + 0.02 * np.sin(2 * np.pi * days)
    )
    sizes *= np.where(random.random(sizes.shape) < 0.0025, random.uniform(2, 10, sizes.shape), 1)
    noises = (random.laplace(size=(4, rig.samples)) * size[:, None] for size in sizes)
    blocks = (propagate(rig.coupling, noise).astype(np.float32) for noise in noises)
    first = [next(blocks) for _ in range(144)]
    gram = moments.toeplitz_gram(
        np.mean([moments.block_moments(block) for block in first], axis=0), 1
    )
    twin, whole = exact.solve(gram, Graph.build(rig.channels)), np.zeros(rig.samples - 1, bool)
    levels = np.array(
        [
            windows.band_levels(windows.residual(block, twin), whole)
            for part in (first, blocks)
            for block in part
        ]
    )
    raised = [alarms.score_levels(levels[144:, c], levels[:144, c])[1] for c in range(4)]
    return len(alarms.episodes(np.any(raised, axis=0)))


def run_blocks(blocks, settings=""):
    """The status and results of a run on these blocks."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        Path(folder, "site.toml").write_text(
            f'[assets.rig]\nkind = "bearings"\nrate = 8192\n{settings}'
        )
        twinwatch.append(folder, as_signals(blocks))
        [status] = twinwatch.run(folder, executor=pool).assets
        assert not status.error, status.error
        return status, xr.open_dataset(f"{folder}/archive/rig", engine="twinwatch").load()


def root_cause(seed, channels):
    """The source planted in mid-chain, with gains of 1 to 1.5, and those named under the defaults."""
    random = np.random.default_rng(seed)
    coupling = chain(channels, 1.0) * random.uniform(1, 1.5, (channels, 1, 1))
    rig = Rig(coupling, faulty=int(random.integers(1, channels - 1)), defect=DEFECTS[seed % 4])
    severity = random.uniform(1, 2)
    blocks = np.array(
        [rig.block(1000 * seed + n, severity=severity * (n >= 150)) for n in range(180)]
    )
    return rig.channels[rig.faulty], run_blocks(blocks)[0].source

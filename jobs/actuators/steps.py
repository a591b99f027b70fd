"""What workers do with an actuator's runs. Only they import torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twinwatch.hybrid.actuator.runs import Outcome, Run, Setup
from twinwatch.jobs.compute.blocks import Blocks
from twinwatch.jobs.compute.steps import Step, versioned
from twinwatch.storage.archive.cache import Arrays
from twinwatch.storage.folder import Folder


@dataclass(frozen=True)
class StoredRun:
    """A run's blocks, and how its positions become radians."""

    blocks: Blocks
    unit: float
    wrap: float | None

    def load(self) -> Run:
        signals = dict(zip(self.blocks.layout.channels, np.hstack(list(self.blocks)), strict=True))
        return Run.of(signals, unit=self.unit, wrap=self.wrap)


@versioned(1)
def train(method: str, runs: Sequence[StoredRun], setup: Setup, seed: int) -> Arrays:
    """One method's weights for one fold."""
    from twinwatch.hybrid.actuator import methods

    return methods.fit(method, [run.load() for run in runs], setup, seed=seed)


@versioned(1)
def validate(method: str, runs: Sequence[StoredRun], setup: Setup, seed: int) -> Arrays:
    """A method's error on a quarter of a fold's training runs, having learnt from the rest."""
    from twinwatch.hybrid.actuator import methods

    weights = train(
        method, [run for n, run in enumerate(runs) if n % 4 or len(runs) == 1], setup, seed
    )
    held = [run.load() for run in runs[::4]]
    return {
        "rmse": np.array(
            [methods.rmse(run, methods.apply(method, weights, run, setup)) for run in held]
        )
    }


@dataclass(frozen=True)
class Model:
    """A method, and the step that gives its weights."""

    method: str
    setup: Setup
    training: Step


def _outcome(model: Model, run: Run, folder: Folder) -> tuple[Arrays, Outcome]:
    from twinwatch.hybrid.actuator import methods

    weights = model.training.result(folder)
    return weights, methods.apply(model.method, weights, run, model.setup)


@versioned(1)
def score_run(model: Model, stored: StoredRun) -> Arrays:
    """A run's score by window, and what else is said of it."""
    from twinwatch.hybrid.actuator import methods, stall

    run = stored.load()
    weights, outcome = _outcome(model, run, stored.blocks.folder)
    found = {
        "score": outcome.score.astype(np.float32),
        "run_score": methods.run_score(weights, run, model.setup, outcome),
        "friction_change": outcome.friction_change,
        "rmse": methods.rmse(run, outcome),
        "sign": outcome.sign,
        "missing": (~run.known).sum(),
        "stalled": stall.is_stalled(weights, run, model.setup),
        "dead": methods.dead_signal(run, weights),
    }
    return {name: np.asarray(value) for name, value in found.items()}


@versioned(1)
def reconstruct(model: Model, stored: StoredRun) -> Arrays:
    """A run's position, and where a healthy actuator would have been."""
    run = stored.load()
    healthy = _outcome(model, run, stored.blocks.folder)[1].reconstruction
    return {
        "position": run.position,
        "reconstruction": run.position * np.nan if healthy is None else healthy,
    }

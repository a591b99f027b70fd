"""What workers do with an actuator's runs. Only they import torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hybrid.actuator.runs import Run, Setup
from hybrid.detection import auc
from jobs.blocks import Blocks
from jobs.work import Step
from storage.cache import Arrays


@dataclass(frozen=True)
class StoredRun:
    """A run's blocks, and how its positions become radians."""

    blocks: Blocks
    unit: float
    wrap: float | None

    def load(self) -> Run:
        signals = dict(zip(self.blocks.layout.channels, np.hstack(list(self.blocks)), strict=True))
        return Run.of(signals, unit=self.unit, wrap=self.wrap)


def train(method: str, runs: Sequence[StoredRun], setup: Setup, seed: int) -> Arrays:
    """One method's weights for one fold."""
    from hybrid.actuator import methods

    return methods.fit(method, [run.load() for run in runs], setup, seed=seed)


def validate(runs: Sequence[StoredRun], setup: Setup, seed: int) -> Arrays:
    """The plain LSTM's error on a quarter of a fold's training runs, having learnt from the rest."""
    from hybrid.actuator import methods

    weights = train(
        "lstm", [run for n, run in enumerate(runs) if n % 4 or len(runs) == 1], setup, seed
    )
    held = [run.load() for run in runs[::4]]
    return {
        "rmse": np.array(
            [methods.rmse(run, methods.apply("lstm", weights, run, setup)) for run in held]
        )
    }


@dataclass(frozen=True)
class Model:
    """A method, and the step that gives its weights."""

    method: str
    setup: Setup
    training: Step


def judge(model: Model, stored: StoredRun, whole: bool = False) -> Arrays:
    """A run's scores; if `whole`, its position and reconstruction too."""
    from hybrid.actuator import methods, stall

    run, weights = stored.load(), model.training.result(stored.blocks.folder)
    outcome = methods.apply(model.method, weights, run, model.setup)
    if whole:
        return {
            "position": run.position,
            "reconstruction": run.position * np.nan
            if outcome.reconstruction is None
            else outcome.reconstruction,
        }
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


def compare(healthy: np.ndarray, faulty: np.ndarray) -> Arrays:
    """AUC, its interval and the ROC curve, from scores (run, window)."""
    runs = [
        [row[np.isfinite(row)] for row in side if np.isfinite(row).any()]
        for side in (healthy, faulty)
    ]
    if not all(runs):
        return {}
    low, high = auc.auc_interval(*runs)
    negative, positive = (np.concatenate(side) for side in runs)
    return {
        "auc": np.array(auc.auc(negative, positive)),
        "auc_low": np.array(low),
        "auc_high": np.array(high),
        "roc": auc.roc(negative, positive),
    }

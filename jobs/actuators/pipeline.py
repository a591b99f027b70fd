"""A run of an actuator asset: train each fold, score each run, and raise alarms."""

from dataclasses import replace
from itertools import product

import numpy as np
import xarray as xr

from twinwatch.hybrid.actuator.detectors import DEFAULT, DETECTORS
from twinwatch.hybrid.actuator.runs import Motor, Setup, blind_spots
from twinwatch.hybrid.detection import thresholds
from twinwatch.hybrid.detection.alarms import CONFIRM, Rule, judge
from twinwatch.jobs.actuators import steps
from twinwatch.jobs.actuators.folds import Folds, deal
from twinwatch.jobs.actuators.labels import Labels
from twinwatch.jobs.actuators.scoring import Models, score_all
from twinwatch.jobs.actuators.settings import Actuator
from twinwatch.jobs.actuators.steps import Model, StoredRun
from twinwatch.jobs.actuators.summary import summarise
from twinwatch.jobs.compute.steps import Step
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.jobs.night.analysis import Analysis
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive import schema
from twinwatch.storage.archive.runs import Run
from twinwatch.storage.archive.signals import Signals

_SIMULATED_MOTOR = Motor(pole_pairs=3, back_emf=0.36, inertia=2e-3)
_LSTM_GRID = list(product((1, 2), (8, 16), (0.01, 0.001)))  # layers, hidden units, learning rate
_SEVERE_FRICTION = 0.7  # friction_change that calls for action now
_DANGER = Rule(opens=((CONFIRM, CONFIRM),), clears_after=thresholds.CLEAR)
_STALL = Rule(opens=((1, 1),), clears_after=thresholds.CLEAR)  # no chance brings one about


def _best_shapes(
    tasks: Tasks, method: str, setup: Setup, sets: list[list[StoredRun]], seed: int
) -> list[Setup]:
    """For each fold's training runs, the point of the grid that errs least on a part of them."""
    grid = [
        replace(setup, layers=layers, hidden=hidden, learning_rate=rate)
        for layers, hidden, rate in _LSTM_GRID
    ]
    trials = [Step.of(steps.validate, method, runs, point, seed) for runs in sets for point in grid]
    errors = [error["rmse"].mean() for error in tasks.cached("searching the LSTM's grid", trials)]
    return [grid[best] for best in np.reshape(errors, (len(sets), len(grid))).argmin(axis=1)]


def _models(
    tasks: Tasks, settings: Actuator, setup: Setup, sets: dict[tuple[int, int], list[StoredRun]]
) -> Models:
    """Train a model for each method, stretch of life and fold."""
    models = {}
    for method in dict.fromkeys(settings.methods):
        shapes = [setup] * len(sets)
        if settings.lstm_search and DETECTORS[method].searchable:
            shapes = _best_shapes(tasks, method, setup, list(sets.values()), settings.seed)
        for (place, runs), shape in zip(sets.items(), shapes, strict=True):
            models[method, *place] = Model(
                method, shape, Step.of(steps.train, method, runs, shape, settings.seed)
            )
    tasks.prepare("training", [model.training for model in models.values()])
    return models


def _episodes(odd: np.ndarray, severe: np.ndarray, judged: np.ndarray, rule: Rule) -> np.ndarray:
    """The shared rule's (alarm, danger) after each run."""
    dims = ("time", "channel")
    scores = xr.Dataset(
        {
            "score": (dims, np.where(judged, odd, np.nan)[:, None]),
            "severe": (dims, severe[:, None]),
            "recording": ("time", np.arange(odd.size)),
            "threshold": 0.5,
        }
    )
    verdicts = judge(scores, rule=rule, danger_rule=_DANGER)[0]
    return np.array([verdicts[level].values[:, 0] for level in ("alarm", "danger")])


def _alarms(folds: Folds, found: dict[str, np.ndarray], rate: float) -> dict[str, np.ndarray]:
    """Thresholds from each epoch's healthy runs, and the alarms that follow."""
    run_score, stalled = found["run_score"], found["stalled"][0] & ~folds.training
    threshold, lasting = np.full(run_score.shape, np.nan), np.zeros((2, len(folds.runs)), bool)
    judged, severe = np.isfinite(run_score[0]), found["friction_change"][0] > _SEVERE_FRICTION
    for rows in (folds.epoch == number for number in np.unique(folds.epoch)):
        for scores, into in zip(run_score, threshold, strict=True):
            into[rows] = thresholds.threshold(
                scores[rows & folds.training & np.isfinite(scores)], rate
            )
        odd, watched = run_score[0] > threshold[0], (judged | stalled) & ~folds.training
        lasting[:, rows] = _episodes(
            odd[rows], severe[rows], (watched & ~stalled)[rows], thresholds.rule(rate)
        )
        lasting[:, rows] |= _episodes(stalled[rows], stalled[rows], watched[rows], _STALL)
    alarm = run_score > threshold
    verdict = np.select(
        [stalled, np.isnan(threshold[0]), ~judged, alarm[0]],
        ["stalled", "learning", "cannot tell", "odd"],
        "healthy",
    )
    return {
        "threshold": threshold,
        "alarm": alarm,
        "asset_alarm": lasting[0],
        "asset_danger": lasting[1],
        "verdict": verdict,
    }


def _rmse(folds: Folds, by_run: np.ndarray, count: int) -> np.ndarray:
    """By (method, fold), on the held-out healthy runs of the latest models."""
    held = folds.training & (folds.fold >= 0)
    held &= folds.epoch == folds.epoch[held].max(initial=0)
    errors = np.full((len(by_run), count), np.nan)
    for fold in np.unique(folds.fold[held]):
        errors[:, fold] = np.sqrt((by_run[:, held & (folds.fold == fold)] ** 2).mean(axis=1))
    return errors


def analyse(
    tasks: Tasks, asset: Asset[Actuator], seen: Signals, last: Run | None, labels: Labels
) -> Analysis:
    """Score every run with a model that never saw it, and set thresholds on the healthy ones."""
    settings, folds = asset.settings, deal(asset, seen)
    setup = Setup(
        settings.motor or _SIMULATED_MOTOR,
        seen.layout.rate,
        settings.window,
        settings.step,
        settings.epochs,
    )
    models = _models(tasks, settings, setup, folds.sets)
    methods: list[str] = sorted(dict.fromkeys(settings.methods), key=lambda name: name != DEFAULT)
    windows = max(1, (folds.lengths.max() - setup.window) // setup.step + 1)
    found = score_all(tasks, folds, models, methods, windows)
    judged = np.isfinite(found["run_score"][0])
    values = {
        "method": methods,
        "run": folds.names,
        "window": (np.arange(windows) * setup.step + setup.window) / setup.rate,
        "fold": np.arange(settings.folds),
        "run_time": folds.times,
        "training": folds.training,
        "run_fold": folds.fold,
        "missing": found["missing"][0],
        "score": found["score"],
        "run_score": found["run_score"],
        "sign": found["sign"][0],
        "friction_change": np.where(judged, found["friction_change"][0], np.nan),
        "rmse": _rmse(folds, found["rmse"], settings.folds),
        **_alarms(folds, found, settings.false_alarm_rate),
    }
    if labels.of:
        from twinwatch.jobs.actuators.comparison import compare  # which imports Dask

        values |= compare(tasks, found["score"], folds.names, folds.training, labels)
    attrs = {"cannot_reveal": ", ".join(blind_spots(seen.layout.channels))}
    if judged.any():
        latest = folds.epoch == folds.epoch[judged].max()
        worst = int(np.nanargmax(np.where(latest, found["run_score"][0], np.nan)))
        own = [models[method, folds.epoch[worst], folds.fold[worst]] for method in methods]
        views = tasks.cached(
            "drawing the worst run",
            [Step.of(steps.reconstruct, model, folds.runs[worst]) for model in own],
        )
        values["elapsed"] = np.arange(folds.lengths[worst]) / setup.rate
        values["position"] = views[0]["position"]
        values["reconstruction"] = [view["reconstruction"] for view in views]
        attrs["focus"] = folds.names[worst]
    results = schema.build(schema.ACTUATOR, values).assign_attrs(attrs)
    return Analysis(results, summarise(asset, seen, results, folds, found["dead"][0], labels))

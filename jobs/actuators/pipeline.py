"""A run of an actuator asset: train on Ray, score and compare on Dask."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from hybrid.actuator.runs import Motor, Setup, blind_spots
from hybrid.detection import thresholds
from hybrid.detection.alarms import CONFIRM, Rule, judge
from hybrid.detection.auc import FALSE_POSITIVE_RATES
from jobs.actuators import tasks
from jobs.actuators.folds import Folds, deal
from jobs.actuators.labels import Labels, read_labels
from jobs.actuators.summary import summarise
from jobs.actuators.tasks import Model, StoredRun
from jobs.settings import Actuator
from jobs.site import Asset
from jobs.summary import Summary
from jobs.work import Step, Work
from storage import schema
from storage.readers.labels import HEALTHY
from storage.signals import Signals

Models = dict[tuple[str, int, int], Model]  # by method, epoch and fold

_SIMULATED_MOTOR = Motor(pole_pairs=3, back_emf=0.36, inertia=2e-3)
_LSTM_GRID = [
    {"layers": a, "hidden": b, "learning_rate": c}
    for a, b, c in product((1, 2), (8, 16), (0.01, 0.001))
]
_SEVERE_FRICTION = 0.7  # friction_change that calls for action now
_DANGER = Rule(opens=((CONFIRM, CONFIRM),), clears_after=thresholds.CLEAR)
_STALL = Rule(opens=((1, 1),), clears_after=thresholds.CLEAR)  # no chance brings one about
_TOGETHER = 24  # runs scored in one task


def _models(
    work: Work, settings: Actuator, setup: Setup, sets: dict[tuple[int, int], list[StoredRun]]
) -> Models:
    """Train a model for each method, stretch of life and fold."""
    chosen: dict[Any, Setup] = {}
    if settings.lstm_search and "lstm" in settings.methods:
        grid = [replace(setup, **point) for point in _LSTM_GRID]  # type: ignore[arg-type]
        errors = work.cached(
            "searching the LSTM's grid",
            [
                Step.of(tasks.validate, runs, point, settings.seed)
                for runs in sets.values()
                for point in grid
            ],
        )
        best = np.reshape(
            [error["rmse"].mean() for error in errors], (len(sets), len(grid))
        ).argmin(axis=1)
        chosen = {("lstm", *key): grid[n] for key, n in zip(sets, best, strict=True)}
    models: Models = {}
    for method, (key, runs) in product(dict.fromkeys(settings.methods), sets.items()):
        shape = chosen.get((method, *key), setup)
        models[method, *key] = Model(
            method, shape, Step.of(tasks.train, method, runs, shape, settings.seed)
        )
    work.cached("training", [model.training for model in models.values()], names=())
    return models


def _compare(work: Work, values: dict[str, Any], labels: Labels) -> dict[str, Any]:
    """AUC by fault and severity, against labelled healthy runs that are not learnt from, if there are any."""
    given = [labels.of.get(name) for name in values["run"]]
    healthy = (
        np.array([label is not None and label[0] == HEALTHY for label in given])
        & ~values["training"]
    )
    healthy = healthy if healthy.any() else values["training"]
    cases = sorted({label for label in given if label and label[0] != HEALTHY})
    if not cases:
        return {}
    faults, severities = (sorted(set(axis)) for axis in zip(*cases, strict=True))
    shape = (len(values["method"]), len(faults), len(severities))
    table = {name: np.full(shape, np.nan) for name in ("auc", "auc_low", "auc_high")} | {
        "roc": np.full((*shape, FALSE_POSITIVE_RATES.size), np.nan)
    }
    cells = list(product(range(shape[0]), cases))
    steps = [
        Step.of(
            tasks.compare,
            values["score"][m, healthy],
            values["score"][m, [label == case for label in given]],
        )
        for m, case in cells
    ]
    for (m, (fault, severity)), result in zip(
        cells, work.cached("comparing with labels", steps, dask=True), strict=True
    ):
        for name, value in result.items():
            table[name][m, faults.index(fault), severities.index(severity)] = value
    return table | {
        "fault": faults,
        "severity": severities,
        "false_positive_rate": FALSE_POSITIVE_RATES,
    }


def _score(
    work: Work, folds: Folds, models: Models, methods: list[str], windows: int
) -> dict[str, np.ndarray]:
    """What `tasks.judge` finds, by (method, run)."""
    shape = (len(methods), len(folds.runs))
    score = np.full((*shape, windows), np.nan, np.float32)
    found = {name: np.full(shape, np.nan) for name in ("run_score", "friction_change", "rmse")}
    found |= {name: np.full(shape, "", object) for name in ("sign", "dead")}
    found |= {"missing": np.zeros(shape, int), "stalled": np.zeros(shape, bool)}
    cells = list(product(range(len(methods)), np.flatnonzero(folds.fold >= 0)))
    steps = [
        Step.of(tasks.judge, models[methods[m], folds.epoch[row], folds.fold[row]], folds.runs[row])
        for m, row in cells
    ]
    results = work.cached("scoring runs", steps, dask=True, together=_TOGETHER)
    for (m, row), result in zip(cells, results, strict=True):
        score[m, row, : result["score"].size] = np.nan if result["dead"] else result["score"]
        for name, into in found.items():
            into[m, row] = result[name].item()
    return found | {"score": score}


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
    told, severe = np.isfinite(run_score[0]), found["friction_change"][0] > _SEVERE_FRICTION
    for rows in (folds.epoch == number for number in np.unique(folds.epoch)):
        for scores, into in zip(run_score, threshold, strict=True):
            into[rows] = thresholds.threshold(
                scores[rows & folds.training & np.isfinite(scores)], rate
            )
        odd, watched = run_score[0] > threshold[0], (told | stalled) & ~folds.training
        lasting[:, rows] = _episodes(
            odd[rows], severe[rows], (watched & ~stalled)[rows], thresholds.rule(rate)
        )
        lasting[:, rows] |= _episodes(stalled[rows], stalled[rows], watched[rows], _STALL)
    alarm = run_score > threshold
    verdict = np.select(
        [stalled, np.isnan(threshold[0]), ~told, alarm[0]],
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


def analyse(work: Work, asset: Asset[Actuator], seen: Signals) -> tuple[xr.Dataset, Summary]:
    """Score every run with a model that never saw it, and set thresholds on the healthy ones."""
    settings, folds, labels = asset.settings, deal(asset, seen), read_labels(asset.settings, seen)
    setup = Setup(
        settings.motor or _SIMULATED_MOTOR,
        seen.layout.rate,
        settings.window,
        settings.step,
        settings.epochs,
    )
    models = _models(work, settings, setup, folds.sets)
    methods: list[str] = sorted(
        dict.fromkeys(settings.methods), key=lambda name: name != "anchored"
    )
    windows = max(1, (folds.lengths.max() - setup.window) // setup.step + 1)
    found = _score(work, folds, models, methods, windows)
    told = np.isfinite(found["run_score"][0])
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
        "friction_change": np.where(told, found["friction_change"][0], np.nan),
        "rmse": _rmse(folds, found["rmse"], settings.folds),
        **_alarms(folds, found, settings.false_alarm_rate),
    }
    values |= _compare(work, values, labels)
    attrs = {"cannot_reveal": ", ".join(blind_spots(seen.layout.channels))}
    if told.any():
        latest = folds.epoch == folds.epoch[told].max()
        worst = int(np.nanargmax(np.where(latest, found["run_score"][0], np.nan)))
        own = [models[method, folds.epoch[worst], folds.fold[worst]] for method in methods]
        views = work.cached(
            "drawing the worst run",
            [Step.of(tasks.judge, model, folds.runs[worst], True) for model in own],
        )
        values["elapsed"] = np.arange(folds.lengths[worst]) / setup.rate
        values["position"] = views[0]["position"]
        values["reconstruction"] = [view["reconstruction"] for view in views]
        attrs["focus"] = folds.names[worst]
    summary = summarise(asset, seen, values, folds, found["dead"][0], labels)
    return schema.build(schema.ACTUATOR, values).assign_attrs(attrs), summary

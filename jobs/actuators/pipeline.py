"""A run of an actuator asset: train on Ray, score and compare on Dask."""

import math
import re
import zlib
from dataclasses import replace
from fnmatch import fnmatch
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from hybrid.actuator.runs import Motor, Setup, blind_spots
from hybrid.detection import thresholds
from hybrid.detection.auc import FALSE_POSITIVE_RATES
from jobs.actuators import tasks
from jobs.actuators.labels import Labels, read_labels
from jobs.actuators.summary import summarise
from jobs.actuators.tasks import Model, StoredRun
from jobs.blocks import Blocks
from jobs.settings import Actuator
from jobs.site import Asset
from jobs.summary import Summary
from jobs.work import Step, Work
from storage import schema
from storage.readers.files import run_name
from storage.readers.labels import HEALTHY
from storage.signals import Signals

_SIMULATED_MOTOR = Motor(pole_pairs=3, back_emf=0.36, inertia=2e-3)
_RADIANS = {"rad": 1.0, "deg": math.pi / 180, "rev": 2 * math.pi}
_LSTM_GRID = [
    {"layers": a, "hidden": b, "learning_rate": c}
    for a, b, c in product((1, 2), (8, 16), (0.01, 0.001))
]
_TOGETHER = 24  # runs scored in one task


def _runs(asset: Asset[Actuator], seen: Signals) -> tuple[list[str], np.ndarray, list[StoredRun]]:
    """The runs' names, times and blocks: by time, and then by name with numbers in their order."""
    index, settings = seen.current().sort_values("part", kind="stable"), asset.settings
    blocks, times = Blocks.of(asset.folder, seen.layout, index), index["time"].to_numpy()
    rows = {run_name(str(source)): rows for source, rows in index.groupby("source").indices.items()}
    names = sorted(
        rows,
        key=lambda name: (
            int(times[rows[name][0]].astype(np.int64)),
            re.sub(r"\d+", lambda number: number[0].zfill(20), name),
        ),
    )
    unit = (
        _RADIANS[settings.position_unit]
        if isinstance(settings.position_unit, str)
        else settings.position_unit
    )
    return (
        names,
        times[[rows[name][0] for name in names]],
        [StoredRun(blocks[rows[name]], unit, settings.position_wrap) for name in names],
    )


def _training(
    asset: Asset[Actuator], names: list[str], epoch: np.ndarray, long: np.ndarray
) -> np.ndarray:
    """The healthy runs. After an event, if the pattern names too few, the first runs serve."""
    training = np.array([fnmatch(name, asset.settings.healthy) for name in names]) & long
    needed = thresholds.runs_needed(asset.settings.false_alarm_rate)
    for number in np.setdiff1d(epoch, [0]):
        rows = np.flatnonzero((epoch == number) & long)
        if training[rows].sum() < needed:
            training[rows[: needed + needed // 4]] = True  # some may hardly move
    return training


def _models(
    work: Work, settings: Actuator, setup: Setup, sets: dict[tuple[int, int], list[StoredRun]]
) -> dict[tuple[str, int, int], Model]:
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
    models = {}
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


def analyse(work: Work, asset: Asset[Actuator], seen: Signals) -> tuple[xr.Dataset, Summary]:
    """Score every run with a model that never saw it, and set thresholds on the healthy ones."""
    settings = asset.settings
    setup = Setup(
        settings.motor or _SIMULATED_MOTOR,
        seen.layout.rate,
        settings.window,
        settings.step,
        settings.epochs,
    )
    names, times, runs = _runs(asset, seen)
    if settings.events and np.isnat(times).all():
        raise ValueError(
            "events need the time of each run; put it in the files' names or a time column"
        )
    lengths = np.array([run.blocks.lengths.sum() for run in runs])
    epoch = np.searchsorted(asset.past_events(), times.astype(np.int64), "right")
    training = _training(asset, names, epoch, lengths >= setup.window)

    fold = np.full(len(runs), -1)
    sets: dict[tuple[int, int], list[StoredRun]] = {}
    for number in np.unique(epoch).tolist():
        content = {
            row: runs[row].blocks.digests.tobytes()
            for row in np.flatnonzero((epoch == number) & (lengths >= setup.window))
        }
        learnt = {
            key: runs[row] for row, key in content.items() if training[row]
        }  # a copy of a run shares its fold
        if (count := min(settings.folds, len(learnt))) >= 2:
            dealt = {key: n % count for n, key in enumerate(learnt)}
            for row, key in content.items():
                fold[row] = dealt.get(key, zlib.crc32(names[row].encode()) % count)
            sets |= {
                (number, k): [run for key, run in learnt.items() if dealt[key] != k]
                for k in range(count)
            }
    models = _models(work, settings, setup, sets)

    methods = sorted(
        set(settings.methods), key=lambda name: (name != "anchored", settings.methods.index(name))
    )
    windows = max(1, (lengths.max() - setup.window) // setup.step + 1)
    score = np.full((len(methods), len(runs), windows), np.nan, np.float32)
    found: dict[str, Any] = {
        name: np.full(score.shape[:2], np.nan) for name in ("run_score", "friction_change", "rmse")
    }
    found |= {
        "missing": np.zeros(score.shape[:2], int),
        "sign": np.full(score.shape[:2], "", object),
        "dead": np.full(score.shape[:2], "", object),
    }
    cells = list(product(range(len(methods)), np.flatnonzero(fold >= 0)))
    steps = [
        Step.of(tasks.judge, models[methods[m], epoch[row], fold[row]], runs[row])
        for m, row in cells
    ]
    for (m, row), result in zip(
        cells, work.cached("scoring runs", steps, dask=True, together=_TOGETHER), strict=True
    ):
        score[m, row, : result["score"].size] = np.nan if result["dead"] else result["score"]
        for name, into in found.items():
            into[m, row] = result[name].item()

    run_score, threshold = found["run_score"], np.full(score.shape[:2], np.nan)
    for m, number in product(range(len(methods)), np.unique(epoch)):
        healthy = run_score[m, training & (epoch == number)]
        threshold[m, epoch == number] = thresholds.threshold(
            healthy[np.isfinite(healthy)], settings.false_alarm_rate
        )
    alarm, told = run_score > threshold, np.isfinite(run_score[0])
    asset_alarm = np.zeros(len(runs), bool)
    for number in np.unique(epoch):
        watched = (told & ~training)[epoch == number]
        asset_alarm[epoch == number] = thresholds.persist(
            alarm[0, epoch == number], watched, settings.false_alarm_rate
        )
    held_out = [
        training & (fold == k) & (epoch == epoch[training & (fold >= 0)].max(initial=0))
        for k in range(settings.folds)
    ]
    values = {
        "method": methods,
        "run": names,
        "window": (np.arange(windows) * setup.step + setup.window) / setup.rate,
        "fold": np.arange(settings.folds),
        "run_time": times,
        "training": training,
        "run_fold": fold,
        "missing": found["missing"][0],
        "score": score,
        "run_score": run_score,
        "threshold": threshold,
        "alarm": alarm,
        "asset_alarm": asset_alarm,
        "verdict": np.select(
            [np.isnan(threshold[0]), ~told, alarm[0]], ["learning", "cannot tell", "odd"], "healthy"
        ),
        "sign": found["sign"][0],
        "friction_change": np.where(told, found["friction_change"][0], np.nan),
        "rmse": np.array(
            [
                np.sqrt((found["rmse"][:, rows] ** 2).mean(axis=1))
                if rows.any()
                else np.full(len(methods), np.nan)
                for rows in held_out
            ]
        ).T,
    }
    labels = read_labels(settings, seen)
    values |= _compare(work, values, labels)
    focus = {}
    if told.any():
        worst = int(np.nanargmax(np.where(epoch == epoch[told].max(), run_score[0], np.nan)))
        views = work.cached(
            "drawing the worst run",
            [
                Step.of(tasks.judge, models[m, epoch[worst], fold[worst]], runs[worst], True)
                for m in methods
            ],
        )
        values |= {
            "elapsed": np.arange(lengths[worst]) / setup.rate,
            "position": views[0]["position"],
            "reconstruction": [view["reconstruction"] for view in views],
        }
        focus = {"focus": names[worst]}
    summary = summarise(asset, seen, values, epoch, found["dead"][0], labels)
    blind = ", ".join(blind_spots(seen.layout.channels))
    return schema.build(schema.ACTUATOR, values).assign_attrs(focus, cannot_reveal=blind), summary

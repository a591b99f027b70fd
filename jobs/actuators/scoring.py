"""Score each run once by each method. All that was found stays in one table in the cache."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from twinwatch.jobs.actuators.folds import Folds
from twinwatch.jobs.actuators.steps import Model, StoredRun, score_run
from twinwatch.jobs.compute.steps import key_of
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.storage.archive import cache
from twinwatch.storage.archive.cache import Arrays

Models = Mapping[tuple[str, int, int], Model]  # by method, epoch and fold
_TOGETHER = 24  # runs scored in one task
_WORDS = "U16"  # holds a signal's or an indicator's name


def _score_runs(pairs: Sequence[tuple[Model, StoredRun]]) -> list[Arrays]:
    return [score_run(*pair) for pair in pairs]


def _unscored(count: int, windows: int) -> Arrays:
    return {
        "score": np.full((count, windows), np.nan, np.float32),
        **{name: np.full(count, np.nan) for name in ("run_score", "friction_change", "rmse")},
        **{name: np.full(count, "", _WORDS) for name in ("sign", "dead")},
        "missing": np.zeros(count, int),
        "stalled": np.zeros(count, bool),
    }


def _take_over(table: Arrays, keys: np.ndarray, saved: Arrays) -> np.ndarray:
    """Fill the table's rows that were scored before, and say which those are."""
    places = {key: place for place, key in enumerate(saved["key"].tolist())}
    old = np.array([places.get(key, -1) for key in keys.tolist()], int)
    windows = min(table["score"].shape[1], saved["score"].shape[1])
    for name, values in table.items():
        columns: Any = (slice(windows),) * (name == "score")
        values[old >= 0, *columns] = saved[name][old[old >= 0], *columns]
    return old >= 0


def score_all(
    tasks: Tasks, folds: Folds, models: Models, methods: Sequence[str], windows: int
) -> Arrays:
    """What `score_run` finds, by (method, run)."""
    model_keys = {place: cache.digest(model) for place, model in models.items()}
    places = [
        (method, *where)
        for method in methods
        for where in zip(folds.epoch.tolist(), folds.fold.tolist(), strict=True)
    ]
    runs = folds.runs * len(methods)
    scorable = np.array([place in models for place in places])
    keys = np.array(
        [
            cache.digest(model_keys.get(place), run.blocks.digests, run.unit, run.wrap)
            for place, run in zip(places, runs, strict=True)
        ],
        "S",
    )
    tasks.used.add(key := key_of(score_run))
    table, saved = _unscored(len(runs), windows), cache.load(tasks.folder, key)
    todo = np.flatnonzero(
        scorable & ~_take_over(table, keys, saved) if saved else scorable
    ).tolist()
    pairs = [(models[places[row]], runs[row]) for row in todo]
    calls = [
        partial(_score_runs, pairs[start : start + _TOGETHER])
        for start in range(0, len(pairs), _TOGETHER)
    ]
    results = (result for task in tasks.run("scoring runs", calls) for result in task)
    for row, result in zip(todo, results, strict=True):
        score = result.pop("score")
        table["score"][row, : score.size] = np.nan if result["dead"] else score
        for name, value in result.items():
            table[name][row] = value
    cache.save(tasks.folder, key, table | {"key": keys})
    table |= {name: table[name].astype(object) for name in ("sign", "dead")}
    return {
        name: values.reshape(len(methods), len(folds.runs), *values.shape[1:])
        for name, values in table.items()
    }

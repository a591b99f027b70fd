"""Where a night can take up from an earlier one: at the start of a day before which nothing changed.

A checkpoint's key is a digest of the settings and of every block before it, with that block's
conditions and its life's baseline. So a late file, an event or a new baseline each leave exactly
the earlier checkpoints valid.
"""

import hashlib
import json
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self

import numpy as np

from twinwatch.jobs.bearings.learning import Model
from twinwatch.jobs.bearings.scoring import LifeSoFar
from twinwatch.jobs.compute.steps import key_of, versioned
from twinwatch.storage.archive import cache, runs
from twinwatch.storage.archive.arrays import arrays_in
from twinwatch.storage.archive.cache import Arrays
from twinwatch.storage.archive.root import DamagedError

ATTRIBUTE = "checkpoints"  # of a run: those that its results agree with
# Blocks' own conditions show what the first two change, and the rest change no block's verdict.
_NOT_IN_KEYS = {"events", "conditions", "source", "stale_hours", "horizon_hours", "failures"}


def _flatten(state: Any, prefix: str = "") -> Arrays:
    """The arrays of nested dataclasses, by their dotted names."""
    if not is_dataclass(state):
        return {prefix.rstrip("."): state}
    parts = (_flatten(getattr(state, each.name), f"{prefix}{each.name}.") for each in fields(state))
    return {name: values for part in parts for name, values in part.items()}


@versioned(1)
def checkpoint(so_far: LifeSoFar, verdict: np.ndarray, day_keys: list[str]) -> Arrays:
    """What is kept. Its version also stands for all results by block, which a night carries over."""
    return _flatten(so_far) | {"verdict": verdict, "day_keys": np.array(day_keys, "S")}


def worth_keeping(model: Model) -> list[int]:
    """The days to keep a checkpoint before, ever sparser with age; the last is the day to come.

    A life has none until its baseline is complete, as each stage changes its what-ifs.
    """
    history, last = model.history, model.history.days.size
    days = {
        last // 2**power * 2**power - back * 2**power
        for power in range(last.bit_length())
        for back in (0, 1)
    }

    def settled(row: int) -> bool:
        life = model.lives[history.whole.conditions["life"][row - 1]]
        return life.complete and row >= life.final_from

    return [day for day in sorted(days) if day > 0 and settled(history.day_edges[day])]


class Keys:
    """The key of the checkpoint before any day. `more` is what else results depend on."""

    def __init__(self, model: Model, *more: object) -> None:
        history, settings = model.history, model.history.asset.settings
        described = settings.model_dump(mode="json", exclude=_NOT_IN_KEYS)
        self._context = cache.digest(described, history.whole.method, model.graph, *more)
        lives = [
            cache.digest(
                [step.key for step in steps],
                [stage.start for stage in life.stages],
                life.final_from * life.complete,
            )
            for life, steps in zip(model.lives, model.learning, strict=True)
        ]
        columns = [
            history.blocks.marks,
            history.days[history.day],
            np.array(lives, "S16")[history.whole.conditions["life"]],
            *history.whole.conditions.values(),
        ]
        rows = history.times.size
        self._table = np.hstack(
            [np.ascontiguousarray(column).reshape(rows, -1).view(np.uint8) for column in columns]
        )
        self._edges = history.day_edges

    def before(self, days: list[int]) -> dict[int, str]:
        state, done, keys = hashlib.sha256(), 0, {}
        for day in sorted(days):
            state.update(self._table[done : self._edges[day]].data)
            done, keys[day] = self._edges[day], key_of(checkpoint, self._context, state.hexdigest())
        return keys


@dataclass(frozen=True)
class Resumed:
    """The `day` and `row` that a night goes on from, and all that it needs of what lies before.

    `verdict` is the what-ifs' so far, and `valid` has the earlier checkpoints that still hold.
    """

    day: int
    row: int
    so_far: LifeSoFar | None
    verdict: np.ndarray
    day_keys: list[str]
    results: Arrays
    valid: dict[int, str]

    @classmethod
    def from_the_start(cls) -> Self:
        return cls(0, 0, None, np.zeros((), np.int8), [], {}, {})


def _carried_over(last: runs.Run, rows: int, days: int) -> Arrays:
    """The last run's results for its first rows and days."""
    wanted = {"time": slice(rows), "day": slice(days)}
    return {
        name: array.read(last.store, wanted[dims[0]])
        for name, array in arrays_in(last.root).items()
        if (dims := array.metadata["dimension_names"]) and dims[0] in wanted
    }


def resume(model: Model, keys: Keys, last: runs.Run | None) -> Resumed:
    """From the latest of the last run's checkpoints that still holds."""
    history = model.history
    listed = json.loads(last.attrs.get(ATTRIBUTE, "{}")) if last else {}
    now = keys.before([int(day) for day in listed if int(day) <= history.days.size])
    valid = {day: key for day, key in now.items() if listed[str(day)] == key}
    for day in sorted(valid, reverse=True):
        if not (last and (saved := cache.load(history.asset.folder, valid[day]))):
            del valid[day]
            continue
        row = int(history.day_edges[day])
        so_far = LifeSoFar.start(model, model.lives[history.whole.conditions["life"][row - 1]])
        for name, values in _flatten(so_far).items():
            values[...] = saved[name]
        try:
            results = _carried_over(last, row, day)
        except DamagedError:
            break
        return Resumed(
            day,
            row,
            so_far,
            saved["verdict"],
            saved["day_keys"].astype(str).tolist(),
            results,
            valid,
        )
    return Resumed.from_the_start()

"""An actuator's runs in order: which are learnt from, and which fold's model scores each."""

import math
import zlib
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np

from twinwatch.hybrid.detection.thresholds import runs_needed
from twinwatch.jobs.actuators.settings import Actuator
from twinwatch.jobs.actuators.steps import StoredRun
from twinwatch.jobs.compute.blocks import Blocks
from twinwatch.jobs.site.assets import Asset
from twinwatch.jobs.words import numbers_in_order
from twinwatch.storage.archive.signals import Signals
from twinwatch.storage.formats.files import run_name

_RADIANS = {"rad": 1.0, "deg": math.pi / 180, "rev": 2 * math.pi}


@dataclass(frozen=True)
class Folds:
    """By run; `fold` is -1 where no model can score it. `sets` are by (epoch, fold)."""

    names: list[str]
    times: np.ndarray
    runs: list[StoredRun]
    lengths: np.ndarray
    epoch: np.ndarray  # the number of events before the run
    training: np.ndarray
    fold: np.ndarray
    sets: dict[tuple[int, int], list[StoredRun]]


def _runs(asset: Asset[Actuator], seen: Signals) -> tuple[list[str], np.ndarray, list[StoredRun]]:
    """The runs' names, times and blocks: by time, and then by name with numbers in their order."""
    index, settings = seen.current.sort_values("part", kind="stable"), asset.settings
    blocks, times = Blocks.of(asset.folder, seen)[index.index.to_numpy()], index["time"].to_numpy()
    rows = {run_name(str(source)): rows for source, rows in index.groupby("source").indices.items()}
    names = sorted(
        rows,
        key=lambda name: (
            int(times[rows[name][0]].astype(np.int64)),
            numbers_in_order(name),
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
    needed = runs_needed(asset.settings.false_alarm_rate)
    for number in np.setdiff1d(epoch, [0]):
        rows = np.flatnonzero((epoch == number) & long)
        if training[rows].sum() < needed:
            training[rows[: needed + needed // 4]] = True  # some may hardly move
    return training


def deal(asset: Asset[Actuator], seen: Signals) -> Folds:
    """Deal each epoch's healthy runs into folds. Any other run goes to a fold by its name."""
    settings = asset.settings
    names, times, runs = _runs(asset, seen)
    if settings.events and np.isnat(times).all():
        raise ValueError(
            "events need the time of each run; put it in the files' names or a time column"
        )
    lengths = np.array([run.blocks.lengths.sum() for run in runs])
    epoch = np.searchsorted(asset.past_events(), times.astype(np.int64), "right")
    long = lengths >= settings.window
    folds = Folds(
        names,
        times,
        runs,
        lengths,
        epoch,
        _training(asset, names, epoch, long),
        np.full(len(runs), -1),
        {},
    )
    for number in np.unique(epoch).tolist():
        # By content, so that a copy of a healthy run is not scored by a model that saw it.
        content = {
            row: runs[row].blocks.digests.tobytes()
            for row in np.flatnonzero((epoch == number) & long)
        }
        learnt = {key: runs[row] for row, key in content.items() if folds.training[row]}
        if (count := min(settings.folds, len(learnt))) >= 2:
            dealt = {key: n % count for n, key in enumerate(learnt)}
            for row, key in content.items():
                folds.fold[row] = dealt.get(key, zlib.crc32(names[row].encode()) % count)
            for k in range(count):
                folds.sets[number, k] = [run for key, run in learnt.items() if dealt[key] != k]
    return folds

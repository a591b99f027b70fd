"""From blocks' scores to verdicts, in order of time. It can stop after any block and go on later."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection.alarms import LEVELS, judge, new_latches
from twinwatch.hybrid.vibration import danger, drift, quality
from twinwatch.hybrid.vibration.baseline import Period
from twinwatch.hybrid.vibration.defaults import THRESHOLD
from twinwatch.hybrid.vibration.gains import UnitSteps, WeakSensors
from twinwatch.hybrid.vibration.indicators import INDICATORS, SPEED_POWER, iso_velocity
from twinwatch.hybrid.vibration.lately import Lately
from twinwatch.hybrid.vibration.limits import apply_limits
from twinwatch.hybrid.vibration.lives import Life
from twinwatch.hybrid.vibration.normal import totals
from twinwatch.hybrid.vibration.scatter import Impulses, indicator_scores
from twinwatch.hybrid.vibration.variables import Arrays, as_dataset


@dataclass(frozen=True)
class Options:
    """The site file's keys of the same names; and two constants, in dB, that benchmarks vary."""

    baseline: int | Period | None = None
    threshold: float = THRESHOLD
    limit: float | np.ndarray | None = None
    machine_class: str | None = None
    drift_allowance: float = drift.ALLOWANCE
    danger_step: float = danger.STEP


@dataclass
class Memory:
    """All that a life's blocks so far mean for the next ones. It is arrays throughout."""

    unit_steps: UnitSteps
    weak_sensors: WeakSensors
    impulses: Impulses
    drift: Lately
    danger: Lately
    latches: np.ndarray  # by level and channel

    @classmethod
    def start(cls, life: Life, channels: int) -> Self:
        final = life.normals[-1] if life.scored_by_stage() else None
        return cls(
            UnitSteps.start(channels),
            WeakSensors.start(channels),
            Impulses.start(channels),
            drift.start(final, channels),
            danger.start(final, channels),
            new_latches(len(LEVELS), channels),
        )


@dataclass(frozen=True)
class Stretch:
    """Consecutive `rows` of one life. The last of them have `scores`, if any has."""

    life: Life
    rows: slice
    indicators: xr.Dataset
    conditions: xr.Dataset
    scores: xr.Dataset | None


def _refine(stretch: Stretch, scores: xr.Dataset, options: Options, memory: Memory) -> Arrays:
    """Scores once the sensors' gains, the machine's drift and its worsening are taken in."""
    life, count = stretch.life, scores.sizes["time"]
    begin, final = stretch.rows.stop - count, life.normals[-1]
    indicators, conditions = (
        each.isel(time=slice(-count, None)) for each in (stretch.indicators, stretch.conditions)
    )
    step = memory.unit_steps.advance(scores, indicators, conditions["turning"].values)
    rise, rescaled = scores["rise"].values, step != 0
    rise -= step[:, None, None] * (SPEED_POWER > 0)
    scored = np.isfinite(scores["score"].values) | (rescaled[:, None] & np.isfinite(rise[..., 0]))
    lasting, weak = memory.impulses.lasting(rise, scored), memory.weak_sensors.advance(scores)
    each = np.where(scored[..., None], indicator_scores(lasting, scores["spread"].values), np.nan)
    unsure = weak | (rescaled | scores["outside"].values)[:, None]
    found = {name: scores[name].values for name in ("time", "recording", "familiar", "outside")}
    found |= {name: scores[name].values for name in ("doubt", "spread", "growth")}
    found |= {"rise": rise, "lasting_rise": lasting, "unsure": unsure}
    if (later := max(life.final_from - begin, 0)) < count:
        settled = as_dataset(found | totals(each, unsure, options.threshold))
        each[later:] = drift.follow(
            settled.isel(time=slice(later, None)), final, memory.drift, options.drift_allowance
        )
    found |= totals(each, unsure, options.threshold)
    found["judged"][: max((life.stages[0].start or 0) - begin, 0)] = False
    sensor = np.select(
        [rescaled[:, None], weak], [quality.RESCALED, quality.WEAK], conditions["sensor"].values
    )
    severe = danger.severe(as_dataset(found), final, memory.danger, options.danger_step)
    return found | {"severe": severe, "sensor": sensor, "unit_step": step}


def _evidence(stretch: Stretch, options: Options, memory: Memory) -> Arrays:
    """What counts for or against an alarm in each block, scored or not."""
    shape = stretch.conditions["sensor"].shape
    found = {
        "indicator_score": np.full((*shape, len(INDICATORS)), np.nan, np.float32),
        **{name: np.full(shape, np.nan, np.float32) for name in ("score", "growth")},
        **{name: np.zeros(shape, bool) for name in ("judged", "severe")},
        "sensor": stretch.conditions["sensor"].values.copy(),
        "outside": np.zeros(shape[0], bool),
        "unit_step": np.zeros(shape[0]),
    }
    if stretch.scores is not None:
        refined = _refine(stretch, stretch.scores, options, memory)
        for name, values in found.items():
            values[-len(refined[name]) :] = refined[name]
    return found


def review(stretch: Stretch, options: Options, memory: Memory) -> xr.Dataset:
    """The verdicts on a life's next blocks. `memory` is brought up to date."""
    life, indicators, conditions = stretch.life, stretch.indicators, stretch.conditions
    found = _evidence(stretch, options, memory)
    unit_step, velocity = found.pop("unit_step"), iso_velocity(indicators, conditions)
    running = conditions["running"].values | (unit_step != 0)
    trusted = np.isin(found["sensor"], (quality.OK, quality.WEAK, quality.RESCALED))
    size = np.where(trusted & running[:, None], 10 ** (-unit_step[:, None] / 20), np.nan)
    found |= {"threshold": np.array(options.threshold)}
    found |= {name: conditions[name].values for name in ("time", "recording")}
    found |= apply_limits(
        found,
        indicators["rms"].values * size,
        velocity * size,
        options.limit,
        options.machine_class,
    )
    verdicts, state = judge(as_dataset(found), xr.DataArray(memory.latches))
    memory.latches = state.values
    del found["severe"]

    rows = np.arange(stretch.rows.start, stretch.rows.stop)
    each = np.nan_to_num(found["indicator_score"], nan=-np.inf)
    leads = np.where(found["score"] > options.threshold, each.argmax(axis=2), -1)
    measured = ("channel", "rms", "kurtosis", "peak", "missing", "clipped")
    return as_dataset(
        {
            **found,
            **{name: verdicts[name].values for name in ("judged", *LEVELS)},
            **{name: indicators[name].values for name in measured},
            **{
                name: conditions[name].values
                for name in ("load", "speed_ratio", "tachometer_fault")
            },
            "indicator": list(INDICATORS),
            "sensor": np.array(quality.STATES, object)[found["sensor"]],
            "leading": np.array([*INDICATORS, ""], object)[leads],
            "velocity": velocity,
            "speed": np.where(
                conditions["speed_is_rpm"].values, conditions["speed"].values, np.nan
            ),
            "running": running,
            "learning": conditions["running"].values & (rows < life.final_from),
            "in_baseline": np.isin(rows, life.stages[-1].rows if life.stages else []),
            "regime": np.where(np.isfinite(size).any(axis=1), conditions["life"].values, -1),
        }
    )

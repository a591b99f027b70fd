"""The steps in order: measure, find the conditions, learn, score and judge.

`watch` runs them all in memory. A nightly run spreads `learn` and `score` over a cluster, and
shares everything else with it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from hybrid.causal.graph import Graph
from hybrid.detection.alarms import episodes, judge
from hybrid.vibration import baseline, danger, drift, gains, quality
from hybrid.vibration.baseline import Period, Stage
from hybrid.vibration.conditions import find_conditions
from hybrid.vibration.defaults import THRESHOLD
from hybrid.vibration.indicators import INDICATORS, SPEED_POWER, iso_velocity
from hybrid.vibration.limits import apply_limits
from hybrid.vibration.normal import learn, score, totals
from hybrid.vibration.scatter import indicator_scores, lasting
from hybrid.vibration.variables import as_dataset, joined


@dataclass(frozen=True)
class Options:
    """The site file's keys of the same names; and two constants, in dB, that benchmarks vary."""

    baseline: int | Period | None = None
    threshold: float = THRESHOLD
    limit: float | np.ndarray | None = None
    machine_class: str | None = None
    drift_allowance: float = drift.ALLOWANCE
    danger_step: float = danger.STEP


@dataclass(frozen=True)
class Life:
    """The blocks between two events, their baseline's stages, and the normal of each.

    Rows count among all of the machine's blocks.
    """

    span: slice
    stages: list[Stage]
    normals: list[xr.Dataset] = field(default_factory=list)

    def scored_by_stage(self) -> list[slice]:
        """The blocks that each stage scores. The first also scores those that it learnt from."""
        starts = [stage.start for stage in self.stages if stage.start is not None]
        edges = [int(self.stages[0].rows[0]), *starts[1:], self.span.stop] if starts else []
        return [slice(*edges[n : n + 2]) for n in range(len(starts))]

    @property
    def complete(self) -> bool:
        return bool(self.stages) and self.stages[-1].complete


def plan_lives(
    conditions: xr.Dataset, wanted: int | Period | None, grow: Callable[[np.ndarray], list[Stage]]
) -> list[Life]:
    """Each life's stages. `grow` is `baseline.grow` on the blocks that it is given the rows of."""
    lives, recording = [], conditions["recording"].values
    for number in np.unique(conditions["life"]):
        [(begin, end)] = episodes(conditions["life"].values == number).tolist()
        own = conditions.isel(time=slice(begin, end))
        if named := baseline.named_stage(own, wanted):
            start = None if named.start is None else begin + named.start
            stages = [replace(named, rows=begin + named.rows, start=start)]
        else:
            rows, stages = begin + baseline.candidates(own), []
            for stage in grow(rows) if rows.size else ():
                start = stage.start and int(
                    recording.searchsorted(recording[rows[stage.start - 1]], "right")
                )
                stages.append(
                    replace(stage, rows=rows[stage.rows], start=start and min(start, end))
                )
        lives.append(Life(slice(begin, end), stages))
    return lives


def _review(
    life: Life,
    parts: Sequence[xr.Dataset],
    indicators: xr.Dataset,
    conditions: xr.Dataset,
    options: Options,
) -> xr.Dataset:
    """A life's scores, once its sensors' gains, its drift and its worsening are taken in."""
    scores = joined(parts)
    begin, final = life.span.stop - scores.sizes["time"], life.normals[-1]
    indicators, conditions = (
        each.isel(time=slice(begin, life.span.stop)) for each in (indicators, conditions)
    )
    step = gains.unit_steps(scores, indicators, conditions["turning"].values)
    rise, rescaled = scores["rise"].values, step != 0
    rise -= step[:, None, None] * (SPEED_POWER > 0)
    scored = np.isfinite(scores["score"].values) | (rescaled[:, None] & np.isfinite(rise[..., 0]))
    held, weak = lasting(rise, scored), gains.weak_sensors(scores)
    each = np.where(scored[..., None], indicator_scores(held, scores["spread"].values), np.nan)
    unsure = weak | (rescaled | scores["outside"].values)[:, None]
    found = totals(each, unsure, options.threshold) | {"unsure": unsure, "lasting_rise": held}
    scores = scores.assign(as_dataset(found))
    if life.complete:
        later = slice(int(life.stages[-1].start or 0) - begin, None)
        each[later] = drift.follow(
            scores.isel(time=later), final, allowance=options.drift_allowance
        )
        scores = scores.assign(as_dataset(totals(each, unsure, options.threshold)))
    scores["judged"].values[: int(life.stages[0].start or 0) - begin] = False
    sensor = np.select(
        [rescaled[:, None], weak], [quality.RESCALED, quality.WEAK], conditions["sensor"].values
    )
    severe = danger.severe(scores, final, step=options.danger_step)
    return scores.assign(as_dataset({"severe": severe, "sensor": sensor, "unit_step": step}))


def conclude(
    indicators: xr.Dataset,
    conditions: xr.Dataset,
    lives: Sequence[Life],
    scores: Sequence[Sequence[xr.Dataset]],
    options: Options,
) -> xr.Dataset:
    """The verdicts, given each life's scores in order of time. `indicators` needs no moments."""
    shape = conditions["sensor"].shape
    found = {
        "indicator_score": np.full((*shape, len(INDICATORS)), np.nan, np.float32),
        **{name: np.full(shape, np.nan, np.float32) for name in ("score", "growth")},
        **{name: np.zeros(shape, bool) for name in ("judged", "severe")},
        "sensor": conditions["sensor"].values.copy(),
        "outside": np.zeros(shape[0], bool),
        "unit_step": np.zeros(shape[0]),
    }
    learning, in_baseline = conditions["running"].values.copy(), np.zeros(shape[0], bool)
    for life, parts in zip(lives, scores, strict=True):
        if parts:
            reviewed = _review(life, parts, indicators, conditions, options)
            for name, values in found.items():
                values[life.span.stop - reviewed.sizes["time"] : life.span.stop] = reviewed[
                    name
                ].values
        for stage in life.stages[-1:]:
            in_baseline[stage.rows] = True
            learning[stage.start : life.span.stop] &= not stage.complete
    trusted = np.isin(found["sensor"], (quality.OK, quality.WEAK, quality.RESCALED))
    running = conditions["running"].values | (found["unit_step"] != 0)
    size = np.where(
        trusted & running[:, None], 10 ** (-found.pop("unit_step")[:, None] / 20), np.nan
    )
    velocity = iso_velocity(indicators, conditions)
    limited = apply_limits(
        as_dataset(found | {"threshold": options.threshold}),
        indicators["rms"].values * size,
        velocity * size,
        options.limit,
        options.machine_class,
    ).assign(conditions[["recording"]])
    verdicts = xr.concat([judge(limited.isel(time=life.span))[0] for life in lives], "time")
    each = np.nan_to_num(limited["indicator_score"].values, nan=-np.inf)
    leads = np.where(limited["score"] > options.threshold, each.argmax(axis=2), -1)
    speed = np.where(conditions["speed_is_rpm"], conditions["speed"], np.nan)
    return (
        xr.merge(
            [
                limited.drop_vars(["judged", "severe", "recording"]),
                verdicts,
                indicators[["rms", "kurtosis", "peak", "missing", "clipped"]],
                conditions[["recording", "load", "speed_ratio", "tachometer_fault"]],
                as_dataset(
                    {
                        "indicator": list(INDICATORS),
                        "sensor_state": np.array(quality.STATES, object)[found["sensor"]],
                        "leading": np.array([*INDICATORS, ""], object)[leads],
                        "velocity": velocity,
                        "speed": speed,
                        "running": running,
                        "learning": learning,
                        "in_baseline": in_baseline,
                        "regime": np.where(
                            np.any(np.isfinite(size), axis=1), conditions["life"], -1
                        ),
                    }
                ),
            ],
            join="exact",
        )
        .drop_vars("sensor")
        .rename(sensor_state="sensor")
    )


def watch(
    indicators: xr.Dataset,
    conditions: xr.Dataset | None = None,
    *,
    graph: Graph | Sequence[str] | None = None,
    **options: Any,
) -> xr.Dataset:
    """Judge a machine's whole history, as a nightly run would.

    Parameters
    ----------
    indicators, conditions
        From `measure`, and from `find_conditions` if there is anything to declare.
    graph
        The twin's links, such as ``"B1->B2"``. The default is the paper's graph.
    options
        ``baseline``, ``threshold``, ``limit`` and ``machine_class``, as in the site file.

    Returns
    -------
    xarray.Dataset
        ``judged``, ``alarm``, ``danger``, ``score`` and the other results by time and channel.
    """
    chosen = Options(**options)
    known = find_conditions(indicators) if conditions is None else conditions
    links = (
        graph
        if isinstance(graph, Graph)
        else Graph.build(indicators["channel"].values.tolist(), graph)
    )

    def blocks(rows: np.ndarray | slice) -> tuple[xr.Dataset, xr.Dataset]:
        return indicators.isel(time=rows), known.isel(time=rows)

    lives = plan_lives(
        known, chosen.baseline, lambda rows: baseline.grow(*blocks(rows), links, chosen.threshold)
    )
    scores = []
    for life in lives:
        life.normals.extend(
            learn(*blocks(stage.sample), graph=links, margin=stage.margin) for stage in life.stages
        )
        spans = zip(life.scored_by_stage(), life.normals, strict=False)
        scores.append(
            [
                score(*blocks(rows), normal, threshold=chosen.threshold)
                for rows, normal in spans
                if rows.stop > rows.start
            ]
        )
    return conclude(indicators, known, lives, scores, chosen)

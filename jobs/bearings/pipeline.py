"""A run of a bearings asset, from its signals to its results."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from twinwatch.hybrid.causal import blame
from twinwatch.hybrid.causal.counterfactual import VERDICTS
from twinwatch.hybrid.causal.interventions import Intervention, default_scenarios
from twinwatch.hybrid.vibration.indicators import INDICATORS
from twinwatch.jobs.bearings import checkpoints, days, outlook, whatif
from twinwatch.jobs.bearings.checkpoints import Keys, Resumed
from twinwatch.jobs.bearings.history import load_history
from twinwatch.jobs.bearings.learning import Model, learn_model
from twinwatch.jobs.bearings.measuring import measure_new, measuring_again_if_damaged
from twinwatch.jobs.bearings.passes import over_blocks
from twinwatch.jobs.bearings.scoring import review_from
from twinwatch.jobs.bearings.settings import Bearings
from twinwatch.jobs.bearings.summary import summarise
from twinwatch.jobs.bearings.waveforms import close_up
from twinwatch.jobs.compute.steps import VERSIONS
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.jobs.errors import UsageError, usage
from twinwatch.jobs.night.analysis import Analysis
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive import cache, runs, schema
from twinwatch.storage.archive.cache import Arrays
from twinwatch.storage.archive.signals import Signals

Scenarios = Mapping[str, whatif.Plan]
_BY_BLOCK = {name for name, each in schema.BEARINGS.items() if each.dims.split()[:1] == ["time"]}


def _scenarios(settings: Bearings, channels: tuple[str, ...]) -> Scenarios:
    scenarios = default_scenarios(channels)
    for name, steps in settings.scenarios.items():
        if name in scenarios:
            raise UsageError(f"scenarios.{name} is a default scenario's name; choose another")
        scenarios[name] = [Intervention.parse(step) for step in steps]
    return scenarios


def _sweep(
    tasks: Tasks, model: Model, first_row: int, twins: whatif.Twins, scenarios: Scenarios
) -> tuple[np.ndarray, np.ndarray]:
    """Each scenario's RMS and verdict (block, scenario, channel) from a row on."""
    rows, history = slice(first_row, None), model.history
    function = partial(whatif.what_if, twins=twins, plans=list(scenarios.values()))
    more, size = whatif.placing(model, rows), len(scenarios) * len(history.channels)
    swept = over_blocks(
        tasks, "sweeping scenarios", function, history.whole[rows], whatif.INDICATORS, more, size
    )
    rms, verdict = swept["counterfactual_rms"].values, swept["verdict"].values
    as_measured = list(scenarios).index("as_measured")  # it needs no twin, so it has no gaps
    rms[:, as_measured], verdict[:, as_measured] = history.rms[rows], VERDICTS.index("as measured")
    return rms, verdict


def _go_on(
    tasks: Tasks,
    model: Model,
    scenarios: Scenarios,
    by_date: Mapping[str, np.ndarray],
    keys: Keys,
    start: Resumed,
) -> tuple[Arrays, np.ndarray, dict[int, str]]:
    """The results by block and by day from where the night resumes; the what-ifs' verdict; and the checkpoints."""
    history, wanted = model.history, keys.before(checkpoints.worth_keeping(model))
    kept = {day: key for day, key in wanted.items() if day > start.day or day in start.valid}
    tasks.used |= {*kept.values(), *start.day_keys}
    if start.row == history.times.size:
        return {}, start.verdict, kept
    fits, day_keys = days.fit_days(tasks, model, start.day)
    by_day = dict(enumerate(fits["coupling_exact"], start.day))
    rms, verdicts = _sweep(
        tasks, model, start.row, whatif.twins_of(model, by_day, by_date), scenarios
    )
    pauses = {int(history.day_edges[day]): day for day in kept if day > start.day}
    stretches, verdict, done = [], start.verdict, start.row
    for row, found, so_far in review_from(
        tasks, model, start.row, start.so_far, fits.pop("strengths"), list(pauses)
    ):
        stretches.append({name: values for name, values in found.items() if name in _BY_BLOCK})
        verdict = np.maximum(verdict, verdicts[done - start.row : row - start.row].max(axis=0))
        done = row
        if day := pauses.get(row):
            saved = checkpoints.checkpoint(
                so_far, verdict, start.day_keys + day_keys[: day - start.day]
            )
            cache.save(history.asset.folder, kept[day], saved)
    new = {name: np.concatenate([found[name] for found in stretches]) for name in stretches[0]}
    new |= fits | {
        "counterfactual_rms": rms,
        "blame": blame.shares(new["growth"]),
        "day": history.days[start.day :],
    }
    return new, verdict, kept


def _joined(old: Arrays, new: Arrays) -> Arrays:
    """The last run's results by block and by day, and then tonight's. Either may be empty."""
    if not old:
        return new
    # Hindsight may have added an indicator that has no score.
    old = old | {"indicator_score": old["indicator_score"][..., : len(INDICATORS)]}
    return old | {name: np.concatenate([old[name], values]) for name, values in new.items()}


def _labels(model: Model, scenarios: Scenarios) -> dict[str, Any]:
    """The results that say what the others are about."""
    graph = model.graph
    owners = {n: name for name, members in model.components.items() for n in members}
    values = {
        **{dim: list(graph.channels) for dim in ("channel", "effect", "cause")},
        "lag": np.arange(graph.order + 1),
        "indicator": list(INDICATORS),
        "scenario": list(scenarios),
        "component": list(model.components),
        "part_of": np.array([owners[n] for n in range(len(owners))], object),
        "threshold": model.options.threshold,
        "link": graph.mask,
    }
    if model.discovered:
        stability = model.discovered["stability"][..., : graph.order + 1]
        values["link_stability"] = np.pad(
            stability, ((0, 0), (0, 0), (0, graph.order + 1 - stability.shape[2]))
        )
    return values


@measuring_again_if_damaged
def analyse(
    tasks: Tasks, asset: Asset[Bearings], seen: Signals, last: runs.Run | None, side_inputs: object
) -> Analysis:
    """Measure, learn, fit, score, judge and sweep: each only as far as the last run has not."""
    history = load_history(tasks, asset, seen, measure_new(tasks, asset, seen))
    model, scenarios = learn_model(tasks, history), _scenarios(asset.settings, history.channels)
    with usage("scenarios"):
        by_date = whatif.named_days(tasks, model, list(scenarios.values()))
    keys = Keys(model, by_date, days.has_trajectory(model), VERSIONS[days.fit_day.__name__])
    start = checkpoints.resume(model, keys, last)
    new, verdict, kept = _go_on(tasks, model, scenarios, by_date, keys, start)
    found = _joined(start.results, new)
    views, focus = close_up(tasks, model, found)
    values = (
        found | _labels(model, scenarios) | views | {"verdict": np.array(VERDICTS, object)[verdict]}
    )
    results = schema.build(schema.BEARINGS, values, unit=history.unit)
    if later := outlook.forecasts(model, results) | outlook.hindsights(model, results):
        results = schema.build(schema.BEARINGS, values | later, unit=history.unit)
    results = whatif.label(results, model.graph).assign_attrs(focus, timezone=asset.timezone)
    results.attrs[checkpoints.ATTRIBUTE] = json.dumps(kept)
    return Analysis(results, summarise(model, results), start.row)

"""A run of a bearings asset, from its signals to its results."""

from typing import Any

import numpy as np
import xarray as xr

from hybrid.causal import blame
from hybrid.causal.counterfactual import VERDICTS
from hybrid.causal.interventions import Intervention, default_scenarios
from hybrid.detection import diagnosis, quality
from jobs.bearings import outlook, whatif
from jobs.bearings.scoring import Scored, score
from jobs.bearings.study import Study, study
from jobs.bearings.summary import summarise
from jobs.errors import UsageError, usage
from jobs.settings import Bearings
from jobs.site import Asset
from jobs.summary import Summary
from jobs.work import Step, Work
from storage import schema
from storage.signals import Signals


def frequencies(study: Study) -> np.ndarray:
    """Those of the spectra that moments give."""
    return np.fft.rfftfreq(2 * study.units[0][1].lags, 1 / study.blocks.layout.rate)


def label(results: xr.Dataset, study: Study) -> xr.Dataset:
    """Say on every counterfactual what its graph can show."""
    shows = (
        "causal effects"
        if study.graph.causal
        else "association, not cause: other channels stay as measured"
    )
    for name, variable in results.data_vars.items():
        if str(name).startswith(("counterfactual", "waveform", "spectral_distance", "tfd")):
            variable.attrs["long_name"] += f" ({shows})"
    return results.assign_attrs(shows=shows)


def _scenarios(settings: Bearings, channels: tuple[str, ...]) -> dict[str, list[Intervention]]:
    scenarios = default_scenarios(channels)
    for name, steps in settings.scenarios.items():
        if name in scenarios:
            raise UsageError(f"scenarios.{name} is a default scenario's name; choose another")
        scenarios[name] = [Intervention.parse(step) for step in steps]
    return scenarios


def _sweep(work: Work, study: Study) -> dict[str, Any]:
    scenarios = _scenarios(study.asset.settings, study.channels)
    plans = list(scenarios.values())
    with usage("scenarios"):
        cases = whatif.cases(study, plans)
    rms = np.full((len(study.times), len(plans), len(study.channels)), np.nan, np.float32)
    verdict = np.zeros(rms.shape[1:], np.int8)
    results = work.cached(
        "sweeping scenarios", [Step.of(whatif.sweep, case, plans) for _, case in cases], dask=True
    )
    for (rows, _), result in zip(cases, results, strict=True):
        rms[rows], verdict = result["rms"], np.maximum(verdict, result["verdict"])
    rms[:, 0], verdict[0] = study.survey["rms"], VERDICTS.index("as measured")
    return {
        "scenario": list(scenarios),
        "counterfactual_rms": rms,
        "verdict": np.array(VERDICTS, object)[verdict],
    }


def _close_up(work: Work, study: Study, scored: Scored) -> tuple[dict[str, Any], dict[str, Any]]:
    """Views of the latest usable block, in the channel most to blame; and which those are."""
    usable = [
        (rows[case.known.max(axis=1)], case[case.known.max(axis=1)])
        for rows, case in whatif.cases(study, [])
    ]
    if not (usable := [pair for pair in usable if pair[0].size]):
        return {}, {}
    rows, case = max(usable, key=lambda pair: pair[0][-1])
    regime = study.life.regimes[study.life.regime[rows[-1]]].blocks
    recent = regime[regime <= rows[-1]][-diagnosis.RECENT :]
    channel = int(
        np.where(case.known[-1], np.nansum(scored.growth[recent], axis=0), -np.inf).argmax()
    )
    [views] = work.cached(
        "drawing close-ups",
        [Step.of(whatif.close_up, case[np.array([-1])], study.blocks[recent], channel)],
    )
    layout = study.blocks.layout
    axes = {
        "view": ["measured", "counterfactual", "baseline"],
        "frequency": frequencies(study),
        "envelope_frequency": np.arange(views["envelope"].shape[1]) * layout.rate / layout.samples,
        "defect": list(diagnosis.DEFECTS),
        "defect_frequency": scored.defect_hertz[rows[-1]],
    }
    return views | axes, {
        "focus": study.channels[channel],
        "focus_time": str(study.times[rows[-1]].astype("M8[s]")),
    }


def analyse(work: Work, asset: Asset[Bearings], seen: Signals) -> tuple[xr.Dataset, Summary]:
    """Fit, score and sweep."""
    learnt = study(work, asset, seen)
    life, graph = learnt.life, learnt.graph
    swept, scored = _sweep(work, learnt), score(work, learnt)
    views, focus = _close_up(work, learnt, scored)
    in_baseline, learning = np.zeros(len(learnt.times), bool), life.regime >= 0
    for regime in life.regimes:
        in_baseline[regime.baseline], learning[regime.later] = True, False
    values = {
        **{dim: list(graph.channels) for dim in ("channel", "effect", "cause")},
        "time": learnt.times,
        "day": learnt.days,
        "lag": np.arange(graph.order + 1),
        "component": list(scored.components),
        "part_of": [
            next(name for name, members in scored.components.items() if n in members)
            for n in range(len(graph.channels))
        ],
        "running": life.running,
        "learning": learning,
        "in_baseline": in_baseline,
        "regime": life.regime,
        "speed_ratio": life.speed_ratio,
        "sensor": np.array(quality.STATES, object)[life.sensor],
        **{name: learnt.survey[name] for name in ("rms", "missing", "clipped")},
        "score": scored.score,
        "threshold": asset.settings.threshold,
        "alarm": scored.alarm,
        "growth": scored.growth,
        "blame": blame.shares(scored.growth),
        "diagnosis": scored.diagnosis,
        "link": graph.mask,
        **learnt.fits,
        **swept,
        **views,
        **outlook.forecasts(learnt, scored),
        **outlook.hindsights(learnt, scored),
    }
    if learnt.discovered:
        stability = learnt.discovered["stability"][..., : graph.order + 1]
        values["link_stability"] = np.pad(
            stability, ((0, 0), (0, 0), (0, graph.order + 1 - stability.shape[2]))
        )
    results = label(schema.build(schema.BEARINGS, values, unit=learnt.unit), learnt)
    return results.assign_attrs(focus), summarise(learnt, scored, values)

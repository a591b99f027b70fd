"""A run of a bearings asset, from its signals to its results."""

from typing import Any

import numpy as np
import xarray as xr

from hybrid.causal import blame
from hybrid.causal.counterfactual import VERDICTS
from hybrid.causal.interventions import Intervention, default_scenarios
from hybrid.detection import diagnosis
from jobs.bearings import outlook, scoring, whatif
from jobs.bearings.study import Study, study, together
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
    history = study.history
    return np.fft.rfftfreq(2 * history.batches[0].lags, 1 / history.blocks.layout.rate)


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
    history = study.history
    scenarios = _scenarios(history.asset.settings, history.channels)
    plans = list(scenarios.values())
    with usage("scenarios"):
        cases = whatif.cases(study, plans)
    rms = np.full((len(history.times), len(plans), len(history.channels)), np.nan, np.float32)
    verdict = np.zeros(rms.shape[1:], np.int8)
    steps = [Step.of(whatif.sweep, case, plans) for _, case in cases]
    results = work.cached(
        "sweeping scenarios", steps, dask=True, together=together(len(rms), steps)
    )
    for (rows, _), result in zip(cases, results, strict=True):
        rms[rows], verdict = result["rms"], np.maximum(verdict, result["verdict"])
    rms[:, 0], verdict[0] = history.rms, VERDICTS.index("as measured")
    return {
        "scenario": list(scenarios),
        "counterfactual_rms": rms,
        "verdict": np.array(VERDICTS, object)[verdict],
    }


def _close_up(
    work: Work, study: Study, found: xr.Dataset, hertz: np.ndarray
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Views of the latest usable block, in the channel most to blame; and which those are."""
    usable = [
        (rows[case.known.max(axis=1)], case[case.known.max(axis=1)])
        for rows, case in whatif.cases(study, [])
    ]
    if not (usable := [pair for pair in usable if pair[0].size]):
        return {}, {}
    history = study.history
    rows, case = max(usable, key=lambda pair: pair[0][-1])
    regime = found["regime"].values[: rows[-1] + 1]
    recent = np.flatnonzero((regime == regime[-1]) & history.ok[: regime.size].any(axis=1))[
        -diagnosis.RECENT :
    ]
    growth = np.nansum(found["growth"].values[recent], axis=0)
    channel = int(np.where(case.known[-1], growth, -np.inf).argmax())
    [views] = work.cached(
        "drawing close-ups",
        [Step.of(whatif.close_up, case[np.array([-1])], history.blocks[recent], channel)],
    )
    layout = history.blocks.layout
    axes = {
        "view": ["measured", "counterfactual", "baseline"],
        "frequency": frequencies(study),
        "envelope_frequency": np.arange(views["envelope"].shape[1]) * layout.rate / layout.samples,
        "defect": list(diagnosis.DEFECTS),
        "defect_frequency": hertz[rows[-1]],
    }
    return views | axes, {
        "focus": history.channels[channel],
        "focus_time": str(history.times[rows[-1]].astype("M8[s]")),
    }


def analyse(work: Work, asset: Asset[Bearings], seen: Signals) -> tuple[xr.Dataset, Summary]:
    """Fit, score, judge and sweep."""
    learnt = study(work, asset, seen)
    history, graph = learnt.history, learnt.graph
    swept, found = _sweep(work, learnt), scoring.verdicts(work, learnt)
    hertz = scoring.defect_hertz(learnt, found)
    views, focus = _close_up(work, learnt, found, hertz)
    owners = {n: name for name, members in learnt.components.items() for n in members}
    values = {
        **{name: found[name].values for name in schema.BEARINGS if name in found},
        **{dim: list(graph.channels) for dim in ("channel", "effect", "cause")},
        "day": history.days,
        "lag": np.arange(graph.order + 1),
        "component": list(learnt.components),
        "part_of": [owners[n] for n in range(len(owners))],
        "blame": blame.shares(found["growth"].values),
        "diagnosis": scoring.diagnoses(work, learnt, hertz),
        "link": graph.mask,
        **learnt.fits,
        **swept,
        **views,
        **outlook.forecasts(learnt, found),
        **outlook.hindsights(learnt, found),
    }
    if learnt.discovered:
        stability = learnt.discovered["stability"][..., : graph.order + 1]
        values["link_stability"] = np.pad(
            stability, ((0, 0), (0, 0), (0, graph.order + 1 - stability.shape[2]))
        )
    results = label(schema.build(schema.BEARINGS, values, unit=history.unit), learnt)
    results = results.assign_attrs(focus, timezone=asset.timezone)
    return results, summarise(learnt, results)

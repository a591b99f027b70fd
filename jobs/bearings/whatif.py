"""The tasks that answer "what if": from moments for many blocks, and from samples for a few."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from hybrid.causal import counterfactual, moments
from hybrid.causal.counterfactual import Twin
from hybrid.causal.interventions import Intervention
from hybrid.detection import diagnosis, quality, spectra
from jobs.bearings.tasks import Baseline, Unit, residual_of
from jobs.blocks import Blocks
from storage.cache import Arrays

if TYPE_CHECKING:
    from jobs.bearings.study import Study

Plan = Sequence[Intervention]
_ENVELOPE_BINS = 2048


@dataclass(frozen=True)
class Case:
    """Some blocks, their RMS, and the couplings of their day and of the days that plans name."""

    unit: Unit
    rms: np.ndarray
    coupling: np.ndarray
    days: Mapping[str, np.ndarray]

    def __getitem__(self, rows: np.ndarray) -> "Case":
        return replace(
            self,
            unit=replace(self.unit, rows=self.unit.rows[rows], ok=self.unit.ok[rows]),
            rms=self.rms[rows],
        )

    def twin(self) -> Twin:
        baseline = self.unit.baseline
        usable = baseline.kept & self.fitted
        healthy = baseline.coupling(usable if usable.any() else baseline.kept)
        residual = moments.residual_variance(baseline.moments[None], healthy, range(len(healthy)))[
            0
        ]
        return Twin(
            baseline.graph,
            np.nan_to_num(self.coupling),
            healthy,
            np.where(baseline.kept, residual, np.nan),
            self.days,
        )

    @property
    def fitted(self) -> np.ndarray:
        return np.isfinite(self.coupling[..., 0].diagonal())

    @property
    def known(self) -> np.ndarray:
        """By (block, channel): whether the day's twin covers it."""
        return self.fitted & self.unit.ok[:, self.fitted].all(axis=1, keepdims=True)


def cases(study: "Study", plans: Sequence[Plan]) -> list[tuple[np.ndarray, Case]]:
    """The study's running blocks as cases, once the plans are found to make sense."""
    exact, days = study.fits["coupling_exact"], {}
    for step in (step for plan in plans for step in plan):
        step.check(study.channels, study.graph.order)
        if step.kind == "couplings":
            days[step.target] = np.nan_to_num(exact[day_index(study, step.target)])
    return [
        (rows, Case(unit, study.survey["rms"][rows], exact[study.day[rows[0]]], days))
        for rows, unit in study.units
    ]


def day_index(study: "Study", day: str) -> int:
    """Where a day that has couplings stands among the study's days."""
    fitted = np.flatnonzero(study.fits["fitted"].any(axis=1))
    names = study.days[fitted].astype("M8[D]").astype(str).tolist()
    if day not in names:
        raise ValueError(
            f"{day} has no couplings; the days run from {min(names, default='none')} to {max(names, default='none')}"
        )
    return int(fitted[names.index(day)])


def sweep(case: Case, plans: Sequence[Plan], with_spectra: bool = False) -> Arrays:
    """RMS (block, scenario, channel) and verdicts for every point of every plan."""
    twin, products = case.twin(), case.unit.moments()
    altered = [counterfactual.alter(twin, plan) for plan in plans]
    rms = np.where(case.known, case.rms, np.nan)[:, None]

    def power(by_frequency: bool) -> np.ndarray:
        parts = [
            counterfactual.power(each, products, by_frequency=by_frequency) for each in altered
        ]
        return np.concatenate(parts, axis=1)

    result = {
        "rms": (rms * np.sqrt(power(False))).astype(np.float32),
        "verdict": np.concatenate([each.verdicts() for each in altered]) * case.fitted,
    }
    if with_spectra:
        density = (
            power(True) * rms[..., None] ** 2 * 2 * case.unit.lags / case.unit.batch.layout.rate
        )
        density[..., [0, -1]] *= 2  # these bins are half as wide
        result["spectrum"] = density.astype(np.float32)
    return result


def replay(case: Case, plans: Sequence[Plan]) -> Arrays:
    """Waveforms (block, scenario, channel, sample) and their time-frequency distributions."""
    twin, layout = case.twin(), case.unit.batch.layout
    altered = [counterfactual.alter(twin, plan) for plan in plans]
    waveforms = np.full(
        (
            len(case.rms),
            sum(len(each.stable) for each in altered),
            len(layout.channels),
            layout.samples,
        ),
        np.nan,
    )
    for into, block, products, ok in zip(
        waveforms, case.unit.batch[case.unit.rows], case.unit.moments(), case.unit.ok, strict=True
    ):
        centred = quality.prepare(block)[0].astype(float) * ok[:, None]
        into[..., : block.shape[1]] = np.concatenate(
            [counterfactual.waveform(each, centred, products) for each in altered]
        )
    waveforms = np.where(case.known[:, None, :, None], waveforms, np.nan)
    tfd, slices = spectra.time_frequency(waveforms, layout.rate, frame=2 * case.unit.lags)
    return {
        "waveform": waveforms,
        "tfd": tfd,
        "slice": slices,
        "verdict": np.concatenate([each.verdicts() for each in altered]),
    }


def _envelope(blocks: Blocks, baseline: Baseline, among: np.ndarray) -> np.ndarray:
    coupling = baseline.coupling(among)
    mean = np.mean(
        [
            diagnosis.envelope_spectrum(residual_of(block, coupling)[0], blocks.layout.samples)
            for block in blocks
        ],
        axis=0,
    )
    return np.where(among[:, None], mean[:, :_ENVELOPE_BINS], np.nan).astype(np.float32)


def close_up(case: Case, recent: Blocks, channel: int) -> Arrays:
    """What the report shows of the latest block, and of the envelope of the `recent` ones."""
    baseline, layout = case.unit.baseline, recent.layout
    replayed = replay(case, [[], [Intervention("baseline", layout.channels[channel])]])
    example = quality.prepare(next(iter(baseline.examples)))[0][channel]
    example = np.pad(example, (0, layout.samples - example.size), "wrap")
    healthy = spectra.time_frequency(example, layout.rate, frame=2 * case.unit.lags)[0]
    among = baseline.kept & case.unit.ok[0]
    among = among if among.any() else baseline.kept
    return {
        "tfd": np.array([*replayed["tfd"][0, :, channel], healthy], np.float32),
        "slice": replayed["slice"],
        "envelope": _envelope(recent, baseline, among),
        "envelope_baseline": _envelope(baseline.examples, baseline, among),
    }

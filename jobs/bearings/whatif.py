"""The tasks that answer "what if": from moments for many blocks, and from samples for a few."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hybrid.causal import counterfactual, moments
from hybrid.causal.counterfactual import Twin
from hybrid.causal.interventions import Intervention
from hybrid.detection import diagnosis, spectra
from hybrid.vibration import quality
from hybrid.vibration.baseline import evenly_spaced
from hybrid.vibration.twin import HealthyTwin, residual
from jobs.bearings.study import Study
from jobs.bearings.tasks import Measured
from jobs.blocks import Blocks
from storage.cache import Arrays

Plan = Sequence[Intervention]
_ENVELOPE_BINS = 2048
_EXAMPLES = 16


@dataclass(frozen=True)
class Case:
    """Some blocks of one day and one life, and all that a what-if on them can refer to.

    Attributes
    ----------
    ok, rms
        By (block, channel).
    healthy, examples
        The baseline's twin, and a few of its blocks.
    coupling, days
        The couplings of the blocks' own day, and of the days that plans name.
    """

    measured: Measured
    ok: np.ndarray
    rms: np.ndarray
    healthy: HealthyTwin
    examples: Blocks
    coupling: np.ndarray
    days: Mapping[str, np.ndarray]

    def __getitem__(self, rows: np.ndarray) -> "Case":
        measured = replace(self.measured, rows=self.measured.rows[rows])
        return replace(self, measured=measured, ok=self.ok[rows], rms=self.rms[rows])

    def moments(self) -> np.ndarray:
        stored = self.measured.load(["moments"])["moments"]
        return stored * (self.ok[:, :, None] & self.ok[:, None])[:, None]

    def twin(self) -> Twin:
        healthy = self.healthy
        usable = healthy.kept & self.fitted
        coupling = healthy.coupling(usable if usable.any() else healthy.kept)
        [spectrum] = moments.residual_spectra(healthy.moments[None], coupling, range(len(coupling)))
        spectrum[~healthy.kept] = np.nan
        return Twin(healthy.graph, np.nan_to_num(self.coupling), coupling, spectrum, self.days)

    @property
    def fitted(self) -> np.ndarray:
        return np.isfinite(self.coupling[..., 0].diagonal())

    @property
    def known(self) -> np.ndarray:
        """By (block, channel): whether the day's twin covers it."""
        return self.fitted & self.ok[:, self.fitted].all(axis=1, keepdims=True)


def cases(study: Study, plans: Sequence[Plan]) -> list[tuple[np.ndarray, Case]]:
    """The study's running blocks as cases, once the plans are found to make sense."""
    history, exact, days = study.history, study.fits["coupling_exact"], {}
    for step in (step for plan in plans for step in plan):
        step.check(history.channels, study.graph.order)
        if step.kind == "couplings":
            days[step.target] = np.nan_to_num(exact[day_index(study, step.target)])
    found = []
    for life in (life for life in study.lives if life.stages):
        healthy = replace(HealthyTwin.of(life.normals[-1]), graph=study.graph)
        learnt = life.stages[-1].rows
        whole = learnt[np.all(history.ok[learnt][:, healthy.kept], axis=1)]
        examples = history.blocks[evenly_spaced(whole, at_most=_EXAMPLES)]
        running = life.span.start + np.flatnonzero(history.ok[life.span].any(axis=1))
        for rows, part in history.by_batch(running):
            coupling = exact[history.day[rows[0]]]
            found.append(
                (
                    rows,
                    Case(
                        part, history.ok[rows], history.rms[rows], healthy, examples, coupling, days
                    ),
                )
            )
    return found


def day_index(study: Study, day: str) -> int:
    """Where a day that has couplings stands among the study's days."""
    fitted = np.flatnonzero(study.fits["fitted"].any(axis=1))
    names = study.history.days[fitted].astype("M8[D]").astype(str).tolist()
    if day not in names:
        raise ValueError(
            f"{day} has no couplings; the days run from {min(names, default='none')} to {max(names, default='none')}"
        )
    return int(fitted[names.index(day)])


def sweep(case: Case, plans: Sequence[Plan], with_spectra: bool = False) -> Arrays:
    """RMS (block, scenario, channel) and verdicts for every point of every plan."""
    twin, products = case.twin(), case.moments()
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
            power(True)
            * rms[..., None] ** 2
            * 2
            * case.measured.lags
            / case.measured.batch.layout.rate
        )
        density[..., [0, -1]] *= 2  # these bins are half as wide
        result["spectrum"] = density.astype(np.float32)
    return result


def replay(case: Case, plans: Sequence[Plan]) -> Arrays:
    """Waveforms (block, scenario, channel, sample) and their time-frequency distributions."""
    twin, layout = case.twin(), case.measured.batch.layout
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
        waveforms, case.measured.blocks, case.moments(), case.ok, strict=True
    ):
        centred = quality.prepare(block)[0].astype(float) * ok[:, None]
        into[..., : block.shape[1]] = np.concatenate(
            [counterfactual.waveform(each, centred, products) for each in altered]
        )
    waveforms = np.where(case.known[:, None, :, None], waveforms, np.nan)
    tfd, slices = spectra.time_frequency(waveforms, layout.rate, frame=2 * case.measured.lags)
    return {
        "waveform": waveforms,
        "tfd": tfd,
        "slice": slices,
        "verdict": np.concatenate([each.verdicts() for each in altered]),
    }


def _envelope(blocks: Blocks, healthy: HealthyTwin, among: np.ndarray) -> np.ndarray:
    coupling = healthy.coupling(among)
    mean = np.mean(
        [
            diagnosis.envelope_spectrum(residual(block, coupling), blocks.layout.samples)
            for block in blocks
        ],
        axis=0,
    )
    return np.where(among[:, None], mean[:, :_ENVELOPE_BINS], np.nan).astype(np.float32)


def close_up(case: Case, recent: Blocks, channel: int) -> Arrays:
    """What the report shows of the latest block, and of the envelope of the `recent` ones."""
    twin, layout = case.healthy, recent.layout
    replayed = replay(case, [[], [Intervention("baseline", layout.channels[channel])]])
    example = quality.prepare(next(iter(case.examples)))[0][channel]
    example = np.pad(example, (0, layout.samples - example.size), "wrap")
    healthy = spectra.time_frequency(example, layout.rate, frame=2 * case.measured.lags)[0]
    among = twin.kept & case.ok[0]
    among = among if among.any() else twin.kept
    return {
        "tfd": np.array([*replayed["tfd"][0, :, channel], healthy], np.float32),
        "slice": replayed["slice"],
        "envelope": _envelope(recent, twin, among),
        "envelope_baseline": _envelope(case.examples, twin, among),
    }

"""What-ifs for a single block, from its samples; and the report's close-up of the latest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twinwatch.hybrid.causal import counterfactual
from twinwatch.hybrid.causal.interventions import Intervention
from twinwatch.hybrid.detection import diagnosis, spectra
from twinwatch.hybrid.vibration import quality
from twinwatch.hybrid.vibration.baseline import evenly_spaced
from twinwatch.hybrid.vibration.twin import HealthyTwin, residual
from twinwatch.jobs.bearings import days
from twinwatch.jobs.bearings.history import Excerpt
from twinwatch.jobs.bearings.learning import Model
from twinwatch.jobs.bearings.whatif import Plan, Twins, twins_of, usable_moments
from twinwatch.jobs.compute.blocks import Blocks
from twinwatch.jobs.compute.steps import Step, versioned
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.storage.archive.cache import Arrays

_ENVELOPE_BINS = 2048
_EXAMPLES = 16  # blocks of the baseline


def replay_block(
    block: Excerpt, usable: np.ndarray, day: int, twins: Twins, plans: Sequence[Plan]
) -> Arrays:
    """One block's waveforms (scenario, channel, sample), their time-frequency distributions and verdicts."""
    layout, twin = block.blocks.layout, twins.twin(int(block.conditions["life"][0]), day)
    [samples], [products] = (
        block.blocks,
        usable_moments(block.store.read(["moments"], block.blocks.slots)["moments"], usable[None]),
    )
    altered = [counterfactual.alter(twin, plan) for plan in plans]
    centred = quality.prepare(samples)[0].astype(float) * usable[:, None]
    waveform = np.concatenate(
        [counterfactual.waveform(each, centred, products) for each in altered]
    )
    waveform = np.pad(
        waveform, ((0, 0), (0, 0), (0, layout.samples - samples.shape[1])), constant_values=np.nan
    )
    waveform[:, ~twins.known(day, usable[None])[0]] = np.nan
    tfd, slices = spectra.time_frequency(waveform, layout.rate, frame=2 * len(products))
    return {
        "waveform": waveform,
        "tfd": tfd,
        "slice": slices,
        "verdict": np.concatenate([each.verdicts() for each in altered]),
    }


@versioned(1)
def envelope(blocks: Blocks, healthy: HealthyTwin, among: np.ndarray) -> Arrays:
    """The mean envelope spectrum (channel, frequency) of what a twin leaves unexplained."""
    coupling, samples = healthy.coupling(among), blocks.layout.samples
    mean = np.mean(
        [diagnosis.envelope_spectrum(residual(block, coupling), samples) for block in blocks],
        axis=0,
    )
    return {
        "envelope": np.where(among[:, None], mean[:, :_ENVELOPE_BINS], np.nan).astype(np.float32)
    }


def _latest_known(model: Model, fitted: np.ndarray) -> int | None:
    """The last block that has every channel of its day's twin, in a life with a baseline."""
    history = model.history
    own = fitted[history.day]
    has_baseline = np.array([bool(life.stages) for life in model.lives])[
        history.whole.conditions["life"]
    ]
    rows = np.flatnonzero(own.any(axis=1) & (history.ok | ~own).all(axis=1) & has_baseline)
    return int(rows[-1]) if rows.size else None


def close_up(tasks: Tasks, model: Model, found: Arrays) -> tuple[dict[str, Any], dict[str, str]]:
    """Views of the latest usable block, in the channel most to blame; and which those are."""
    history, layout = model.history, model.history.blocks.layout
    if (row := _latest_known(model, found["fitted"])) is None:
        return {}, {}
    day, life = int(history.day[row]), int(history.whole.conditions["life"][row])
    twins, regime = (
        twins_of(model, {day: found["coupling_exact"][day]}, {}),
        found["regime"][: row + 1],
    )
    recent = np.flatnonzero((regime == regime[-1]) & history.ok[: row + 1].any(axis=1))[
        -diagnosis.RECENT :
    ]
    growth = np.nansum(found["growth"][recent], axis=0)
    channel = int(np.where(found["fitted"][day], growth, -np.inf).argmax())
    plans = [[], [Intervention("baseline", history.channels[channel])]]
    replayed = replay_block(history.whole[row : row + 1], history.ok[row], day, twins, plans)

    healthy, learnt = twins.healthy[life], model.lives[life].stages[-1].rows
    whole = learnt[history.ok[learnt][:, healthy.kept].all(axis=1)]
    examples = history.blocks[evenly_spaced(whole, at_most=_EXAMPLES)]
    example = quality.prepare(next(iter(examples)))[0][channel]
    example = np.pad(example, (0, layout.samples - example.size), "wrap")
    at_baseline = spectra.time_frequency(example, layout.rate, frame=2 * len(healthy.moments))[0]
    among = (
        healthy.kept & history.ok[row] if (healthy.kept & history.ok[row]).any() else healthy.kept
    )
    now, then = (
        tasks.cached("envelopes", [Step.of(envelope, blocks, healthy, among)])[0]["envelope"]
        for blocks in (history.blocks[recent], examples)
    )
    views = {
        "tfd": np.array([*replayed["tfd"][:, channel], at_baseline], np.float32),
        "slice": replayed["slice"],
        "envelope": now,
        "envelope_baseline": then,
        "view": ["measured", "counterfactual", "baseline"],
        "frequency": history.frequencies,
        "envelope_frequency": np.arange(now.shape[1]) * layout.rate / layout.samples,
        "defect": list(diagnosis.DEFECTS),
        "defect_frequency": days.defect_hertz(model, np.array([row]))[0],
    }
    return views, {
        "focus": history.channels[channel],
        "focus_time": str(history.times[row].astype("M8[s]")),
    }

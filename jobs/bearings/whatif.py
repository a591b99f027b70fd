"""What-ifs for many blocks at once, finished from their moments."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal import counterfactual, moments
from twinwatch.hybrid.causal.counterfactual import Twin
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.causal.interventions import Intervention
from twinwatch.hybrid.causal.power import power
from twinwatch.hybrid.vibration.twin import HealthyTwin
from twinwatch.hybrid.vibration.variables import as_dataset
from twinwatch.jobs.bearings import days
from twinwatch.jobs.bearings.learning import Model
from twinwatch.jobs.compute.tasks import Tasks

Plan = Sequence[Intervention]
INDICATORS = ("moments", "rms")  # that a what-if needs


@dataclass(frozen=True)
class Twins:
    """All that a what-if can refer to.

    That is each life's `healthy` twin, the couplings of the blocks' days `by_day`, and those of
    the days that plans name, `by_date`.
    """

    healthy: Mapping[int, HealthyTwin]
    by_day: Mapping[int, np.ndarray]
    by_date: Mapping[str, np.ndarray]

    def fitted(self, day: int) -> np.ndarray:
        return np.isfinite(self.by_day[day][..., 0].diagonal())

    def known(self, day: int, usable: np.ndarray) -> np.ndarray:
        """Whether the day's twin covers each (block, channel), given which are `usable`."""
        fitted = self.fitted(day)
        return fitted & usable[:, fitted].all(axis=1, keepdims=True)

    def twin(self, life: int, day: int) -> Twin:
        healthy = self.healthy[life]
        usable = healthy.kept & self.fitted(day)
        coupling = healthy.coupling(usable if usable.any() else healthy.kept)
        [spectrum] = moments.residual_spectra(healthy.moments[None], coupling, range(len(coupling)))
        spectrum[~healthy.kept] = np.nan
        return Twin(
            healthy.graph, np.nan_to_num(self.by_day[day]), coupling, spectrum, self.by_date
        )


def named_days(tasks: Tasks, model: Model, plans: Sequence[Plan]) -> dict[str, np.ndarray]:
    """The couplings of the days that plans name. Raises ValueError if a plan makes no sense."""
    steps = [step for plan in plans for step in plan]
    for step in steps:
        step.check(model.history.channels, model.graph.order)
    numbers = {
        step.target: days.day_number(model, step.target)
        for step in steps
        if step.kind == "couplings"
    }
    found = days.exact_couplings(tasks, model, list(numbers.values()))
    return {date: np.nan_to_num(found[day]) for date, day in numbers.items()}


def twins_of(
    model: Model, by_day: Mapping[int, np.ndarray], by_date: Mapping[str, np.ndarray]
) -> Twins:
    """With the healthy twins of the lives that these days lie in."""
    history = model.history
    life = history.whole.conditions["life"][
        history.day_edges[min(by_day, default=history.days.size)] :
    ]
    lives = (n for n in np.unique(life).tolist() if model.lives[n].stages)
    healthy = {
        n: replace(HealthyTwin.of(model.lives[n].normals[-1]), graph=model.graph) for n in lives
    }
    return Twins(healthy, by_day, by_date)


def placing(model: Model, rows: np.ndarray | slice) -> xr.Dataset:
    """What a what-if needs of these blocks besides their `INDICATORS`."""
    history = model.history
    return as_dataset(
        {
            "usable": history.ok[rows],
            "life": history.whole.conditions["life"][rows],
            "day": history.day[rows],
        }
    )


def usable_moments(products: np.ndarray, usable: np.ndarray) -> np.ndarray:
    return products if usable.all() else products * (usable[:, :, None] & usable[:, None])[:, None]


def _rows_of(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Without a copy, if the rows are consecutive."""
    return values[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] < rows.size else values[rows]


def _alike(chunk: xr.Dataset, twins: Twins) -> Iterator[tuple[np.ndarray, int, int]]:
    """The running blocks of each life and day."""
    life, day = chunk["life"].values, chunk["day"].values
    running = np.flatnonzero(
        chunk["usable"].values.any(axis=1) & np.isin(life, list(twins.healthy))
    )
    changes = np.diff(life[running] + day[running]) != 0  # neither ever falls
    for rows in np.split(running, 1 + np.flatnonzero(changes)) if running.size else ():
        yield rows, int(life[rows[0]]), int(day[rows[0]])


def what_if(
    chunk: xr.Dataset, twins: Twins, plans: Sequence[Plan], rate: float | None = None
) -> xr.Dataset:
    """``counterfactual_rms`` and ``verdict`` (time, scenario, channel) at every point of every plan.

    Given the sample `rate`, ``counterfactual_spectrum`` too.
    """
    products, usable = chunk["moments"].values, chunk["usable"].values
    scenarios = sum(math.prod(len(step.values) or 1 for step in plan) for plan in plans)
    shape, lags = (len(usable), scenarios, usable.shape[1]), products.shape[1]
    rms, verdict = np.full(shape, np.nan, np.float32), np.zeros(shape, np.int8)
    spectrum = np.full((*shape, lags + 1 if rate else 0), np.nan, np.float32)
    for rows, life, day in _alike(chunk, twins):
        twin, own = twins.twin(life, day), usable_moments(_rows_of(products, rows), usable[rows])
        altered = [counterfactual.alter(twin, plan) for plan in plans]
        measured = np.where(twins.known(day, usable[rows]), chunk["rms"].values[rows], np.nan)[
            :, None
        ]
        rms[rows] = measured * np.sqrt(power(altered, own))
        verdict[rows] = np.concatenate([each.verdicts() for each in altered]) * twins.fitted(day)
        if rate:
            density = (
                power(altered, own, by_frequency=True) * measured[..., None] ** 2 * 2 * lags / rate
            )
            density[..., [0, -1]] *= 2  # these bins are half as wide
            spectrum[rows] = density
    dims = ("time", "scenario", "channel")
    found = {"counterfactual_rms": (dims, rms), "verdict": (dims, verdict)}
    return xr.Dataset(
        found | ({"counterfactual_spectrum": ((*dims, "frequency"), spectrum)} if rate else {})
    )


def label(results: xr.Dataset, graph: Graph) -> xr.Dataset:
    """Say on every counterfactual what its graph can show."""
    shows = (
        "causal effects"
        if graph.causal
        else "association, not cause: other channels stay as measured"
    )
    for name, variable in results.variables.items():
        if str(name).startswith(("counterfactual", "waveform", "spectral_distance", "tfd")):
            variable.attrs["long_name"] += f" ({shows})"
    return results.assign_attrs(shows=shows)

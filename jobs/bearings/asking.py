"""What an ad hoc sweep and a replay share: check the question, find a place to work, and load the twins."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal.graph import MAX_ORDER
from twinwatch.hybrid.causal.interventions import Intervention, grid
from twinwatch.jobs.bearings import days, measuring, whatif
from twinwatch.jobs.bearings.history import load_history
from twinwatch.jobs.bearings.inputs import seconds_of_work
from twinwatch.jobs.bearings.learning import Model, learn_model
from twinwatch.jobs.compute import cluster
from twinwatch.jobs.compute.progress import show_progress
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.jobs.errors import UsageError, usage
from twinwatch.jobs.ingest.intake import Intake
from twinwatch.jobs.site.assets import Site, SitePath, load_site
from twinwatch.storage.archive import signals
from twinwatch.storage.archive.lock import lock

_SECONDS = 4e-8  # of one core, for a scenario, a block and a pair of channels


@dataclass(frozen=True)
class Question:
    """A plan of interventions, and all that it takes to answer it."""

    tasks: Tasks
    model: Model
    plan: list[Intervention]
    twins: whatif.Twins

    def answer(self, rows: np.ndarray, plan: whatif.Plan) -> xr.Dataset:
        """A plan's what-ifs for a few blocks, with their spectra."""
        history = self.model.history
        inputs = (
            history.whole[rows]
            .indicators(whatif.INDICATORS)
            .assign(whatif.placing(self.model, rows))
        )
        return whatif.what_if(inputs, self.twins, [plan], history.blocks.layout.rate)

    def mean_spectrum(self, date: str) -> np.ndarray:
        """A day's, as measured, by (channel, frequency)."""
        with usage():
            day = days.day_number(self.model, date)
        rows = np.flatnonzero(self.model.history.day == day)
        parts = np.array_split(rows, math.ceil(rows.size / 256))
        spectra = [self.answer(part, [])["counterfactual_spectrum"].values[:, 0] for part in parts]
        return np.ma.masked_invalid(np.concatenate(spectra)).mean(axis=0).filled(np.nan)


@contextmanager
def asking(
    site: SitePath | Site,
    name: str | None,
    texts: Sequence[str],
    address: str | None,
    executor: Executor | None,
    effort: float,
) -> Iterator[Question]:
    """The question is checked before Ray starts. After a run, all that it rests on is in the cache.

    `effort` is the cost of a scenario, where 1 is that of its RMS in every block.
    """
    site = load_site(site)
    asset = site.asset(name, "bearings")
    seen = signals.load(asset.folder)
    if seen.blocks.empty:
        raise UsageError(f"{asset.name} has no signals yet; use `twinwatch run` first")
    with usage():
        plan = [Intervention.parse(text) for text in texts]
        scenarios = math.prod(map(len, grid(plan).values()))
        for step in plan:
            step.check(
                seen.layout.channels,
                MAX_ORDER if asset.settings.graph == "discover" else asset.settings.order,
            )
    store = measuring.stored(asset, seen)
    seconds = _SECONDS * effort * scenarios * len(seen.blocks) * len(seen.layout.channels) ** 2
    seconds += seconds_of_work(asset, Intake(seen, ""), anew=not store.count)
    with ExitStack() as stack:
        large = cluster.ray_is_wanted(address) or seconds > cluster.SMALL
        executor = executor or stack.enter_context(
            cluster.connect(address, archive=site.archive) if large else cluster.in_process()
        )
        tasks = Tasks(executor, asset.name, asset.folder, stack.enter_context(show_progress()))
        if store.count < len(seen.blocks):
            with lock(asset.folder):
                store = measuring.measure_new(tasks, asset, seen := signals.load(asset.folder))
        model = learn_model(tasks, load_history(tasks, asset, seen, store))
        if not model.history.ok.any():
            raise ValueError(f"{asset.name} has no running block to ask about")
        with usage():
            by_date = whatif.named_days(tasks, model, [plan])
        by_day = days.exact_couplings(tasks, model, range(model.history.days.size))
        yield Question(tasks, model, plan, whatif.twins_of(model, by_day, by_date))

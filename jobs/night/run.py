"""The main job: decide where the assets' nights are to run, and then have the report written."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from time import monotonic

from twinwatch.jobs.compute import cluster
from twinwatch.jobs.compute.executor import RayExecutor
from twinwatch.jobs.compute.leaders import lead_all
from twinwatch.jobs.compute.progress import Report, show_progress
from twinwatch.jobs.errors import UsageError, explain
from twinwatch.jobs.night.asset import carry_out, lead_night
from twinwatch.jobs.night.status import Status, worst_first
from twinwatch.jobs.night.survey import LEAST_SECONDS, Night, Survey, survey
from twinwatch.jobs.report.page import write_report
from twinwatch.jobs.site.assets import Site, SitePath, load_site

_NIGHTS_AT_ONCE = 16  # in this process
# Seconds of work that a worker does by itself; ten times that when all cores have a night
_ALONE_FOR = 2.0


@dataclass(frozen=True)
class Outcome:
    """What a run came to: each asset's status, worst first, and where the report is."""

    assets: list[Status]
    report: str

    @property
    def exit_status(self) -> int:
        """0 done; 1 an asset failed; 2 its settings are wrong; 3 some files were refused."""
        if failed := [asset for asset in self.assets if asset.error]:
            return 2 if all(asset.misconfigured for asset in failed) else 1
        return 3 if any(asset.refused for asset in self.assets) else 0


def _surveys_if_small(nights: Sequence[Night]) -> list[Survey | Exception] | None:
    """Every night's survey, unless the work turns out to be worth a cluster."""
    surveys, began, seconds = [], monotonic(), 0.0
    for number, night in enumerate(nights):
        to_come = LEAST_SECONDS * (len(nights) - number)
        if max(seconds + to_come, monotonic() - began) > cluster.SMALL:
            return None
        surveys.append(found := survey(night))
        seconds += found.seconds if isinstance(found, Survey) else 0
    return surveys if seconds <= cluster.SMALL else None


def _in_threads(calls: Sequence[partial[Status]]) -> list[Status]:
    if len(calls) == 1:
        return [calls[0]()]  # where Ctrl-C reaches it
    threads = ThreadPoolExecutor(_NIGHTS_AT_ONCE)
    try:
        return list(threads.map(lambda call: call(), calls))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _on_workers(ray: RayExecutor, nights: Sequence[Night], report: Report) -> list[Status]:
    alone_for = _ALONE_FOR * (10 if len(nights) >= ray.cores > 0 else 1)
    leaders = [partial(lead_night, night, alone_for) for night in nights]
    return [
        carry_out(night, result) if isinstance(result, Exception) else result
        for night, result in zip(nights, lead_all(ray, leaders, "nights", report), strict=True)
    ]


def _conclude(site: Site, statuses: list[Status], ray: RayExecutor | None = None) -> Outcome:
    statuses = worst_first(statuses)
    write = partial(write_report, site, statuses)
    return Outcome(statuses, ray.submit(write).result() if ray else write())


def run(
    site: SitePath | Site = "site.toml",
    *,
    address: str | None = None,
    cpus: int | None = None,
    full: bool = False,
    replace_changed: bool = False,
    executor: Executor | None = None,
) -> Outcome:
    """Ingest what is new, fit, score, sweep, publish and write the report.

    Parameters
    ----------
    site
        The site file.
    address
        A Ray cluster, or ``"local"`` to start one on `cpus` cores. By default one that is running
        is used; else one is started, unless the work is only a few seconds' worth.
    full
        Recompute everything from the archived signals.
    replace_changed
        Take the new version of source files that changed after they were read.
    executor
        Runs the tasks in place of Ray.

    Returns
    -------
    Outcome
        An asset that fails is reported there, not raised.
    """
    site = load_site(site)
    if f"{os.sep}runtime_resources{os.sep}working_dir_files{os.sep}" in site.archive.url:
        raise UsageError(
            "the archive would be in Ray's temporary copy of the working directory, and be lost; give it an absolute path or an s3:// URL, or use `twinwatch submit`"
        )
    webhook = site.file.webhook or os.environ.get("TWINWATCH_WEBHOOK")
    assets = site.assets.values()
    nights = [Night(asset, site.file.keep_days, webhook, full, replace_changed) for asset in assets]
    with ExitStack() as stack:
        report = stack.enter_context(show_progress())
        if not (executor or cluster.ray_is_wanted(address)) and (
            surveys := _surveys_if_small(nights)
        ):
            threads = stack.enter_context(cluster.in_process(cpus))
            calls = [
                partial(carry_out, *pair, threads, report)
                for pair in zip(nights, surveys, strict=True)
            ]
            return _conclude(site, _in_threads(calls))
        sources = [asset.settings.source for asset in assets if asset.settings.source]
        try:
            executor = executor or stack.enter_context(
                cluster.connect(address, cpus=cpus, archive=site.archive, sources=sources)
            )
        except UsageError:
            raise
        except Exception as error:
            failure = ConnectionError(f"Ray could not be started or reached: {explain(error)}")
            return _conclude(
                site, _in_threads([partial(carry_out, night, failure) for night in nights])
            )
        if isinstance(executor, RayExecutor):
            return _conclude(site, _on_workers(executor, nights, report), executor)
        calls = [partial(lead_night, night, 0.0, executor, report) for night in nights]
        return _conclude(site, _in_threads(calls))

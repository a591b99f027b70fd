"""The main job: every asset's night, on one cluster, and then the report."""

import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from jobs import cluster, nightly
from jobs.errors import UsageError, explain
from jobs.report.page import write_report
from jobs.site import Asset, Site, SitePath, load_site
from jobs.status import Status, worst_first
from jobs.work import Work, log, progress_bars
from storage.folder import ConflictError

ASSETS_AT_ONCE = 16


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


class _NoCluster(Executor):
    def submit(self, *args: Any, **kwargs: Any) -> Any:
        raise ConflictError("the asset changed while this run looked at it; run again")


@contextmanager
def open_cluster(
    site: Site, assets: Sequence[Asset[Any]], address: str | None, cpus: int | None
) -> Iterator[Executor]:
    """Ray, once every node is known to see the archive and these assets' sources."""
    paths = [
        source for asset in assets if (source := asset.settings.source) and "://" not in source
    ]
    token = f".seen-{uuid.uuid4().hex}"  # a folder of the same name on another disk lacks it
    with ExitStack() as stack:
        if site.archive.local and cluster.is_given(address):
            site.archive.write(token, b"")
            stack.callback(site.archive.remove, token)
            paths.insert(0, site.archive.at(token))
        log.info("starting Ray")
        try:
            executor = stack.enter_context(cluster.connect(address, cpus=cpus, paths=paths))
        except UsageError as error:
            raise UsageError(str(error).replace(f"/{token}", "")) from None
        yield executor


def _import_all(modules: Sequence[str]) -> None:
    for module in modules:
        import_module(module)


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
        A Ray cluster. By default one that is already running is used, or one is started on
        `cpus` cores, and only if there is work.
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
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(ASSETS_AT_ONCE))
        nights = list(
            pool.map(
                lambda asset: nightly.look(asset, full=full, replace=replace_changed),
                site.assets.values(),
            )
        )
        busy = [night.asset for night in nights if night.busy]
        if busy and not executor:
            modules = [
                *{nightly.PIPELINES[asset.settings.kind] for asset in busy},
                "dask",
                "jobs.report.figures",
            ]
            threading.Thread(
                target=_import_all, args=(modules,), daemon=True
            ).start()  # while Ray starts
            try:
                executor = stack.enter_context(open_cluster(site, busy, address, cpus))
            except UsageError:
                raise
            except Exception as error:
                failure = ConnectionError(f"Ray could not be started or reached: {explain(error)}")
                nights = [
                    replace(night, error=failure) if night.busy else night for night in nights
                ]
            else:
                # On Ctrl-C: fail the tasks, let the threads unwind, and only then end Ray.
                stack.callback(pool.shutdown, cancel_futures=True)
                stack.callback(executor.shutdown)
        with progress_bars() as bars:
            works = [
                Work(executor or _NoCluster(), night.asset.name, night.asset.folder, bars)
                for night in nights
            ]
            statuses = worst_first(
                list(pool.map(nightly.tend, [site] * len(nights), nights, works))
            )
        return Outcome(statuses, write_report(site, statuses))

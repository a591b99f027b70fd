"""Run the main job on a cluster, through Ray's Jobs API."""

import asyncio
import os
import shlex
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from twinwatch.jobs.compute.embedded import WORKER_ENV, environment
from twinwatch.jobs.compute.progress import log
from twinwatch.jobs.site.assets import Site, SitePath, load_site
from twinwatch.storage.folder import redact

_PASSED_ON = ("TWINWATCH_WEBHOOK",)
_PACKAGES = ("twinwatch", "twinwatch.hybrid", "twinwatch.jobs", "twinwatch.storage")


@dataclass(frozen=True)
class Job:
    """A submitted job. It has no exit status if it was left running."""

    id: str
    exit_status: int | None


async def _stream(client: Any, job: str) -> None:
    async for text in client.tail_job_logs(job):
        sys.stdout.write(text)
        sys.stdout.flush()


def _follow(client: Any, job: str) -> Any:
    """Stream a job's log until it ends, and return what Ray says of it."""
    reader = threading.Thread(target=asyncio.run, args=(_stream(client, job),), daemon=True)
    reader.start()  # in a notebook, this thread already has an event loop
    reader.join()
    while not (info := client.get_job_info(job)).status.is_terminal():
        time.sleep(0.5)
    return info


@contextmanager
def _parcel(site: Site) -> Iterator[str]:
    """A folder with the site file and the package, as it is laid out once installed."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(site.path, Path(folder, "site.toml"))
        for package in _PACKAGES:
            shutil.copytree(
                import_module(package).__path__[0],
                Path(folder, *package.split(".")),
                dirs_exist_ok=True,
                ignore=shutil.ignore_patterns("__pycache__"),
            )
        yield folder


def submit(
    site: SitePath | Site = "site.toml",
    *,
    address: str | None = None,
    detach: bool = False,
    full: bool = False,
    replace_changed: bool = False,
) -> Job:
    """Ship this code and the site file to a cluster, and `run` there.

    Parameters
    ----------
    address
        The head's dashboard; by default ``RAY_API_SERVER_ADDRESS``, or port 8265 on this machine.
    detach
        Return at once, rather than stream the log and wait. While it waits, Ctrl-C stops the job.
    full, replace_changed
        As for `run`.
    """
    from ray.job_submission import JobStatus, JobSubmissionClient

    site = load_site(site)
    address = address or os.environ.get("RAY_API_SERVER_ADDRESS", "http://127.0.0.1:8265")
    command = ["python", "-m", "twinwatch", "run", "site.toml", "--base", str(site.path.parent)]
    command += ["--full"] * full + ["--replace"] * replace_changed
    variables = WORKER_ENV | {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    try:
        # Ray's client lets either variable override the address that it is given.
        with environment(dict.fromkeys(("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"), address)):
            client = JobSubmissionClient(address)
        with _parcel(site) as folder:
            runtime = {"working_dir": folder, "env_vars": variables}
            job = client.submit_job(entrypoint=shlex.join(command), runtime_env=runtime)
    except Exception as error:
        raise ConnectionError(
            f"the cluster at {redact(address)} did not take the job; check the address and Ray's token. {redact(str(error))}"
        ) from None
    if detach:
        return Job(job, None)
    log.info("submitted %s", job)
    try:
        info = _follow(client, job)
    except KeyboardInterrupt:
        client.stop_job(job)
        log.warning("stopped %s", job)
        raise
    if info.status == JobStatus.SUCCEEDED:
        return Job(job, 0)
    return Job(job, info.driver_exit_code if info.driver_exit_code in (2, 3) else 1)

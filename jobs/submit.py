"""Run the main job on a cluster, through Ray's Jobs API."""

import asyncio
import os
import shlex
import shutil
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobs.cluster import WORKER_ENV
from jobs.site import Site, SitePath, load_site
from storage.folder import redact

_PACKAGES = ("hybrid", "storage", "jobs")


@dataclass(frozen=True)
class Job:
    """A submitted job. It has no exit status if it was left running."""

    id: str
    exit_status: int | None


async def _stream(client: Any, job: str) -> None:
    async for text in client.tail_job_logs(job):
        sys.stdout.write(text)
        sys.stdout.flush()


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
        Return at once, rather than stream the log and wait.
    full, replace_changed
        As for `run`.
    """
    from ray.job_submission import JobStatus, JobSubmissionClient

    site = load_site(site)
    address = address or os.environ.get("RAY_API_SERVER_ADDRESS", "http://127.0.0.1:8265")
    command = [
        "python",
        "-m",
        "jobs",
        "run",
        "site.toml",
        "--base",
        str(site.path.parent),
        *["--full"] * full,
        *["--replace"] * replace_changed,
    ]
    try:
        client = JobSubmissionClient(address)
        with tempfile.TemporaryDirectory() as parcel:
            shutil.copy(site.path, Path(parcel, "site.toml"))
            for package in _PACKAGES:
                shutil.copytree(
                    Path(__file__).parents[1] / package,
                    Path(parcel, package),
                    ignore=shutil.ignore_patterns("__pycache__"),
                )
            job = client.submit_job(
                entrypoint=shlex.join(command),
                runtime_env={"working_dir": parcel, "env_vars": WORKER_ENV},
            )
    except Exception as error:
        raise ConnectionError(
            f"the cluster at {redact(address)} did not take the job; check the address and Ray's token. {redact(str(error))}"
        ) from None
    if detach:
        return Job(job, None)
    reader = threading.Thread(target=asyncio.run, args=(_stream(client, job),), daemon=True)
    reader.start()  # in a notebook, this thread already has an event loop
    reader.join()
    while not (info := client.get_job_info(job)).status.is_terminal():
        time.sleep(0.5)
    return Job(
        job,
        0
        if info.status == JobStatus.SUCCEEDED
        else info.driver_exit_code
        if info.driver_exit_code in (2, 3)
        else 1,
    )

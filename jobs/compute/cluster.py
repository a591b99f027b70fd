"""Where a job's tasks run: in this process, on a Ray of its own, or on a cluster that is given."""

import logging
import os
import sys
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from twinwatch import __version__
from twinwatch.jobs.compute import embedded
from twinwatch.jobs.compute.executor import RayExecutor
from twinwatch.jobs.compute.progress import log
from twinwatch.jobs.errors import UsageError
from twinwatch.storage.folder import Folder

SMALL = (
    15.0  # s of one core: a few threads do that in about the time that Ray takes to start and stop
)


def _inspect_node(paths: Sequence[str]) -> tuple[str, list[str]]:
    import twinwatch

    return twinwatch.__version__, [path for path in paths if not os.path.exists(path)]


def _check_nodes(ray: Any, paths: dict[str, str]) -> None:
    """Every node must run this version and see the `paths`, each of which stands for a place."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    inspect = ray.remote(num_cpus=0)(_inspect_node)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    strategies = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
    asked = [inspect.options(scheduling_strategy=each).remote(list(paths)) for each in strategies]
    for node, reference in zip(nodes, asked, strict=True):
        where = f"the cluster's node {node['NodeManagerAddress']}"
        try:
            version, unseen = ray.get(reference)
        except ray.exceptions.RayError:
            version, unseen = None, []
        if version != __version__:
            raise UsageError(
                f"{where} does not run twinwatch {__version__}; install it there, or use `twinwatch submit`"
            )
        if unseen:
            raise UsageError(
                f"{where} cannot see {paths[unseen[0]]}; put it on storage that every node mounts at that path, or on S3"
            )


def _ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def ray_is_wanted(address: str | None) -> bool:
    """Whether the user has named a Ray, be it ``local``, or has one running."""
    return bool(address or os.environ.get("RAY_ADDRESS") or _ray_is_running())


@contextmanager
def connect(
    address: str | None = None,
    *,
    cpus: int | None = None,
    archive: Folder | None = None,
    sources: Sequence[str] = (),
) -> Iterator[RayExecutor]:
    """Use the Ray that is running, at `address` or ``RAY_ADDRESS``; else start one, and end it after.

    Call it from the main thread: Ray's processes die with the thread that started them. Every
    node of a cluster that is given must see the `archive` and the `sources`.
    """
    import ray

    log.info("starting Ray")
    with ExitStack() as stack:
        environment = {}
        if _ray_is_running() or (address or os.environ.get("RAY_ADDRESS") or "local") != "local":
            if not ray.is_initialized():
                stack.callback(ray.shutdown)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            paths = {}
            if archive and archive.local:
                token = (
                    f".seen-{uuid.uuid4().hex}"  # a folder of that name on another disk lacks it
                )
                archive.write(token, b"")
                stack.callback(archive.remove, token)
                paths[archive.at(token)] = archive.url
            # A source that is gone here too fails its own asset, not the run.
            _check_nodes(ray, paths | {path: path for path in sources if os.path.exists(path)})
        else:
            environment["HOME"] = os.path.expanduser("~")  # where storage credentials are
            embedded.start(stack, cpus)
        yield stack.enter_context(RayExecutor(environment))


@contextmanager
def in_process(cpus: int | None = None) -> Iterator[Executor]:
    """Threads that each keep to one core, as Ray's workers do, and so round as they do."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        pool = ThreadPoolExecutor(cpus or min(os.cpu_count() or 1, 4))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)

"""Ray as a `concurrent.futures.Executor`: embedded and private, or a cluster that is given."""

import logging
import os
import secrets
import site
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

from jobs import __version__
from jobs.errors import UsageError

RETRIES = 5
_AHEAD = 2  # tasks in flight for each core
_SPARE = 8  # more than that, so that an autoscaler sees demand
# A task has one core. Without the allocator's two settings, each block's temporary arrays are
# handed back to the kernel and faulted in again, which takes as long as the arithmetic.
WORKER_ENV = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """Unlike `patch.dict`, this never empties the environment under other threads."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


def _task(
    environment: Mapping[str, str], function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    os.environ.update(environment)
    return function(*args, **kwargs)


class RayExecutor(Executor):
    """Runs each call as a Ray task, and makes callers wait while too many are in flight."""

    def __init__(self, ray: Any, environment: Mapping[str, str]) -> None:
        self._ray, self._environment = ray, environment
        self._remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_task)
        self._flying: set[Future[Any]] = set()
        self._room = threading.Condition()
        self._open = True
        self._count_cores()

    def _count_cores(self) -> None:
        self._max_workers = (
            _AHEAD * int(self._ray.cluster_resources().get("CPU", 0)) + _SPARE
        )  # Dask reads it too

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._room:
            while not self._room.wait_for(
                lambda: len(self._flying) < self._max_workers or not self._open, 10
            ):
                self._count_cores()
            if not self._open:
                raise CancelledError
            self._flying.add(future)
            reference = self._remote.remote(self._environment, fn, args, kwargs)

        def land(done: Future[Any]) -> None:
            with self._room:
                self._flying.discard(future)
                self._room.notify()
            with suppress(InvalidStateError):  # it was cancelled meanwhile
                if error := done.exception():
                    future.set_exception(getattr(error, "cause", None) or error)
                else:
                    future.set_result(done.result())

        reference.future().add_done_callback(land)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._room:
            self._open, flying = False, list(self._flying)
            self._room.notify_all()
        for future in flying:
            future.cancel()


def _start_embedded(ray: Any, stack: ExitStack, cpus: int | None) -> None:
    # A head whose HOME lacks this file asks cloud metadata addresses who it is. The folder is
    # directly under /tmp because Ray's sockets go in it, and their paths must be short.
    home = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="tw-", dir="/tmp", ignore_cleanup_errors=True)
    )
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    tokens = ray._raylet.AuthenticationTokenLoader.instance()
    stack.callback(tokens.reset_cache)
    stack.enter_context(_environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    tokens.reset_cache()
    # Ray reads this from the environment when imported, which a notebook may already have done.
    stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    stack.callback(ray.shutdown)
    private = {
        "HOME": home,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    # With the dashboard off, its process only reports usage, and one node needs no autoscaler.
    # Ray has no setting for either, and they cost a third of its start-up.
    unneeded: dict[str, Any] = {"start_api_server": DEFAULT, "start_monitor": DEFAULT}
    with (
        _environment(private | WORKER_ENV),
        patch.multiple("ray._private.node.Node", **unneeded),
    ):
        ray.init(
            "local", num_cpus=cpus, num_gpus=0, include_dashboard=False, log_to_driver=False,
            object_store_memory=2**29, logging_level=logging.ERROR, _temp_dir=home,
        )  # fmt: skip


def _look(paths: Sequence[str]) -> tuple[str, list[str]]:
    from jobs import __version__

    return __version__, [path for path in paths if not os.path.exists(path)]


def _check_nodes(ray: Any, paths: Sequence[str]) -> None:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    look = ray.remote(num_cpus=0)(_look)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    asked = [
        look.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        ).remote(paths)
        for node in nodes
    ]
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
                f"{where} cannot see {unseen[0]}; put it on storage that every node mounts at that path, or on S3"
            )


def is_given(address: str | None) -> bool:
    """Whether there is a cluster to use, rather than one to start."""
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return running or (address or os.environ.get("RAY_ADDRESS", "local")) != "local"


@contextmanager
def connect(
    address: str | None = None, *, cpus: int | None = None, paths: Sequence[str] = ()
) -> Iterator[RayExecutor]:
    """Use the Ray that is running, at `address` or ``RAY_ADDRESS``; else start one, and end it after.

    Call it from the main thread: Ray's processes die with the thread that started them. Every
    node of a cluster that is given must see `paths`.
    """
    import ray

    with ExitStack() as stack:
        environment = {}
        if is_given(address):
            if not ray.is_initialized():
                stack.callback(ray.shutdown)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            _check_nodes(ray, paths)
        else:
            environment["HOME"] = os.path.expanduser("~")  # where storage credentials are
            _start_embedded(ray, stack, cpus)
        yield stack.enter_context(RayExecutor(ray, environment))

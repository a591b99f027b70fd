"""Ray as a `concurrent.futures.Executor`, for the driver or within a task."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import suppress
from typing import Any

RETRIES = 5
RECOUNT = 1.0  # s between counts of the cluster's cores
_AHEAD = 2  # tasks in flight for each core
_SPARE = 8  # more than that, so that an autoscaler sees demand


def _task(
    environment: Mapping[str, str], function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    os.environ.update(environment)
    return function(*args, **kwargs)


class RayExecutor(Executor):
    """Runs each call as a Ray task, and makes callers wait while too many are in flight.

    `environment` is set for every task.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        import ray

        self.environment, self._ray = environment, ray
        self._remote: Any = None
        self._flying: dict[Future[Any], Any] = {}
        self._room = threading.Condition()
        self._open = True
        self._cores, self._counted = 0, -RECOUNT

    @property
    def cores(self) -> int:
        """Counted again every so often, as nodes join and leave."""
        if time.monotonic() - self._counted >= RECOUNT:
            self._cores = int(self._ray.cluster_resources().get("CPU", 0))
            self._counted = time.monotonic()
        return self._cores

    @property
    def most_in_flight(self) -> int:
        return _AHEAD * self.cores + _SPARE

    @property
    def in_flight(self) -> list[Any]:
        """Ray's references to the unfinished tasks."""
        with self._room:
            return list(self._flying.values())

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._room:
            while self._open and len(self._flying) >= self.most_in_flight:
                self._room.wait(RECOUNT)
            if not self._open:
                raise CancelledError
            self._remote = self._remote or self._ray.remote(num_cpus=1, max_retries=RETRIES)(_task)
            reference = self._remote.remote(self.environment, fn, args, kwargs)
            self._flying[future] = reference

        def land(done: Future[Any]) -> None:
            with suppress(InvalidStateError):  # it was cancelled meanwhile
                if error := done.exception():
                    future.set_exception(getattr(error, "cause", None) or error)
                else:
                    future.set_result(done.result())

        future.add_done_callback(self._release)
        reference.future().add_done_callback(land)
        return future

    def _release(self, future: Future[Any]) -> None:
        with self._room:
            reference = self._flying.pop(future)
            self._room.notify()
        if future.cancelled():
            self._ray.cancel(reference)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel whatever is unfinished."""
        with self._room:
            self._open, flying = False, list(self._flying)
            self._room.notify_all()
        for future in flying:
            future.cancel()

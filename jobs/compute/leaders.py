"""Ray tasks that may hand out tasks of their own, and that tell the driver how they get on."""

import gc
import logging
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from logging.handlers import QueueHandler
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from twinwatch.jobs.compute.executor import RECOUNT, RETRIES, RayExecutor
from twinwatch.jobs.compute.progress import Report, Tick, log

Result = TypeVar("Result")
Leader = Callable[[Executor, Report], Result]
_POLL = 0.02  # s


def _lead(environment: Mapping[str, str], leader: Leader[Any]) -> Iterator[Any]:
    """Yield the leader's ticks and log records, and last its result.

    It works in a second thread, as Ray lends out a task's core only while its main thread waits in Ray.
    """
    import ray

    os.environ.update(environment)
    if not gc.get_freeze_count():  # or every listing has the collector go through all the imports
        gc.freeze()
    news: SimpleQueue[Any] = SimpleQueue()
    log.handlers, log.propagate = [QueueHandler(news)], False
    with ThreadPoolExecutor(1) as thread, RayExecutor(environment) as executor:
        work = thread.submit(leader, executor, news.put)
        work.add_done_callback(news.put)
        while True:
            try:
                item = news.get(block=not executor.in_flight, timeout=_POLL)
            except Empty:
                if flying := executor.in_flight:
                    ray.wait(flying, num_returns=len(flying), timeout=RECOUNT, fetch_local=False)
                continue
            if item is work:
                break
            yield item
    yield work.result()


def _next_from(stream: Any) -> Any:
    """What a leader yields next, or the error that it raised, or Ray's if its worker was lost."""
    import ray

    try:
        return ray.get(next(stream))
    except ray.exceptions.RayTaskError as error:
        return error.cause
    except ray.exceptions.RayError as error:
        return error


def lead_all(
    cluster: RayExecutor, leaders: Sequence[Leader[Result]], label: str, report: Report
) -> list[Result | Exception]:
    """Run each leader on a worker. One whose worker is lost runs again; an error is its result."""
    import ray

    remote = ray.remote(num_cpus=1, max_retries=0)(_lead)
    waiting, losses = deque(range(len(leaders))), Counter[int]()
    flying: dict[Any, int] = {}
    results: dict[int, Result | Exception] = {}

    def hear(stream: Any) -> None:
        item, number = _next_from(stream), flying[stream]
        if isinstance(item, Tick):
            report(item)
        elif isinstance(item, logging.LogRecord):
            log.handle(item)
        elif isinstance(item, ray.exceptions.RayError) and losses[number] < RETRIES:
            losses[number] += 1
            waiting.appendleft(flying.pop(stream))
        else:
            results[flying.pop(stream)] = item
            report(Tick(label, len(results), len(leaders)))

    report(Tick(label, 0, len(leaders)))
    try:
        while waiting or flying:
            while waiting and len(flying) < cluster.most_in_flight:
                number = waiting.popleft()
                flying[remote.remote(cluster.environment, leaders[number])] = number
            for stream in ray.wait(list(flying), timeout=RECOUNT)[0]:
                hear(stream)
    finally:
        for stream in flying:
            ray.cancel(stream)
    return [results[number] for number in range(len(leaders))]

"""Hand one asset's tasks to the cluster, as Ray tasks or as a Dask graph, and show their progress."""

import logging
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from jobs import __version__
from storage import cache
from storage.cache import Arrays
from storage.folder import Folder

Result = TypeVar("Result")
log = logging.getLogger("twinwatch")
_QUIET = 10.0  # s between lines in a log


@contextmanager
def progress_bars() -> Iterator[Any]:
    """Bars on a terminal, and None anywhere else."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        yield bars


@dataclass(frozen=True)
class Step:
    """A call whose arrays are cached under a digest of its arguments."""

    key: str
    call: Callable[[], Arrays] = field(compare=False)

    @classmethod
    def of(cls, function: Callable[..., Arrays], *args: Any) -> "Step":
        return cls(
            f"{function.__name__}-{cache.digest(__version__, args)}.npz", partial(function, *args)
        )

    def result(self, folder: Folder, names: Collection[str] | None = None) -> Arrays:
        return cache.through(folder, self.key, self.call, names)


def _results(folder: Folder, steps: Sequence[Step], names: Collection[str] | None) -> list[Arrays]:
    return [step.result(folder, names) for step in steps]


@dataclass
class Work:
    """One asset's use of the cluster. `used` gathers the cache keys that its results rest on."""

    executor: Executor
    name: str
    folder: Folder
    bars: Any = None
    used: set[str] = field(default_factory=set)

    @contextmanager
    def _progress(self, label: str, total: int) -> Iterator[Callable[..., None]]:
        label, done = f"{self.name}: {label}", 0
        began = shown = time.monotonic()
        bar = self.bars and self.bars.add_task(label, total=total)

        def advance(*_: Any) -> None:
            nonlocal done, shown
            done += 1
            if self.bars:
                self.bars.advance(bar)
            elif time.monotonic() - shown > _QUIET:
                shown = time.monotonic()
                log.info("%s: %d of %d", label, done, total)

        yield advance
        if self.bars:
            self.bars.remove_task(bar)
        elif total:
            log.info(
                "%s: %d task%s in %.1f s",
                label,
                total,
                "s" * (total != 1),
                time.monotonic() - began,
            )

    def ray(self, label: str, calls: Sequence[Callable[[], Result]]) -> list[Result]:
        """Run each call as a task."""
        with self._progress(label, len(calls)) as advance:
            futures: list[Future[Result]] = []
            for call in calls:
                futures.append(self.executor.submit(call))
                futures[-1].add_done_callback(advance)
            return [future.result() for future in futures]

    def dask(self, label: str, calls: Sequence[Callable[[], Result]]) -> list[Result]:
        """Run the calls as a Dask graph, on the same workers."""
        import dask

        with self._progress(label, len(calls)) as advance:
            graph = [
                dask.delayed(call, name=f"task-{n}", traverse=False)(dask_key_name=f"result-{n}")
                for n, call in enumerate(calls)
            ]
            callbacks = [(None, None, None, advance, None)]
            return list(
                dask.compute(
                    *graph,
                    scheduler=self.executor,
                    chunksize=1,
                    optimize_graph=False,
                    callbacks=callbacks,
                )
            )

    def cached(
        self,
        label: str,
        steps: Sequence[Step],
        *,
        dask: bool = False,
        names: Collection[str] | None = None,
        together: int = 1,
    ) -> list[Arrays]:
        """The steps' arrays. Only those not in the cache are run, `together` to a task."""
        self.used.update(step.key for step in steps)
        saved = set((self.folder / cache.CACHE).names())
        found = {
            step.key: cache.load(self.folder, step.key, names)
            for step in steps
            if step.key in saved
        }
        missing = list({step.key: step for step in steps if found.get(step.key) is None}.values())
        calls = [
            partial(_results, self.folder, missing[n : n + together], names)
            for n in range(0, len(missing), together)
        ]
        fresh = (
            [arrays for task in (self.dask if dask else self.ray)(label, calls) for arrays in task]
            if calls
            else []
        )
        found.update(zip((step.key for step in missing), fresh, strict=True))
        return [found[step.key] or {} for step in steps]

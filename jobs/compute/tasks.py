"""Hand one asset's tasks to an executor, or do them on the spot."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import TypeVar

from twinwatch.jobs.compute.progress import Report, Tick
from twinwatch.jobs.compute.steps import Step
from twinwatch.storage.archive import cache
from twinwatch.storage.archive.cache import Arrays
from twinwatch.storage.folder import Folder

Result = TypeVar("Result")


def _results(folder: Folder, steps: Sequence[Step], names: Collection[str] | None) -> list[Arrays]:
    return [step.result(folder, names) for step in steps]


@dataclass
class Tasks:
    """Runs one asset's tasks; with no executor, one after another in this thread.

    `used` gathers the keys in the cache that the asset's results rest on.
    """

    executor: Executor | None
    name: str
    folder: Folder
    report: Report = lambda _: None
    used: set[str] = field(default_factory=set)

    def run(self, label: str, calls: Sequence[Callable[[], Result]]) -> list[Result]:
        """Each call's result. A single call is not worth sending anywhere."""
        if self.executor is None or len(calls) < 2:
            return [call() for call in calls]
        done = count()

        def advance(*_: object) -> None:
            self.report(Tick(f"{self.name}: {label}", next(done), len(calls)))

        advance()
        futures: list[Future[Result]] = []
        try:
            for call in calls:
                futures.append(self.executor.submit(call))
                futures[-1].add_done_callback(advance)
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()

    def prepare(self, label: str, steps: Sequence[Step], *, together: int = 1) -> None:
        """See that the steps' results are in the cache, without reading any."""
        self.used.update(step.key for step in steps)
        saved = set((self.folder / cache.CACHE).names())
        self.cached(
            label, [step for step in steps if step.key not in saved], names=(), together=together
        )

    def cached(
        self,
        label: str,
        steps: Sequence[Step],
        *,
        names: Collection[str] | None = None,
        together: int = 1,
    ) -> list[Arrays]:
        """The steps' arrays. Only those not in the cache are run, `together` to a task."""
        self.used.update(step.key for step in steps)
        found = {step.key: cache.load(self.folder, step.key, names) for step in steps}
        missing = list({step.key: step for step in steps if found[step.key] is None}.values())
        calls = [
            partial(_results, self.folder, missing[start : start + together], names)
            for start in range(0, len(missing), together)
        ]
        fresh = (arrays for task in self.run(label, calls) for arrays in task)
        found.update(zip((step.key for step in missing), fresh, strict=True))
        return [found[step.key] or {} for step in steps]

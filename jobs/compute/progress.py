"""How far a run has come: bars on a terminal, and now and then a line anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from twinwatch.jobs.words import counted

log = logging.getLogger("twinwatch")
_QUIET = 10.0  # s between lines in a log


class Tick(NamedTuple):
    label: str
    done: int
    total: int


Report = Callable[[Tick], None]


def _lines() -> Report:
    began: dict[str, float] = {}
    shown: dict[str, float] = {}

    def report(tick: Tick) -> None:
        now = time.monotonic()
        if not tick.done:
            began[tick.label] = shown[tick.label] = now
        elif tick.done == tick.total:
            seconds = now - began[tick.label]
            log.info("%s: %s in %.1f s", tick.label, counted(tick.total, "task"), seconds)
        elif now - shown[tick.label] > _QUIET:
            shown[tick.label] = now
            log.info("%s: %d of %d", *tick)

    return report


@contextmanager
def show_progress() -> Iterator[Report]:
    """Something to tell of each stage's progress, beginning with none done."""
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TaskID,
        TextColumn,
        TimeElapsedColumn,
    )

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    bars: dict[str, TaskID] = {}

    def report(tick: Tick) -> None:
        if tick.label not in bars:
            bars[tick.label] = display.add_task(tick.label, total=tick.total)
        display.update(bars[tick.label], completed=tick.done)
        if tick.done == tick.total:
            display.remove_task(bars.pop(tick.label))

    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        yield report

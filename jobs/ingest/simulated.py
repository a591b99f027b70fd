"""Simulated recordings enter the archive by the same path as files."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from twinwatch.jobs.ingest.staging import Recording
from twinwatch.jobs.site.sections import Common
from twinwatch.storage.archive.cache import digest
from twinwatch.storage.formats.listing import Entry
from twinwatch.storage.formats.reading import Table


def start_of(settings: Common) -> datetime:
    return (settings.start or datetime(2024, 1, 1)).replace(tzinfo=None)


def as_recordings(makers: Iterable[partial[list[Table]]]) -> list[Recording]:
    """Each maker's first argument is its name. It is made again if any of them changes."""
    return [Recording(Entry(make.args[0], 0, digest(make.args)), make) for make in makers]

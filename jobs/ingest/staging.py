"""The ingest task: read recordings, and stage their blocks for the night to commit."""

import hashlib
import math
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from twinwatch.jobs.errors import explain
from twinwatch.storage.archive import samples
from twinwatch.storage.archive.samples import STAGING, Layout
from twinwatch.storage.folder import Folder
from twinwatch.storage.formats.blocks import Block, cut
from twinwatch.storage.formats.files import read_tables
from twinwatch.storage.formats.listing import Entry
from twinwatch.storage.formats.reading import REFUSALS, Reading, Table

NO_TIME = -(2**63)  # NaT


class Recording(NamedTuple):
    """A file, or something that makes tables in place of one.

    `held` describes the blocks, by part, that the archive has of an earlier version.
    """

    entry: Entry
    make: Callable[[], Iterable[Table]] | None = None
    held: Mapping[int, tuple[int, str]] = {}

    def tables(self, reading: Reading) -> Iterable[Table]:
        return self.make() if self.make else read_tables(self.entry, reading)


@dataclass(frozen=True)
class Staged:
    """A recording's new rows of the index, or why it is refused and whether that will stay so."""

    rows: list[dict[str, Any]]
    refused: str = ""
    lasting: bool = True

    def memo(self, identity: str) -> tuple[str, str]:
        return identity if self.lasting else "", self.refused


def refusal(error: Exception) -> Staged:
    """A file that could not be reached is tried again, though it has not changed."""
    return Staged([], explain(error), lasting=not isinstance(error.__cause__, OSError))


def _digest(chunk: bytes, block: Block) -> str:
    state = hashlib.sha256(chunk)
    state.update(f"{block.speed}{block.load}".encode())
    return state.hexdigest()[:32]


def _stage(
    asset: Folder, recording: Recording, reading: Reading, layout: Layout, first_file: int
) -> Staged:
    entry, rows, parts = recording.entry, [], 0

    def keep(row: dict[str, Any], chunk: bytes) -> None:
        rows.append(row | {"staged": uuid.uuid4().hex})
        (asset / STAGING).write(rows[-1]["staged"], chunk, durable=False)  # the commit syncs them

    try:
        for block in cut(recording.tables(reading), entry.name, reading, layout, first_file):
            chunk = samples.encode(block.samples, layout)
            row: dict[str, Any] = {
                "time": NO_TIME if block.time is None else block.time,
                "part": parts,
                "length": block.samples.shape[1],
                "speed": None if math.isnan(block.speed) else block.speed,
                "load": None if math.isnan(block.load) else block.load,
                "digest": _digest(chunk, block),
            }
            if recording.held.get(parts) != (row["time"], row["digest"]):
                keep(row, chunk)
            parts += 1
    except REFUSALS as error:
        return refusal(error)
    if not rows and parts != len(recording.held):
        keep(row, chunk)  # a file that only shrank still needs a row to say so
    shared = {
        "source": entry.name,
        "parts": parts,
        "file_digest": entry.stamp if recording.make else entry.digest(entry.size),
        "file_size": entry.size,
    }
    return Staged([row | shared for row in rows])


def stage(
    asset: Folder,
    recordings: Sequence[Recording],
    reading: Reading,
    layout: Layout,
    first_file: int,
) -> list[Staged]:
    """Stage each recording. One that is refused does not stop the others."""
    return [_stage(asset, recording, reading, layout, first_file) for recording in recordings]

"""Decide which recordings are new, have them read, and commit their blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import chain
from time import time_ns
from typing import Any, NamedTuple

import numpy as np

from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.jobs.ingest.staging import Recording, Staged, refusal, stage
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive import commit, signals
from twinwatch.storage.archive.cache import digest
from twinwatch.storage.archive.samples import Layout
from twinwatch.storage.formats import blocks
from twinwatch.storage.formats.columns import fold
from twinwatch.storage.formats.files import run_name
from twinwatch.storage.formats.listing import Entry, list_recordings
from twinwatch.storage.formats.reading import REFUSALS
from twinwatch.storage.formats.registry import FORMATS

AHEAD = np.timedelta64(1, "D")  # how far a clock may run ahead; no time zone is further off
_PROBES = 5
_TASK_BYTES, _TASK_FILES = 2**24, 48
_COMMIT_TASKS = 256  # between commits, which bounds what a kill can cost
_CHANGED = "it changed after it was read; the archive keeps the old version. Take the new one with `twinwatch run --replace`"


class Start(NamedTuple):
    """The layout of the asset's blocks, and when the first of numbered files began, in UTC ns."""

    layout: Layout
    first_file: int


@dataclass
class Intake:
    """What the source holds beyond the archive.

    `memo` says, for files that left no row, what became of the version last seen: the cause of
    its refusal, or nothing if it only repeated what is archived.
    """

    seen: signals.Signals
    reading: str
    todo: list[Recording] = field(default_factory=list)
    memo: dict[str, tuple[str, str]] = field(default_factory=dict)
    start: Start | None = None

    def identity(self, entry: Entry) -> str:
        return _identity(self.reading, entry.size, entry.stamp)

    @property
    def layout(self) -> Layout:
        return self.start.layout if self.start else self.seen.layout

    @property
    def refused(self) -> dict[str, str]:
        return {name: cause for name, (_, cause) in sorted(self.memo.items()) if cause}


def _reading_of(asset: Asset[Any]) -> str:
    return digest(asset.reading.fingerprint())[:8]


def _identity(reading: str, size: int, stamp: str) -> str:
    """What tells a version of a file, and the way it was read, from any other."""
    return f"{reading}:{size}:{stamp}"


class _Archived:
    """The files that are in the archive just as they are now."""

    def __init__(self, asset: Asset[Any], seen: signals.Signals) -> None:
        self._reading, self._stamps = _reading_of(asset), seen.stamps

    def __contains__(self, file: Any) -> bool:
        name, size, stamp = file
        return self._stamps.get(name) == _identity(self._reading, size, stamp)


def find(asset: Asset[Any], seen: signals.Signals) -> list[Recording]:
    """The recordings in the asset's source or simulation, less most that are archived as they are."""
    settings = asset.settings
    if settings.simulation:
        return asset.kind.module("simulation").recordings(settings)
    if not settings.source:
        return []
    return [
        Recording(entry)
        for entry in list_recordings(
            settings.source,
            settings.format,
            settings.include,
            asset.not_recordings,
            _Archived(asset, seen),
        )
    ]


def _as_held(recording: Recording, seen: signals.Signals) -> Recording:
    """With what the archive has of its earlier version."""
    old = seen.current.iloc[seen.rows_of_source[recording.entry.name]]
    blocks = zip(old["time"].to_numpy().astype(np.int64).tolist(), old["digest"], strict=True)
    return recording._replace(held=dict(zip(old["part"].tolist(), blocks, strict=True)))


def _sort_changed(intake: Intake, recording: Recording, take_changed: bool) -> None:
    """Decide on an archived file whose size, stamp or way of reading is not what it was."""
    entry, seen = recording.entry, intake.seen
    archived = seen.blocks.iloc[seen.last_slots[entry.name]]
    if not (take_changed or recording.make):
        if entry.digest(archived["file_size"]) != archived["file_digest"]:
            intake.memo[entry.name] = (intake.identity(entry), _CHANGED)
            return
        if archived["file_size"] == entry.size and archived["file_stamp"].startswith(
            intake.reading
        ):
            intake.memo[entry.name] = (intake.identity(entry), "")  # only touched
            return
    intake.todo.append(_as_held(recording, intake.seen))  # grown, replaced, or to be read otherwise


def plan(
    asset: Asset[Any],
    found: list[Recording],
    seen: signals.Signals,
    memo: dict[str, tuple[str, str]],
    *,
    take_changed: bool = False,
) -> Intake:
    """Sort recordings into those to read and those settled. Writes nothing."""
    intake = Intake(seen, _reading_of(asset))
    for recording in found:
        name, identity = recording.entry.name, intake.identity(recording.entry)
        if seen.stamps.get(name) == identity:
            continue
        last, cause = memo.get(name, ("", ""))
        if identity == last and not (take_changed and cause == _CHANGED):
            intake.memo[name] = (identity, cause)
        elif name not in seen.stamps:
            intake.todo.append(recording)
        else:
            _sort_changed(intake, recording, take_changed)
    if intake.todo:
        intake.start = _archived_start(asset, intake) or _probed_start(asset, intake)
    return intake


def _archived_start(asset: Asset[Any], intake: Intake) -> Start | None:
    """From a block that was read with the present settings, if there is one."""
    blocks = intake.seen.blocks
    stamps = enumerate(blocks["file_stamp"].to_numpy())
    if (slot := next((n for n, stamp in stamps if stamp.startswith(intake.reading)), None)) is None:
        return None
    elapsed = FORMATS[asset.reading.format].elapsed
    first_file = (
        blocks["time"].iloc[slot].value - elapsed(blocks["source"].iloc[slot]) if elapsed else 0
    )
    return Start(intake.seen.layout, first_file)


def _check_unchanged(old: Layout, new: Layout, asset: Asset[Any]) -> None:
    reading = asset.reading
    renamed = reading.columns and set(map(fold, new.channels)) != set(map(fold, old.channels))
    if (
        renamed
        or reading.rate not in (None, old.rate)
        or reading.block_samples not in (None, old.samples)
    ):
        raise ValueError(
            f"the archive holds {', '.join(old.channels)} at {old.rate:g} Hz in blocks of {old.samples}, "
            "which the site file now contradicts; restore those settings, or rename the asset to start afresh"
        )


def _probed_start(asset: Asset[Any], intake: Intake) -> Start | None:
    """From the first few files that can be read; None, with all of them refused, if none can."""
    reading, described, causes = asset.reading, [], {}
    for recording in intake.todo:
        try:
            described.append(
                blocks.describe(recording.tables(reading), recording.entry.name, reading)
            )
        except REFUSALS as error:
            causes[recording.entry.name] = refusal(error).memo(intake.identity(recording.entry))
        if len(described) == (1 if recording.make else _PROBES):
            break
    if not described:
        intake.memo |= causes
        return None
    layout = blocks.agree([layout for layout, _ in described], reading)
    if len(intake.seen.blocks):
        _check_unchanged(intake.seen.layout, layout, asset)
        layout = intake.seen.layout
    midnight = (reading.start or datetime(1970, 1, 1)).replace(
        hour=0, minute=0, second=0, microsecond=0
    )
    return Start(layout, asset.utc(midnight) + described[0][1])


def _in_batches(todo: list[Recording]) -> Iterator[list[Recording]]:
    """Enough recordings at a time to be worth a task."""
    batch: list[Recording] = []
    size = 0
    for recording in todo:
        batch.append(recording)
        size += recording.entry.size
        if size >= _TASK_BYTES or len(batch) == _TASK_FILES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _unless_ahead(staged: Staged, now: int) -> Staged:
    """Refuse a recording from the future, which would pass for fresh data until then."""
    latest = max((row["time"] for row in staged.rows), default=now)
    if latest - now <= AHEAD / np.timedelta64(1, "ns"):
        return staged
    day = np.datetime64(latest // 10**9, "s").astype("M8[D]")
    return Staged(
        [], f"it is dated {day}, in the future; set the logger's clock, and correct the file's time"
    )


class _Claims:
    """What only one file may have, and which has it: a run's name, or else a block's time."""

    def __init__(self, asset: Asset[Any], intake: Intake) -> None:
        self._by_name, current = asset.kind.content.is_run, intake.seen.current
        sources = current["source"].tolist()
        claims = (
            map(run_name, sources)
            if self._by_name
            else current["time"].to_numpy().astype(np.int64).tolist()
        )
        self._owners: dict[Any, str] = dict(zip(claims, sources, strict=True))
        # With other settings, files may move to times that others are about to leave.
        if moving := {recording.entry.name for recording in intake.todo if recording.held}:
            self._owners = {key: name for key, name in self._owners.items() if name not in moving}

    def admit(self, recording: Recording, staged: Staged) -> Staged:
        """The staged recording; or its refusal, if another file has what it claims."""
        name = recording.entry.name
        times = {part: time for part, (time, _) in recording.held.items()}
        times |= {row["part"]: row["time"] for row in staged.rows}
        claims = [run_name(name) if self._by_name else time for time in times.values()]
        rival = next(
            (self._owners[key] for key in claims if self._owners.get(key, name) != name), None
        )
        if rival and staged.rows:
            for time, _ in recording.held.values():  # its archived version stays where it is
                self._owners.setdefault(run_name(name) if self._by_name else time, name)
            what = "name" if self._by_name else "time"
            return Staged(
                [],
                f"it has the same {what} as {rival}, which was read first; remove it, or correct its {what}",
            )
        self._owners |= dict.fromkeys(claims, name)
        return staged


def ingest(tasks: Tasks, asset: Asset[Any], intake: Intake) -> None:
    """Read what `intake` has to do, and bring its signals and memo up to date. Hold the lock."""
    if not intake.start:
        return
    now, claims = time_ns(), _Claims(asset, intake)
    batches = list(_in_batches(sorted(intake.todo, key=lambda recording: not recording.held)))
    for first in range(0, len(batches), _COMMIT_TASKS):
        group, rows = batches[first : first + _COMMIT_TASKS], []
        calls = [
            partial(stage, asset.folder, batch, asset.reading, *intake.start) for batch in group
        ]
        for recording, read in zip(chain(*group), chain(*tasks.run("reading", calls)), strict=True):
            staged = claims.admit(
                recording, read if asset.settings.simulation else _unless_ahead(read, now)
            )
            identity = intake.identity(recording.entry)
            rows += [row | {"file_stamp": identity, "ingested": now} for row in staged.rows]
            if not staged.rows:
                intake.memo[recording.entry.name] = staged.memo(identity)
        if rows:
            intake.seen = commit.append(asset.folder, intake.seen, intake.layout, rows)

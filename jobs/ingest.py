"""Decide which recordings are new, have Ray read them, and commit their blocks."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from time import time_ns
from typing import Any

import numpy as np

from jobs import simulations
from jobs.site import Asset
from jobs.staging import Recording, Staged, refusal, stage
from jobs.work import Work
from storage import commit, signals
from storage.cache import digest
from storage.readers import blocks
from storage.readers.columns import fold
from storage.readers.files import run_name
from storage.readers.listing import Entry, list_recordings
from storage.readers.reading import REFUSALS
from storage.samples import Layout

AHEAD = np.timedelta64(1, "D")  # how far a clock may run ahead; no time zone is further off
_PROBES = 5
_TASK_BYTES, _TASK_FILES = 2**24, 48
_COMMIT_TASKS = 256  # between commits, which bounds what a kill can cost
_CHANGED = "it changed after it was read; the archive keeps the old version. Take the new one with `twinwatch run --replace`"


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

    def identity(self, entry: Entry) -> str:
        return f"{self.reading}:{entry.size}:{entry.stamp}"

    @property
    def refused(self) -> dict[str, str]:
        return {name: cause for name, (_, cause) in sorted(self.memo.items()) if cause}


def find(asset: Asset[Any]) -> list[Recording]:
    """Every recording in the asset's source or simulation."""
    settings = asset.settings
    if settings.simulation:
        return [Recording(*pair) for pair in simulations.recordings(settings)]
    if not settings.source:
        return []
    return [
        Recording(entry)
        for entry in list_recordings(
            settings.source, settings.format, settings.include, asset.not_recordings
        )
    ]


def plan(
    asset: Asset[Any],
    found: list[Recording],
    seen: signals.Signals,
    memo: dict[str, Any],
    *,
    take_changed: bool = False,
) -> Intake:
    """Sort recordings into those to read and those settled. Writes nothing."""
    intake = Intake(seen, digest(asset.reading)[:8])
    current = seen.current
    latest = seen.blocks.drop_duplicates("source", keep="last")
    held = dict(
        zip(
            latest["source"],
            zip(latest["file_stamp"], latest["file_size"], latest["file_digest"], strict=True),
            strict=True,
        )
    )
    rows = None
    for recording in found:
        entry, identity = recording.entry, intake.identity(recording.entry)
        stamp, size, content = held.get(entry.name, ("", 0, ""))
        last, cause = memo.get(entry.name, ("", ""))
        if identity == stamp:
            continue
        if identity == last and not (take_changed and cause == _CHANGED):
            intake.memo[entry.name] = (identity, cause)
        elif not stamp:
            intake.todo.append(recording)
        elif not (take_changed or recording.make) and entry.digest(size) != content:
            intake.memo[entry.name] = (identity, _CHANGED)
        elif (
            not (take_changed or recording.make)
            and size == entry.size
            and stamp.startswith(intake.reading)
        ):
            intake.memo[entry.name] = (identity, "")  # only touched
        else:  # it has grown, is to be replaced, or is to be read with other settings
            rows = rows or current.groupby("source").indices
            old = current.iloc[rows[entry.name]]
            parts = zip(
                old["time"].to_numpy().astype(np.int64).tolist(), old["digest"], strict=True
            )
            intake.todo.append(
                replace(recording, held=dict(zip(old["part"].tolist(), parts, strict=True)))
            )
    return intake


def _layout(asset: Asset[Any], intake: Intake) -> tuple[Layout, int] | None:
    """The layout of the asset's blocks, and when a FEMTO run began; None if no file can be read."""
    reading, seen = asset.reading, intake.seen
    settled = (
        seen.blocks[seen.blocks["file_stamp"].str.startswith(intake.reading)]
        if len(seen.blocks)
        else seen.blocks
    )
    if len(settled):
        first = settled.iloc[0]
        return seen.layout, first["time"].value - blocks.femto_offset(
            first["source"]
        ) if reading.format == "femto" else 0
    described, causes = [], {}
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
    if len(seen.blocks):
        old = seen.layout
        renamed = reading.columns and set(map(fold, layout.channels)) != set(
            map(fold, old.channels)
        )
        if (
            renamed
            or reading.rate not in (None, old.rate)
            or reading.block_samples not in (None, old.samples)
        ):
            raise ValueError(
                f"the archive holds {', '.join(old.channels)} at {old.rate:g} Hz in blocks of {old.samples}, "
                "which the site file now contradicts; restore those settings, or rename the asset to start afresh"
            )
        layout = old
    midnight = (reading.start or datetime(1970, 1, 1)).replace(
        hour=0, minute=0, second=0, microsecond=0
    )
    return layout, asset.utc(midnight) + described[0][1]


def _tasks(todo: list[Recording]) -> list[list[Recording]]:
    tasks: list[list[Recording]] = []
    size = _TASK_BYTES
    for recording in todo:
        if size >= _TASK_BYTES or len(tasks[-1]) == _TASK_FILES:
            tasks.append([])
            size = 0
        tasks[-1].append(recording)
        size += recording.entry.size
    return tasks


def _unless_ahead(staged: Staged, now: int) -> Staged:
    """Refuse a recording from the future, which would pass for fresh data until then."""
    latest = max((row["time"] for row in staged.rows), default=now)
    if latest - now <= AHEAD / np.timedelta64(1, "ns"):
        return staged
    day = np.datetime64(latest // 10**9, "s").astype("M8[D]")
    return Staged(
        [], f"it is dated {day}, in the future; set the logger's clock, and correct the file's time"
    )


def ingest(work: Work, asset: Asset[Any], intake: Intake) -> None:
    """Read what `intake` has to do, and bring its signals and memo up to date. Hold the lock."""
    if not intake.todo or not (start := _layout(asset, intake)):
        return
    (layout, femto_start), now = start, time_ns()

    def claim(source: str, time: int) -> Any:
        """What only one file may have: a block's time, or a run's name."""
        return run_name(source) if asset.settings.kind == "actuator" else time

    current = intake.seen.current
    owners = {
        claim(source, time): source
        for source, time in zip(
            current["source"], current["time"].to_numpy().astype(np.int64).tolist(), strict=True
        )
    }
    # With other settings, files may move to times that others are about to leave.
    moving = {recording.entry.name for recording in intake.todo if recording.held}
    owners = {key: source for key, source in owners.items() if source not in moving}
    tasks = _tasks(sorted(intake.todo, key=lambda recording: not recording.held))
    for first in range(0, len(tasks), _COMMIT_TASKS):
        batch = tasks[first : first + _COMMIT_TASKS]
        results = work.ray(
            "reading",
            [
                partial(stage, asset.folder, task, asset.reading, layout, femto_start)
                for task in batch
            ],
        )
        rows = []
        for recording, staged in zip(
            (r for task in batch for r in task),
            (s for result in results for s in result),
            strict=True,
        ):
            name, identity = recording.entry.name, intake.identity(recording.entry)
            if not asset.settings.simulation:
                staged = _unless_ahead(staged, now)
            times = {part: time for part, (time, _) in recording.held.items()} | {
                row["part"]: row["time"] for row in staged.rows
            }
            claims = [claim(name, time) for time in times.values()]
            rival = next((owners[key] for key in claims if owners.get(key, name) != name), None)
            if rival and staged.rows:
                what = "name" if asset.settings.kind == "actuator" else "time"
                intake.memo[name] = (
                    identity,
                    f"it has the same {what} as {rival}, which was read first; remove it, or correct its {what}",
                )
                continue
            owners |= dict.fromkeys(claims, name)
            rows += [row | {"file_stamp": identity, "ingested": now} for row in staged.rows]
            if not staged.rows:
                intake.memo[name] = staged.memo(identity)
        if rows:
            intake.seen = commit.append(asset.folder, intake.seen, layout, rows)

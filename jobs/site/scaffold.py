"""Write a first site file from a look at a folder of recordings."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from twinwatch.jobs.errors import UsageError
from twinwatch.jobs.kinds import KINDS
from twinwatch.jobs.site.assets import SitePath
from twinwatch.jobs.words import counted
from twinwatch.storage.archive.samples import Layout
from twinwatch.storage.folder import redact
from twinwatch.storage.formats import blocks
from twinwatch.storage.formats.files import read_tables
from twinwatch.storage.formats.listing import Entry, list_recordings
from twinwatch.storage.formats.reading import REFUSALS, Reading
from twinwatch.storage.formats.registry import FORMATS, GENERAL

_SAMPLED = 5
_SETTINGS = {
    "rate": "1000.0",
    "day_first": "true",
    "repeated_hour": '"first"',
    "encoding": '"cp1252"',
    "start": "2024-03-01T08:00:00",
    "columns": '{ B1 = "its name in the files" }',
}


@dataclass(frozen=True)
class Findings:
    """The site file that was written, what the source holds, and what only the user can know."""

    path: Path
    found: str
    questions: list[str]


@dataclass(frozen=True)
class Source:
    """Where recordings are, how the site file is to say so, their format, and their files."""

    location: str
    shown: str
    format: str
    entries: list[Entry]


@dataclass(frozen=True)
class Advice:
    """A kind's own lines of a first site file, and what it asks of the user."""

    subject: str
    lines: list[str]
    questions: list[str]


def quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _try(entries: list[Entry], reading: Reading) -> tuple[Layout | None, list[str]]:
    """The layout of some of the files, and what stops any of them from being read."""
    layouts, problems, spacing = [], [], max(1, len(entries) // _SAMPLED)
    for entry in entries[::spacing][:_SAMPLED]:
        try:
            layouts.append(blocks.describe(read_tables(entry, reading), entry.name, reading)[0])
            next(blocks.cut(read_tables(entry, reading), entry.name, reading, layouts[-1]))
        except REFUSALS as error:
            problems.append(f"{entry.name}: {error}")
    return blocks.agree(layouts, reading) if layouts else None, problems


def _look_at(location: str, site: Path) -> Source:
    """The recordings at a place, in the format that most of them have."""
    remote = "://" in location
    location = location if remote else os.path.abspath(os.path.expanduser(location))
    try:
        found = {format: list_recordings(location, format) for format in FORMATS}
    except FileNotFoundError as error:
        raise UsageError(redact(str(error))) from None
    format = next((name for name in found if 2 * len(found[name]) > len(found[GENERAL])), None)
    if format is None:
        raise UsageError(
            f"{redact(location)} holds no CSV, TSV, Parquet, NumPy or MATLAB recordings"
        )
    beside = not remote and Path(location).is_relative_to(site.parent)
    return Source(
        location,
        os.path.relpath(location, site.parent) if beside else location,
        format,
        found[format],
    )


def _kind_of(source: Source) -> str:
    """The kinds are asked from the last to the first, which takes any file."""
    sample = source.entries[:_SAMPLED]
    return next(
        name
        for name in reversed(KINDS)
        if any(map(KINDS[name].module("scaffold").recognises, sample))
    )


def init(source: SitePath, site: SitePath = "site.toml") -> Findings:
    """Write a commented site file for a folder, a zip or a URL of recordings. It never overwrites one."""
    path = Path(site).absolute()
    if path.exists():
        raise UsageError(f"{path} exists; move it away, or name another file with --site")
    seen = _look_at(os.fspath(source), path)
    kind = KINDS[kind_name := _kind_of(seen)]
    layout, problems = _try(seen.entries, Reading(kind.content, seen.format))
    advice: Advice = kind.module("scaffold").first_settings(seen, layout)
    found = f"{counted(len(seen.entries), 'recording')} of {advice.subject}, format {seen.format}"
    if layout:
        found += f": {', '.join(layout.channels)} at {layout.rate:g} Hz"
        found += "" if kind.content.is_run else f", in blocks of {layout.samples} samples"
    name = re.sub(r"[^\w-]+", "_", Path(redact(seen.location)).stem)[:40] or "machine"
    lines = [
        'archive = "archive"  # a folder or an s3:// URL; relative paths start at this file',
        '# timezone = "Europe/Berlin"  # the clock that the recordings are stamped by; UTC if not set',
        "",
        f"[assets.{name if name.isascii() else quoted(name)}]",
        f'kind = "{kind_name}"',
        f"source = {quoted(seen.shown)}",
        f'format = "{seen.format}"',
        *(
            f"# {key} = {value}  # needed"
            for key, value in _SETTINGS.items()
            if any(re.search(rf"`{key}`|\b{key} = ", problem) for problem in problems)
        ),
        *advice.lines,
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return Findings(path, found, problems[:1] + advice.questions)

"""Write a first site file from a look at a folder of recordings."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from jobs.errors import UsageError
from jobs.site import SitePath
from jobs.words import counted
from storage.folder import redact
from storage.readers import blocks, columns
from storage.readers.files import read_tables
from storage.readers.listing import Entry, list_recordings
from storage.readers.reading import REFUSALS, Reading
from storage.samples import Layout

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


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _try(entries: list[Entry], reading: Reading) -> tuple[Layout | None, list[str]]:
    """The layout of some of the files, and what stops any of them from being read."""
    layouts, problems = [], []
    for entry in entries[:: max(1, len(entries) // _SAMPLED)][:_SAMPLED]:
        try:
            layouts.append(blocks.describe(read_tables(entry, reading), entry.name, reading)[0])
            next(blocks.cut(read_tables(entry, reading), entry.name, reading, layouts[-1]))
        except REFUSALS as error:
            problems.append(f"{entry.name}: {error}")
    return blocks.agree(layouts, reading) if layouts else None, problems


def _is_actuator_run(entry: Entry) -> bool:
    """Whether its columns are named as an actuator's. Unnamed ones could be anything."""
    try:
        table = next(read_tables(entry, Reading()))
        return not columns.assign(table, Reading("actuator")).channels["position"].startswith("#")
    except (*REFUSALS, StopIteration):
        return False


def _actuator_lines(
    source: str, shown: str, entries: list[Entry], questions: list[str]
) -> list[str]:
    folders = Counter(entry.name.partition("/")[0] for entry in entries if "/" in entry.name)
    healthy = next(
        (
            name
            for name in folders
            if re.search(r"(?i)^(healthy|normal|nominal|baseline|train|good)", name)
        ),
        None,
    )
    labels = [entry.name for entry in list_recordings(source, "labels") if not entry.member]
    questions.append(
        "Fill in `motor` from the datasheet: pole pairs, back-EMF constant in V s/rad, inertia in kg m²."
    )
    questions.append(
        "Positions are taken as radians; set `position_unit` and `position_wrap` if not."
    )
    if not healthy:
        questions.append(
            "Set `healthy` to the runs that were recorded in good health; 19 or more are needed."
        )
    return [
        f"healthy = {_text((healthy or 'healthy') + '/*')}  # the runs to learn from",
        *(f"labels = {_text(f'{shown}/{name}')}  # only for AUC" for name in labels[:1]),
        "# motor = { pole_pairs = 0, back_emf = 0.0, inertia = 0.0 }  # needed: V s/rad and kg m²",
        '# position_unit = "deg"',
        "# position_wrap = 360.0",
    ]


def init(source: SitePath, site: SitePath = "site.toml") -> Findings:
    """Write a commented site file for a folder, a zip or a URL of recordings. It never overwrites one."""
    path, source = Path(site).absolute(), os.fspath(source)
    if path.exists():
        raise UsageError(f"{path} exists; move it away, or name another file with --site")
    remote = "://" in source
    source = source if remote else os.path.abspath(os.path.expanduser(source))
    try:
        everything = list_recordings(source, "table")
    except FileNotFoundError as error:
        raise UsageError(redact(str(error))) from None
    builtin = {format: list_recordings(source, format) for format in ("ims", "femto")}
    format = next(
        (name for name, entries in builtin.items() if 2 * len(entries) > len(everything)), "table"
    )
    if not (entries := builtin.get(format, everything)):
        raise UsageError(f"{redact(source)} holds no CSV, TSV, Parquet, NumPy or MATLAB recordings")
    reading = Reading(format=format)
    if format == "table" and any(map(_is_actuator_run, entries[:_SAMPLED])):
        reading = replace(reading, kind="actuator")
    layout, problems = _try(entries, reading)

    name = re.sub(r"[^\w-]+", "_", Path(redact(source)).stem)[:40] or "machine"
    shown = (
        source
        if remote or not Path(source).is_relative_to(path.parent)
        else os.path.relpath(source, path.parent)
    )
    found = f"{counted(len(entries), 'recording')} of {'an actuator' if reading.kind == 'actuator' else 'bearings'}, format {format}"
    if layout:
        found += (
            f": {', '.join(layout.channels)} at {layout.rate:g} Hz"
            + f", in blocks of {layout.samples} samples" * (reading.kind == "bearings")
        )
    questions = problems[:1]
    lines = [
        'archive = "archive"  # a folder or an s3:// URL; relative paths start at this file',
        '# timezone = "Europe/Berlin"  # the clock that the recordings are stamped by; UTC if not set',
        "",
        f"[assets.{name if name.isascii() else _text(name)}]",
        f'kind = "{reading.kind}"',
        f"source = {_text(shown)}",
        f'format = "{format}"',
        *(
            f"# {key} = {value}  # needed"
            for key, value in _SETTINGS.items()
            if any(re.search(rf"`{key}`|\b{key} = ", problem) for problem in problems)
        ),
    ]
    if reading.kind == "actuator":
        lines += _actuator_lines(source, shown, entries, questions)
    else:
        lines += [
            "# baseline = { start = 2024-03-01, end = 2024-03-03 }  # a healthy period; the first recordings if not set",
            "# limit = 0.5  # the RMS that means danger, and is forecast",
            '# machine_class = "medium rigid"  # for the zones of ISO 20816-3',
        ]
        questions.append(
            "The first recordings are taken as healthy; set `baseline` if they were not."
        )
        if layout and not all(layout.units):
            lines.append('# unit = "g"  # for channels whose header names none')
            questions.append("Set `unit` to have velocity measured against ISO 20816-3.")
        if format != "ims":
            lines += [
                "# shaft_rpm = 1500",
                "# geometry = { rollers = 9, roller_diameter = 7.9, pitch_diameter = 38.5, contact_angle = 0 }",
            ]
            questions.append("Set `shaft_rpm` and `geometry` to have defects named.")
        if format == "femto":
            questions.append(
                "FEMTO files have no date; set `start`, or they are put on 1 January 1970."
            )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return Findings(path, found, questions)

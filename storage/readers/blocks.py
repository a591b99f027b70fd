"""Cut a recording's tables into blocks: at a fixed length, and at its gaps."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from storage.readers import columns, times
from storage.readers.reading import MAX_BLOCK, Reading, Table
from storage.samples import Layout

_FORMATS = {"ims": (20480.0, 20480), "femto": (25600.0, 2560)}  # Hz, and samples in a file
_FEMTO_INTERVAL = 10  # s
_RUN_BLOCK = 8192
_ONE_BLOCK = 2**16  # the longest file that is a single block by default
_SHORT_GAP = 0.02  # of a block; a shorter gap is a dropout within it


@dataclass(frozen=True)
class Block:
    """Samples (channel, sample), their time in UTC nanoseconds, and the conditions that they ran at."""

    samples: np.ndarray
    time: int | None
    speed: float = np.nan
    load: float = np.nan


def _timing(
    table: Table, roles: columns.Roles, reading: Reading
) -> tuple[int | None, np.ndarray | None]:
    if "time" not in roles.others:
        return None, None
    header = roles.others["time"]
    column = table[header]
    if column.dtype.kind == "f" and np.isnan(column).all():
        raise ValueError(f"the time column {header} is empty; fill it, or remove it")
    if "date" in roles.others and column.dtype == object:
        column = (
            table[roles.others["date"]].astype(str).astype(object)
            + " "
            + column.astype(str).astype(object)
        )
    origin, seconds = times.from_column(column, columns.name_and_unit(header)[1], reading)
    if np.isnan(seconds).any():
        known = np.isfinite(seconds)
        seconds = np.interp(np.arange(known.size), np.flatnonzero(known), seconds[known])
    return origin, seconds


def _pace(seconds: np.ndarray | None) -> tuple[float | None, float]:
    """The sample rate that times imply, however they were rounded, and the step that is a gap."""
    if seconds is None or (ticks := np.flatnonzero(np.diff(seconds) > 0) + 1).size < 4:
        return None, np.inf
    steps = np.diff(seconds[ticks])
    gap = 1.5 * np.quantile(steps, 0.9)
    return float(f"{np.diff(ticks)[steps < gap].sum() / steps[steps < gap].sum():.5g}"), gap


def femto_offset(name: str) -> int:
    """Nanoseconds from a run's first file to this one. A file's clock is sometimes wrong; its number is not."""
    return (int(re.findall(r"\d+", name)[-1]) - 1) * _FEMTO_INTERVAL * 10**9


def _rows(table: Table) -> int:
    return len(next(iter(table.values()), ()))


def _open(tables: Iterable[Table]) -> tuple[Table, Iterator[Table]]:
    """The first piece that has rows, and the rest."""
    rest = filter(_rows, tables)
    if (first := next(rest, None)) is None:
        raise ValueError("the file holds no samples; remove it, or wait until it is written")
    return first, rest


def describe(tables: Iterable[Table], name: str, reading: Reading) -> tuple[Layout, int]:
    """The layout that a file's start suggests; and, for FEMTO, the time of day of file 1, in ns."""
    table, rest = _open(tables)
    roles, rows = columns.assign(table, reading), _rows(table)
    while rows <= _ONE_BLOCK and (more := next(rest, None)):
        rows += _rows(more)
    seconds = _timing(table, roles, reading)[1]
    measured, gap = _pace(seconds)
    rate = reading.rate or _FORMATS.get(reading.format, (measured,))[0]
    if not rate:
        raise ValueError("it has no time column that gives a sample rate; set `rate`, in Hz")
    if reading.kind == "actuator":
        samples = _RUN_BLOCK
    else:
        gaps = np.flatnonzero(np.diff([] if seconds is None else seconds) > max(gap, 0.5)) + 1
        burst = np.median(np.diff(gaps, prepend=0)) if gaps.size else rows
        samples = reading.block_samples or int(
            burst if burst <= _ONE_BLOCK else np.clip(round(rate), 2048, MAX_BLOCK)
        )
    units = tuple(
        "g" if reading.format in _FORMATS else columns.name_and_unit(header)[1]
        for header in roles.channels.values()
    )
    start = 0.0
    if reading.format == "femto":
        clock = np.dot([column[0] for column in table.values()][:3], (3600, 60, 1))
        start = (clock - femto_offset(name) / 1e9) % 86400
    return Layout(tuple(roles.channels), rate, samples, units), round(start) * 10**9


def agree(layouts: list[Layout], reading: Reading) -> Layout:
    """The layout that most of some files have, so that one bad file cannot set it."""
    shapes = [
        (frozenset(map(columns.fold, each.channels)), float(f"{each.rate:.3g}")) for each in layouts
    ]
    common = max(shapes, key=lambda shape: (shapes.count(shape), len(shape[0])))
    alike = [layout for layout, shape in zip(layouts, shapes, strict=True) if shape == common]
    counts = Counter(layout.samples for layout in alike)
    samples = max(counts, key=lambda size: (counts[size], size))
    if counts[samples] == 1 and reading.format in _FORMATS and not reading.block_samples:
        samples = _FORMATS[reading.format][1]
    return Layout(alike[0].channels, alike[0].rate, samples, alike[0].units)


def _headers(roles: columns.Roles, layout: Layout) -> list[str]:
    """The header of each of the layout's channels."""
    found = {columns.fold(name): header for name, header in roles.channels.items()}
    wanted = {columns.fold(name): name for name in layout.channels}
    lacks = [name for key, name in wanted.items() if key not in found]
    extra = [name for name in roles.channels if columns.fold(name) not in wanted]
    if lacks or extra:
        problems = [
            f"{verb} channel {', '.join(names)}"
            for verb, names in (("lacks", lacks), ("has the extra", extra))
            if names
        ]
        raise ValueError(
            f"it {' and '.join(problems)}; the asset has {', '.join(layout.channels)}. Choose channels with `columns`, or make it another asset"
        )
    for key, unit in zip(wanted, layout.units, strict=True):
        if unit and (other := columns.name_and_unit(found[key])[1]) not in ("", unit):
            raise ValueError(
                f"channel {wanted[key]} is in {other}, and the asset's is in {unit}; convert it"
            )
    return [found[key] for key in wanted]


def _stretches(
    pieces: Iterable[np.ndarray], gap: float, layout: Layout, joined: bool
) -> Iterator[np.ndarray | None]:
    """Pieces whose last row is time, with short gaps filled by NaN, and None at each long one."""
    last, row = np.nan, 0
    for piece in pieces:
        steps = np.diff(piece[-1], prepend=last)
        if (steps < 0).any():
            raise ValueError(
                f"time runs backwards at data row {row + np.argmax(steps < 0) + 1}; sort the rows, or split the file there"
            )
        jumps = np.flatnonzero(steps > gap)
        for part, jump in zip(np.split(piece, jumps, axis=1), [*jumps, None], strict=True):
            yield part
            if jump is not None:
                lost, most = round(steps[jump] * layout.rate) - 1, int(_SHORT_GAP * layout.samples)
                yield (
                    np.full((len(piece), min(lost, most)), np.nan)
                    if joined or lost <= most
                    else None
                )
        last, row = piece[-1, -1], row + piece.shape[1]


def _regroup(parts: Iterable[np.ndarray | None], size: int) -> Iterator[np.ndarray]:
    held: list[np.ndarray] = []
    count = 0
    for part in chain(parts, [None]):
        if part is not None:
            held, count = [*held, part], count + part.shape[1]
        if count >= size or (part is None and count):
            joined = np.hstack(held) if len(held) > 1 else held[0]
            end = count if part is None else count - count % size
            yield from (joined[:, start : min(start + size, end)] for start in range(0, end, size))
            held, count = [joined[:, end:]], count - end


def cut(
    tables: Iterable[Table], name: str, reading: Reading, layout: Layout, femto_start: int = 0
) -> Iterator[Block]:
    """A recording's blocks. Raises ValueError, at any point, if the recording is to be refused."""
    first, rest = _open(tables)
    roles = columns.assign(first, reading)
    headers = _headers(roles, layout)
    conditions = [role for role in columns.CONDITIONS if role in roles.others]
    origin, seconds = _timing(first, roles, reading)
    measured, gap = _pace(seconds)
    if (rate := measured or reading.rate) and abs(rate / layout.rate - 1) > 0.01:
        raise ValueError(
            f"its sample rate is {rate:g} Hz, and the asset's is {layout.rate:g} Hz; resample it, or make it another asset"
        )

    def pieces() -> Iterator[np.ndarray]:
        done = 0
        for table in chain([first], rest):
            values = [
                table[header] for header in headers + [roles.others[role] for role in conditions]
            ]
            for header, column in zip(headers, values, strict=False):
                if column.dtype.kind not in "fiu":
                    raise ValueError(
                        f"column {header} holds text or complex values, not real numbers"
                    )
            start, elapsed = (origin, seconds) if table is first else _timing(table, roles, reading)
            if elapsed is None or seconds is None or not measured:
                elapsed = (done + np.arange(len(values[0]))) / layout.rate
            else:
                elapsed = (
                    elapsed + (start - origin) / 1e9
                    if start is not None and origin is not None
                    else elapsed - seconds[0]
                )
            done += len(elapsed)
            yield np.array([*values, elapsed], float)

    began = origin
    if reading.format == "femto":
        began = femto_start + femto_offset(name)
    elif began is None:
        began = times.from_name(name, reading)
    if began is None and reading.start:
        began = times.to_utc(reading.start, reading) + (
            0 if seconds is None else round(seconds[0] * 1e9)
        )
    if began is None and reading.kind == "bearings":
        raise ValueError(
            "neither its name nor a column says when it was recorded; put a time such as 2024-03-01T10-00-00 in its name, or set `start`"
        )

    total = 0
    for block in _regroup(
        _stretches(pieces(), gap, layout, reading.kind == "actuator"), layout.samples
    ):
        known = np.isfinite(block[-1])
        offset = (
            block[-1, known.argmax()] - known.argmax() / layout.rate
            if known.any()
            else total / layout.rate
        )
        means = {
            role: float(np.nanmedian(row)) if np.isfinite(row).any() else np.nan
            for role, row in zip(conditions, block[len(headers) :], strict=False)
        }
        total += block.shape[1]
        yield Block(
            block[: len(headers)],
            None if began is None else began + round(offset * 1e6) * 1000,
            **means,
        )
    if reading.kind == "bearings" and total < layout.samples * (
        0.9 if reading.format == "table" else 1
    ):
        raise ValueError(
            f"it ends after {total} of {layout.samples} rows, so it looks cut off; copy it again, or wait until it is written"
        )

"""Cut a recording's tables into blocks: at a fixed length, and at its gaps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from twinwatch.storage.archive.samples import Layout
from twinwatch.storage.formats import columns, times
from twinwatch.storage.formats.reading import MAX_BLOCK, Reading, Table
from twinwatch.storage.formats.registry import FORMATS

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


def _rows(table: Table) -> int:
    return len(next(iter(table.values()), ()))


def _open(tables: Iterable[Table]) -> tuple[Table, Iterator[Table]]:
    """The first piece that has rows, and the rest."""
    rest = filter(_rows, tables)
    if (first := next(rest, None)) is None:
        raise ValueError("the file holds no samples; remove it, or wait until it is written")
    return first, rest


def _block_samples(rows: int, seconds: np.ndarray | None, gap: float, rate: float) -> int:
    """A block is a file, or a burst between its pauses; if those are long, a second."""
    pauses = np.flatnonzero(np.diff([] if seconds is None else seconds) > max(gap, 0.5)) + 1
    burst = np.median(np.diff(pauses, prepend=0)) if pauses.size else rows
    return int(burst if burst <= _ONE_BLOCK else np.clip(round(rate), 2048, MAX_BLOCK))


def describe(tables: Iterable[Table], name: str, reading: Reading) -> tuple[Layout, int]:
    """The layout that a file's start suggests; and, if files are numbered, the first's time of day in ns."""
    table, rest = _open(tables)
    roles, rows, format = columns.assign(table, reading), _rows(table), FORMATS[reading.format]
    while rows <= _ONE_BLOCK and (more := next(rest, None)):
        rows += _rows(more)
    seconds = _timing(table, roles, reading)[1]
    measured, gap = _pace(seconds)
    if not (rate := reading.rate or format.rate or measured):
        raise ValueError("it has no time column that gives a sample rate; set `rate`, in Hz")
    samples = (
        _RUN_BLOCK
        if reading.content.is_run
        else reading.block_samples or _block_samples(rows, seconds, gap, rate)
    )
    units = tuple(
        format.unit or columns.name_and_unit(header)[1] for header in roles.channels.values()
    )
    start = 0.0
    if format.elapsed and format.time_of_day:
        start = (format.time_of_day(table) - format.elapsed(name) / 1e9) % 86400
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
    if counts[samples] == 1 and not reading.block_samples:
        samples = FORMATS[reading.format].samples or samples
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


def _began(name: str, reading: Reading, seconds: np.ndarray | None, first_file: int) -> int | None:
    """When a recording began whose columns do not say: by its number, its name or `start`."""
    if elapsed := FORMATS[reading.format].elapsed:
        return first_file + elapsed(name)
    if (named := times.from_name(name, reading)) is not None:
        return named
    if reading.start:
        return times.to_utc(reading.start, reading) + (
            0 if seconds is None else round(seconds[0] * 1e9)
        )
    if reading.content.is_run:
        return None
    raise ValueError(
        "neither its name nor a column says when it was recorded; put a time such as 2024-03-01T10-00-00 in its name, or set `start`"
    )


def _real_columns(table: Table, headers: list[str]) -> list[np.ndarray]:
    for header in headers:
        if table[header].dtype.kind not in "fiu":
            raise ValueError(f"column {header} holds text or complex values, not real numbers")
    return [table[header] for header in headers]


def _median(values: np.ndarray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan


def cut(
    tables: Iterable[Table], name: str, reading: Reading, layout: Layout, first_file: int = 0
) -> Iterator[Block]:
    """A recording's blocks. Raises ValueError, at any point, if the recording is to be refused.

    `first_file` is when the first of a series of numbered files began, in UTC nanoseconds.
    """
    first, rest = _open(tables)
    roles, is_run = columns.assign(first, reading), reading.content.is_run
    headers = _headers(roles, layout)
    conditions = [role for role in columns.CONDITIONS if role in roles.others]
    origin, seconds = _timing(first, roles, reading)
    measured, gap = _pace(seconds)
    if (rate := measured or reading.rate) and abs(rate / layout.rate - 1) > 0.01:
        raise ValueError(
            f"its sample rate is {rate:g} Hz, and the asset's is {layout.rate:g} Hz; resample it, or make it another asset"
        )

    def elapsed(table: Table, rows_before: int) -> np.ndarray:
        """Seconds from the recording's start to each of a piece's rows."""
        start, own = (origin, seconds) if table is first else _timing(table, roles, reading)
        if own is None or seconds is None or not measured:
            return (rows_before + np.arange(_rows(table))) / layout.rate
        return own - seconds[0] if start is None or origin is None else own + (start - origin) / 1e9

    def pieces() -> Iterator[np.ndarray]:
        """Rows for the channels, then for the conditions, and last for the time."""
        done = 0
        for table in chain([first], rest):
            readings = [table[roles.others[role]] for role in conditions]
            yield np.array([*_real_columns(table, headers), *readings, elapsed(table, done)], float)
            done += _rows(table)

    began, total = _began(name, reading, seconds, first_file) if origin is None else origin, 0
    for block in _regroup(_stretches(pieces(), gap, layout, is_run), layout.samples):
        known = int(np.isfinite(block[-1]).argmax())
        offset = np.nan_to_num(block[-1, known] - known / layout.rate, nan=total / layout.rate)
        time = None if began is None else began + round(offset * 1e6) * 1000
        medians = dict(zip(conditions, map(_median, block[len(headers) :]), strict=False))
        total += block.shape[1]
        yield Block(block[: len(headers)], time, **medians)
    if not is_run and total < layout.samples * (1 if FORMATS[reading.format].samples else 0.9):
        raise ValueError(
            f"it ends after {total} of {layout.samples} rows, so it looks cut off; copy it again, or wait until it is written"
        )

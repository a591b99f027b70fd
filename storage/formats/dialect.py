"""Work out how a text table was saved: its separator, decimal mark, header and first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

HEAD = 200  # lines that may stand above the data
SEPARATORS = ("\t", ";", ",", "|", " ")
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_STAMP = re.compile(r"(\d+[-/.]\d+[-/.]\d+|(\w+[-, ]+){0,3}\d+:\d\d)[-+:\w ]*([.,]\d+)?[-+:\w ]*")
_DECIMAL_COMMA = re.compile(r"\s*-?\d+(,\d+)?\s*")
_UNIT = re.compile(r"[\[(].*[\])]|m?[gsav]|sec|rad|deg|°|rpm|m?m/s.?.?|utc|-?", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """`kinds` says of each column whether it holds numbers, stamps, text or nothing."""

    separator: str
    decimal: str
    first: int
    names: list[str]
    kinds: list[str]


def split(line: str, separator: str) -> list[str]:
    """A line's cells, without quotes or stray spaces."""
    if separator == " ":
        line = " ".join(line.split())
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    ]


def kind_of(cell: str) -> str:
    if cell in MISSING:
        return "empty"
    return "number" if _NUMBER.fullmatch(cell) else "stamp" if _STAMP.fullmatch(cell) else "text"


def _understood(lines: list[str], separator: str) -> tuple[int, bool]:
    cells = [cell for line in lines for cell in split(line, separator)]
    return sum(
        len(cell) + 1 for cell in cells if kind_of(cell) in ("number", "stamp")
    ), separator in lines[-1]


def _header(rows: list[list[str]], kinds: list[str]) -> list[str]:
    """The names above the data, each with its unit if a row of units follows them."""
    width = len(kinds)
    needed = sum(kind != "empty" for kind in kinds)
    if kinds[:2] == ["stamp", "stamp"]:  # spaces part a date from its clock, but not their one name
        rows = [["date", *row] if len(row) == width - 1 else row for row in rows]
    rows = [
        (row + [""] * width)[:width] for row in rows if any(row) and needed <= len(row) <= width + 1
    ]
    units = [""] * width
    if len(rows) > 1 and sum(map(bool, rows[-2])) >= max(needed - 1, min(needed, 2)):
        cells = [cell for cell in rows[-1] if cell]
        if len(set(cells)) < len(cells) or 2 * sum(
            bool(_UNIT.fullmatch(cell)) for cell in cells
        ) > len(cells):
            units = [cell.strip("[]()") for cell in rows.pop()]
    if not rows or sum(map(bool, rows[-1])) < max(needed - 1, min(needed, 2)):
        return [f"#{number + 1}" for number in range(width)]
    names = [name.lstrip("#% ") for name in rows[-1]]
    return [
        f"{name} [{unit}]" if name and unit else name
        for name, unit in zip(names, units, strict=True)
    ]


def _separator(filled: list[str], body: list[str]) -> str:
    """The separator that makes most of the body numbers and stamps."""
    absent = [mark for mark in SEPARATORS if not any(mark in line for line in body)]
    tried = [mark for mark in SEPARATORS if mark not in absent[1:]]  # those all read alike
    separator = max(tried, key=lambda mark: _understood(body, mark))
    title = filled[0].strip()
    one_name = kind_of(title) == "text" and not re.search("[, ]", title)
    if separator == "," and one_name and all(_DECIMAL_COMMA.fullmatch(line) for line in filled[1:]):
        return ";"  # one named column, whose commas are decimal marks
    return separator


def _columns(body: list[str], separator: str) -> list[tuple[str, ...]]:
    """The cells of each column, in the rows that have the usual width."""
    rows = [split(line, separator) for line in body]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    return list(zip(*(row for row in rows if len(row) == width), strict=True))


def _column_kind(cells: tuple[str, ...]) -> str:
    return min(map(kind_of, cells), key=("number", "stamp", "text", "empty").index)


def _rows_above_data(lines: list[str], separator: str, kinds: list[str]) -> list[list[str]]:
    """The rows before the first in which most of the numeric columns hold values."""
    width, numeric = len(kinds), kinds.count("number") + kinds.count("stamp")
    above: list[list[str]] = []
    for line in lines:
        row = split(line, separator)
        values = sum(kind_of(cell) in ("number", "stamp") for cell in row)
        if width > 1 and row == [str(n) for n in range(len(row))]:  # pandas's default header
            above.append([])
        elif len(row) >= width - 1 and 2 * values > numeric:
            break
        else:
            above.append(row)
    return above


def sniff(lines: list[str]) -> Dialect:
    """The dialect of a file that begins with these lines."""
    filled = [line for line in lines if line.strip(' \t,;|"')]
    if not filled:
        raise ValueError("the file is empty; remove it, or wait until it is written")
    body = filled[-7:-1] if len(filled) > 12 else filled[len(filled) // 2 :]
    separator = _separator(filled, body)
    columns = _columns(body, separator)
    kinds = [_column_kind(cells) for cells in columns]
    if "number" not in kinds:
        raise ValueError(
            f"there is no table of numbers in the first {HEAD} lines; move the file out of the source"
        )
    numeric = (cells for cells, kind in zip(columns, kinds, strict=True) if kind == "number")
    decimal = "," if any("," in cell for cells in numeric for cell in cells) else "."
    above = _rows_above_data(lines, separator, kinds)
    return Dialect(separator, decimal, len(above), _header(above, kinds), kinds)

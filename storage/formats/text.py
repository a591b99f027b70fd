"""Read a delimited text file, a piece at a time."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from twinwatch.storage.formats.dialect import HEAD, MISSING, Dialect, kind_of, sniff, split
from twinwatch.storage.formats.reading import MAX_CHANNELS, Table

_PIECE = 2**22  # bytes
_LINE = 2**16
_A_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def _fault(text: str, dialect: Dialect, line_number: int) -> str | None:
    """The first line that does not fit the table, and what to do about it."""
    lines = text.splitlines()
    for number, line in enumerate(lines, line_number):
        cells = split(line, dialect.separator)
        if any(cells) and len(cells) != len(dialect.kinds):
            cut = number == line_number + len(lines) - 1 and len(cells) < len(dialect.kinds)
            cure = (
                "the file looks cut off; copy it again, or wait until it is written"
                if cut
                else "mend or remove that line"
            )
            return f"line {number} has {len(cells)} of {len(dialect.kinds)} columns: {cure}"
        for name, kind, cell in zip(dialect.names, dialect.kinds, cells, strict=False):
            other_mark = ("." if dialect.decimal == "," else ",") in cell
            if kind in ("number", "empty") and (
                other_mark or kind_of(cell) not in ("number", "empty")
            ):
                return f"line {number}, column {name}: {cell[:40]!r} is not a number; correct it, or leave the cell empty"
    return None


def _values(column: Any) -> np.ndarray:
    """Through Arrow's buffers where possible, as `to_numpy` would import pandas."""
    column = column.combine_chunks()
    if column.type == pa.float64() and len(column) and not column.null_count:
        return np.frombuffer(column.buffers()[1], float, len(column), column.offset * 8)
    return column.to_numpy(zero_copy_only=False)


def _parse(text: str, dialect: Dialect, line_number: int) -> Table:
    keys = [str(number) for number in range(len(dialect.kinds))]
    types = {
        key: pa.string() if kind in ("stamp", "text") else pa.float64()
        for key, kind in zip(keys, dialect.kinds, strict=True)
    }
    tidy = (
        re.sub(r"(?m)^ | (?=\r?$)", "", re.sub(r"[ \t]+", " ", text))
        if dialect.separator == " "
        else text
    )
    try:
        table = csv.read_csv(
            pa.BufferReader(tidy.encode()),
            csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**20),
            csv.ParseOptions(
                delimiter=dialect.separator,
                invalid_row_handler=lambda row: "error" if row.text.strip(" \t,;|\x1a") else "skip",
            ),
            csv.ConvertOptions(
                column_types=types,
                null_values=MISSING,
                strings_can_be_null=True,
                decimal_point=dialect.decimal,
            ),
        )
    except pa.ArrowInvalid as error:
        raise ValueError(_fault(text, dialect, line_number) or str(error)) from None
    if all(column.null_count for column in table.columns):
        table = table.filter(
            np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
        )
    # An unnamed, empty last column is only a separator at the end of each line.
    spare = dialect.kinds[-1] == "empty" and dialect.names[-1].startswith("#")
    columns = list(zip(dialect.names, table.columns, strict=True))[: -1 if spare else None]
    named = [(name, _values(column)) for name, column in columns if name]
    if len(dict(named)) < len(named):
        raise ValueError("two columns have the same name; rename one")
    return dict(named)


def _pieces(file: IO[bytes], encoding: str) -> Iterator[str]:
    """The file's text, a few megabytes of whole lines at a time."""
    rest = ""
    for text in codecs.iterdecode(iter(partial(file.read, _PIECE), b""), encoding):
        yield rest[: (end := _after_last_line(rest))]
        rest = rest[end:] + text
    yield rest


def _after_last_line(text: str) -> int:
    """Lines end in a line feed, or on old Macs in a carriage return. One with no end is cut."""
    return text.rfind("\n") + 1 or text.rfind("\r") + 1 or len(text)


def _head(text: str) -> list[str]:
    """The first lines, with their ends."""
    head = [match[0] for match in islice(_A_LINE.finditer(text, 0, 8 * _LINE), HEAD + 8)]
    if any(len(line) > _LINE for line in head):
        raise ValueError(
            f"a line is past the limit of {_LINE} characters; put one sample on each line"
        )
    return head


def read_text(file: IO[bytes], encoding: str) -> Iterator[Table]:
    """The file's pieces. Rows with no cell filled are passed over."""
    try:
        pieces = filter(None, _pieces(file, encoding))
        head = _head(text := next(pieces, "").removeprefix("\ufeff"))
        dialect = sniff([line.rstrip("\r\n") for line in head])
        if len(dialect.kinds) > 4 * MAX_CHANNELS:
            raise ValueError(
                f"{len(dialect.kinds)} columns are past the limit of {4 * MAX_CHANNELS}"
            )
        text, line_number = text[sum(map(len, head[: dialect.first])) :], dialect.first + 1
        while text:
            yield _parse(text, dialect, line_number)
            if following := next(pieces, ""):
                line_number += text.count("\n")
            text = following
    except UnicodeError:
        raise ValueError(
            f'the file is not {encoding} text; set `encoding`, such as "cp1252" or "utf-16"'
        ) from None

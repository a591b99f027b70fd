"""Decide what each column of a table is: a channel, the time, the speed, the load, or nothing."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from twinwatch.storage.formats.contents import Content
from twinwatch.storage.formats.reading import MAX_CHANNELS, Reading, Table
from twinwatch.storage.formats.registry import FORMATS

_COUNTER = r"|index|idx|row|sample(no|number)?|unnamed\d+"
CONDITIONS = ("speed", "load")


@lru_cache(4096)
def name_and_unit(header: str) -> tuple[str, str]:
    """``B1 [g]`` is B1 in g, and ``time_ms`` is time in ms."""
    header = " ".join(unicodedata.normalize("NFC", header).split())
    match = re.fullmatch(r"(.+?) ?[\[(](.*)[\])]", header) or re.fullmatch(
        r"(?i)(t|time|timestamp)[_ /]+([mun]?s)", header
    )
    return (match[1], match[2].strip().lower()) if match else (header, "")


@lru_cache(4096)
def fold(header: str) -> str:
    """A name as it is compared: without its unit, case, spaces or underscores."""
    return re.sub(r"[\s_:]", "", name_and_unit(header)[0].casefold())


@dataclass(frozen=True)
class Roles:
    """The headers of the channels, by channel; and of the time, date, speed and load."""

    channels: dict[str, str]
    others: dict[str, str]


def _looks_like_time(column: np.ndarray) -> bool:
    if column.dtype.kind not in "fiu":
        return column.dtype.kind in "Mm" or bool(re.search(r"\d:\d\d", str(column[0])))
    steps = np.diff(column[:1000])
    return len(steps) > 8 and steps.min() >= 0 and 0 < np.quantile(steps, 0.9) < 2.5 * steps.mean()


def _named_roles(table: Table, reading: Reading) -> tuple[dict[str, str], list[str]]:
    """The header of each role that `columns` or a column's name gives; and the headers left over."""
    free = {fold(header): header for header in table}
    if len(free) < len(table):
        raise ValueError("two columns have the same name; rename one")
    roles = {}
    for role, header in reading.columns.items():
        if fold(header) not in free:
            raise ValueError(
                f"it has no column {header!r} for {role}; its columns are {', '.join(table)}"
            )
        roles[role] = free.pop(fold(header))
    for role, pattern in reading.content.roles.items():
        name = next((name for name in free if re.fullmatch(pattern, name)), None)
        if name and role not in roles:
            roles[role] = free.pop(name)
    return roles, [header for name, header in free.items() if not re.fullmatch(_COUNTER, name)]


def _unnamed_clock(table: Table, headers: list[str]) -> str | None:
    """A column that holds the time without saying so: the first, or one that is not numbers."""
    if len(headers) < 2:
        return None
    candidates = [
        headers[0],
        *(name for name in headers[1:] if table[name].dtype.kind not in "fiu"),
    ]
    return next((header for header in candidates if _looks_like_time(table[header])), None)


def _channels(
    table: Table, content: Content, roles: dict[str, str], numeric: list[str]
) -> dict[str, str]:
    """The header of each channel, given the roles that are left and the numeric columns with none."""
    if not content.required:
        return roles or {
            f"ch{n + 1}" if header.startswith("#") else name_and_unit(header)[0]: header
            for n, header in enumerate(numeric)
        }
    if not roles and len(numeric) == len(content.required) and numeric[0].startswith("#"):
        return dict(zip(content.required, numeric, strict=True))
    if absent := [role for role in content.required if role not in roles]:
        raise ValueError(
            f'it has no column for {", ".join(absent)}, only {", ".join(table)}; name them, as in columns = {{ {absent[0]} = "..." }}'
        )
    return {role: roles[role] for role in (*content.required, *content.optional) if role in roles}


def assign(table: Table, reading: Reading) -> Roles:
    """The roles of a table's columns, from the `columns` setting first and their names second."""
    if by_position := FORMATS[reading.format].channels:
        return Roles(dict(by_position(list(table))), {})
    roles, rest = _named_roles(table, reading)
    if "time" not in roles and "date" in roles:
        roles["time"] = roles.pop("date")
    if "time" not in roles and (clock := _unnamed_clock(table, rest)):
        roles["time"] = clock
        rest.remove(clock)
    others = {role: roles.pop(role) for role in ("time", "date", *CONDITIONS) if role in roles}
    numeric = [header for header in rest if table[header].dtype.kind in "fiu"]
    channels = _channels(table, reading.content, roles, numeric)
    if not 0 < len(channels) <= MAX_CHANNELS:
        raise ValueError(
            f"it has {len(channels)} channels, and the limit is 1 to {MAX_CHANNELS}; choose some with `columns`"
        )
    return Roles(channels, others)

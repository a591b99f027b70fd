"""Decide what each column of a table is: a channel, the time, the speed, the load, or nothing."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from storage.readers.reading import MAX_CHANNELS, Reading, Table

_SHARED = {
    "time": r"t|time(stamp)?(utc)?|datetime|sec(onds)?|elapsed(time)?|zeit",
    "date": r"date|datum",
}
_ROLES = {
    "bearings": {**_SHARED, "speed": r"(shaft)?(speed|rpm)(rpm)?", "load": r"load"},
    "actuator": {
        **_SHARED,
        **{
            f"i_{phase}": rf"(i|current|phase)(phase)?[{names}]"
            for phase, names in (("a", "a1u"), ("b", "b2v"), ("c", "c3w"))
        },
        "position": r"(motor)?(pos(ition)?|angle)|theta",
        "command": r"command|cmd|setpoint|reference",
        "output": r"output(pos(ition)?)?",
    },
}
_COUNTER = r"|index|idx|row|sample(no|number)?|unnamed\d+"
_REQUIRED = ("i_a", "i_b", "i_c", "position")
CONDITIONS = ("speed", "load")


def name_and_unit(header: str) -> tuple[str, str]:
    """``B1 [g]`` is B1 in g, and ``time_ms`` is time in ms."""
    header = " ".join(unicodedata.normalize("NFC", header).split())
    match = re.fullmatch(r"(.+?) ?[\[(](.*)[\])]", header) or re.fullmatch(
        r"(?i)(t|time|timestamp)[_ /]+([mun]?s)", header
    )
    return (match[1], match[2].strip().lower()) if match else (header, "")


def fold(header: str) -> str:
    """A name as it is compared: without its unit, case, spaces or underscores."""
    return re.sub(r"[\s_:]", "", name_and_unit(header)[0].casefold())


@dataclass(frozen=True)
class Roles:
    """The headers of the channels, by channel; and of the time, date, speed and load."""

    channels: dict[str, str]
    others: dict[str, str]


def _builtin(headers: list[str], format: str) -> Roles:
    if format == "femto":
        if len(headers) != 6:
            raise ValueError(f"it has {len(headers)} columns, and a FEMTO file has 6")
        return Roles(dict(zip(("horizontal", "vertical"), headers[4:], strict=True)), {})
    axes = ("x", "y") if len(headers) == 8 else ("",)
    return Roles(
        {f"B{n // len(axes) + 1}{axes[n % len(axes)]}": header for n, header in enumerate(headers)},
        {},
    )


def _looks_like_time(column: np.ndarray) -> bool:
    if column.dtype.kind not in "fiu":
        return column.dtype.kind in "Mm" or bool(re.search(r"\d:\d\d", str(column[0])))
    steps = np.diff(column[:1000])
    return len(steps) > 8 and steps.min() >= 0 and 0 < np.quantile(steps, 0.9) < 2.5 * steps.mean()


def assign(table: Table, reading: Reading) -> Roles:
    """The roles of a table's columns, from the `columns` setting first and their names second."""
    if reading.format != "table":
        return _builtin(list(table), reading.format)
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
    for role, pattern in _ROLES[reading.kind].items():
        if role not in roles and (
            name := next((name for name in free if re.fullmatch(pattern, name)), None)
        ):
            roles[role] = free.pop(name)
    rest = [header for name, header in free.items() if not re.fullmatch(_COUNTER, name)]
    if "time" not in roles and "date" in roles:
        roles["time"] = roles.pop("date")
    if "time" not in roles:
        clocks = [
            h
            for n, h in enumerate(rest)
            if (n == 0 or table[h].dtype.kind not in "fiu")
            and len(rest) > 1
            and _looks_like_time(table[h])
        ]
        if clocks:
            roles["time"] = rest.pop(rest.index(clocks[0]))
    others = {role: roles.pop(role) for role in ("time", "date", *CONDITIONS) if role in roles}
    numeric = [header for header in rest if table[header].dtype.kind in "fiu"]

    if reading.kind == "actuator":
        if not roles and len(numeric) == 4 and numeric[0].startswith("#"):
            roles = dict(zip(_REQUIRED, numeric, strict=True))
        if absent := [role for role in _REQUIRED if role not in roles]:
            raise ValueError(
                f'it has no column for {", ".join(absent)}, only {", ".join(table)}; name them, as in columns = {{ {absent[0]} = "..." }}'
            )
        roles = {role: roles[role] for role in (*_REQUIRED, "command", "output") if role in roles}
    elif not roles:
        roles = {
            f"ch{n + 1}" if header.startswith("#") else name_and_unit(header)[0]: header
            for n, header in enumerate(numeric)
        }
    if not 0 < len(roles) <= MAX_CHANNELS:
        raise ValueError(
            f"it has {len(roles)} channels, and the limit is 1 to {MAX_CHANNELS}; choose some with `columns`"
        )
    return Roles(roles, others)

"""Read the table that says which runs had which fault."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

from twinwatch.storage.formats.columns import fold
from twinwatch.storage.formats.dialect import HEAD, SEPARATORS, split
from twinwatch.storage.formats.files import run_name

HEALTHY = "none"
_HEALTHY = ("", "none", "healthy", "normal", "ok", "nominal", "no_fault", "n/a", "na", "_")


def _key(name: str) -> str:
    return (
        run_name(unicodedata.normalize("NFC", name).replace("\\", "/"))
        .casefold()
        .removeprefix("./")
    )


def _severity(cell: str) -> float:
    number = re.fullmatch(r"\+?(\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s*(%?)", cell or "0")
    if not number:
        raise ValueError(f"the severity {cell!r} is not a number such as 0.2 or 20%")
    return round(float(number[1].replace(",", ".")) / (100 if number[2] else 1), 9)


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's place among the lines, its separator, and its folded names."""
    for number, line in enumerate(lines[:HEAD]):
        for separator in SEPARATORS:
            if {"run", "fault"} <= set(names := [fold(cell) for cell in split(line, separator)]):
                return number, separator, names
    raise ValueError("no line names the columns run and fault; add a header: run,fault,severity")


def _label(row: dict[str, str]) -> tuple[str, float]:
    fault = re.sub(r"[\s-]+", "_", row.get("fault", "").casefold())
    return (HEALTHY, 0.0) if fault in _HEALTHY else (fault, _severity(row.get("severity", "")))


def _run_named(name: str, matches: Mapping[str, list[str]]) -> str | None:
    """The run with this whole name, or else with this name in some folder."""
    named = matches.get(_key(name), [])
    named = [run for run in named if _key(run) == _key(name)] or named
    if len(named) > 1:
        raise ValueError(f"{name!r} could be {' or '.join(named[:2])}; write the whole name")
    return named[0] if named else None


def parse_labels(text: str, runs: Sequence[str]) -> tuple[dict[str, tuple[str, float]], list[str]]:
    """Each labelled run's fault and severity; and the labels that name no run yet."""
    lines = text.removeprefix("\ufeff").splitlines()
    first, separator, names = _header(lines)
    matches = defaultdict(list)
    for run in runs:
        for key in {_key(run), _key(run).rpartition("/")[2]}:
            matches[key].append(run)
    labels: dict[str, tuple[str, float]] = {}
    unknown = []
    for number, line in enumerate(lines[first + 1 :], first + 2):
        cells = split(line, separator)
        row = dict(zip(names, cells, strict=False))
        if not row.get("run") or cells[0].startswith("#") or list(map(fold, cells)) == names:
            continue
        try:
            if any(cells[len(names) :]):
                raise ValueError(
                    f"it has {len(cells)} cells under {len(names)} names; quote any that holds {separator!r}"
                )
            label, named = _label(row), _run_named(row["run"], matches)
            if named is None:
                unknown.append(row["run"])
            elif labels.setdefault(named, label) != label:
                raise ValueError(f"{row['run']!r} already has another label; keep one")
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    return labels, unknown

"""Read the table that says which runs had which fault."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from storage.readers.columns import fold
from storage.readers.dialect import HEAD, SEPARATORS, split
from storage.readers.files import run_name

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


def parse_labels(text: str, runs: Sequence[str]) -> tuple[dict[str, tuple[str, float]], list[str]]:
    """Each labelled run's fault and severity; and the labels that name no run yet."""
    lines = text.removeprefix("\ufeff").splitlines()
    headers = (
        (n, mark, [fold(cell) for cell in split(line, mark)])
        for n, line in enumerate(lines[:HEAD])
        for mark in SEPARATORS
    )
    found = next((header for header in headers if {"run", "fault"} <= set(header[2])), None)
    if found is None:
        raise ValueError(
            "no line names the columns run and fault; add a header: run,fault,severity"
        )
    first, separator, names = found
    matches = defaultdict(list)
    for run in runs:
        for key in {_key(run), _key(run).rpartition("/")[2]}:
            matches[key].append(run)
    labels: dict[str, tuple[str, float]] = {}
    unknown = []
    for number, line in enumerate(lines[first + 1 :], first + 2):
        cells = split(line, separator)
        row = dict(zip(names, cells, strict=False))
        if (
            not row.get("run")
            or cells[0].startswith("#")
            or [fold(cell) for cell in cells] == names
        ):
            continue
        try:
            if any(cells[len(names) :]):
                raise ValueError(
                    f"it has {len(cells)} cells under {len(names)} names; quote any that holds {separator!r}"
                )
            fault = re.sub(r"[\s-]+", "_", row.get("fault", "").casefold())
            label = (
                (HEALTHY, 0.0) if fault in _HEALTHY else (fault, _severity(row.get("severity", "")))
            )
            named = matches.get(_key(row["run"]), [])
            named = [run for run in named if _key(run) == _key(row["run"])] or named
            if len(named) > 1:
                raise ValueError(
                    f"{row['run']!r} could be {' or '.join(named[:2])}; write the whole name"
                )
            if not named:
                unknown.append(row["run"])
            elif labels.setdefault(named[0], label) != label:
                raise ValueError(f"{row['run']!r} already has another label; keep one")
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    return labels, unknown

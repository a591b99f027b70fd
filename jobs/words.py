"""Times and lists as an engineer would say them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo


def iso(time: Any) -> str | None:
    """A NumPy time in UTC as text; None for NaT."""
    return None if str(time) == "NaT" else f"{time.astype('M8[s]')}+00:00"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def clock(time: str | None, timezone: str) -> str:
    """An ISO time on the site's clock."""
    return (
        f"{datetime.fromisoformat(time).astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}"
        if time
        else "an unknown time"
    )


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def numbers_in_order(name: str) -> str:
    """A key that sorts run_9 before run_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def span(hours: float) -> str:
    if hours < 2:
        return counted(round(hours * 60), "minute")
    return counted(round(hours), "hour") if hours < 48 else counted(round(hours / 24), "day")

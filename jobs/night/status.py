"""Each asset's health, freshness and last run, read from the archive alone."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from time import time_ns
from typing import Any

from twinwatch.jobs.errors import explain
from twinwatch.jobs.night.state import State
from twinwatch.jobs.site.assets import Asset, Site, SitePath, load_site
from twinwatch.jobs.words import clock, counted, numbers_in_order, span
from twinwatch.storage.archive import runs
from twinwatch.storage.formats.times import from_name

MISSED_HOURS = 30.0  # a nightly run is missed once it is six hours late
_LISTED = 10
STALE_HOURS = 36.0  # or twice the asset's usual pause, if that is longer
_UNREAD = (3, 12.0)  # so many refused files, or one so many hours newer, hide the latest data
_ORDER = ("alarm", "unknown", "learning", "healthy")


@dataclass(frozen=True)
class Status:
    """One asset, now. Health, running and freshness are separate facts; times are ISO text in UTC."""

    name: str
    kind: str
    timezone: str
    health: str = "unknown"
    sentence: str = "No run has been published."
    since: str | None = None
    level: str | None = None
    provisional: bool = False
    indicator: str | None = None
    running: bool | None = None
    fresh: bool = False
    missed: bool = False
    last_data: str | None = None
    last_file: str = ""
    usual_gap_hours: float = 0.0
    last_run: str | None = None
    run_id: str | None = None
    count: int = 0
    source: list[str] = field(default_factory=list)
    defect: str = "cannot tell"
    sensors: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    episodes: list[dict[str, Any]] = field(default_factory=list)
    changes: str = ""
    refused: dict[str, str] = field(default_factory=dict)
    error: str = ""
    misconfigured: bool = False  # the error is in the site file

    @property
    def warnings(self) -> dict[str, str]:
        """What is wrong with the watching rather than with the machine, by kind."""
        found = {f"sensor {name}": text for name, text in self.sensors.items()}
        if self.error:
            found["failed"] = f"The last run failed: {self.error}"
        if self.missed:
            found["missed"] = (
                f"A night was missed: the last run was {span(_age(self.last_run))} ago."
            )
        if self.last_data and not self.fresh:
            found["stale"] = (
                f"No data for {span(_age(self.last_data))}, since {clock(self.last_data, self.timezone)}."
            )
        return found

    @property
    def needs_attention(self) -> bool:
        return self.health in ("alarm", "unknown") or bool(self.warnings)

    @property
    def badge(self) -> str:
        return self.level or self.health

    @property
    def facts(self) -> list[str]:
        running = {True: ["running"], False: ["stopped"], None: []}[self.running]
        return (
            ["provisional"] * self.provisional
            + running
            + ["fresh" if self.fresh else "stale"] * bool(self.last_data)
        )

    def lines(self) -> Iterator[str]:
        """The status for a terminal."""
        yield f"{self.name}: {', '.join([self.badge.upper(), *self.facts])}"
        yield from (f"  {line}" for line in (self.sentence, *self.warnings.values(), *self.notes))
        if self.last_run:
            yield f"  Last run {clock(self.last_run, self.timezone)} ({self.timezone}). {self.changes}".rstrip()
        yield from (
            f"  Refused {name}: {cause}" for name, cause in list(self.refused.items())[:_LISTED]
        )
        if len(self.refused) > _LISTED:
            yield f"  And {counted(len(self.refused) - _LISTED, 'more file')}; `twinwatch status --json` lists them all."


_FIELDS = {each.name for each in fields(Status)}  # a later release may have stored more


def _age(time: str | None) -> float:
    return (
        (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds() / 3600 if time else 0.0
    )


def _latest_refused(asset: Asset[Any], status: Status) -> int:
    """How many refused files are newer than the last data, if they are enough to hide the latest.

    A single one may merely be half written. A name that gives no time is newer if it sorts later.
    """
    newer, hours_newer = 0, 0.0
    for name in status.refused:
        try:
            time = from_name(name, asset.reading)
        except ValueError:
            time = None
        if time is None:
            newer += numbers_in_order(name) > numbers_in_order(status.last_file)
        elif (hours := _age(status.last_data) - (time_ns() - time) / 3.6e12) > 1e-3:
            newer += 1
            hours_newer = max(hours_newer, hours * (hours < _age(status.last_data) + 24))
    return newer if newer >= _UNREAD[0] or hours_newer >= _UNREAD[1] else 0


def _unjudged(asset: Asset[Any], status: Status) -> str:
    """Why the newest run may not speak of the machine as it is now, if it may not."""
    if status.error:
        return "the last run failed"
    if count := _latest_refused(asset, status):
        return f"{counted(count, 'newer file')} could not be read"
    if status.missed:
        return "twinwatch has not run"
    return "" if status.fresh else "no data has come"


def status_of(asset: Asset[Any], state: State | None = None) -> Status:
    """The asset's status after the attempt in `state`, by default its last."""
    found: dict[str, Any] = {}
    try:
        state = state or State.load(asset.folder)
        found = {
            "last_run": state.time,
            "missed": _age(state.time) > MISSED_HOURS,
            "error": state.error,
            "misconfigured": state.misconfigured,
            "changes": state.changes,
            "refused": state.refused,
        }
        if newest := runs.newest(asset.folder):
            summary = json.loads(newest.attrs["summary"]) | {"run_id": newest.attrs["run_id"]}
            found |= {key: value for key, value in summary.items() if key in _FIELDS}
            usual = max(STALE_HOURS, 2 * found.get("usual_gap_hours", 0))
            found["fresh"] = _age(found["last_data"]) <= (asset.settings.stale_hours or usual)
            found.setdefault("level", "alarm" if found["health"] == "alarm" else None)
    except (OSError, ValueError, KeyError, TypeError) as error:
        found["error"] = explain(error)
    status = Status(asset.name, asset.settings.kind, asset.timezone, **found)
    if status.health == "healthy" and (cause := _unjudged(asset, status)):
        sentence = f"Not judged since {clock(status.last_data, asset.timezone)}: {cause}. It was healthy when last judged."
        return replace(status, health="unknown", since=status.last_data, sentence=sentence)
    return status


def worst_first(statuses: list[Status]) -> list[Status]:
    return sorted(
        statuses,
        key=lambda each: (
            each.level != "danger",
            each.health != "alarm",
            not each.error,
            not each.needs_attention,
            not each.refused,
            _ORDER.index(each.health),
            each.name,
        ),
    )


def status(site: SitePath | Site = "site.toml") -> list[Status]:
    """Every asset's status, worst first, without starting Ray."""
    with ThreadPoolExecutor(16) as pool:
        return worst_first(list(pool.map(status_of, load_site(site).assets.values())))

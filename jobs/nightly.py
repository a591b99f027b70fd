"""One asset's night: see whether there is work, and under its lock ingest, analyse and publish."""

import json
import os
from concurrent.futures import CancelledError
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any

from jobs import __version__, ingest
from jobs.actuators.labels import read_labels
from jobs.errors import UsageError, explain
from jobs.journal import State, log_alarms
from jobs.notify import notify
from jobs.site import Asset, Site
from jobs.staging import Recording
from jobs.status import Status, status_of
from jobs.words import counted, now
from jobs.work import Work, log
from storage import cache, commit, runs, signals
from storage.folder import ConflictError, redact
from storage.lock import lock
from storage.publish import publish
from storage.root import ROOT, FormatError
from storage.samples import SIGNALS, STAGING

PIPELINES = {"bearings": "jobs.bearings.pipeline", "actuator": "jobs.actuators.pipeline"}


@dataclass(frozen=True)
class Night:
    """What a look at an asset found. It takes no lock and writes nothing."""

    asset: Asset[Any]
    full: bool
    replace: bool
    found: list[Recording]
    intake: ingest.Intake | None
    error: Exception | None
    busy: bool


def _settings(asset: Asset[Any]) -> dict[str, Any]:
    """The settings that results depend on. Where files lie is not one, and a URL may hold a secret."""
    return asset.settings.model_dump(mode="json", exclude={"source", "labels", "stale_hours"}) | {
        "timezone": asset.timezone
    }


def _input_digest(asset: Asset[Any], seen: signals.Signals) -> str:
    current = seen.current
    blocks = (
        current["time"].to_numpy(),
        current["digest"].to_numpy("S32"),
        "\n".join(current["source"]),
    )
    return cache.digest(
        __version__,
        _settings(asset),
        asset.past_events(),
        blocks,
        read_labels(asset.settings, seen),
    )


def look(asset: Asset[Any], *, full: bool, replace: bool) -> Night:
    """Find out whether the asset needs the cluster."""
    try:
        newest, seen = runs.newest(asset.folder) or {}, signals.load(asset.folder)
        found, memo = ingest.find(asset), {} if full else State.load(asset.folder).memo
        intake = ingest.plan(asset, found, seen, memo, take_changed=replace)
        outdated = not seen.blocks.empty and (
            full or newest.get("input_digest") != _input_digest(asset, seen)
        )
        return Night(
            asset, full, replace, found, intake, None, bool(intake.todo or seen.pending or outdated)
        )
    except Exception as error:
        return Night(asset, full, replace, [], None, error, False)


def _changes(before: dict[str, Any] | None, after: Any, kind: str) -> str:
    noun = "block" if kind == "bearings" else "run"
    if before is None:
        return f"First run, on {counted(after.count, noun)}."
    parts = [
        f"{counted(after.count - before['count'], f'new {noun}')}."
        if after.count > before["count"]
        else "Recomputed."
    ]
    if after.count > before["count"] and after.last_data == before["last_data"]:
        parts.append(
            "All are dated before the latest data; unless they came late, check the clock."
        )
    if after.health != before["health"]:
        parts.append(f"Was {'in ' * (before['health'] == 'alarm')}{before['health']}.")
    elif after.level and after.level != before.get("level", "alarm"):
        parts.append("Now in danger." if after.level == "danger" else "No longer in danger.")
    was_open = {episode["channel"] for episode in before["episodes"] if not episode["end"]}
    if before["health"] == "alarm" and (
        more := [e.channel for e in after.episodes if not e.end and e.channel not in was_open]
    ):
        parts.append(f"Newly in alarm: {', '.join(more)}.")
    return " ".join(parts)


def _work(night: Night, work: Work, state: State) -> None:
    asset, intake = night.asset, night.intake
    if night.error or intake is None:
        raise night.error or RuntimeError
    if intake.seen.pending or (asset.folder / SIGNALS).version(ROOT) != intake.seen.version:
        intake = ingest.plan(
            asset, night.found, commit.recover(asset.folder), state.memo, take_changed=night.replace
        )
    ingest.ingest(work, asset, intake)
    asset.folder.remove(STAGING)
    seen, state.memo, state.refused = intake.seen, intake.memo, intake.refused
    if cause := read_labels(asset.settings, seen).refused:
        state.refused[redact(asset.settings.labels).rpartition("/")[2]] = cause
    if seen.blocks.empty:
        where = (
            f"in {redact(asset.settings.source)}"
            if asset.settings.source
            else "yet; give a `source`, or append some from Python"
        )
        raise ValueError(
            "every file was refused"
            if state.refused
            else f"there are no {asset.settings.format} recordings {where}"
        )
    newest, digest = runs.newest(asset.folder), _input_digest(asset, seen)
    if not night.full and newest and newest["input_digest"] == digest:
        state.changes = "Nothing new."
    else:
        if night.full:
            asset.folder.remove(cache.CACHE)
        results, summary = import_module(PIPELINES[asset.settings.kind]).analyse(work, asset, seen)
        attrs = {"settings": json.dumps(_settings(asset)), "summary": json.dumps(asdict(summary))}
        results = publish(
            asset.folder,
            results.assign_attrs(
                attrs,
                asset=asset.name,
                kind=asset.settings.kind,
                timezone=asset.timezone,
                code_version=__version__,
                input_digest=digest,
            ),
        )
        state.changes = _changes(
            newest and json.loads(newest["summary"]), summary, asset.settings.kind
        )
        cache.keep_only(asset.folder, work.used)
        import_module("jobs.report.figures").saved_figures(
            asset.folder, results.attrs["run_id"], results
        )


def tend(site: Site, night: Night, work: Work) -> Status:
    """Do the night's work. Whatever goes wrong ends up in the status, and stops no other asset."""
    asset = night.asset
    webhook = site.file.webhook or os.environ.get("TWINWATCH_WEBHOOK")
    try:
        if isinstance(night.error, FormatError):
            raise night.error
        with lock(asset.folder):
            state = State.load(asset.folder)
            state = State(now(), refused=state.refused, memo=state.memo, told=state.told)
            try:
                _work(night, work, state)
                runs.prune(asset.folder, timedelta(days=site.file.keep_days), datetime.now(UTC))
            except (ConflictError, CancelledError):
                raise
            except Exception as error:
                log.debug("%s failed", asset.name, exc_info=True)
                state.error, state.misconfigured = explain(error), isinstance(error, UsageError)
            status = status_of(asset, state)
            alarms = (
                log_alarms(asset.folder, status.episodes, status.run_id) if status.run_id else []
            )
            if webhook:
                state.told = notify(webhook, status, alarms, state.told)
            state.save(asset.folder)
            return status
    except (OSError, ValueError) as error:  # the archive itself cannot be written
        status = status_of(asset, State(now(), explain(error)))
        if webhook and not isinstance(error, ConflictError):
            notify(
                webhook,
                status,
                [],
                [key for key in (*status.warnings, status.badge) if key != "failed"],
            )
        return status

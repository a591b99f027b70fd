"""One asset's night: under its lock, ingest, analyse, publish, draw and tell."""

import json
from concurrent.futures import CancelledError, Executor
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

from twinwatch import __version__
from twinwatch.jobs.alarms.log import log_alarms
from twinwatch.jobs.alarms.webhook import notify
from twinwatch.jobs.compute.progress import Report, log
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.jobs.errors import UsageError, explain
from twinwatch.jobs.ingest import intake as ingest
from twinwatch.jobs.night.analysis import Analysis
from twinwatch.jobs.night.state import State
from twinwatch.jobs.night.status import Status, status_of
from twinwatch.jobs.night.summary import Summary
from twinwatch.jobs.night.survey import Night, Survey, input_digest, result_settings, survey
from twinwatch.jobs.report.figures import saved_figures
from twinwatch.jobs.words import counted, now
from twinwatch.storage.archive import cache, commit, runs
from twinwatch.storage.archive.lock import lock
from twinwatch.storage.archive.publish import publish
from twinwatch.storage.archive.root import ROOT, FormatError
from twinwatch.storage.archive.samples import SIGNALS, STAGING
from twinwatch.storage.archive.signals import Signals
from twinwatch.storage.folder import ConflictError, redact


def _changes(last: runs.Run | None, after: Summary, noun: str) -> str:
    if last is None:
        return f"First run, on {counted(after.count, noun)}."
    before: dict[str, Any] = json.loads(last.attrs["summary"])
    new = after.count - before["count"]
    parts = [f"{counted(new, f'new {noun}')}." if new > 0 else "Recomputed."]
    if new > 0 and after.last_data == before["last_data"]:
        parts.append(
            "All are dated before the latest data; unless they came late, check the clock."
        )
    if after.health != before["health"]:
        parts.append(f"Was {'in ' * (before['health'] == 'alarm')}{before['health']}.")
    elif after.level and after.level != before.get("level", "alarm"):
        parts.append("Now in danger." if after.level == "danger" else "No longer in danger.")
    was_open = {episode["channel"] for episode in before["episodes"] if not episode["end"]}
    more = [
        each.channel for each in after.episodes if not each.end and each.channel not in was_open
    ]
    if before["health"] == "alarm" and more:
        parts.append(f"Newly in alarm: {', '.join(more)}.")
    return " ".join(parts)


def _take_in(night: Night, found: Survey, tasks: Tasks, state: State) -> Signals:
    """Archive what is new. The survey's plan holds unless another run has committed since."""
    asset, intake = night.asset, found.intake
    if intake.seen.pending or (asset.folder / SIGNALS).version(ROOT) != intake.seen.version:
        seen = commit.recover(asset.folder)
        intake = ingest.plan(
            asset, found.found, seen, state.memo, take_changed=night.replace_changed
        )
    ingest.ingest(tasks, asset, intake)
    asset.folder.remove(STAGING)
    state.memo, state.refused = intake.memo, intake.refused
    if not intake.seen.blocks.empty:
        return intake.seen
    if state.refused:
        raise ValueError("every file was refused")
    source = asset.settings.source
    where = f"in {redact(source)}" if source else "yet; give a `source`, or append some from Python"
    raise ValueError(f"there are no {asset.settings.format} recordings {where}")


def _publish(night: Night, seen: Signals, tasks: Tasks, state: State) -> None:
    """Analyse the signals and publish a run, unless it would only repeat the last."""
    asset, last = night.asset, runs.newest(night.asset.folder)
    side = asset.kind.module("inputs").side_inputs(asset, seen)
    state.refused |= side.refused
    digest = input_digest(asset, seen, side.content)
    if night.full:
        asset.folder.remove(cache.CACHE)
    elif last and last.attrs["input_digest"] == digest:
        state.changes = "Nothing new."
        return
    found: Analysis = asset.kind.module("pipeline").analyse(tasks, asset, seen, last, side.content)
    described = found.results.assign_attrs(
        settings=json.dumps(result_settings(asset)),
        summary=json.dumps(asdict(found.summary)),
        asset=asset.name,
        kind=asset.settings.kind,
        timezone=asset.timezone,
        code_version=__version__,
        input_digest=digest,
        slots=len(seen.blocks),
    )
    results = publish(asset.folder, described, last, found.unchanged)
    state.changes = _changes(last, found.summary, asset.kind.noun)
    cache.keep_only(asset.folder, tasks.used)
    saved_figures(asset.folder, results.attrs["run_id"], results)


def _under_lock(night: Night, found: Survey | Exception, tasks: Tasks) -> Status:
    asset, before = night.asset, State.load(night.asset.folder)
    state = State(time=now(), refused=before.refused, memo=before.memo, announced=before.announced)
    try:
        if isinstance(found, Exception):
            raise found
        _publish(night, _take_in(night, found, tasks, state), tasks, state)
        runs.prune(asset.folder, timedelta(days=night.keep_days), datetime.now(UTC))
    except (ConflictError, CancelledError):
        raise
    except Exception as error:
        log.debug("%s failed", asset.name, exc_info=True)
        state.error, state.misconfigured = explain(error), isinstance(error, UsageError)
    status = status_of(asset, state)
    alarms = log_alarms(asset.folder, status.episodes, status.run_id) if status.run_id else []
    if night.webhook:
        state.announced = notify(night.webhook, status, alarms, state.announced)
    state.save(asset.folder)
    return status


def carry_out(
    night: Night,
    found: Survey | Exception,
    executor: Executor | None = None,
    report: Report = lambda _: None,
) -> Status:
    """Do the night's work. Whatever goes wrong ends up in the status, and stops no other asset."""
    asset = night.asset
    try:
        if isinstance(found, FormatError):
            raise found
        with lock(asset.folder):
            return _under_lock(night, found, Tasks(executor, asset.name, asset.folder, report))
    except (OSError, ValueError) as error:  # the archive itself cannot be written
        status = status_of(asset, State(time=now(), error=explain(error)))
        if night.webhook and not isinstance(error, ConflictError):
            all_but_the_failure = [
                key for key in (*status.warnings, status.badge) if key != "failed"
            ]
            notify(night.webhook, status, [], all_but_the_failure)
        return status


def lead_night(night: Night, alone_for: float, executor: Executor, report: Report) -> Status:
    """Survey the night and carry it out. Work of more than `alone_for` seconds goes to the executor."""
    found = survey(night)
    large = isinstance(found, Survey) and found.seconds > alone_for
    return carry_out(night, found, executor if large else None, report)

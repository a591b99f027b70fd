"""The log of alarms raised, which never loses one."""

import json
from typing import Any

from twinwatch.jobs.words import now
from twinwatch.storage.folder import Folder

ALARMS = "alarms.json"
_NEVER = "\uffff"  # sorts after any time or name


def _overlap(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return (
        first["channel"] == second["channel"]
        and first["start"] <= (second["end"] or _NEVER)
        and second["start"] <= (first["end"] or _NEVER)
    )


def log_alarms(asset: Folder, episodes: list[dict[str, Any]], run: str) -> list[dict[str, Any]]:
    """Add a run's episodes to the log, and return the log.

    Late files can move an episode's start. One that overlaps a logged episode is that episode.
    """
    before = asset.read(ALARMS)
    logged = json.loads(before or b"[]")
    unmatched = list(logged)
    for episode in episodes:
        if entry := next((each for each in unmatched if _overlap(each, episode)), None):
            unmatched.remove(entry)
            entry["end"] = episode["end"]
        else:
            logged.append(episode | {"raised": now(), "run": run})
    for entry in unmatched:
        if not entry["end"]:
            entry |= {"end": entry["start"], "withdrawn": run}  # by late files or other settings
    if logged and (after := json.dumps(logged, indent=1).encode()) != before:
        asset.write(ALARMS, after)
        asset.sync(ALARMS)
    return logged

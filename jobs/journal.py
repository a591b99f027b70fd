"""What an asset remembers besides its runs: the last attempt, and the log of alarms raised."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from jobs.words import now
from storage.folder import Folder

STATE = "state.json"
ALARMS = "alarms.json"


@dataclass
class State:
    """The last attempt. Losing it costs some rereading, and a repeat of the webhook's news."""

    time: str | None = None
    error: str = ""
    misconfigured: bool = False
    changes: str = ""
    refused: dict[str, str] = field(default_factory=dict)
    memo: dict[str, Any] = field(default_factory=dict)
    told: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, asset: Folder) -> "State":
        with suppress(ValueError, TypeError):
            return cls(**json.loads(asset.read(STATE) or b"{}"))
        return cls()

    def save(self, asset: Folder) -> None:
        asset.write(STATE, json.dumps(asdict(self), indent=1).encode())


def log_alarms(asset: Folder, episodes: list[dict[str, Any]], run: str) -> list[dict[str, Any]]:
    """Add a run's episodes to the log, which never loses one, and return the log.

    Late files can move an episode's start. One that overlaps a logged episode is that episode.
    """
    before = asset.read(ALARMS)
    logged = json.loads(before or b"[]")
    matched: list[dict[str, Any]] = []
    for episode in episodes:
        same = (
            e
            for e in logged
            if e["channel"] == episode["channel"]
            and e["start"] <= (episode["end"] or "\uffff")
            and episode["start"] <= (e["end"] or "\uffff")
            and not any(e is m for m in matched)
        )
        if (entry := next(same, None)) is None:
            logged.append(entry := episode | {"raised": now(), "run": run})
        entry["end"] = episode["end"]
        matched.append(entry)
    for entry in logged:
        if not entry["end"] and not any(entry is each for each in matched):
            entry |= {"end": entry["start"], "withdrawn": run}  # by late files or other settings
    if logged and (after := json.dumps(logged, indent=1).encode()) != before:
        asset.write(ALARMS, after)
        asset.sync(ALARMS)
    return logged

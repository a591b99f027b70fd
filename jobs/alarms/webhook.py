"""Tell a webhook, once, of each new alarm, danger, unknown asset, failed run and faulty sensor."""

import json
import urllib.request
from http.client import HTTPException
from typing import Any

from twinwatch.jobs.compute.progress import log
from twinwatch.jobs.night.status import Status
from twinwatch.jobs.words import clock

_TIMEOUT = 10  # s


def _post(url: str, event: dict[str, str]) -> bool:
    try:
        request = urllib.request.Request(
            url, json.dumps(event).encode(), {"Content-Type": "application/json"}
        )
        urllib.request.urlopen(request, timeout=_TIMEOUT).close()
    except (OSError, HTTPException, ValueError) as error:
        # The URL is a secret, and the error's text may hold it.
        log.warning(
            "the webhook did not answer (%s); it will be told on the next run",
            getattr(error, "code", type(error).__name__),
        )
        return False
    return True


def notify(
    url: str, status: Status, alarms: list[dict[str, Any]], announced: list[str]
) -> list[str]:
    """Post what is not yet `announced`, and return what has been and still holds."""
    news = {kind: text for kind, text in status.warnings.items() if kind != "missed"}
    for alarm in alarms:
        start = (
            alarm["start"]
            if alarm["start"][-6:] != "+00:00"
            else clock(alarm["start"], status.timezone)
        )
        state = "It has cleared since." if alarm["end"] else status.sentence
        news[f"alarm {alarm['channel']} {alarm['start']}"] = (
            f"New alarm on {alarm['channel']} at {start}. {state}"
        )
    if status.badge in ("danger", "unknown"):
        news[status.badge] = f"{status.badge.capitalize()}. {status.sentence}"
    # A failed run may not know what still holds, so it forgets nothing.
    done = [key for key in announced if key in news or status.error]
    for key, text in news.items():
        if key not in done:
            if not _post(
                url,
                {"asset": status.name, "event": key.split()[0], "text": f"{status.name}: {text}"},
            ):
                break
            done.append(key)
    return done

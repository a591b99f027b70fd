"""Nightly reruns, as text for the schedulers that people already have."""

import json
import re
import shlex
import sys
from collections.abc import Sequence

from twinwatch.jobs.errors import UsageError
from twinwatch.jobs.site.assets import Site, SitePath, load_site

_DEADLINE = 23 * 3600  # s, after which a run is ended, so that a hang costs one night
_SERVICE = """[Unit]
Description=twinwatch's nightly run

[Service]
Type=oneshot
TimeoutStartSec={deadline}
ExecStart={command}
# Published, though some files were refused
SuccessExitStatus=3
"""
_TIMER = """[Unit]
Description=twinwatch's nightly run

[Timer]
OnCalendar=*-*-* {hour:02}:{minute:02}:00 {timezone}
Persistent=true

[Install]
WantedBy=timers.target
"""


def _cron(command: Sequence[str], log: str, hour: int, minute: int) -> str:
    """Cron ends a command at a bare %, and keeps the backslash of any other escape."""

    def quoted(word: str) -> str:
        return "\\%".join(shlex.quote(part) if part else "" for part in word.split("%"))

    return f"{minute} {hour} * * * {' '.join(map(quoted, command))} >> {quoted(log)} 2>&1\n"


def _systemd(command: Sequence[str]) -> str:
    """The leading colon keeps systemd from expanding $."""
    return ":" + " ".join(
        '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"' for word in command
    )


def _kubernetes(site: Site, arguments: Sequence[str], image: str, hour: int, minute: int) -> str:
    if site.archive.local or any(
        "://" not in (asset.settings.source or "://") for asset in site.assets.values()
    ):
        raise UsageError(
            "a pod keeps no files; for Kubernetes, give the archive and every source as a URL"
        )
    container = {
        "name": "twinwatch",
        "image": image,
        "command": ["twinwatch", *(word.replace("$", "$$") for word in arguments)],
        "envFrom": [{"secretRef": {"name": "twinwatch-env", "optional": True}}],
        "volumeMounts": [
            {"name": "site", "mountPath": "/site", "readOnly": True},
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }
    volumes = [
        {"name": "site", "secret": {"secretName": "twinwatch-site"}},
        {"name": "shm", "emptyDir": {"medium": "Memory"}},
    ]
    job = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": _DEADLINE,
        "template": {
            "spec": {"restartPolicy": "Never", "containers": [container], "volumes": volumes}
        },
    }
    spec = {
        "schedule": f"{minute} {hour} * * *",
        "timeZone": site.file.timezone,
        "concurrencyPolicy": "Forbid",
        "jobTemplate": {"spec": job},
    }
    return (
        json.dumps(
            {
                "apiVersion": "batch/v1",
                "kind": "CronJob",
                "metadata": {"name": "twinwatch"},
                "spec": spec,
            },
            indent=2,
        )
        + "\n"
    )


def schedule(
    site: SitePath | Site = "site.toml",
    *,
    kind: str = "cron",
    at: str = "04:00",
    submit_to: str | None = None,
    image: str | None = None,
) -> dict[str, str]:
    """The files, by name, that make a scheduler run the site every night. Nothing is installed.

    Parameters
    ----------
    kind
        ``cron``, ``systemd`` or ``kubernetes``.
    at
        The time: on the machine's clock for cron, and on the site's for the others.
    submit_to
        A Ray dashboard's address, to `submit` to rather than `run`.
    image
        For Kubernetes, an image that has twinwatch installed.
    """
    site = load_site(site)
    if not (time := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", at)):
        raise UsageError(f"{at!r} is not a time such as 04:00")
    hour, minute = int(time[1]), int(time[2])
    path = "/site/site.toml" if kind == "kubernetes" else str(site.path)
    arguments = ["submit", path, "--address", submit_to] if submit_to else ["run", path]
    command = [sys.executable, "-P", "-m", "twinwatch", *arguments]
    if any(re.search(r"[\x00-\x1f]", word) for word in command):
        raise UsageError(
            "a path holds a line break or another control character, which no scheduler can take"
        )
    if kind == "cron":
        return {"crontab": _cron(command, str(site.path.with_suffix(".log")), hour, minute)}
    if kind == "systemd":
        return {
            "twinwatch.service": _SERVICE.format(command=_systemd(command), deadline=_DEADLINE),
            "twinwatch.timer": _TIMER.format(hour=hour, minute=minute, timezone=site.file.timezone),
        }
    if kind != "kubernetes" or not image:
        raise UsageError("choose cron, systemd, or kubernetes with --image")
    return {"cronjob.json": _kubernetes(site, arguments, image, hour, minute)}

"""Find out what an asset's night holds, and how long that will take. It writes nothing."""

import json
from dataclasses import dataclass
from typing import Any

from twinwatch import __version__
from twinwatch.jobs.ingest import intake as ingest
from twinwatch.jobs.ingest.staging import Recording
from twinwatch.jobs.night.state import State
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive import cache, runs, signals

LEAST_SECONDS = 0.03  # of a night with nothing new
_PER_BLOCK = 1e-5  # s more for each archived block


@dataclass(frozen=True)
class Night:
    """What is asked of one asset tonight. It is all that the driver sends to a worker."""

    asset: Asset[Any]
    keep_days: float
    webhook: str | None
    full: bool = False
    replace_changed: bool = False


@dataclass(frozen=True)
class Survey:
    """What the source holds, what of it is to be read, and roughly the `seconds` of one core it takes."""

    found: list[Recording]
    intake: ingest.Intake
    seconds: float


def result_settings(asset: Asset[Any]) -> dict[str, Any]:
    """The settings that results depend on. Where files lie is not one, and a URL may hold a secret."""
    settings = asset.settings.model_dump(mode="json", exclude={"source", "labels", "stale_hours"})
    return settings | {"timezone": asset.timezone}


def input_digest(asset: Asset[Any], seen: signals.Signals, side_inputs: object) -> str:
    """A run with the same digest as the last would only repeat it."""
    current = seen.current
    blocks = (
        current["time"].to_numpy(),
        seen.digests[current.index],
        "\n".join(current["source"].to_numpy()),
    )
    return cache.digest(
        __version__, result_settings(asset), asset.past_events(), blocks, side_inputs
    )


def survey(night: Night) -> Survey | Exception:
    """What is to be done; or what went wrong, for the night to record."""
    asset = night.asset
    try:
        last, seen = runs.newest(asset.folder), signals.load(asset.folder)
        found, memo = ingest.find(asset, seen), {} if night.full else State.load(asset.folder).memo
        intake = ingest.plan(asset, found, seen, memo, take_changed=night.replace_changed)
        settled = (
            last is not None
            and not night.full
            and last.attrs["code_version"] == __version__
            and json.loads(last.attrs["settings"]) == result_settings(asset)
            and last.attrs.get("slots") == len(seen.blocks)
        )
        seconds = LEAST_SECONDS + _PER_BLOCK * len(seen.blocks)
        if intake.todo or not settled:
            seconds += asset.kind.module("inputs").seconds_of_work(asset, intake, anew=not settled)
        return Survey(found, intake, seconds)
    except Exception as error:
        return error

"""Which archived blocks a run analyses: those that are long enough, and believably dated."""

from dataclasses import dataclass

import pandas as pd

from twinwatch.hybrid.detection.rhythm import before_clock_reset
from twinwatch.hybrid.vibration.defaults import MIN_SAMPLES
from twinwatch.jobs.bearings.declared import named_period
from twinwatch.jobs.bearings.settings import Bearings
from twinwatch.jobs.ingest.intake import AHEAD
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive.signals import Signals


@dataclass(frozen=True)
class Selection:
    """Rows of the signals' index, each with the time at which its file first ``arrived``."""

    used: pd.DataFrame
    short: pd.DataFrame
    misdated: pd.DataFrame


def select(asset: Asset[Bearings], seen: Signals, lags: int) -> Selection:
    """Part the current blocks. A baseline that the user names vouches for its dates."""
    first_read = seen.blocks["ingested"]
    if len(seen.current) < len(seen.blocks) or seen.blocks["part"].any():  # a file has several
        first_read = first_read.groupby(seen.blocks["source"]).transform("min")
    blocks = seen.current.assign(arrived=first_read)
    least = max(MIN_SAMPLES, 2 * lags, seen.layout.samples // 2)
    short, blocks = blocks[blocks["length"] < least], blocks[blocks["length"] >= least]
    if blocks.empty:
        raise ValueError(f"no block has the {least} samples that scoring needs")
    times, arrived = blocks["time"].to_numpy(), blocks["arrived"].to_numpy()
    wrong = (times > blocks["ingested"].to_numpy() + AHEAD) & (asset.settings.simulation is None)
    if wrong.all():
        raise ValueError(
            "every block is dated after it was read; set the logger's clock, or `timezone`"
        )
    early, period = before_clock_reset(times[~wrong], arrived[~wrong]), named_period(asset)
    wrong[:early] |= period is None or times[:early] < period[0]
    return Selection(blocks[~wrong], short, blocks[wrong])

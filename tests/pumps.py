"""Sites that watch a simulated pump under default settings, with recordings up to the present."""

from datetime import UTC, datetime, timedelta

import pandas as pd

from benchmarks.pump import NAMES
from tests.support import results, run

HOUR, WEEK = timedelta(hours=1), timedelta(weeks=1)
NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0, tzinfo=None)


def times_for(count, every=HOUR, end=NOW):
    return [end - every * (count - 1 - n) for n in range(count)]


def write(folder, blocks, times=None, *, unit=" [g]", **columns):
    """One Parquet file for each recording. By default they are hourly, and the last is new."""
    (folder / "data").mkdir(exist_ok=True, parents=True)
    for n, (block, time) in enumerate(zip(blocks, times or times_for(len(blocks)), strict=False)):
        frame = pd.DataFrame(block.T, columns=[name + unit for name in NAMES[: len(block)]])
        frame = frame.assign(**{name: values[n] for name, values in columns.items()})
        frame.to_parquet(folder / "data" / f"{time:%Y-%m-%dT%H-%M-%S}.parquet")


def site_file(folder, extra="", top=""):
    (folder / "site.toml").write_text(
        f'{top}\n[assets.rig]\nkind = "bearings"\nsource = "data"\nrate = 8192\n{extra}'
    )
    return folder / "site.toml"


def verdict(folder, blocks, extra="", times=None, **columns):
    write(folder, blocks, times, **columns)
    return run(site_file(folder, extra)), results(folder / "site.toml")

"""Many small assets, each with one new day; and one small asset as its history grows."""

import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import twinwatch
from benchmarks.measure import command, header, row, scratch
from benchmarks.pump import Pump

TWINWATCH = Path(sys.executable).with_name("twinwatch")
PER_DAY = 24  # recordings of three channels and 2,048 samples
_DISTINCT = 64


def record(folder, days, per_day=PER_DAY):
    """CSV files of a healthy pump for these days. They are a few recordings over and over."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    if not (folder / "0.csv").exists():
        for number, block in enumerate(Pump(samples=2048).history(_DISTINCT)):
            pd.DataFrame(block.T, columns=["a", "b", "c"]).to_csv(
                folder / f"{number}.csv", index=False, float_format="%.5f"
            )
    for number in range(days.start * per_day, days.stop * per_day):
        name = f"{datetime(2024, 1, 1) + timedelta(days=number / per_day):%Y-%m-%dT%H-%M-%S}.csv"
        os.link(folder / f"{number % _DISTINCT}.csv", folder / "data" / name)


def write_site(folder, assets):
    keys = 'kind = "bearings"\nsource = "data"\nrate = 8192\nunit = "g"\nstale_hours = 1e6\n'
    (folder / "site.toml").write_text("".join(f"[assets.a{n}]\n{keys}" for n in range(assets)))


def fleet(assets=1000, days=8):
    """The archives are copies of one, so only the night that is timed is run for all."""
    with scratch() as folder, ThreadPoolExecutor(2) as pool:
        record(folder, range(days))
        write_site(folder, 1)
        assert twinwatch.run(folder, executor=pool).exit_status == 0
        for number in range(1, assets):
            shutil.copytree(
                folder / "archive/a0",
                folder / f"archive/a{number}",
                copy_function=os.link,
                ignore=shutil.ignore_patterns(".lock"),
            )
        record(folder, range(days, days + 1))
        write_site(folder, assets)
        night = command(TWINWATCH, "run", folder)
        states = (json.loads(path.read_text()) for path in folder.glob("archive/*/state.json"))
        assert [state["changes"] for state in states] == [f"{PER_DAY} new blocks."] * assets
    header(
        "Assets",
        "Time (s)",
        "CPU an asset (s)",
        "The driver's (s)",
        "Driver (MB)",
        "Largest process (MB)",
    )
    spent = night.value
    row(
        assets,
        night.seconds,
        spent.cpu / assets,
        spent.own_cpu / assets,
        round(spent.own_megabytes),
        round(night.megabytes),
    )


def history():
    """A night in a warm process, which is how a fleet's worker meets it."""
    header("Recordings a day", "After a month (s of CPU)", "After a year", "Ratio")
    for per_day in (PER_DAY, 144):
        costs = []
        with scratch() as folder, ThreadPoolExecutor(2) as pool:
            write_site(folder, 1)
            done = 0
            for days in (30, 365):
                record(folder, range(done, days), per_day)
                twinwatch.run(folder, executor=pool)
                nights = []
                for done in range(days + 1, days + 6):
                    record(folder, range(done - 1, done), per_day)
                    began = time.process_time()
                    [status] = twinwatch.run(folder, cpus=1).assets
                    nights.append(time.process_time() - began)
                    assert status.changes == f"{per_day} new blocks."
                costs.append(float(np.median(nights)))
        row(per_day, *costs, costs[1] / costs[0])

"""The real machines that verdicts are checked on, which the tests and the accuracy figures share."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

import twinwatch


class Window(NamedTuple):
    """No alarm may come before the block `quiet`, and one must have come by the block `due`."""

    quiet: int
    due: int


# Model-labelled from plots of band levels. Nobody inspected these bearings before their end.
LIVES = {
    "Test 2": Window(532, 534),
    "Bearing1_2": Window(700, 785),
    "Bearing1_3": Window(900, 1336),
    "Bearing2_2": Window(160, 189),
    "Bearing2_3": Window(250, 261),
    "Bearing2_4": Window(700, 743),
    "Bearing2_7": Window(195, 223),
    "Bearing3_1": Window(485, 495),
    "Bearing3_2": Window(1400, 1439),
}


def asset(data, name):
    """The site file's keys for one of the `LIVES`."""
    if name == "Test 2":
        return f'kind = "bearings"\nformat = "ims"\nsource = "{data}/ims/2nd_test"\n'
    if (data / "femto" / name).is_dir():
        return f'kind = "bearings"\nformat = "femto"\nsource = "{data}/femto/{name}"\n'
    return f'kind = "bearings"\nsource = "{data}/femto/{name}.parquet"\nblock_samples = 2560\nunit = "g"\n'


def first(flags):
    """The first block in which any channel is flagged, or None."""
    return int(flags.any("channel").argmax("time")) if flags.any() else None


def misses(name, verdicts):
    """What the verdicts on a life get wrong."""
    (quiet, due), danger = LIVES[name], verdicts.danger.any("channel").values
    alarm, later = first(verdicts.alarm), verdicts.running & ~verdicts.learning
    wrong = {
        "early": alarm is not None and alarm < quiet,
        "late": alarm is None or alarm > due,
        "not judged": not verdicts.judged[later].all(),
        "no danger at the end": not danger[-1],
        "danger too soon": danger[: 690 if name == "Test 2" else quiet].any(),
        "danger too late": name == "Test 2" and not danger[962],
        "danger does not clear": name == "Bearing2_3" and danger[800:1901].any(),
    }
    return [what for what, found in wrong.items() if found]


def _indicators(blocks, rate, every, **readings):
    variables = {name: ("time", values) for name, values in readings.items()}
    times = pd.date_range("2020-01-06", periods=len(blocks), freq=every)
    samples = (("time", "channel", "sample"), blocks[:, None])
    signals = xr.Dataset({"samples": samples} | variables, {"time": times, "channel": ["a"]})
    return twinwatch.measure(signals, rate=rate)


def speeds(data, seed, given):
    """Verdicts on half-second recordings: 180 shuffled at three speeds, then 60 at 1,000 rpm.

    The faulty bearing at 1,000 rpm follows, from recording 240.
    """
    names = ["healthy_800", "healthy_1200", "healthy_1400", "healthy_1000", "outer_1000"]
    tables = (pd.read_parquet(data / f"vibration/speeds/{name}.parquet") for name in names)
    parts = [table.to_numpy().reshape(-1, 10_000) for table in tables]
    rpm = np.repeat([float(name.split("_")[1]) for name in names], list(map(len, parts)))
    order = np.append(np.random.default_rng(seed).permutation(180), np.arange(180, rpm.size))
    readings = {"speed": rpm[order]} if given else {}
    return twinwatch.watch(_indicators(np.concatenate(parts)[order], 20_000, "10min", **readings))


def rotor(data):
    """Verdicts on weekly readings: 20 healthy, 20 with a small unbalance and 20 with a large one."""
    files = sorted((data / "vibration/rotor").glob("*.parquet"))
    blocks = np.array([pd.read_parquet(file).to_numpy()[:, 0] for file in files])
    return twinwatch.watch(_indicators(blocks, 2560, "7D"))


def ims_weekly(data, offset=0):
    """Verdicts on B1 in 100 of Test 2's blocks as weekly readings, and the first with the defect."""
    files, rows = (
        sorted((data / "ims/2nd_test").iterdir()),
        np.linspace(offset, 981, 100).astype(int),
    )
    blocks = np.array([np.loadtxt(files[row], usecols=0) for row in rows])
    return twinwatch.watch(_indicators(blocks, 20_480, "7D")), int(np.argmax(rows >= 532))

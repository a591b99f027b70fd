"""The parts of `make accuracy` that measure how bearings are judged."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

import twinwatch
from benchmarks import lives, trials
from benchmarks.lives import LIVES, first, misses
from benchmarks.measure import data, header, row, run_asset

GRID = {
    "threshold": (2.5, 3.0, 3.25, 3.5, 3.75, 4.0, 4.5),
    "drift_allowance": (2.0, 2.5, 3.0, 3.5, 4.0),
    "danger_step": (2.0, 3.0, 4.0, 5.0, 6.0),
}


def _rms_rule(rms):
    """The last of the first three blocks in a row, on any channel, over the first 144's mean by three deviations."""
    above = (rms > rms[:144].mean("time") + 3 * rms[:144].std("time")).rolling(time=3).sum() == 3
    return 144 + first(above[144:])


def _one_life(name):
    """A life's row of the table, and its first alarm, danger and misses at each point of the grid."""
    with run_asset(lives.asset(data(), name)) as (folder, results):
        indicators = twinwatch.measure(
            twinwatch.open_signals(folder / "archive/a").load(), unit="g"
        )
    conditions, tried = twinwatch.find_conditions(indicators), []
    for point in product(*GRID.values()):
        found = twinwatch.watch(indicators, conditions, **dict(zip(GRID, point, strict=True)))
        tried.append((first(found.alarm), first(found.danger), misses(name, found)))
    alarm = first(results.alarm)
    leading = results.leading[alarm][results.alarm[alarm]].values[0]
    cells = (_rms_rule(results.rms), alarm, leading, first(results.danger))
    return (results.sizes["time"], *LIVES[name], *cells, ", ".join(misses(name, results))), tried


def _middle(passes):
    """The point of the grid nearest the middle of those at which most lives pass."""
    places = np.array(list(np.ndindex(*map(len, GRID.values()))))
    best = np.flatnonzero(passes.sum(axis=0) == passes.sum(axis=0).max())
    return best[((places[best] - places[best].mean(axis=0)) ** 2).sum(axis=1).argmin()]


def whole_lives():
    with ProcessPoolExecutor(2) as pool:
        cells, tried = zip(*pool.map(_one_life, LIVES), strict=True)
    header(
        "Run", "Blocks", "Quiet until", "Due by", "RMS rule", "Alarm", "Led by", "Danger", "Misses"
    )
    for name, own in zip(LIVES, cells, strict=True):
        row(name, *own)
    passes, points = (
        np.array([[not each[2] for each in own] for own in tried]),
        list(product(*GRID.values())),
    )
    header("Left out", *GRID, "Alarm", "Danger", "Misses")
    for number, name in enumerate(LIVES):
        chosen = _middle(np.delete(passes, number, axis=0))
        alarm, danger, wrong = tried[number][chosen]
        row(name, *points[chosen], alarm, danger, ", ".join(wrong))
    header("All nine pass at", *GRID)
    for number in np.flatnonzero(passes.all(axis=0)):
        row("", *points[number])


def other_machines():
    header(
        "Speed", "Shuffles", "First alarm (fault from 240)", "Highest score at 1,000 rpm", "Judged"
    )
    for given in (True, False):
        found = [lives.speeds(data(), seed, given) for seed in range(20)]
        healthy = [each.isel(time=slice(180, 240)) for each in found]
        row(
            "given" if given else "not given",
            len(found),
            sorted({first(each.alarm) for each in found}),
            max(float(each.score.max()) for each in healthy),
            all(each.judged.all() for each in healthy),
        )
    header("Weekly readings", "Fault from", "Alarm", "Danger")
    rotor, (ims, onset) = lives.rotor(data()), lives.ims_weekly(data())
    row("rotor", 20, first(rotor.alarm), first(rotor.danger))
    row("Test 2's B1", onset, first(ims.alarm), first(ims.danger))


def _healthy(kind, seed):
    return trials.alarms_in(trials.healthy_years(kind, seed))


def pumps():
    with ProcessPoolExecutor(2) as pool:
        header("Speed and load", "Given", "Trials", "Median size at the alarm", "False alarms")
        for given in (None, ("rpm", "load"), ("rpm",), ()):
            sizes = np.array(list(pool.map(trials.size_at_alarm, range(100, 120), [given] * 20)))
            row(
                "fixed" if given is None else "varying",
                given,
                20,
                np.nanmedian(sizes),
                int(np.isnan(sizes).sum()),
            )
        header("Healthy life", "Years", "Alarms")
        for kind, years in trials.HEALTHY.items():
            row(kind, 5 * years, sum(pool.map(_healthy, [kind] * 5, range(100, 105))))

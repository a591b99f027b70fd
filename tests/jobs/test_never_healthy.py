"""Whatever else goes wrong in a failing life, its last verdict is not "healthy"."""

import os
from datetime import datetime, timedelta

import numpy as np
import pytest

import twinwatch
from benchmarks.pump import RATED, Pump, varying
from tests.pumps import HOUR, WEEK, site_file, times_for, write
from tests.support import POOL

TRIALS = int(os.environ.get("TWINWATCH_TRIALS", 6))


def burst(random, rows, blocks, rpm, times):
    rows, gain = rows[: random.integers(1, 16)], random.choice([3, 10, 25, 100])
    noise = random.normal(0, blocks[0].std(), blocks[rows].shape)
    blocks[rows] = gain * (blocks[rows] if random.random() < 0.5 else noise)


def bad_speed(random, rows, blocks, rpm, times):
    rpm[rows] = random.choice([0, -1, 1, 99999, 9.9e37, np.nan, 0.5 * RATED, 2 * RATED])


def dead_sensor(random, rows, blocks, rpm, times):
    channel = random.integers(3)
    hiss = random.normal(0, 5e-4, blocks[rows, channel].shape)
    blocks[rows, channel] = [0, np.nan, hiss, blocks[rows[0], channel]][random.integers(4)]


def wrong_date(random, rows, blocks, rpm, times):
    """A few files with any date, or a clock that starts afresh and runs on."""
    shift = timedelta(days=random.uniform(-4000, 4000) * random.choice([1, 0.01]), minutes=7)
    if random.random() < 0.5:
        shift = datetime(random.choice([1970, 2000, 2010]), 1, 1) - times[rows[0]]
    else:
        rows = rows[:3]
    for row in rows:
        times[row] += shift


@pytest.mark.parametrize("trouble", [burst, bad_speed, dead_sensor, wrong_date])
@pytest.mark.parametrize("seed", range(TRIALS))
def test_a_failing_life_never_ends_healthy(tmp_path, trouble, seed):
    random = np.random.default_rng([seed, len(trouble.__name__), ord(trouble.__name__[0])])
    count, every = [(200, HOUR), (70, HOUR), (50, WEEK)][seed % 3]
    varies = random.random() < 0.4
    rpm = varying(count, seed)[0] if varies else np.full(count, RATED)
    defect = np.interp(np.arange(count), [random.uniform(0.5, 0.8) * count, count - 1], [0, 6])
    blocks, times = (
        Pump(samples=2048).history(count, seed, rpm=rpm, defect=defect),
        times_for(count, every),
    )
    start = random.integers(random.choice([10, count]))
    trouble(random, np.arange(start, count)[: random.choice([1, 6, 30, count])], blocks, rpm, times)
    given = varies or trouble is bad_speed
    write(tmp_path, blocks, times, **({"rpm": rpm} if given else {}))
    [status] = twinwatch.run(site_file(tmp_path, "stale_hours = 1e6"), executor=POOL).assets
    assert not status.error and status.health != "healthy", list(status.lines())
    assert status.needs_attention, list(status.lines())

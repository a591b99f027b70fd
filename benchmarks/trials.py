"""Simulated trials with a planted answer, which the tests and the accuracy figures share."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

import twinwatch
from benchmarks.pump import Pump, varying
from twinwatch.hybrid.causal.rig import Rig, chain, propagate
from twinwatch.hybrid.detection.alarms import episodes
from twinwatch.hybrid.detection.diagnosis import DEFECTS


def as_signals(blocks):
    """Blocks (time, channel, sample) as a Dataset, ten minutes apart."""
    times = pd.date_range("2024-01-01", periods=len(blocks), freq="10min")
    coords = {"time": times, "channel": [f"B{n + 1}" for n in range(blocks.shape[1])]}
    return xr.Dataset({"samples": (("time", "channel", "sample"), blocks)}, coords)


def planted_graph(seed, channels=4, blocks=12, samples=2000):
    """A random DAG with lagged links, in a random order of channels, and blocks from it."""
    random = np.random.default_rng(seed)
    shape = (channels, channels, 2)
    present = np.tril(np.ones(shape[:2]), -1)[..., None] * (
        random.random(shape) < min(0.5, 2 / channels)
    )
    coupling = present * random.uniform(0.2, 0.9, shape) * random.choice([-1, 1], shape)
    data = np.array(
        [propagate(coupling, noise) for noise in random.laplace(size=(blocks, channels, samples))]
    )
    order = random.permutation(channels)
    return coupling[np.ix_(order, order)], data[:, order]


def alarms_in(verdicts):
    """How often the machine as a whole went into alarm."""
    return len(episodes(verdicts.alarm.any("channel").values))


def _watch(pump, count, every, seed, given=(), **by_recording):
    """The verdicts on a pump's history, made in pieces so that its samples are never all held."""
    columns = {
        name: np.broadcast_to(values, (count, *np.shape(values)[1:]))
        for name, values in by_recording.items()
    }
    times, parts = pd.date_range("2000-01-03", periods=count, freq=every), []
    for start in range(0, count, 1000):
        own = {name: values[start : start + 1000] for name, values in columns.items()}
        blocks = pump.history(min(1000, count - start), [seed, start], **own)
        readings = {{"rpm": "speed"}.get(name, name): own[name] for name in given}
        parts.append(twinwatch.measure(pump.signals(blocks, every, times[start], **readings)))
    return twinwatch.watch(xr.concat(parts, "time", data_vars="minimal"))


def size_at_alarm(seed, given=None):
    """The size at which a defect that grows from recording 250 alarms; NaN for an alarm before.

    The pump runs at its rated speed, or, with the readings that are `given`, at ever other ones.
    """
    count = 550
    sizes = np.where(np.arange(count) < 250, 0, 0.05 * 60 ** ((np.arange(count) - 250) / 300))
    duty = {} if given is None else dict(zip(("rpm", "load"), varying(count, seed), strict=True))
    alarm = _watch(Pump(), count, "10min", seed, given or (), defect=sizes, **duty).alarm
    first = alarm.any("channel").values.argmax()
    return sizes[first] or np.nan


def _hourly_duty(random, hours):
    """Speed and load that wander through the day and the year, with stops at night and for works."""
    day = np.arange(hours) / 24
    wander = lfilter([0.44], [1, -0.9], random.normal(size=(2, hours)))
    demand = 0.5 + 0.2 * np.sin(2 * np.pi * day) + 0.2 * wander
    stopped = (np.arange(hours) % 24 < 4) | (random.random(hours // 24 + 1) < 0.05)[day.astype(int)]
    rpm = (900 + 880 * demand[0].clip(0, 1)) * ~stopped
    return {"rpm": rpm, "load": 30 + 70 * demand[1].clip(0, 1)}


def _seasons(random, count, per_day):
    """Gains that drift by 15 % over months, and a spike once in a hundred recordings."""
    days = np.arange(count)[:, None] / per_day
    periods, phases = random.uniform(30, 365, 3), random.random(3)
    sizes = (
        1 + 0.15 * np.sin(2 * np.pi * (days / periods + phases)) + 0.02 * np.sin(2 * np.pi * days)
    )
    return sizes * np.where(
        random.random(sizes.shape) < 0.0033, random.uniform(2, 10, sizes.shape), 1
    )


HEALTHY = {  # years of each
    "steady, every ten minutes, with seasons and spikes": 1,
    "varying with stops, hourly, speed and load given": 1,
    "varying with stops, hourly, speed given": 1,
    "varying with stops, hourly, nothing given": 1,
    "weekly route, remounted, varying, speed given": 2,
    "monthly route, remounted": 14,
}


def healthy_years(kind, seed):
    """The verdicts on one of the `HEALTHY` kinds of life."""
    random, years, pump = np.random.default_rng([seed, 2]), HEALTHY[kind], Pump(samples=2048)
    given = ("rpm", "load")[: ("speed" in kind) + ("load" in kind)]
    if kind.startswith("steady"):
        count = 365 * 144 * years
        return _watch(Pump(samples=1024), count, "10min", seed, gain=_seasons(random, count, 144))
    if kind.startswith("varying"):
        return _watch(pump, 8760 * years, "1h", seed, given, **_hourly_duty(random, 8760 * years))
    if kind.startswith("weekly"):
        rpm, load = varying(52 * years, seed)
        return _watch(pump, 52 * years, "7D", seed, given, rpm=rpm, load=load, mounting=1.5)
    return _watch(pump, 12 * years, "30D", seed, mounting=1.5)


def run_blocks(blocks, settings=""):
    """The status and results of a run on these blocks."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        Path(folder, "site.toml").write_text(
            f'[assets.rig]\nkind = "bearings"\nrate = 8192\nstale_hours = 1e6\n{settings}'
        )
        twinwatch.append(folder, as_signals(blocks))
        [status] = twinwatch.run(folder, executor=pool).assets
        assert not status.error, status.error
        return status, xr.open_dataset(f"{folder}/archive/rig", engine="twinwatch").load()


def root_cause(seed, channels):
    """The source planted in mid-chain, with gains of 1 to 1.5, and those named under the defaults."""
    random = np.random.default_rng(seed)
    coupling = chain(channels, 1.0) * random.uniform(1, 1.5, (channels, 1, 1))
    rig = Rig(coupling, faulty=int(random.integers(1, channels - 1)), defect=DEFECTS[seed % 4])
    severity = random.uniform(1, 2)
    blocks = np.array(
        [rig.block(1000 * seed + n, severity=severity * (n >= 150)) for n in range(180)]
    )
    return rig.channels[rig.faulty], run_blocks(blocks)[0].source

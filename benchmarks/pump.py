"""A simulated pump whose speed, load and sensors' mounting may differ in every recording.

It is built from the physics alone, and imports nothing of the product.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

RATED = 1480.0  # rpm
OUTER_ORDER = 3.58  # published for the 6205 bearing: strikes on the outer race in one turn
GEOMETRY = "geometry = { rollers = 9, roller_diameter = 7.94, pitch_diameter = 39.04 }"
NAMES = ("motor", "drive", "impeller")


def _resonate(force, hertz, damping, rate):
    radius, angle = np.exp(-2 * np.pi * hertz * damping / rate), 2 * np.pi * hertz / rate
    return lfilter([1 - radius, 0, radius - 1], [1, -2 * radius * np.cos(angle), radius**2], force)


@dataclass(frozen=True)
class Pump:
    """Three bearings in a row, each of which shakes the next. The defect is on the second."""

    rate: float = 8192.0
    samples: int = 4096

    def block(
        self, random, rpm=RATED, load=70.0, defect=0.0, unbalance=0.0, mounting=0.0, gain=1.0
    ):
        """One recording (channel, sample) in g.

        `load` is in per cent. `defect` is its RMS over that of the bearing's own noise, `unbalance`
        a velocity in mm/s RMS, and `mounting` the standard deviation of the sensors' gains in dB.
        `gain` scales each bearing's own vibration.
        """
        shape, pace = (len(NAMES), self.samples), rpm / RATED
        own = random.normal(0, 0.0015, shape)  # the sensors' hiss
        if not rpm:
            return own
        turns = np.arange(self.samples) / self.rate * rpm / 60
        size = 0.04 * pace**1.6 * (0.6 + load / 175) * 10 ** (random.normal(0, 0.15) / 20)
        rolling = random.normal(0, size, shape)
        flow = lfilter([0.15], [1, -0.85], random.normal(0, 0.1 * pace**2 * load / 100, shape))
        body = rolling + _resonate(rolling, 1400, 0.05, self.rate) + flow
        sway = 1 / abs(1 - (rpm / 1250) ** 2 + 0.4j * rpm / 1250)  # a soft foot's resonance
        for order, amplitude in ((1, 0.01 * (1 + 0.4 * sway)), (2, 0.015), (3, 0.01), (6, 0.03)):
            phase = random.random((len(NAMES), 1))
            body += amplitude * pace**2 * np.sin(2 * np.pi * (order * turns + phase))
        body *= np.reshape(gain, (-1, 1))
        if defect:
            strikes = np.diff(np.floor(OUTER_ORDER * turns + random.random()), prepend=0) > 0
            ring = _resonate(strikes * random.normal(1, 0.1, self.samples), 2900, 0.04, self.rate)
            body[1] += defect * size * ring / ring.std()
        acceleration = unbalance * 2**0.5 * 2 * np.pi * rpm / 60 / 9806.65
        body[0] += acceleration * np.sin(2 * np.pi * (turns + random.random()))
        for later in (1, 2):
            body[later] += lfilter([0.5, 0.2], [1], body[later - 1])
        if mounting:  # a magnet sits differently each time, which tells most at high frequencies
            gains, tilts = 10 ** (random.normal(0, mounting, (2, len(NAMES), 1)) / 20)
            smooth = lfilter([0.5], [1, -0.5], body)
            body = gains * (smooth + tilts * (body - smooth))
        return body + own

    def history(self, count, seed=0, **by_recording):
        """Recordings (time, channel, sample), given `block`'s arguments for all or for each."""
        random = np.random.default_rng(seed)
        columns = {
            name: np.broadcast_to(values, (count, *np.shape(values)[1:]))
            for name, values in by_recording.items()
        }
        rows = ({name: values[n] for name, values in columns.items()} for n in range(count))
        return np.array([self.block(random, **row) for row in rows])

    def signals(self, blocks, every="10min", start="2020-01-01", **readings):
        """Recordings as `open_signals` gives them, with instruments' ``speed`` and ``load``."""
        times = pd.date_range(start, periods=len(blocks), freq=every)
        return xr.Dataset(
            {"samples": (("time", "channel", "sample"), blocks, {"units": "g"})}
            | {name: ("time", np.asarray(values, float)) for name, values in readings.items()},
            {"time": times, "channel": list(NAMES[: blocks.shape[1]])},
            {"sample_rate": self.rate},
        )


def varying(count, seed):
    """Speeds of 900 to 1,780 rpm and loads of 30 to 100 %, drawn afresh for each recording."""
    random = np.random.default_rng([seed, 1])
    return random.uniform(900, 1780, count), random.uniform(30, 100, count)

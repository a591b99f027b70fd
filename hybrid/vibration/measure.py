"""All that is measured on a block alone. It needs no history, so it is done once."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal import moments
from twinwatch.hybrid.vibration import quality
from twinwatch.hybrid.vibration.defaults import MIN_SAMPLES
from twinwatch.hybrid.vibration.spectrum import Spectrum
from twinwatch.hybrid.vibration.units import known_unit
from twinwatch.hybrid.vibration.variables import as_dataset

BANDS = 8
_WINDOWS = 16  # of a block, of which a quarter may be left out as knocks
_SHORTEST_WINDOW = 128  # samples
_KNOCK = 1.6  # a window's high-frequency power over the median window's
_DYNAMIC_RANGE = 1e-7  # of moments in single precision


def band_levels(power: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Power (..., frequency) from `moments.cross_spectra`, summed in `BANDS` equal bands, in dB.

    What lies too far under the channel's `total` power to be exact is raised to that floor.
    """
    edges = np.linspace(1, power.shape[-1], BANDS, endpoint=False).astype(int)
    bands = np.maximum(np.add.reduceat(power, edges, axis=-1), 0)
    return 10 * np.log10(bands + _DYNAMIC_RANGE * total[..., None] + 1e-37)


def _knocks(block: np.ndarray) -> np.ndarray:
    """The samples of the few windows that are much louder than the rest.

    A knock fills one or two windows, and a defect all of them.
    """
    count = min(_WINDOWS, block.shape[1] // _SHORTEST_WINDOW)
    size = math.ceil(block.shape[1] / count)
    steps = np.square(np.diff(block))
    power = np.add.reduceat(steps, np.arange(count) * size, axis=1)
    loudness = (power / np.maximum(np.median(power, axis=1, keepdims=True), 1e-37)).max(axis=0)
    loud = loudness > max(_KNOCK, np.sort(loudness)[-1 - count // 4])
    return np.repeat(loud, size)[: block.shape[1]]


def _measure_block(
    block: np.ndarray, rate: float, units: list[str | None], lags: int
) -> dict[str, np.ndarray]:
    centred, missing = quality.prepare(block)
    products = moments.block_moments(centred * moments.taper(missing), lags)
    knocks = _knocks(centred)
    steady = (
        moments.block_moments(centred * moments.taper(missing | knocks), lags)
        if knocks.any()
        else products
    )
    found = quality.inspect(block, centred, products)
    own = np.einsum("lcc->cl", steady)[..., None, None]
    power = moments.cross_spectra(own, smooth=True)[..., 0, 0].real
    squares = np.square(centred / np.fmax(found["rms"], 1e-30)[:, None].astype(np.float32))
    spectrum = Spectrum.of(centred, rate)
    by_channel = {
        "kurtosis": np.einsum("cs,cs->c", squares, squares) / np.maximum(squares.sum(axis=1), 1),
        "peak": np.abs(centred).max(axis=1),
        "velocity": spectrum.velocity(units, 10.0),
        "slow_velocity": spectrum.velocity(units, 2.0),
    }
    return {
        **found,
        **{
            name: np.where(found["rms"] > 0, values, np.nan).astype(np.float32)
            for name, values in by_channel.items()
        },
        "spectrum": band_levels(power, moments.variances(steady)).astype(np.float32),
        "steady_power": moments.variances(steady).copy(),
        "line_level": spectrum.line_levels(),
        "line_frequency": spectrum.line_frequencies(),
        "moments": products,
        "steady_moments": steady,
    }


def measure_blocks(
    blocks: Iterable[np.ndarray], rate: float, units: Sequence[str], lags: int
) -> dict[str, np.ndarray]:
    """The arrays of `measure`, from blocks (channel, sample) that are held one at a time."""
    known = [known_unit(unit) for unit in units]
    rows = [_measure_block(block, rate, known, lags) for block in blocks]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def measure(
    signals: xr.Dataset, *, rate: float | None = None, unit: str | None = None, order: int = 1
) -> xr.Dataset:
    """Measure each block on its own.

    Parameters
    ----------
    signals
        Holds ``samples`` along (time, channel, sample), as `open_signals` returns it. A block's
        ``length``, ``source``, ``speed`` (rpm) and ``load`` are used if they are there.
    rate, unit
        The sample rate in Hz and the samples' unit, if ``signals`` does not say.
    order
        The longest lag of any twin that will be learnt from the result.

    Returns
    -------
    xarray.Dataset
        By time and channel: ``rms``, ``kurtosis``, ``peak``, ``velocity`` in mm/s, the
        ``spectrum`` and ``line_level`` in dB, and the sensor's state. Also the lagged ``moments``
        between channels, and ``steady_moments``, which leave knocks out.
    """
    samples = signals["samples"].transpose("time", "channel", "sample")
    count, channels, size = samples.shape
    if not (rate := rate or signals.attrs.get("sample_rate")):
        raise ValueError("the signals have no attribute sample_rate; give `rate`, in Hz")
    lengths = signals["length"].values if "length" in signals else np.full(count, size)
    if not count or lengths.min() < MIN_SAMPLES:
        raise ValueError(f"it takes blocks of {MIN_SAMPLES} samples or more to measure")
    if unit and not known_unit(unit):
        raise ValueError(f"{unit!r} is not a unit of acceleration or velocity, such as g or mm/s")
    named = signals["unit"].values if "unit" in signals else [samples.attrs.get("units")] * channels
    units = [own or unit or "" for own in named]
    blocks = (samples.variable[n].values[:, :length] for n, length in enumerate(lengths))
    labels = ("time", "channel", "source", "speed", "load")
    return as_dataset(
        measure_blocks(blocks, rate, units, moments.lags_for(order))
        | {name: signals[name].values for name in labels if name in signals}
        | {"block_seconds": size / rate}
    )

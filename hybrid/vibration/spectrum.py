"""What a block's spectrum shows at full resolution: its velocity, and its lines."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from twinwatch.hybrid.vibration.units import UNITS

LINES = 16
BANDS_IN_OCTAVE = 6
LINE_BANDS = 2.0 * 2 ** (np.arange(10 * BANDS_IN_OCTAVE + 1) / BANDS_IN_OCTAVE)  # edges, in Hz
VELOCITY_TOP = 1000.0  # Hz, as in ISO 20816-3
_LOWEST_BIN = 2  # below it, a block holds too few cycles to tell a tone from a drift
_PROMINENCE = 25.0  # power over the local median, which noise reaches about once in 1e6 bins
_SPAN = 128  # bins to a local median
_MAINS = (50.0, 60.0)  # Hz


def is_hum(hertz: np.ndarray, resolution: float) -> np.ndarray:
    """Whether lines lie on a harmonic of the mains, given the width of a bin in Hz."""
    off = np.array([np.abs(hertz - mains * np.rint(hertz / mains)) for mains in _MAINS])
    return off.min(axis=0) < 0.25 * resolution + 0.002 * hertz


@dataclass(frozen=True)
class Spectrum:
    """A block through a Hann window, by (channel, bin).

    Attributes
    ----------
    power
        Sums to the mean square.
    hertz
        The frequency of what each bin holds, by reassignment. All the bins that a tone leaks into
        get the tone's own frequency, and a drift's leakage gets nearly zero.
    resolution
        The width of a bin in Hz.
    """

    power: np.ndarray
    hertz: np.ndarray
    resolution: float

    @classmethod
    def of(cls, block: np.ndarray, rate: float) -> Self:
        """Of a centred block (channel, sample), as far up as lines and velocity are looked for."""
        size = block.shape[1]
        resolution = rate / size
        raw = fft.rfft(block)[:, : max(int(LINE_BANDS[-1] / resolution), _SPAN) + 2]
        below, at, above = np.hstack([raw[:, 1:2].conj(), raw[:, :-2]]), raw[:, :-1], raw[:, 1:]
        windowed = (at - (below + above) / 2).astype(complex)
        square = np.maximum(windowed.real**2 + windowed.imag**2, 1e-60)
        shift = ((below - above) * windowed.conj()).real / (2 * square)
        hertz = (np.arange(at.shape[1]) + shift) * resolution
        return cls(square * (4 / 3) / size**2, hertz, resolution)

    def velocity(self, units: list[str | None], lowest: float) -> np.ndarray:
        """Each channel's RMS velocity in mm/s from `lowest` Hz up; NaN where its unit is unknown."""
        sizes, integrations = np.array([UNITS.get(unit or "", (np.nan, 0)) for unit in units]).T
        lowest = 0.98 * max(lowest, _LOWEST_BIN * self.resolution)  # a tone on the edge counts
        bins = np.arange(self.power.shape[1]) * self.resolution
        inside = (self.hertz >= lowest) & (self.hertz <= 1.001 * VELOCITY_TOP)
        inside &= np.abs(self.hertz - bins) <= 3 * self.resolution
        gain = (2 * np.pi * np.maximum(self.hertz, lowest)) ** (-2 * integrations[:, None])
        return sizes * np.sqrt((self.power * gain * inside).sum(axis=1))

    def line_levels(self) -> np.ndarray:
        """The strongest line's power (channel, band) in each of `LINE_BANDS`, in dB.

        A band that is narrower than a bin, or out of the block's reach, has the nearest bin.
        """
        lines = self.power[:, :-2] + self.power[:, 1:-1] + self.power[:, 2:]  # from bin 1
        first = np.clip(np.rint(LINE_BANDS / self.resolution), _LOWEST_BIN + 1, lines.shape[1])
        strongest = np.maximum.reduceat(lines, first.astype(int) - 1, axis=1)[:, :-1]
        return 10 * np.log10(strongest).astype(np.float32)

    def line_frequencies(self) -> np.ndarray:
        """The `LINES` low lines that stand out most in any channel, in Hz: clearest first, then NaN."""
        found = np.full(LINES, np.nan, np.float32)
        bins = min(self.power.shape[1], 2048) // _SPAN * _SPAN
        spans = self.power[:, :bins].reshape(len(self.power), -1, _SPAN)
        height = (spans / np.sort(spans)[..., _SPAN // 2, None]).reshape(len(spans), bins)
        best = height.max(axis=0)
        left, middle, right = best[:-2], best[1:-1], best[2:]
        peaks = 1 + np.flatnonzero((middle > _PROMINENCE) & (middle > left) & (middle >= right))
        hertz = self.hertz[height[:, peaks].argmax(axis=0), peaks]
        real = (
            (peaks > _LOWEST_BIN)
            & (hertz > LINE_BANDS[0])
            & (np.abs(hertz / self.resolution - peaks) < 1)
        )
        hertz = hertz[real][np.argsort(-best[peaks[real]])[:LINES]]
        found[: hertz.size] = hertz
        return found

"""Name a bearing's defect from lines in the envelope spectrum of its residual."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

DEFECTS = ("outer race", "inner race", "roller", "cage")
UNKNOWN = "cannot tell"
RECENT = 9  # blocks whose median decides
RISE = 6.0  # dB by which a defect's lines must have grown since the baseline
MARGIN = 3.0  # dB by which they must lead the next defect's
_SLIP = 0.015  # rollers slip, so a line lies only this near its kinematic frequency


@dataclass(frozen=True)
class Geometry:
    """A rolling bearing with a fixed outer race. The two diameters share any unit."""

    rollers: int
    roller_diameter: float
    pitch_diameter: float
    contact_angle: float = 0.0  # degrees

    def __post_init__(self) -> None:
        if not (self.rollers > 2 and 0 < self.roller_diameter < self.pitch_diameter):
            raise ValueError("needs 3 or more rollers, and 0 < roller_diameter < pitch_diameter")

    def orders(self) -> dict[str, float]:
        """How often each defect strikes in one turn of the shaft."""
        size = self.roller_diameter / self.pitch_diameter
        ratio = size * math.cos(math.radians(self.contact_angle))
        cage = (1 - ratio) / 2
        strikes = (self.rollers * cage, self.rollers * (1 - cage), (1 - ratio**2) / size, cage)
        return dict(zip(DEFECTS, strikes, strict=True))


RIG_BEARING = Geometry(rollers=9, roller_diameter=7.9, pitch_diameter=38.5)  # of the simulated rig


def envelope_spectrum(residuals: np.ndarray, samples: int) -> np.ndarray:
    """Power of the squared residual's modulation, in bins of 1 / `samples` of the sample rate.

    Differencing first keeps the shaft's low tones from beating in it. The result does not
    depend on the signal's size, and ends at an eighth of the sample rate.
    """
    energy = np.diff(residuals) ** 2
    energy = energy / np.maximum(energy.mean(axis=1, keepdims=True), 1e-37) - 1
    return np.abs(fft.rfft(energy, samples)[:, : samples // 8] / samples) ** 2


def line_strengths(spectrum: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """How far, in dB, the first three harmonics of each of `bins` stand above their surroundings."""
    strengths = np.full((len(spectrum), len(bins), 3), np.nan)
    for (defect, harmonic), at in np.ndenumerate(np.outer(bins, (1, 2, 3))):
        if 3 <= at < spectrum.shape[1] / (1 + _SLIP) - 2:
            line = spectrum[:, round(at * (1 - _SLIP)) : round(at * (1 + _SLIP)) + 1].max(axis=1)
            around = np.sort(spectrum[:, max(1, round(at) - 32) : round(at) + 33])
            strengths[:, defect, harmonic] = line / np.maximum(
                around[:, around.shape[1] // 2], 1e-37
            )
    levels = np.ma.masked_invalid(10 * np.log10(np.maximum(strengths, 1)))
    return np.ma.average(levels, axis=2, weights=(2, 1, 1)).filled(0)


def diagnose(strengths: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Each block's defect, or "cannot tell", from the line strengths (block, defect) up to it."""
    rise = np.pad(strengths - np.median(baseline, axis=0), ((RECENT, 0), (0, 0)))
    recent = np.sort(np.lib.stride_tricks.sliding_window_view(rise, RECENT, axis=0))[
        1:, :, RECENT // 2
    ]
    # The outer race strikes at a harmonic of the cage, so a cage defect raises its line too.
    recent[recent[:, 3] > np.maximum(RISE, recent[:, 0] - MARGIN), :3] = 0
    ranked = np.sort(recent, axis=1)
    clear = (ranked[:, -1] > RISE) & (ranked[:, -1] - ranked[:, -2] > MARGIN)
    return np.where(clear, np.array(DEFECTS, object)[recent.argmax(axis=1)], UNKNOWN)

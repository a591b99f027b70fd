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
    energy = np.square(np.diff(residuals))
    pairs = energy[:, :-1:2] + energy[:, 1::2]  # half the transform, for the same low frequencies
    modulation = pairs / np.maximum(pairs.mean(axis=1, keepdims=True), 1e-37) - 1
    return np.square(np.abs(fft.rfft(modulation, samples // 2)[:, : samples // 8]) / (samples // 2))


def line_strengths(spectrum: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """How far, in dB, the first three harmonics of each of `bins` stand above their surroundings."""
    at, last = np.outer(bins, (1, 2, 3))[..., None], spectrum.shape[1] - 1
    weights = ((at >= 3) & (at * (1 + _SLIP) < last))[..., 0] * np.array([2, 1, 1])
    low, high = np.rint(at * (1 - _SLIP)), np.rint(at * (1 + _SLIP))
    near = np.minimum(low + np.arange(min((high - low).max(), last) + 1), high)
    around = np.rint(np.clip(at, 33, last - 32)) + np.arange(-32, 33)
    line, floor = (spectrum[:, np.clip(where, 1, last).astype(int)] for where in (near, around))
    ratio = line.max(axis=-1) / np.maximum(np.sort(floor)[..., 32], 1e-37)
    return 10 * (np.log10(np.maximum(ratio, 1)) * weights).sum(-1) / np.maximum(weights.sum(-1), 1)


def diagnose(rises: np.ndarray) -> np.ndarray:
    """Each block's defect, or "cannot tell", from its and earlier lines' rises (block, defect) in dB."""
    rise = np.pad(rises, ((RECENT, 0), (0, 0)))
    recent = np.sort(np.lib.stride_tricks.sliding_window_view(rise, RECENT, axis=0))[
        1:, :, RECENT // 2
    ]
    ranked = np.sort(recent, axis=1)
    clear = (ranked[:, -1] > RISE) & (ranked[:, -1] - ranked[:, -2] > MARGIN)
    return np.where(clear, np.array(DEFECTS, object)[recent.argmax(axis=1)], UNKNOWN)

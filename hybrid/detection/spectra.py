"""Time-frequency distributions, and the distance between two spectra."""

import numpy as np
from scipy import fft


def time_frequency(
    waveform: np.ndarray, rate: float, *, slices: int = 32, frame: int = 128
) -> tuple[np.ndarray, np.ndarray]:
    """Welch's power density (..., slice, frequency) in each slice of time, and when each begins."""
    frames = np.lib.stride_tricks.sliding_window_view(waveform, frame, axis=-1)[
        ..., :: frame // 2, :
    ]
    window = np.hanning(frame + 1)[:-1]
    density = np.abs(fft.rfft(frames * window)) ** 2 * 2 / (rate * (window**2).sum())
    density[..., [0, -1]] /= 2
    edges = np.unique(np.linspace(0, frames.shape[-2], slices + 1).astype(int))
    return np.add.reduceat(density, edges[:-1], axis=-2) / np.diff(edges)[:, None], edges[:-1] * (
        frame // 2
    ) / rate


def spectral_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The RMS difference in dB between power spectra along their last axis."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(np.mean((10 * np.log10(first / second)) ** 2, axis=-1))

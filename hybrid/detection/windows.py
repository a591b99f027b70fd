"""A block's residual, and its power by frequency band in windows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

BANDS = 8
WINDOWS = 8
KEPT = 6  # the quietest windows; a knock fills one or two, a defect all of them
_FRAME = 64
MIN_SAMPLES = 256


def residual(block: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """What the couplings leave of a centred block, from its first sample that has all its lags."""
    order, size = coupling.shape[2] - 1, block.shape[1]
    result = block[:, order:].copy()
    for lag, matrix in enumerate(np.ascontiguousarray(coupling.transpose(2, 0, 1), block.dtype)):
        result -= matrix @ block[:, order - lag : size - lag]
    return result


def spoilt(missing: np.ndarray, order: int) -> np.ndarray:
    """The samples of a `residual` that rest on a missing one."""
    if not missing.any():
        return missing[order:]
    return np.convolve(missing, np.ones(order + 1, bool), "valid")


def band_levels(residuals: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Power (channel, band) in dB, averaged over the quieter windows of a block."""
    frames = sliding_window_view(residuals, _FRAME, axis=1)[:, :: _FRAME // 2]
    if missing.any():
        frames = frames[:, ~sliding_window_view(missing, _FRAME)[:: _FRAME // 2].any(axis=1)]
    if not frames.size:
        return np.full((len(residuals), BANDS), np.nan, np.float32)
    spectra = fft.rfft(frames * np.hanning(_FRAME + 1)[:-1].astype(np.float32))
    count = frames.shape[1]
    windows = min(WINDOWS, count)
    member = np.arange(count) * windows // count == np.arange(windows)[:, None]
    average = (member / member.sum(axis=1, keepdims=True)).astype(np.float32)
    power = (average @ spectra.view(np.float32) ** 2)[..., 2:]
    power = power.reshape(len(power), windows, BANDS, -1).sum(axis=-1)
    quiet = np.sort(power, axis=1)[:, : -(-windows * KEPT // WINDOWS)].mean(axis=1)
    return 10 * np.log10(np.maximum(quiet, 1e-37))

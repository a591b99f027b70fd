"""Each block's lagged second moments, from which scores, blame and counterfactuals are finished.

Moments have the shape (..., lag, i, j) and hold the mean of ``y_i[t] * y_j[t - lag]``.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

LAGS = 64
FEW = 0.25  # of the channels: fewer mixtures than that are quicker to work with
_TAPER = 32  # samples faded at a block's ends and around dropouts, which would otherwise ring


def lags_for(order: int) -> int:
    """The number of lags that a model of this order needs stored."""
    return max(LAGS, 2 * order)


def taper(missing: np.ndarray) -> np.ndarray:
    """Weights of unit mean square that fade to zero at both ends and at each missing sample."""
    return _taper(missing) if missing.any() else _plain_taper(missing.size)


@lru_cache(maxsize=4)
def _plain_taper(samples: int) -> np.ndarray:
    return _taper(np.zeros(samples, bool))


def _taper(missing: np.ndarray) -> np.ndarray:
    at = np.arange(missing.size)
    before = at - np.maximum.accumulate(np.where(missing, at, -1))
    after = np.minimum.accumulate(np.where(missing, at, at.size)[::-1])[::-1] - at
    ramp = np.sin(np.linspace(0, np.pi / 2, _TAPER + 1, dtype=np.float32)) ** 2
    weights = ramp[np.minimum(np.minimum(before, after), _TAPER)]
    return weights / max(np.sqrt(np.mean(weights**2)), np.float32(1e-9))


def block_moments(block: np.ndarray, lags: int = LAGS) -> np.ndarray:
    """Moments of one centred, finite block of shape (channel, sample).

    The block is cut into pieces of `lags` samples, and each is correlated with itself and the
    next through one short transform (Stockham's method), which is exact.
    """
    channels, samples = block.shape
    pieces = np.pad(block, ((0, 0), (0, -samples % lags))) if samples % lags else block
    own = np.ascontiguousarray(
        fft.rfft(pieces.reshape(channels, -1, lags), 2 * lags).transpose(2, 0, 1)
    )
    joined = own.copy()
    joined[0::2, :, :-1] += own[0::2, :, 1:]
    joined[1::2, :, :-1] -= own[1::2, :, 1:]
    return fft.irfft(joined @ own.conj().swapaxes(1, 2), axis=0)[:lags] / samples


def variances(moments: np.ndarray) -> np.ndarray:
    """Each channel's variance, of shape (..., channel)."""
    return np.einsum("...ii->...i", moments[..., 0, :, :])


@lru_cache
def _parzen(lags: int, reach: int) -> np.ndarray:
    """Parzen's lag window, which is zero from the lag `reach` on."""
    share = np.minimum(np.arange(lags) / reach, 1)
    return np.where(share < 0.5, 1 - 6 * share**2 + 6 * share**3, 2 * (1 - share) ** 3)


@lru_cache
def _bin_widths(lags: int) -> np.ndarray:
    return np.pad(np.ones(lags - 1), 1, constant_values=0.5) / lags


def cross_spectra(moments: np.ndarray, *, smooth: bool) -> np.ndarray:
    """Cross-spectra (..., frequency, i, j) from 0 to half the sample rate, summing to the moments.

    Raw spectra give the exact variance behind any short filter but ripple from bin to bin.
    Smooth ones are seen through Parzen's lag window, and are never negative.
    """
    lags = moments.shape[-3]
    window = _parzen(lags, lags).copy() if smooth else np.ones(lags)
    window[0] = 0.5
    half = fft.rfft(moments * window[:, None, None], 2 * lags, axis=-3)
    return (half + half.conj().swapaxes(-1, -2)) * _bin_widths(lags)[:, None, None]


def toeplitz_gram(moments: np.ndarray, order: int) -> np.ndarray:
    """Cross-products of ``[y[t], y[t-1], ..., y[t-order]]``, laid out as `exact.expand` does."""
    lags = range(order + 1)
    return np.block(
        [[moments[b - a] if b >= a else moments[a - b].T for b in lags] for a in lags]
    ).astype(float)


def response(taps: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """Response (..., frequency, effect, cause) of taps (..., effect, cause, lag), at cycles a sample."""
    delays = np.exp(-2j * np.pi * np.outer(cycles, np.arange(taps.shape[-1])))
    flat = delays @ taps.reshape(*taps.shape[:-3], -1, taps.shape[-1]).swapaxes(-1, -2)
    return flat.reshape(*flat.shape[:-1], *taps.shape[-3:-1])


def residual_taps(coupling: np.ndarray) -> np.ndarray:
    """The filter that turns signals into the residuals of these couplings."""
    taps = -coupling
    taps[..., 0] += np.eye(coupling.shape[-2])
    return taps


def mixed(moments: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The moments (block, group, lag, i, j) among groups of mixtures (group, mixture, channel).

    Where a filter's taps span only a few mixtures of many channels, theirs are all that it needs.
    """
    groups, size, channels = weights.shape
    flat = weights.reshape(-1, channels).astype(np.float32)
    result = np.empty((len(moments), groups, size, moments.shape[1], size), np.float32)
    for block, into in zip(moments, result, strict=True):
        left = flat @ np.ascontiguousarray(block.swapaxes(0, 1), np.float32).reshape(channels, -1)
        both = left.reshape(groups, -1, channels) @ flat.reshape(weights.shape).swapaxes(1, 2)
        into[:] = both.reshape(into.shape)
    return result.swapaxes(2, 3)


def spans_few(coupling: np.ndarray) -> bool:
    """Whether couplings have far fewer lags than channels."""
    return coupling.shape[2] < FEW * len(coupling)


def residual_spectra(
    moments: np.ndarray, coupling: np.ndarray, effects: Sequence[int]
) -> np.ndarray:
    """Smooth power (block, effect, frequency) that couplings leave unexplained in these effects.

    It is smoothed last, and over only the lags that are exact, so what cancels does so fully.
    """
    lags, order = moments.shape[1], coupling.shape[2] - 1
    taps, cycles = residual_taps(coupling)[list(effects)], fft.rfftfreq(2 * lags)
    if spans_few(coupling):  # each lag's taps are one mixture, which is then delayed
        spectra = cross_spectra(mixed(moments, taps.swapaxes(1, 2)), smooth=False)
        delays = response(np.eye(order + 1)[None], cycles)[:, 0]
        raw = np.einsum("befij,fij->bef", spectra, delays[:, :, None] * delays[:, None].conj()).real
    else:
        gain = response(taps, cycles)
        raw = (
            ((gain @ cross_spectra(moments, smooth=False)) * gain.conj())
            .real.sum(axis=-1)
            .swapaxes(-1, -2)
        )
    own = fft.irfft(raw / _bin_widths(lags))[..., :lags] * _parzen(lags, lags - order)
    return (2 * fft.rfft(own, 2 * lags).real - own[..., :1]) * _bin_widths(lags)

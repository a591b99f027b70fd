"""How much healthy levels vary, and how many such deviations a rise amounts to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from twinwatch.hybrid.vibration.indicators import (
    COLUMNS,
    FAINT,
    IMPULSIVE,
    LEAST_SCATTER,
    by_indicator,
)

_FEW = 6  # widens the scatter of n recordings by 6 / n, much as Student's t would
_WANDER = 2.0  # dB; slow change counts as scatter only so far, lest a growing fault hide in it
_RESHAPING = 0.25  # dB of further scatter for each dB by which a band has fallen
_FAR = 3.5  # deviations at which a scatter in amplitude is turned into one in dB
_LASTING = 3  # blocks that must all hold impulses before any of them counts


def _quantiles(values: np.ndarray, *shares: float) -> list[np.ndarray]:
    """Along the first axis. On arrays this small, sorting is several times as fast as NumPy's own."""
    ordered = np.sort(values.T).T
    places = [divmod(share * (len(values) - 1), 1) for share in shares]
    return [
        (1 - part) * ordered[int(below)] + part * ordered[int(below) + (part > 0)]
        for below, part in places
    ]


@dataclass(frozen=True)
class Scatter:
    """Healthy rises in dB, by feature: their median and their standard deviation.

    `quick` is the part of the deviation that shows between one recording and the next.
    """

    centre: np.ndarray
    deviation: np.ndarray
    quick: np.ndarray

    @classmethod
    def of(cls, rises: np.ndarray, recordings: int) -> Self:
        """From rises (block, ..., feature), by quantiles that a normal law turns into deviations.

        Only rises raise alarms, so a long upper tail widens the scatter. Few recordings would
        understate some band's by chance, so no band is taken as steadier than the typical one.
        """
        centre, high, highest = _quantiles(rises, 0.5, 0.9, 0.98)
        [middle] = _quantiles(np.abs(rises - centre), 0.5)
        [step] = _quantiles(np.abs(np.diff(rises, axis=0, prepend=rises[-1:])), 0.9)
        wider = 1 + _FEW / recordings
        quick = wider * step / (1.645 * 2**0.5)
        amplitude = wider * (10 ** ((high - centre) / 20) - 1) / 1.282
        deviation = np.where(
            FAINT,
            20 * np.log10(1 + _FAR * amplitude) / _FAR,
            wider * np.maximum(middle / 0.6745, (high - centre) / 1.282),
        )
        both = np.array([np.minimum(deviation, np.hypot(quick, _WANDER)), quick])
        both = np.where(IMPULSIVE, np.maximum(both, wider * (highest - centre) / 2.054), both)
        bands = both[..., COLUMNS["residual"]]
        bands[:] = np.maximum(bands, _quantiles(bands.T, 0.5)[0].T[..., None])
        return cls(centre, *np.maximum(both, LEAST_SCATTER))


@dataclass
class Impulses:
    """The impulsive rises (channel, block, feature) of each channel's latest scored blocks."""

    latest: np.ndarray

    @classmethod
    def start(cls, channels: int) -> Self:
        return cls(np.zeros((channels, _LASTING, IMPULSIVE.sum()), np.float32))

    def lasting(self, rise: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """Rises (block, channel, feature), with each impulsive one the least of the latest few."""
        held = rise.copy()
        for channel, rows in enumerate(scored.T):
            own = np.concatenate([self.latest[channel], rise[rows, channel][:, IMPULSIVE]])
            least = np.lib.stride_tricks.sliding_window_view(own, _LASTING, axis=0)[1:].min(axis=2)
            held[:, channel][np.ix_(rows, IMPULSIVE)] = least
            self.latest[channel] = own[-_LASTING:]
        return held


def indicator_scores(rise: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each indicator's largest rise in standard deviations: from (..., feature) to (..., indicator).

    Running in moves power between bands, where a fault adds it. So a block in which some bands
    have fallen is allowed more in the others.
    """
    bands, residual = np.sort(rise[..., COLUMNS["spectrum"]]), COLUMNS["residual"]
    fallen = np.minimum(bands[..., bands.shape[-1] // 2], 0) - np.minimum(bands[..., 0], 0)
    deviations = rise / spread
    deviations[..., residual] = rise[..., residual] / np.hypot(
        spread[..., residual], _RESHAPING * fallen[..., None]
    )
    return by_indicator(deviations).astype(np.float32)

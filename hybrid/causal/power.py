"""Each block's power under interventions, from its moments alone.

Few interventions touch more than a few inputs, or a few mixtures of them. Working in those alone
keeps the cost from growing with the fourth power of the number of channels.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from scipy import fft

from twinwatch.hybrid.causal import moments as stored
from twinwatch.hybrid.causal.counterfactual import Altered

_BATCH = 2_000_000  # complex weights held at once
_BRIEF, _BRIEF_BATCHES = 2, 16  # filters of so few lags allow so many times as many blocks


def _filters(altered: Altered, bins: int) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """A few scenarios at a time, with the parts (scenario, changed channel, frequency, input) of their filters."""
    count, rows = len(altered.changed), int(altered.changed.sum())
    step = max(1, _BATCH // (bins * count**2 * rows))
    for start in range(0, len(altered.coupling), step):
        which = slice(start, start + step)
        yield (
            which,
            [part.swapaxes(1, 2) for part in altered.filters(fft.rfftfreq(2 * bins - 2), which)],
        )


def _through(left: np.ndarray, spectra: np.ndarray, right: np.ndarray, groups: int) -> np.ndarray:
    """Re(right S left*) by (block, scenario, channel, group of frequencies), as one product of matrices."""
    weights = np.multiply(left.conj()[..., None], right[..., None, :], order="C")
    weights = weights.reshape(left.shape[0] * left.shape[1], groups, -1).view(float)
    flat = np.ascontiguousarray(spectra).reshape(len(spectra), groups, -1).view(float)
    total = flat.swapaxes(0, 1) @ weights.transpose(1, 2, 0)
    return np.moveaxis(total, 0, -1).reshape(len(spectra), *left.shape[:2], groups)


def _change_by_links(
    altered: Altered, spectra: np.ndarray, groups: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """The power that changed links add to each changed channel. Only those links' causes enter."""
    rows, blocks = np.flatnonzero(altered.changed), len(spectra)
    differs = (altered.coupling != altered.twin.coupling)[:, ~altered.removed]
    causes = np.flatnonzero(differs.any(axis=(0, 1, 3)))
    among = spectra[:, :, causes[:, None], causes]
    across = np.ascontiguousarray(spectra[:, :, rows[:, None], causes].swapaxes(1, 2))
    across = across.reshape(blocks, rows.size, groups, -1).view(float).transpose(1, 2, 0, 3)
    for which, [whole] in _filters(altered, spectra.shape[1]):
        added = np.ascontiguousarray(whole[..., causes] - (rows[:, None, None] == causes))
        weights = added.reshape(len(added), rows.size, groups, -1).view(float).transpose(1, 2, 3, 0)
        with_itself = (across @ weights).transpose(2, 3, 0, 1)
        yield which, 2 * with_itself + _through(added, among, added, groups)


def _restored_power(
    altered: Altered, spectra: np.ndarray, mixtures: np.ndarray, residuals: np.ndarray, groups: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """The changed channels' power when some are restored, from the `spectra` of some `mixtures`."""
    scales = altered.scales(residuals)
    for which, filters in _filters(altered, spectra.shape[1]):
        parts, total = [part @ mixtures.T for part in filters], np.zeros(())
        for p, q in combinations_with_replacement(range(len(parts)), 2):
            scaled = spectra * (scales[p] * scales[q])[..., None, None] if q else spectra
            total = total + (1 if p == q else 2) * _through(parts[p], scaled, parts[q], groups)
        yield which, total


def _mixtures(altered: Altered) -> np.ndarray | None:
    """Orthonormal mixtures (mixture, channel) that span a restoring filter, if a few do."""
    count, before = len(altered.changed), altered.twin.coupling
    if not altered.restored or len(altered.coupling) > 1 or altered.removed.any():
        return None
    touched = (altered.coupling[0] != before).any(axis=(1, 2))
    touched[altered.restored] = True
    taps = np.concatenate([altered.coupling[0][touched], before[touched]]).swapaxes(1, 2)
    spanning = np.vstack([np.eye(count)[altered.changed], taps.reshape(-1, count)])
    return np.linalg.qr(spanning.T)[0].T if len(spanning) < stored.FEW * count else None


def _mixed_moments(
    alterations: Sequence[Altered], moments: np.ndarray
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """By place, the `_mixtures` of those that have any, with their moments. Like sizes share a pass."""
    spans = {
        n: mixtures
        for n, each in enumerate(alterations)
        if (mixtures := _mixtures(each)) is not None
    }
    found: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for size in {len(mixtures) for mixtures in spans.values()}:
        places = [n for n, mixtures in spans.items() if len(mixtures) == size]
        mixed = stored.mixed(moments, np.array([spans[n] for n in places]))
        found |= {n: (spans[n], mixed[:, group]) for group, n in enumerate(places)}
    return found


def power(
    alterations: Sequence[Altered], moments: np.ndarray, *, by_frequency: bool = False
) -> np.ndarray:
    """Counterfactual power (block, scenario, channel[, frequency]) over the measured variance.

    The `alterations` are of one twin, and their scenarios follow each other.
    """
    brief = not by_frequency and all(map(_is_brief, alterations))
    size = max(1, _BATCH * (_BRIEF_BATCHES if brief else 1) // moments[0].size)
    parts = (moments[start : start + size] for start in range(0, len(moments), size))
    return np.concatenate([_power(alterations, part, by_frequency) for part in parts])


def _is_brief(altered: Altered) -> bool:
    """Whether it does without the spectra of all channels at all lags, which are large."""
    return _mixtures(altered) is not None if altered.restored else altered.memory <= _BRIEF


def _power(alterations: Sequence[Altered], moments: np.ndarray, by_frequency: bool) -> np.ndarray:
    lags, count = moments.shape[1:3]
    groups, variances = lags + 1 if by_frequency else 1, stored.variances(moments).astype(float)
    own = variances[..., None]
    if by_frequency:
        own = stored.cross_spectra(np.einsum("blcc->bcl", moments)[..., None, None], smooth=True)[
            ..., 0, 0
        ].real
    restored = sorted({channel for each in alterations for channel in each.restored})
    residuals = (
        stored.residual_spectra(moments, alterations[0].twin.coupling, restored)
        if restored
        else None
    )
    mixed = _mixed_moments(alterations, moments)

    @cache
    def spectra(reach: int) -> np.ndarray:
        return stored.cross_spectra(moments[:, :reach], smooth=by_frequency)

    results = []
    for number, altered in enumerate(alterations):
        result, rows = np.repeat(own[:, None], len(altered.coupling), axis=1), altered.changed
        if residuals is not None and altered.restored:
            mixtures, among = mixed.get(number, (np.eye(count), None))
            own_spectra = (
                spectra(lags) if among is None else stored.cross_spectra(among, smooth=by_frequency)
            )
            measured = residuals[:, np.searchsorted(restored, altered.restored)]
            for which, total in _restored_power(altered, own_spectra, mixtures, measured, groups):
                result[:, which, rows] = total
        elif rows.any():
            # The variance behind a filter needs no lag beyond the filter's own.
            reach = lags if by_frequency else int(min(altered.memory + 1, lags))
            for which, change in _change_by_links(altered, spectra(reach), groups):
                result[:, which, rows] += change
        result = np.maximum(result, 0) / np.maximum(variances, 1e-300)[:, None, :, None]
        result[:, :, altered.removed] = 0
        result[:, ~altered.stable] = np.nan
        results.append(result if by_frequency else result[..., 0])
    return np.concatenate(results, axis=1)

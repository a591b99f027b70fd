"""What each block would have been under an intervention, keeping its own residuals.

With B = I - A, the residuals are B y, and the counterfactual is G (H y + s B y). G inverts the
links that propagate, H holds those whose causes stay as measured, and s, a gain at each
frequency, gives a restored channel's residual its baseline's spectrum. That is a filter of the recording, so it acts on moments as well as on samples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np
from scipy import fft

from hybrid.causal import moments as stored
from hybrid.causal.graph import Graph, Link, index_of, reach
from hybrid.causal.interventions import Intervention

VERDICTS = ("cannot tell", "as measured", "association", "causal", "removed", "unstable")
_BATCH = 2_000_000  # complex weights held at once


@dataclass(frozen=True)
class Twin:
    """The couplings that some blocks ran under, and what interventions can refer to."""

    graph: Graph
    coupling: np.ndarray
    baseline_coupling: np.ndarray
    baseline_residual: np.ndarray  # smooth power, by (channel, frequency)
    days: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Altered:
    """A twin under each point of a plan's grid, flattened to scenarios."""

    twin: Twin
    coupling: np.ndarray  # scenario, effect, cause, lag
    removed: np.ndarray
    restored: list[int]
    changed: np.ndarray  # the channels that may differ from the recording
    stable: np.ndarray
    intervened: bool
    memory: float  # samples that the filter looks back; infinite if anything loops

    @property
    def propagates(self) -> np.ndarray:
        """Under association only a channel's own past carries a change onward."""
        return np.eye(len(self.removed), dtype=bool) | self.twin.graph.causal

    def verdicts(self) -> np.ndarray:
        """How to read each (scenario, channel), as an index into `VERDICTS`."""
        code = VERDICTS.index
        effect = (
            code("causal")
            if self.twin.graph.causal
            else np.where(self.changed, code("association"), code("cannot tell"))
        )
        codes = np.where(
            self.removed, code("removed"), effect if self.intervened else code("as measured")
        )
        return np.where(self.stable[:, None], codes, code("unstable")).astype(np.int8)

    def filters(self, cycles: np.ndarray, which: slice = slice(None)) -> list[np.ndarray]:
        """The fixed part of the filter, then the part that each restored channel's s scales.

        Each has the shape (scenario, frequency, changed channel, input).
        """
        inner, rows = self.propagates[..., None], self.changed
        coupling = self.coupling[which] * self.stable[which, None, None, None]
        loop, residual = (
            stored.residual_taps(coupling * inner),
            stored.residual_taps(self.twin.coupling),
        )
        kept = ~self.removed
        kept[self.restored] = False
        drives = [coupling * ~inner + residual * kept[:, None, None]]
        drives += [residual * (np.arange(kept.size) == k)[:, None, None] for k in self.restored]
        if self.twin.graph.causal:
            gain = np.linalg.inv(stored.response(loop, cycles))[:, :, rows]
            return [gain @ stored.response(drive, cycles) for drive in drives]
        own = stored.response(np.einsum("scck->sck", loop)[:, rows, None], cycles)
        return [stored.response(drive[..., rows, :, :], cycles) / own for drive in drives]

    def scales(self, moments: np.ndarray) -> np.ndarray:
        """The gain (part, block, frequency) of each part of the filter."""
        scales = np.ones((1 + len(self.restored), len(moments), moments.shape[1] + 1))
        if self.restored:
            now = stored.residual_spectra(moments, self.twin.coupling, self.restored)
            least = 1e-7 * now.sum(axis=2, keepdims=True, dtype=float) + 1e-300
            wanted = np.maximum(self.twin.baseline_residual[self.restored], 0)
            scales[1:] = np.sqrt(wanted / np.maximum(now, least)).swapaxes(0, 1)
        return scales


def alter(twin: Twin, plan: Sequence[Intervention]) -> Altered:
    """Apply interventions in order. Those with several values span a grid, the last fastest."""
    channels, order = twin.graph.channels, twin.graph.order
    values = [
        axis.ravel()
        for axis in np.meshgrid(*(step.values or (0.0,) for step in plan), indexing="ij")
    ]
    coupling = np.repeat(twin.coupling[None], values[0].size if plan else 1, axis=0)
    removed, restored = np.zeros((2, len(channels)), bool)
    for step, value in zip(plan, values, strict=True):
        if step.kind == "couplings":
            coupling[:] = twin.days[step.target]
        elif step.kind == "remove":
            removed[index_of(step.target, channels)] = True
        elif step.kind == "baseline":
            k = index_of(step.target, channels)
            coupling[:, k], restored[k] = twin.baseline_coupling[k], True
        else:
            effect, cause, lags = Link.parse(step.target).locate(channels, order)
            link = coupling[:, effect, cause, lags]
            link[:] = value[:, None] * (link if step.kind == "scale" else 1)
    coupling[:, removed] = coupling[:, :, removed] = 0
    changed = (coupling != twin.coupling).any(axis=(0, 2, 3)) | restored
    inner = coupling * (np.eye(len(channels)) + twin.graph.causal > 0)[..., None]
    paths = reach(inner.any(axis=(0, 3)))
    changed = (changed | (paths @ changed)) & ~removed
    stable = _stable(inner, paths)
    depth = paths.sum(axis=1).max()  # no path has more links than its end has ancestors
    memory = np.inf if paths.diagonal().any() else order * (1 + depth)
    return Altered(
        twin,
        coupling,
        removed,
        np.flatnonzero(restored & ~removed).tolist(),
        changed,
        stable,
        bool(plan),
        memory,
    )


def _stable(coupling: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """Whether every feedback loop, instantaneous or lagged, dies away."""
    stable = np.ones(len(coupling), bool)
    for members in np.unique((paths & paths.T)[paths.diagonal()], axis=0):
        loop = coupling[:, members][:, :, members]
        count, order = loop.shape[1], loop.shape[3] - 1
        stable &= np.abs(np.linalg.eigvals(loop[..., 0])).max(axis=1) < 1 - 1e-9
        if order:
            instant = np.eye(count) - loop[..., 0] * stable[:, None, None]
            companion = np.tile(np.eye(count * order, k=-count), (len(loop), 1, 1))
            lagged = loop[..., 1:].swapaxes(2, 3).reshape(len(loop), count, -1)
            companion[:, :count] = np.linalg.solve(instant, lagged)
            stable &= np.abs(np.linalg.eigvals(companion)).max(axis=1) < 1 - 1e-9
    return stable


def power(altered: Altered, moments: np.ndarray, *, by_frequency: bool = False) -> np.ndarray:
    """Counterfactual power (block, scenario, channel[, frequency]) over the measured variance."""
    # The variance behind a filter needs no lag beyond the filter's own.
    short = not (by_frequency or altered.restored)
    lags = int(min(altered.memory + 1, moments.shape[1])) if short else None
    spectra = stored.cross_spectra(moments[:, :lags], smooth=by_frequency)
    blocks, bins, count, _ = spectra.shape
    groups = bins if by_frequency else 1
    own = np.einsum("bfcc->bcf", spectra).real.reshape(blocks, count, groups, -1).sum(axis=-1)
    result = np.repeat(own[:, None], len(altered.coupling), axis=1)
    rows, scales = np.flatnonzero(altered.changed), altered.scales(moments)
    step = max(1, _BATCH // (bins * count**2 * max(rows.size, 1)))
    for start in range(0, len(altered.coupling) if rows.size else 0, step):
        which = slice(start, start + step)
        parts = [part.swapaxes(1, 2) for part in altered.filters(fft.rfftfreq(2 * bins - 2), which)]
        total = np.zeros(())
        for p, q in combinations_with_replacement(range(len(parts)), 2):
            weights = np.multiply(parts[p].conj()[..., None], parts[q][..., None, :], order="C")
            weights = weights.reshape(-1, groups, bins // groups * count**2).view(float)
            scaled = spectra * (scales[p] * scales[q])[..., None, None] if q else spectra
            flat = np.ascontiguousarray(scaled).reshape(blocks, groups, -1).view(float)
            total = total + (1 if p == q else 2) * flat.swapaxes(0, 1) @ weights.transpose(1, 2, 0)
        result[:, which, rows] = np.moveaxis(total, 0, -1).reshape(blocks, -1, rows.size, groups)
    result = (
        np.maximum(result, 0)
        / np.maximum(stored.variances(moments), 1e-300, dtype=float)[:, None, :, None]
    )
    result[:, :, altered.removed] = 0
    result[:, ~altered.stable] = np.nan
    return result if by_frequency else result[..., 0]


def waveform(altered: Altered, block: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """One centred block (channel, sample) under each scenario, starting from rest."""
    size = 2 * fft.next_fast_len(block.shape[1])
    result = np.repeat(block[None] * ~altered.removed[:, None], len(altered.stable), axis=0)
    if altered.changed.any():
        signals, cycles = fft.rfft(block, size).T[..., None], fft.rfftfreq(size)
        bins, pieces = fft.rfftfreq(2 * len(moments)), []
        scales = np.array(
            [np.interp(cycles, bins, gain) for gain in altered.scales(moments[None])[:, 0]]
        )
        step = max(1, _BATCH // altered.coupling[..., 0].size)
        for start in range(0, cycles.size, step):
            parts = np.array(altered.filters(cycles[start : start + step]))
            whole = np.einsum("pf,psfci->sfci", scales[:, start : start + step], parts)
            pieces.append(whole @ signals[start : start + step])
        spectrum = np.concatenate(pieces, axis=1)[..., 0].swapaxes(1, 2)
        result[:, altered.changed] = fft.irfft(spectrum, size)[..., : block.shape[1]]
    result[~altered.stable] = np.nan
    return result

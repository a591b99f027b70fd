"""What each block would have been under an intervention, keeping its own residuals.

With B = I - A, the residuals are B y, and the counterfactual is G (H y + s B y). G inverts the
links that propagate, H holds those whose causes stay as measured, and s, a gain at each
frequency, gives a restored channel's residual its baseline's spectrum. That is a filter of the
recording, so it acts on moments, in `power.py`, as well as on samples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from twinwatch.hybrid.causal import moments as stored
from twinwatch.hybrid.causal.graph import Graph, Link, index_of, reach
from twinwatch.hybrid.causal.interventions import Intervention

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

    def scales(self, residuals: np.ndarray) -> np.ndarray:
        """The gain (part, block, frequency) of each part of the filter.

        `residuals` is the restored channels' power (block, restored, frequency), as measured.
        """
        least = 1e-7 * residuals.sum(axis=2, keepdims=True, dtype=float) + 1e-300
        wanted = np.maximum(self.twin.baseline_residual[self.restored], 0)
        gains = np.sqrt(wanted / np.maximum(residuals, least)).swapaxes(0, 1)
        return np.concatenate([np.ones((1, *gains.shape[1:])), gains])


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
        twin=twin,
        coupling=coupling,
        removed=removed,
        restored=np.flatnonzero(restored & ~removed).tolist(),
        changed=changed,
        stable=stable,
        intervened=bool(plan),
        memory=memory,
    )


def _stable(coupling: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """Whether every feedback loop, instantaneous or lagged, dies away."""
    stable = np.ones(len(coupling), bool)
    loops = {members.tobytes(): members for members in (paths & paths.T)[paths.diagonal()]}
    for members in loops.values():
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


def waveform(altered: Altered, block: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """One centred block (channel, sample) under each scenario, starting from rest."""
    size = 2 * fft.next_fast_len(block.shape[1])
    result = np.repeat(block[None] * ~altered.removed[:, None], len(altered.stable), axis=0)
    if altered.changed.any():
        signals, cycles = fft.rfft(block, size).T[..., None], fft.rfftfreq(size)
        bins, pieces = fft.rfftfreq(2 * len(moments)), []
        residuals = (
            stored.residual_spectra(moments[None], altered.twin.coupling, altered.restored)
            if altered.restored
            else np.zeros((1, 0, bins.size))
        )
        scales = np.array(
            [np.interp(cycles, bins, gain) for gain in altered.scales(residuals)[:, 0]]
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

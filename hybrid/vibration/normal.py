"""Learn what is normal from healthy blocks, and score any block against that."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal import blame
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.vibration import quality
from twinwatch.hybrid.vibration.defaults import THRESHOLD
from twinwatch.hybrid.vibration.indicators import (
    COLUMNS,
    INDICATORS,
    SPEED_POWER,
    features,
    follows_speed,
    general_rise,
)
from twinwatch.hybrid.vibration.regression import QUANTILES, Range, Regression, seen_range
from twinwatch.hybrid.vibration.scatter import Scatter, indicator_scores
from twinwatch.hybrid.vibration.start import typical
from twinwatch.hybrid.vibration.twin import HealthyTwin, batches
from twinwatch.hybrid.vibration.variables import as_dataset

_STRAY = (6.0, 5.0)  # a block this many dB and deviations from the rest is not learnt from
_LINE_DOUBT = 2.0  # a line feels a resonance, or a change of speed, this much more than a band
_LOST_LINES = 6.0  # dB of doubt about the shaft's lines in a block whose speed has been lost
_FALLEN = 3.0  # dB by which a channel must lag the others to be scaled back up for blame
_FAMILIAR = 0.2  # of the baseline's reach: blocks this near tell how the machine drifts


def _typical_rows(
    indicators: xr.Dataset, conditions: xr.Dataset, margin: float
) -> tuple[np.ndarray, np.ndarray, Range]:
    """The channels and the blocks to learn from, and the range of conditions that they cover."""
    ok = quality.usable(conditions)
    if not (rows := np.flatnonzero(ok.any(axis=1))).size:
        raise ValueError("no block was recorded while the machine ran with a working sensor")
    kept, whole = quality.complete(ok[rows])
    rows = rows[whole]
    speed, load = conditions["speed"].values, conditions["load"].values
    seen = Range(seen_range(speed[rows]), seen_range(load[rows]))
    if not (inside := seen.distance(speed[rows], load[rows]) == 0).any():
        seen, inside = Range(seen.speeds, np.full(QUANTILES, np.nan)), ~np.isnan(speed[rows])
    rows = rows[inside]
    level = np.median(indicators["spectrum"].values[rows][:, kept], axis=2, keepdims=True)
    usual = np.ones(rows.size, bool)
    for _ in range(2):  # the first fit is itself pulled by the strays
        learnt = rows[usual]
        fit = Regression.fit(seen, speed[learnt], load[learnt], level[usual], SPEED_POWER[-1:])[0]
        off = level - fit.predict(speed[rows], load[rows])[0]
        off = np.abs(off - np.median(off, axis=0))
        stray = off > np.maximum(
            _STRAY[0] + THRESHOLD * margin, _STRAY[1] * np.quantile(off, 0.75, axis=0) / 1.15
        )
        usual = ~stray.any(axis=(1, 2))
        usual |= not usual.any()
    return kept, rows[usual], seen


def learn(
    indicators: xr.Dataset,
    conditions: xr.Dataset,
    *,
    graph: Graph | Sequence[str] | None = None,
    margin: float = 0.0,
) -> xr.Dataset:
    """Learn a twin, and each indicator's level at any speed and load, from healthy blocks.

    Parameters
    ----------
    indicators, conditions
        From `measure` and `find_conditions`, for the same blocks. Stops, faulty sensors and stray
        blocks are passed over.
    graph
        The twin's links, such as ``"B1->B2"``. The default is the paper's graph.
    margin
        In dB: further doubt about every level, for a baseline that is still short.

    Returns
    -------
    xarray.Dataset
        The normal, for `score`. ``speeds`` and ``loads`` are quantiles of those that it has seen.
    """
    names = [str(name) for name in indicators["channel"].values]
    graph = graph if isinstance(graph, Graph) else Graph.build(names, graph)
    kept, rows, seen = _typical_rows(indicators, conditions, margin)
    indicators, conditions = indicators.isel(time=rows), conditions.isel(time=rows)
    parts = batches(indicators.variables["steady_moments"], np.arange(rows.size))
    mean = sum(own.sum(axis=0, dtype=float) for _, own in parts) / rows.size
    twin = HealthyTwin(
        graph,
        kept,
        mean * np.outer(kept, kept),
        10 * np.log10(np.mean(10 ** (indicators["spectrum"].values.astype(float) / 10), axis=0)),
    )
    levels = features(indicators, conditions, twin, seen.speeds[QUANTILES // 2], learning=True)
    levels[:, ~kept] = np.nan
    speed, load = conditions["speed"].values, conditions["load"].values
    fit, rises = Regression.fit(seen, speed, load, levels, SPEED_POWER)
    recordings = np.unique(conditions["recording"]).size
    return as_dataset(
        {
            "channel": names,
            "kept": kept,
            "link": graph.mask,
            "twin_moments": twin.moments,
            "twin_spectrum": twin.spectrum,
            "speeds": seen.speeds,
            "loads": seen.loads,
            "weights": fit.weights,
            "weight_variance": fit.weight_variance,
            "directions": fit.directions,
            "learnt_rise": rises.astype(np.float32),
            "scatter": Scatter.of(rises, recordings).deviation,
            "recordings": recordings,
            "follows_speed": follows_speed(conditions),
            "margin": margin,
        }
    )


def _innocent_gain(
    expected: np.ndarray, rise: np.ndarray, twin: HealthyTwin, usable: np.ndarray
) -> np.ndarray:
    """The gain in dB (block, channel) that is no source's doing: the conditions', and a weak sensor's.

    The first is one for all channels, as blame would take any small difference for a changed path.
    """
    explained = np.median(expected[..., COLUMNS["spectrum"]] - twin.spectrum, axis=2)
    own = np.where(usable, general_rise(rise), np.nan)
    own -= np.minimum(np.fmax.reduce(own, axis=1, keepdims=True), 0)
    return typical(explained.T)[:, None] + np.where(own < -_FALLEN, own, 0)


def _growth(
    products: np.ndarray, twin: HealthyTwin, usable: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """Each channel's own growth, once a `gain` in dB is taken out."""
    growth = np.full(usable.shape, np.nan, np.float32)
    size = 10 ** (-gain / 20)
    for among, rows in quality.alike(usable):
        scale = size[np.ix_(rows, among)]
        own = products[rows, : blame.ORDER + 1][:, :, among][..., among]
        growth[np.ix_(rows, among)] = blame.own_growth(
            own * (scale[:, :, None] * scale[:, None])[:, None], twin.moments[:, among][..., among]
        )
    return growth


def score(
    indicators: xr.Dataset,
    conditions: xr.Dataset,
    normal: xr.Dataset,
    *,
    threshold: float = THRESHOLD,
) -> xr.Dataset:
    """Compare each block with what is normal at its speed and load. No block affects another.

    Returns
    -------
    xarray.Dataset
        ``indicator_score``, and their largest, ``score``, in standard deviations. ``judged`` is
        false where there is none, and for a block far ``outside`` the normal's speeds or loads,
        unless its rise is more than they could explain. ``rise`` is each feature's, in dB, and
        ``doubt`` how unsure its expected level is. With ``moments``, ``growth`` says where a
        change arises.
    """
    twin, seen = HealthyTwin.of(normal), Range(normal["speeds"].values, normal["loads"].values)
    parts = (normal[name].values for name in ("weights", "weight_variance", "directions"))
    speed, load = conditions["speed"].values, conditions["load"].values
    expected, doubt = Regression(seen, SPEED_POWER, *parts).predict(speed, load)
    doubt[..., COLUMNS["shaft"]] *= _LINE_DOUBT
    doubt = np.hypot(doubt, float(normal["margin"]))
    if normal["follows_speed"]:
        doubt[~conditions["speed_seen"].values, :, COLUMNS["shaft"]] += _LOST_LINES
    rise = features(indicators, conditions, twin, seen.speeds[QUANTILES // 2]) - expected
    usable = quality.usable(conditions) & twin.kept
    distance = seen.distance(speed, load)
    spread = np.hypot(normal["scatter"].values, doubt)
    each = indicator_scores(rise, spread)
    found = {
        "time": indicators["time"].values,
        "channel": normal["channel"].values,
        "recording": conditions["recording"].values,
        "rise": rise.astype(np.float32),
        "doubt": doubt.astype(np.float32),
        "spread": spread.astype(np.float32),
        "outside": distance > 1,
        "familiar": distance < _FAMILIAR,
        **totals(np.where(usable[..., None], each, np.nan), distance[:, None] > 1, threshold),
    }
    if "moments" in indicators:
        gain = _innocent_gain(expected, rise, twin, usable)
        found["growth"] = _growth(indicators["moments"].values, twin, usable, gain)
    return as_dataset(found)


def totals(each: np.ndarray, unsure: np.ndarray, threshold: float) -> dict[str, np.ndarray]:
    """The score that indicators' scores (block, channel, indicator) come to, and whether it counts.

    Where what to expect is `unsure`, a block can be found odd but not normal.
    """
    largest = np.fmax.reduce(each, axis=2)
    return {
        "indicator": np.array(list(INDICATORS)),
        "indicator_score": each,
        "score": largest,
        "threshold": np.array(threshold),
        "judged": np.where(unsure, largest > threshold, np.isfinite(largest)),
    }

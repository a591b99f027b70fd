"""What the results support about an open alarm: its source, its defect and what leads it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal import blame
from twinwatch.hybrid.detection.alarms import CONFIRM, last_start
from twinwatch.hybrid.detection.diagnosis import RECENT, UNKNOWN
from twinwatch.hybrid.vibration.start import typical

_DECIDING = 48  # of the alarm's latest odd blocks
_NAMING = 144  # the same, for the defect
_SUPPORT = 0.2  # the share of those that must name it
_UNEXPLAINED = {"shaft", "velocity", "kurtosis", "peak"}  # what the twin cannot see, or blame


@dataclass(frozen=True)
class Cause:
    """`source` lists components, and is empty where the results cannot tell.

    `indicators` are those that show the trouble, the leading one first.
    """

    source: list[str]
    defect: str
    indicators: list[str]


def _defect(named: np.ndarray) -> str:
    """The defect that a component's odd blocks agree on, or that all the latest name."""
    ranked = [
        *Counter(name for name in named if name != UNKNOWN).most_common(2),
        *[(UNKNOWN, 0)] * 2,
    ]
    (name, count), (_, rival) = ranked[:2]
    if len(named) >= RECENT and len(set(named[-RECENT:])) == 1 and named[-1] != UNKNOWN:
        return str(named[-1])
    return str(name) if count >= max(2, _SUPPORT * len(named), 2 * rival) else UNKNOWN


def find_cause(results: xr.Dataset) -> Cause:
    """From the odd blocks of the alarm that is open at the end of the results."""
    odd = results["judged"] & (results["score"] > results["threshold"])
    rows = np.flatnonzero(odd.any("channel"))
    began = rows.searchsorted(last_start(results["alarm"].any("channel").values))
    rows = rows[max(0, began - CONFIRM + 1) :]
    each = np.nan_to_num(results["indicator_score"].values[rows[-_DECIDING:]], nan=-np.inf)
    alarmed = results["alarm"].values[-1]
    names, each = results["indicator"].values, each[:, alarmed].max(axis=1)
    leading = str(names[np.bincount(each.argmax(axis=1)).argmax()])
    showing = np.mean(each > float(results["threshold"]), axis=0) >= 0.5
    indicators = list(dict.fromkeys([leading, *map(str, names[showing])]))

    components = results["component"].values
    member = results["part_of"].values[:, None] == components
    growth = results["growth"].values
    # A fall that came before the alarm is drift, and no sign that a path has changed with it.
    calm = np.flatnonzero(results["regime"].values[: rows[0]] == results["regime"].values[rows[0]])
    growth = growth[rows] - np.fmin(typical(growth[calm[-_NAMING:]]), 0)
    growth = np.nan_to_num(growth[np.isfinite(growth).any(axis=1)]) @ member
    # Near the end everything shakes, so what the whole alarm showed stands until the latest differ.
    columns = blame.sources(growth[-_DECIDING:]) or blame.sources(growth)
    in_alarm = np.flatnonzero(alarmed @ member).tolist()
    if len(components) == 1 or (len(in_alarm) == 1 and set(indicators) & _UNEXPLAINED):
        columns = in_alarm
    defects = {_defect(results["diagnosis"].values[rows[-_NAMING:], column]) for column in columns}
    defects.discard(UNKNOWN)
    return Cause(
        [str(components[n]) for n in columns],
        defects.pop() if len(defects) == 1 else UNKNOWN,
        indicators,
    )

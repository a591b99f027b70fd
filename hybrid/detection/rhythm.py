"""What an asset's times say: how often its data come, and whether its clock went wrong."""

import numpy as np

_RECENT = np.timedelta64(2 * 365, "D")
_MONTH, _YEAR = np.timedelta64(30, "D"), np.timedelta64(365, "D")
_HOUR = np.timedelta64(1, "h")
_FEWEST_AFTER = 5  # blocks after a gap, for them to be the true history


def usual_gap(times: np.ndarray) -> float:
    """The pause, in hours, that is normal between these sorted times.

    Pauses count by their length, so those between a route's visits, or weekends, outweigh the
    many short ones. The longest is left out, as it may be an outage or a wrong date.
    """
    times = times[~np.isnat(times)]
    gaps = np.sort(np.diff(times[times >= times[-1] - _RECENT]) / _HOUR) if times.size else times
    if not gaps.size:
        return 0.0
    gaps = gaps[: max(1, gaps.size - 1)]
    return float(gaps[np.searchsorted(np.cumsum(gaps), 0.75 * gaps.sum())])


def before_clock_reset(times: np.ndarray, arrived: np.ndarray) -> int:
    """How many of the first of these sorted times come from a clock that was set back.

    They lie long before all the others; and either they `arrived` after those, or they begin
    where clocks start afresh: before 2001, or on a first of January.
    """
    gaps = np.diff(times)
    start = (times[0] + np.timedelta64(14, "h")).astype("M8[D]")  # in any time zone
    afresh = start < np.datetime64("2001") or start - start.astype("M8[Y]") < np.timedelta64(2, "D")
    for count in 1 + np.flatnonzero(gaps[: max(0, times.size - _FEWEST_AFTER)] > _MONTH)[::-1]:
        gap = gaps[count - 1]
        late = arrived[:count].min() > arrived[count] and gap / _HOUR > 20 * usual_gap(
            times[count:]
        )
        if late or (afresh and gap > _YEAR and times[count - 1] - times[0] < gap):
            return int(count)
    return 0

"""Limits that need no baseline: the user's own on the RMS, and ISO 20816-3's on velocity."""

import numpy as np

from twinwatch.hybrid.vibration.indicators import INDICATORS
from twinwatch.hybrid.vibration.variables import Arrays

# Where zones C and D begin, in mm/s
ZONES = {
    "medium rigid": (2.8, 4.5),
    "medium flexible": (4.5, 7.1),
    "large rigid": (4.5, 7.1),
    "large flexible": (7.1, 11.0),
    "none": (np.inf, np.inf),
}
_ANY_CLASS = (11.0, 11.0)  # zone D for every class


def zone_edges(machine_class: str | None) -> tuple[float, float]:
    """The velocities in mm/s above which a machine is in alarm, and in danger."""
    if machine_class is not None and machine_class not in ZONES:
        raise ValueError(f"machine_class must be one of {', '.join(map(repr, ZONES))}")
    return ZONES[machine_class] if machine_class else _ANY_CLASS


def apply_limits(
    scores: Arrays,
    rms: np.ndarray,
    velocity: np.ndarray,
    limit: float | np.ndarray | None,
    machine_class: str | None,
) -> Arrays:
    """Make every block past a limit odd, and severe too unless it is only in zone C.

    `rms` and `velocity` are along (block, channel), and NaN where they are not to be trusted.
    Past its limit, an indicator scores at least the threshold times its share of that limit.
    """
    zone_c, zone_d = zone_edges(machine_class)
    shares = {"rms": rms / (np.nan if limit is None else limit), "velocity": velocity / zone_c}
    each, threshold = scores["indicator_score"].copy(), float(scores["threshold"])
    for name, share in shares.items():
        own = each[..., list(INDICATORS).index(name)]
        own[:] = np.fmax(own, np.where(share > 1, threshold * share, np.nan))
    over = shares["rms"] > 1
    return {
        "indicator_score": each,
        "score": np.fmax.reduce(each, axis=2),
        "judged": scores["judged"] | over | (shares["velocity"] > 1),
        "severe": scores["severe"] | over | (velocity > zone_d),
        "over_limit": over,
    }

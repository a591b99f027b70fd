"""Whether an actuator's position froze while its motor was driven: a jam, or a dead encoder."""

import numpy as np

from twinwatch.hybrid.actuator.motion import Motion
from twinwatch.hybrid.actuator.runs import Run, Setup, Weights

_FORCING = 1.5  # times the highest current of healthy runs
_FLOWING = 0.3  # times their typical current
_SHARE = 0.25  # of a run's windows


def usual_currents(runs: list[Run]) -> np.ndarray:
    """The typical size of healthy runs' current vector, and one that it seldom passes."""
    return np.quantile(np.concatenate([np.abs(run.current_vector()) for run in runs]), (0.5, 0.99))


def is_stalled(weights: Weights, run: Run, setup: Setup) -> bool:
    """Whether many windows stand still against more than a holding current.

    A motor that holds a load draws a steady current. One that is jammed draws more than any
    healthy one did, or is commanded elsewhere; and behind a dead encoder the currents go on turning.
    """
    if run.lost or run.position.size < setup.window:
        return False
    typical, highest = weights["currents"]
    noise, vector = float(weights["noise"]), run.current_vector()
    windows = np.lib.stride_tricks.sliding_window_view(run.position, setup.window)[:: setup.step]
    sliding = Motion.of(run, setup.rate, noise).sliding
    still = (setup.sums(sliding) == 0) & (np.ptp(windows, axis=1) < max(20 * noise, 0.02))
    size = setup.sums(np.abs(vector)) / setup.window
    turning = np.abs(setup.sums(vector)) / setup.window < 0.7 * size
    driven = (size > _FORCING * highest) | (turning & (size > _FLOWING * typical))
    if "command" in run.extra:
        behind = setup.sums(np.abs(run.extra["command"] - run.position)) / setup.window > 1  # rad
        driven |= behind & (size > _FLOWING * typical)
    return bool(np.mean(still & driven) >= _SHARE)

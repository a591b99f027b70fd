"""The one interface to every actuator method."""

import numpy as np

from twinwatch.hybrid.actuator import networks
from twinwatch.hybrid.actuator.detectors import DETECTORS
from twinwatch.hybrid.actuator.motion import Motion, position_noise
from twinwatch.hybrid.actuator.runs import SIGNALS, Outcome, Run, Setup, Weights
from twinwatch.hybrid.actuator.stall import usual_currents

_NO_CURRENT = 0.1  # of healthy runs' typical current


def fit(method: str, runs: list[Run], setup: Setup, *, seed: int = 0) -> Weights:
    """Learn a method's weights, which are plain arrays, from healthy runs."""
    if not (whole := [run for run in runs if not dead_signal(run) and np.ptp(run.position)]):
        raise ValueError(
            f"{dead_signal(runs[0]) or 'position'} is flat or missing in the healthy runs; check `columns`"
        )
    runs = whole
    shared = {"noise": np.array(position_noise(runs)), "currents": usual_currents(runs)}
    with networks.alone():
        return shared | DETECTORS[method].call("fit", runs, setup, seed)


def apply(method: str, weights: Weights, run: Run, setup: Setup) -> Outcome:
    """Score a run's windows. One that lacks over half its samples has no score."""
    with networks.alone():
        outcome = DETECTORS[method].call("apply", weights, run, setup)
    outcome.score[setup.sums(run.known) < setup.window / 2] = np.nan
    return outcome


def run_score(weights: Weights, run: Run, setup: Setup, outcome: Outcome) -> float:
    """The upper quartile of the windows that move; NaN if the run hardly does, or a sensor is dead."""
    sliding = Motion.of(run, setup.rate, float(weights["noise"])).sliding
    scores = outcome.score[(setup.sums(sliding) >= setup.window / 4) & np.isfinite(outcome.score)]
    return (
        float(np.quantile(scores, 0.75))
        if scores.size and sliding.sum() >= setup.window and not dead_signal(run, weights)
        else np.nan
    )


def rmse(run: Run, outcome: Outcome) -> float:
    """The reconstruction's error in radians; NaN for a method that has none."""
    if outcome.reconstruction is None:
        return np.nan
    return float(np.sqrt(np.mean((outcome.reconstruction - run.position) ** 2)))


def dead_signal(run: Run, weights: Weights | None = None) -> str:
    """The signal, if any, that is missing, or stayed flat while the others show that the motor turned."""
    if run.lost:
        return run.lost
    spread = np.sort(run.currents.std(axis=1))
    if np.ptp(run.position) == 0:
        return ""  # at rest, or stalled
    if weights and np.ptp(run.position) > 1 and spread[-1] < _NO_CURRENT * weights["currents"][0]:
        return "current"
    # The three currents of a star sum to zero, so one that reads nothing leaves the others' sum.
    if spread[0] <= 0.1 * spread[1] and run.currents.sum(axis=0).std() >= 0.5 * spread[1]:
        return SIGNALS[int(run.currents.std(axis=1).argmin())]
    return next(
        (
            name
            for name, values in run.extra.items()
            if name == "output" and np.ptp(values) == 0 and np.ptp(run.position) > 1
        ),
        "",
    )

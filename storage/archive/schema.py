"""Every result's name, dimensions, meaning and units."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr


class Variable(NamedTuple):
    """In `units`, ``{}`` stands for the signals' own."""

    dims: str
    long_name: str
    units: str = ""


LABELS = ("part_of",)  # coordinates, though no dimension has their name
_LINK = "effect cause lag"
BEARINGS = {
    "time": Variable("time", "start of the block, UTC"),
    "day": Variable("day", "day on the site's clock"),
    "channel": Variable("channel", "sensor channel"),
    "component": Variable("component", "bearing, which may have several channels"),
    "effect": Variable("effect", "channel that is explained"),
    "cause": Variable("cause", "channel that explains it"),
    "lag": Variable("lag", "delay from cause to effect", "samples"),
    "scenario": Variable("scenario", "counterfactual scenario"),
    "frequency": Variable("frequency", "frequency", "Hz"),
    "envelope_frequency": Variable("envelope_frequency", "frequency of modulation", "Hz"),
    "slice": Variable("slice", "time within the block", "s"),
    "view": Variable("view", "the latest block, its counterfactual, or a block of the baseline"),
    "defect": Variable("defect", "part of a bearing"),
    "indicator": Variable("indicator", "what an alarm is raised on"),
    "failure": Variable("failure", "time of a failure, UTC"),
    "running": Variable("time", "false where the machine stood still"),
    "learning": Variable("time", "true until the block's baseline is complete"),
    "in_baseline": Variable("time", "true for the blocks that a twin was learnt on"),
    "regime": Variable("time", "number of the block's baseline; -1 where it has none"),
    "recording": Variable("time", "number of the recording that the block is a piece of"),
    "speed": Variable("time", "shaft speed that the block is judged at", "rpm"),
    "load": Variable("time", "load that the block is judged at"),
    "speed_ratio": Variable(
        "time", "speed seen in the signal, over that of the first recordings", "1"
    ),
    "tachometer_fault": Variable("time", "true where the speed in the file was not believed"),
    "outside": Variable("time", "true where speed or load lie far outside the baseline's"),
    "sensor": Variable("time channel", "ok, dead, duplicate, missing, repeated, weak or rescaled"),
    "missing": Variable("time channel", "samples lost to dropouts", "samples"),
    "clipped": Variable("time channel", "samples at the end of the sensor's range", "samples"),
    "rms": Variable("time channel", "RMS about the block's mean", "{}"),
    "kurtosis": Variable("time channel", "kurtosis, which is 3 for Gaussian noise", "1"),
    "peak": Variable("time channel", "largest distance from the block's mean", "{}"),
    "velocity": Variable("time channel", "RMS velocity, as ISO 20816-3 measures it", "mm/s"),
    "indicator_score": Variable(
        "time channel indicator", "the indicator's rise over what is normal", "standard deviations"
    ),
    "score": Variable(
        "time channel", "the largest of the indicators' scores", "standard deviations"
    ),
    "leading": Variable("time channel", "the indicator behind a score above the threshold"),
    "threshold": Variable(
        "", "score above which three recordings in a row raise an alarm", "standard deviations"
    ),
    "judged": Variable("time channel", "true where the score counts for or against an alarm"),
    "alarm": Variable("time channel", "true from the block that confirms an alarm until it clears"),
    "danger": Variable("time channel", "true while an alarm calls for action now"),
    "growth": Variable(
        "time channel", "growth of the channel's own noise power since the baseline", "1"
    ),
    "blame": Variable(
        "time channel", "share of the change since the baseline that arises in this channel", "1"
    ),
    "diagnosis": Variable(
        "time component", "defect whose lines have grown in the envelope spectrum"
    ),
    "part_of": Variable("channel", "the component that a channel belongs to"),
    "coupling": Variable(f"day {_LINK}", "IMRNNS's couplings", "effect per cause"),
    "coupling_exact": Variable(f"day {_LINK}", "least-squares couplings", "effect per cause"),
    "coupling_stderr": Variable(
        f"day {_LINK}", "standard error of the least-squares couplings", "effect per cause"
    ),
    "block_coupling": Variable(
        f"time {_LINK}", "IMRNNS's couplings, block by block", "effect per cause"
    ),
    "fitted": Variable(
        "day channel",
        "false where a channel is left out of the day's fit, which makes its couplings NaN",
    ),
    "link": Variable(_LINK, "true for the links of the graph in use"),
    "link_stability": Variable(_LINK, "share of resamples in which discovery finds the link", "1"),
    "counterfactual_rms": Variable("time scenario channel", "RMS under the scenario", "{}"),
    "verdict": Variable(
        "scenario channel", "as measured, causal, association, cannot tell, removed or unstable"
    ),
    "counterfactual_spectrum": Variable(
        "time scenario channel frequency", "power density under the scenario", "{}²/Hz"
    ),
    "spectral_distance": Variable(
        "time scenario channel", "RMS distance from the reference day's mean spectrum", "dB"
    ),
    "waveform": Variable(
        "time scenario channel sample", "samples under the scenario, without their mean", "{}"
    ),
    "counterfactual_tfd": Variable(
        "time scenario channel slice frequency", "power density through the block", "{}²/Hz"
    ),
    "tfd": Variable(
        "view slice frequency",
        "power density through a block, in the channel most to blame",
        "{}²/Hz",
    ),
    "envelope": Variable(
        "channel envelope_frequency", "envelope spectrum of the latest residuals", "1"
    ),
    "envelope_baseline": Variable(
        "channel envelope_frequency", "envelope spectrum of the baseline's residuals", "1"
    ),
    "defect_frequency": Variable(
        "defect", "how often each defect strikes at the latest speed", "Hz"
    ),
    "over_limit": Variable("time channel", "true where a trusted RMS is above the limit"),
    "limit": Variable("channel", "RMS that the user wants to stay under", "{}"),
    "forecast": Variable("channel", "when the RMS passed the limit, or is likeliest to, UTC"),
    "forecast_low": Variable("channel", "earliest time of reaching the limit, UTC"),
    "forecast_high": Variable("channel", "latest time of reaching the limit, UTC"),
    "lead_time": Variable("indicator failure", "warning before the failure", "h"),
    "false_alarms": Variable(
        "indicator failure", "episodes that ended before the failure's horizon", "1"
    ),
    "failure_auc": Variable(
        "indicator failure", "AUC of blocks within the failure's horizon against earlier ones", "1"
    ),
}
_CASE = "method fault severity"
ACTUATOR = {
    "method": Variable("method", "detection method"),
    "run": Variable("run", "the run's path within the source"),
    "window": Variable("window", "time from the run's start to the window's end", "s"),
    "fold": Variable("fold", "fold of the healthy runs"),
    "fault": Variable("fault", "labelled fault"),
    "severity": Variable("severity", "labelled severity", "1"),
    "false_positive_rate": Variable(
        "false_positive_rate", "share of healthy windows above a threshold", "1"
    ),
    "elapsed": Variable("elapsed", "time from the run's start", "s"),
    "run_time": Variable("run", "start of the run, UTC; missing if its file does not say"),
    "training": Variable("run", "true for the healthy runs that are learnt from"),
    "run_fold": Variable("run", "the fold whose model, which never saw the run, scores it"),
    "missing": Variable("run", "samples lost to dropouts", "samples"),
    "score": Variable(
        "method run window", "anomaly indicator, from a model that never saw the run"
    ),
    "run_score": Variable("method run", "upper quartile of the scores of windows that move"),
    "threshold": Variable("method run", "run score that gives the stated false-alarm rate"),
    "alarm": Variable("method run", "true where the run's score is above the threshold"),
    "verdict": Variable("run", "learning, healthy, odd, stalled or cannot tell"),
    "sign": Variable("run", "the indicator that leads the run's score"),
    "asset_alarm": Variable("run", "true while odd runs persist"),
    "asset_danger": Variable("run", "true while the alarm calls for action now"),
    "friction_change": Variable("run", "estimated dry friction against healthy: 0.2 is +20 %", "1"),
    "rmse": Variable("method fold", "reconstruction error on held-out healthy runs", "rad"),
    "auc": Variable(_CASE, "area under the ROC curve, over windows", "1"),
    "auc_low": Variable(_CASE, "lower end of the AUC's 95 % interval, resampling runs", "1"),
    "auc_high": Variable(_CASE, "upper end of the AUC's 95 % interval, resampling runs", "1"),
    "roc": Variable(
        f"{_CASE} false_positive_rate", "share of faulty windows above the same threshold", "1"
    ),
    "position": Variable("elapsed", "measured position in the worst run", "rad"),
    "reconstruction": Variable(
        "method elapsed", "position that a healthy actuator would have had in the worst run", "rad"
    ),
}


def build(
    schema: Mapping[str, Variable],
    values: Mapping[str, Any],
    *,
    unit: str = "",
    grid: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Name, shape and describe results. A sweep's `grid` of dimensions stands in for ``scenario``."""
    variables: dict[str, Any] = {
        name: (name, np.array(axis), {"long_name": name}) for name, axis in (grid or {}).items()
    }
    for name, value in values.items():
        dims, long_name, units = schema[name]
        shape = [
            d
            for dim in dims.split()
            for d in (grid if dim == "scenario" and grid is not None else [dim])
        ]
        described = {"long_name": long_name} | (
            {"units": units.format(unit or "signal units")} if units else {}
        )
        # Left to itself, xarray would go through an array of text to see whether it holds dates.
        text = isinstance(value, np.ndarray) and value.dtype == object and shape != [name]
        variables[name] = xr.Variable(shape, value, described, fastpath=text)
    return xr.Dataset(variables).set_coords([name for name in LABELS if name in variables])

"""`make accuracy`: the figures of docs/figures.md that are not about speed. Name parts to run only those."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import xarray as xr

import twinwatch
from benchmarks import trials
from benchmarks.measure import POOL, data, header, main, row, run_asset
from benchmarks.verdicts import other_machines, pumps, whole_lives
from twinwatch.hybrid.actuator import anchored
from twinwatch.hybrid.actuator.runs import Motor, Run, Setup
from twinwatch.hybrid.actuator.simulator import simulate
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.causal.imrnns import Network
from twinwatch.hybrid.detection.auc import auc
from twinwatch.hybrid.detection.forecast import forecast

BEARINGS = {
    "Test 2": "ims/2nd_test",
    "Bearing1_2": "femto/Bearing1_2",
    "Bearing3_1": "femto/Bearing3_1",
}


def _replay_forecasts(results):
    """At each block in alarm, forecast when the loudest channel's RMS will stay at twice, and four times, its baseline."""
    channel = int(
        (results.rms[-10:].max("time") / results.rms[:144].median("time")).argmax("channel")
    )
    rms, start = results.rms.values[:, channel], int(results.alarm.any("channel").argmax("time"))
    hours = (results.time - results.time[0]).values / np.timedelta64(1, "h")
    healthy = np.median(rms[:144])
    for factor in (2, 4):
        end = int((pd.Series(rms).rolling(3).median() >= factor * healthy)[start:].idxmax())
        ours, line = [], []
        for now in range(start, end):
            past, left = slice(start, now + 1), hours[end] - hours[now]
            if ahead := forecast(hours[past], rms[past], healthy, factor * healthy):
                slope, level = np.polyfit(hours[past] - hours[now], rms[past], 1)
                ours.append((abs(ahead[1] - left), ahead[0] <= left <= ahead[2], left))
                line.append(abs((factor * healthy - level) / slope - left) if slope > 0 else np.inf)
        error, covered, left = np.array(ours).T if ours else [[np.nan]] * 3
        yield (
            f"{factor} times",
            end - start,
            len(ours),
            np.median(left),
            np.median(error),
            np.median(line or [np.nan]),
            np.mean(covered),
        )


def _paper(folder, results):
    day18, day12 = results.sel(time="2004-02-18"), "2004-02-12"
    header("Day", "B4 into B1, lag 0", "Lag 1", "IMRNNS's largest error", "LMS's")
    signals = twinwatch.open_signals(folder / "archive/a")
    for day in results.day[:-1].dt.strftime("%F").values:
        mine, blocks = results.sel(day=day), signals.samples.sel(time=day).values
        plain = Network(Graph.build(results.channel.values), blocks[0].std(axis=1))
        plain.hidden[:] = plain.output[:] = 0  # only the bias can then learn, which is LMS
        for block in blocks:
            plain.learn(block - block.mean(axis=1, keepdims=True), np.array([[0, block.shape[1]]]))
        errors = (
            float(abs(fit - mine.coupling_exact).max()) for fit in (mine.coupling, plain.mean())
        )
        row(
            day,
            *mine.coupling_exact.sel(effect="B1", cause="B4").values.round(3),
            *(round(error, 4) for error in errors),
        )
    header("B1", "Figure")
    for name in ("without_B3", "baseline_B1"):
        ratio = (
            day18.counterfactual_rms.sel(scenario=name, channel="B1").mean()
            / day18.rms.sel(channel="B1").mean()
        )
        row(f"RMS on 18 February, {name}", f"{float(ratio) - 1:+.2%}")
    for steps in ((), ("couplings 2004-02-18",)):
        swept = twinwatch.sweep(folder, *steps, reference="2004-02-18", executor=POOL)
        row(
            f"12 February's distance from the 18th {steps}",
            f"{float(swept.spectral_distance.sel(time=day12, channel='B1').mean()):.2f} dB",
        )
    row(
        "largest blame in blocks 540 to 981",
        f"{float((results.blame[540:982].argmax('channel') == 0).mean()):.1%}",
    )
    row(
        "first diagnosis", int((results.diagnosis != "cannot tell").any("component").argmax("time"))
    )


def bearings():
    hindsight, forecasts = [], []
    for name, source in BEARINGS.items():
        format = source.partition("/")[0]
        asset = f'kind = "bearings"\nformat = "{format}"\nsource = "{data() / source}"\n'
        with run_asset(asset) as (folder, results):
            end = results.time[results.running][-1].values.astype("M8[s]")
            (folder / "site.toml").write_text(f"[assets.a]\n{asset}failures = [{end}]")
            twinwatch.run(folder, executor=POOL)
            judged = xr.open_dataset(folder / "archive/a", engine="twinwatch").isel(failure=0)
            for indicator in ("residual", "coupling drift", "rms"):
                each = judged.sel(indicator=indicator)
                hindsight.append(
                    (
                        name,
                        int(results.alarm.any("channel").argmax("time")),
                        indicator,
                        float(each.lead_time),
                        int(each.false_alarms),
                        round(float(each.failure_auc), 3),
                    )
                )
            forecasts += [(name, *cells) for cells in _replay_forecasts(results)]
            if format == "ims":
                _paper(folder, results)
    header("Run", "Twin's first alarm", "Indicator", "Lead time (h)", "False alarms", "AUC")
    for cells in hindsight:
        row(*cells)
    header(
        "Run",
        "Limit",
        "Blocks to go",
        "Forecasts",
        "Time left (h)",
        "Error (h)",
        "Line's error (h)",
        "Covered",
    )
    for cells in forecasts:
        row(*cells)


def rigs():
    with ProcessPoolExecutor(2) as pool:
        header("Channels", "Trials", "Planted source named", "Cannot tell", "Wrong")
        for channels in (4, 12):
            found = list(pool.map(trials.root_cause, range(100, 160), [channels] * 60))
            right, none = (
                sum(named == [planted] for planted, named in found),
                sum(not named for _, named in found),
            )
            row(channels, len(found), right, none, len(found) - right - none)


def _aucs(results):
    header(
        "Method", "RMSE (rad)", *(f"AUC at +{severity:.0%}" for severity in results.severity.values)
    )
    for n, method in enumerate(results.method.values):
        row(method, float(results.rmse[n].mean()), *results.auc[n, 0].values.round(4))


def actuators():
    gem = data() / "actuator/gem"
    motor = "motor = { pole_pairs = 3, back_emf = 0.36, inertia = 2e-3 }"
    with run_asset(
        f'kind = "actuator"\nsource = "{gem}"\nlabels = "{gem}/labels.csv"\n{motor}'
    ) as (
        _,
        results,
    ):
        _aucs(results)
        truth, tested = (
            pd.read_csv(gem / "labels.csv").severity[60:].to_numpy(),
            results.isel(run=slice(60, None), method=0),
        )
        header("Friction", "Runs flagged of 20", "Mean error of friction_change")
        for severity in np.unique(truth):
            row(
                f"+{severity:.0%}",
                int(tested.alarm[truth == severity].sum()),
                float(abs(tested.friction_change - truth)[truth == severity].mean()),
            )
    from twinwatch.jobs.compute.cluster import connect

    with (
        connect() as ray,
        run_asset(
            'kind = "actuator"\nsimulation = "paper"\nfolds = 2\nmethods = ["anchored", "pilstm", "physics", "lstm", "deep_sad"]',
            ray,
        ) as (_, results),
    ):
        _aucs(results)


def faults():
    setup, names = (
        Setup(Motor(3, 0.36, 2e-3), 100.0),
        ("dry_friction", "backlash", "phase_short", "eccentricity", "gain_drift"),
    )
    made = {
        fault: [simulate(f"{fault} {n}", fault=fault, severity=0.2) for n in range(20)]
        for fault in ("none", *names)
    }
    made["training"] = [simulate(f"training {n}") for n in range(40)]
    header("Signals", "LSTM", "RMSE (rad)", *names)
    for count, lstm in ((4, True), (4, False), (6, True), (6, False)):
        runs = {
            name: [Run.of(dict(list(signals.items())[:count])) for signals in group]
            for name, group in made.items()
        }
        weights = anchored.fit(runs.pop("training"), setup, 0, lstm=lstm)
        outcomes = {
            name: [anchored.apply(weights, run, setup) for run in group]
            for name, group in runs.items()
        }
        scores = {
            name: np.concatenate([outcome.score for outcome in group])
            for name, group in outcomes.items()
        }
        error = np.std(
            [
                outcome.reconstruction - run.position
                for outcome, run in zip(outcomes["none"], runs["none"], strict=True)
            ]
        )
        row(
            "currents, position" + ", command, output" * (count == 6),
            "yes" if lstm else "no",
            round(error, 3),
            *(round(auc(scores["none"], scores[name]), 3) for name in names),
        )


if __name__ == "__main__":
    main([whole_lives, other_machines, pumps, bearings, rigs, actuators, faults])

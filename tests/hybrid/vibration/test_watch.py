import numpy as np
import pytest
import xarray as xr

import twinwatch
from benchmarks import trials
from benchmarks.lives import first
from benchmarks.pump import Pump, varying
from twinwatch.hybrid.vibration.baseline import unsteadiness
from twinwatch.hybrid.vibration.regression import Range, Regression, seen_range

PUMP = Pump(samples=2048)


@pytest.fixture(scope="module")
def indicators():
    """A pump at ever other speeds and loads, with a defect from recording 300."""
    rpm, load = varying(320, 0)
    blocks = PUMP.history(320, rpm=rpm, load=load, defect=np.arange(320) >= 300)
    return twinwatch.measure(PUMP.signals(blocks, speed=rpm, load=load))


def test_the_four_steps_work_on_their_own_and_in_any_chunks(indicators):
    conditions = twinwatch.find_conditions(indicators)

    def blocks(*span):
        return [each.isel(time=slice(*span)) for each in (indicators, conditions)]

    normal = twinwatch.learn(*blocks(144))
    scores = twinwatch.score(*blocks(144, None), normal)
    assert first(twinwatch.judge(scores)[0].alarm) == 302 - 144
    parts = [
        twinwatch.score(*blocks(start, start + 44), normal).score for start in range(144, 320, 44)
    ]
    xr.testing.assert_allclose(xr.concat(parts, "time"), scores.score, atol=1e-4)


@pytest.mark.parametrize("stop", [9, 13, 100, 145, 170, 302, 303])
def test_nothing_looks_ahead(indicators, stop):
    names = ["score", "indicator_score", "judged", "alarm", "danger", "learning", "speed"]
    whole, part = (twinwatch.watch(indicators.isel(time=slice(end)))[names] for end in (None, stop))
    xr.testing.assert_allclose(part, whole.isel(time=slice(stop)), atol=1e-4)


def test_predictions_cover_within_the_range_and_are_less_sure_beyond():
    """Levels that follow a power of the speed, with a resonance, and noise of 0.5 dB."""
    random = np.random.default_rng(0)
    rpm, load = varying(1144, 0)
    truth = 40 * np.log10(rpm) + 3 * np.exp(-(((rpm - 1300) / 200) ** 2)) + load / 20
    levels = truth[:, None, None] + random.normal(0, 0.5, (1144, 20, 1))
    seen = Range(seen_range(rpm[:144]), seen_range(load[:144]))
    fit, rises = Regression.fit(seen, rpm[:144], load[:144], levels[:144], np.array([1.5]))
    expected, doubt = fit.predict(rpm[144:], load[144:])
    inside = np.abs(levels[144:] - expected) < 1.96 * np.hypot(doubt, rises.std(axis=0))
    assert 0.93 < inside.mean() < 0.97 and rises.std() == pytest.approx(0.5, rel=0.05)
    doubts = fit.predict(np.array([1400.0, 2000, 3000]), np.full(3, 60))[1][:, 0, 0]
    assert doubts[0] < 0.25 and doubts[1] > 0.5 and doubts[2] > 2


def test_varying_speed_and_load_cost_little_sensitivity():
    fixed, varied = (
        [trials.size_at_alarm(seed, given) for seed in range(3)]
        for given in (None, ("rpm", "load"))
    )
    assert np.median(varied) <= 1.5 * np.median(fixed) < 1 and np.isfinite([fixed, varied]).all()


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=[pytest.mark.slow] * ("ten minutes" in kind))
        for kind in trials.HEALTHY
    ],
)
def test_twenty_healthy_years_raise_no_alarm(kind):
    found = trials.healthy_years(kind, 0)
    assert not trials.alarms_in(found) and found.judged[found.running].mean() > 0.9


def test_the_slowest_growth_is_still_caught():
    rise = np.linspace(0, 6, 6000)
    found = twinwatch.watch(
        twinwatch.measure(Pump().signals(Pump().history(rise.size, gain=10 ** (rise / 20))))
    )
    assert 3 < rise[first(found.alarm)] < 4.5


def test_impulses_alone_raise_an_alarm_but_occasional_knocks_do_not():
    random, blocks = np.random.default_rng(0), PUMP.history(420)[:, :1]
    knocked = (random.random(420) < 0.01) | (np.arange(420) >= 400)
    blocks[knocked, 0, 1000:1004] += [1, -1, 1, -1]
    found = twinwatch.watch(twinwatch.measure(PUMP.signals(blocks)))
    assert 400 < first(found.alarm) <= 404 and found.leading[-1, 0] in ("kurtosis", "peak")


@pytest.mark.parametrize(
    ("shape", "kind"),
    [(np.linspace(0, 3, 144), "trend"), (3.0 * (np.arange(144) > 70), "step"), (np.zeros(144), None)],
)  # fmt: skip
def test_an_unsteady_baseline_is_pointed_out(shape, kind):
    rises = np.random.default_rng(0).normal(0, 0.3, (144, 8)) + shape[:, None]
    assert (unsteadiness(rises) or [None])[0] == kind

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import roc_auc_score, roc_curve

from twinwatch.hybrid.detection import alarms, auc, hindsight, rhythm, thresholds
from twinwatch.hybrid.detection.forecast import forecast


def _scores(odd, every="10min", recording=None, **more):
    """One channel's scores: 9 where `odd` is 1, 0 where it is 0, and none where it is NaN."""
    dims, odd = ("time", "channel"), np.asarray(odd, float)
    return xr.Dataset(
        {
            "score": (dims, 9 * odd[:, None]),
            "threshold": 3.5,
            "recording": ("time", np.arange(odd.size) if recording is None else recording),
            **{name: (dims, values[:, None]) for name, values in more.items()},
        },
        {"time": pd.date_range("2024", periods=odd.size, freq=every)},
    )


def _episodes(scores, level="alarm", **options):
    return alarms.episodes(alarms.judge(scores, **options)[0][level].values[:, 0]).tolist()


def _marked(count, *spans):
    return np.isin(np.arange(count), np.r_[spans])


def test_an_alarm_starts_on_the_third_recording_outlasts_a_dip_and_clears():
    odd = _marked(800, 20, 40, 41, slice(100, 120), slice(200, 220))
    assert _episodes(_scores(odd)) == [[102, 219 + 144]]
    assert _episodes(_scores(odd, "7D")) == [[102, 119 + 6], [202, 219 + 6]]


def test_pieces_of_one_recording_confirm_nothing():
    recording = np.arange(80) // 4
    assert _episodes(_scores(_marked(80, slice(8, 16)), recording=recording)) == []
    assert _episodes(_scores(_marked(80, slice(8, 20)), recording=recording)) == [[16, 80]]


def test_a_fault_that_shows_in_every_other_recording_alarms():
    assert _episodes(_scores(np.arange(60) % 2)) == [[23, 60]]


def test_blocks_with_no_score_neither_break_a_run_nor_clear_an_alarm():
    assert _episodes(_scores([1, np.nan, 1, np.nan, 1, *[np.nan] * 300])) == [[4, 305]]


def test_danger_is_confirmed_and_cleared_on_its_own():
    scores = _scores(np.ones(400), severe=_marked(400, 50, slice(100, 110)))
    assert _episodes(scores, "danger") == [[102, 109 + 144]] and _episodes(scores) == [[2, 400]]


@pytest.mark.parametrize("cut", [1, 101, 102, 333])
def test_going_on_from_a_state_equals_judging_the_whole(cut):
    random = np.random.default_rng(0)
    odd = random.random(900) < np.repeat([0.1, 0.8, 0, 0, 0, 0.6], 150)
    scores = _scores(odd, recording=np.arange(900) // 2, severe=random.random(900) < 0.9)
    first, state = alarms.judge(scores.isel(time=slice(cut)))
    second = alarms.judge(scores.isel(time=slice(cut, None)), state)[0]
    whole = alarms.judge(scores)[0]
    xr.testing.assert_equal(xr.concat([first, second], "time"), whole)
    assert len(alarms.episodes(whole.danger.values[:, 0])) == 2


def _hours(*parts):
    return np.datetime64("2024-01-01", "ns") + (np.concatenate(parts) * 3600).astype("m8[s]")


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (_hours(np.arange(500)), 1),
        (_hours(np.arange(50), 5000 + np.arange(50)), 1),
        (_hours(*[720 * visit + np.arange(40) / 39 for visit in range(6)]), 719),
        (_hours(*[24 * day + np.arange(9) for day in range(70) if day % 7 < 5]), 64),
    ],
    ids=["hourly", "one outage", "monthly visits", "working days"],
)
def test_the_usual_gap(times, hours):
    assert rhythm.usual_gap(times) == pytest.approx(hours)


def test_auc_and_roc_equal_scikit_learns():
    random = np.random.default_rng(0)
    negative, positive = random.normal(size=700).round(1), random.normal(1, size=300).round(1)
    truth, scores = np.repeat([0, 1], [700, 300]), np.append(negative, positive)
    assert auc.auc(np.append(negative, np.nan), positive) == pytest.approx(
        roc_auc_score(truth, scores), abs=1e-12
    )
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    best = true[np.searchsorted(false, auc.FALSE_POSITIVE_RATES, "right") - 1]
    np.testing.assert_allclose(auc.roc(negative, positive), best, atol=0.04)


def test_auc_intervals_cover_when_windows_share_their_run():
    from scipy.stats import norm

    random, hits = np.random.default_rng(0), []
    for _ in range(200):
        runs = [
            random.normal(mean, 1, (20, 1)) + random.normal(0, 0.5, (20, 50)) for mean in (0, 1)
        ]
        low, high = auc.auc_interval(*map(list, runs))
        hits.append(low < norm.cdf(1 / np.sqrt(2.5)) < high)
    assert 0.89 < np.mean(hits) < 0.99


@pytest.mark.parametrize("count", [19, 60])
def test_the_false_alarm_rate_holds(count):
    draws = np.random.default_rng(0).gamma(2, size=(20_000, count + 1))
    assert np.mean(
        [row[-1] > thresholds.threshold(row[:-1], 0.05) for row in draws]
    ) == pytest.approx(0.05, abs=0.005)
    assert (
        np.isnan(thresholds.threshold(draws[0, :18], 0.05)) and thresholds.runs_needed(0.05) == 19
    )


def test_twenty_healthy_runs_a_night_wake_no_one_in_a_year_but_a_fault_does():
    odd = np.append(
        np.random.default_rng(0).random(20 * 365) < 0.05, [False] * 6 + [True] * 5 + [False] * 12
    )
    assert _episodes(_scores(odd), rule=thresholds.rule(0.05)) == [[7310, 7320]]


def test_forecast_finds_an_exponential_and_declines_without_a_trend():
    hours, noise = np.arange(-99.0, 1), 1 + np.random.default_rng(0).normal(0, 0.005, 100)
    low, likely, high = forecast(hours, np.sqrt(1 + 2 * np.exp(hours / 40)) * noise, 1, 3)
    assert low < 40 * np.log(4) < high and likely == pytest.approx(40 * np.log(4), rel=0.1)
    assert forecast(hours, 1.5 * noise, 1, 3) is None
    assert forecast(hours, (1.5 - hours / 100) * noise, 1, 3) is None


def test_hindsight_parts_warnings_from_false_alarms():
    hours = np.arange(100.0)[::-1]
    alarm = ((hours < 80) & (hours > 70)) | (hours <= 30)
    assert hindsight.judge(hours, -hours, alarm, 20) == (30, 1, 1)

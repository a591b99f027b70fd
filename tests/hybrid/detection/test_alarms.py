import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.trials import healthy_year
from hybrid.detection import alarms, auc, hindsight, thresholds
from hybrid.detection.forecast import forecast


def _levels(count, seed=0):
    return np.random.default_rng(seed).normal(0, 0.3, (count, 8))


def test_an_alarm_starts_on_the_third_block_outlasts_a_dip_and_clears():
    levels = _levels(800)
    levels[[20, 40, 41], 2] += 9
    levels[100:120, 2] += 4
    levels[200:220, 2] += 4
    assert alarms.episodes(alarms.score_levels(levels, _levels(144, 1))[1]).tolist() == [
        [102, 219 + alarms.CLEAR]
    ]


def test_scores_use_only_the_past():
    levels = _levels(500) + np.linspace(0, 9, 500)[:, None]
    whole = alarms.score_levels(levels, _levels(144, 1))
    for stop in (1, 25, 333):
        for part, full in zip(
            alarms.score_levels(levels[:stop], _levels(144, 1)), whole, strict=True
        ):
            np.testing.assert_array_equal(part, full[:stop])


def test_the_slowest_growth_is_still_caught():
    rise = np.linspace(0, 8, 20_000)
    raised = alarms.score_levels(_levels(rise.size) + rise[:, None], _levels(144, 1))[1]
    assert 3 < rise[raised.argmax()] < 4.5


def test_a_healthy_year_raises_at_most_one_alarm():
    assert healthy_year(0) <= 1


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        (np.linspace(0, 3, 144), "trend"),
        (3.0 * (np.arange(144) > 70), "step"),
        (np.zeros(144), None),
    ],
)
def test_an_unsteady_baseline_is_pointed_out(shape, kind):
    assert (alarms.unsteadiness(_levels(144) + shape[:, None]) or [None])[0] == kind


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
    assert alarms.episodes(thresholds.persist(odd, np.ones(odd.size, bool), 0.05)).tolist() == [
        [7310, 7320]
    ]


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

"""The public data sets, against their published facts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import twinwatch
from tests.support import results, run

pytestmark = pytest.mark.xdist_group("real")


@pytest.fixture(scope="module")
def published(data):
    table = pd.read_csv(data / "ims/daily_couplings.csv", parse_dates=["day"])
    return table.set_index(["day", "effect", "cause", "lag"]).coupling.to_xarray().fillna(0)


def test_no_recorded_digit_is_lost(data, test2):
    stored = twinwatch.open_signals(test2[0].parent / "archive/test2").isel(time=975)
    np.testing.assert_array_equal(
        stored.samples.T, np.loadtxt(data / "ims/2nd_test" / stored.source.item())
    )


def test_exact_couplings(test2, published):
    np.testing.assert_allclose(test2[2].coupling_exact, published, atol=1e-4)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_imrnns_is_close_to_least_squares(test2, published, seed):
    signals = twinwatch.open_signals(test2[0].parent / "archive/test2")
    for day in range(12, 19):
        name = f"2004-02-{day}"
        learnt = (
            twinwatch.fit_couplings(signals.sel(time=name), seed=seed)
            if seed
            else test2[2].sel(day=name)
        )
        assert abs(learnt.coupling - published.sel(day=name)).max() < (0.01 if day < 16 else 0.03)


def test_alarm_blame_and_diagnosis_on_test_2(test2):
    _, status, found = test2
    first = int(found.alarm.any("channel").argmax("time"))
    assert 532 <= first <= 534 and found.alarm[first].values.tolist() == [True, False, False, False]
    assert np.flatnonzero(~found.running).tolist() == [982, 983]
    assert np.flatnonzero(found.clipped.any("channel")).tolist() == [975, 979]
    assert (status.health, status.running, status.fresh) == ("alarm", False, False)
    assert (status.source, status.defect) == (["B1"], "outer race")
    assert (found.blame[540:982].argmax("channel") == 0).mean() >= 0.95
    assert (found.diagnosis[:500] == "cannot tell").all() and (
        found.diagnosis[600:982, 0] == "outer race"
    ).all()
    assert (found.speed_ratio == 1).all() and found.judged[8:982].all()
    assert found.lead_time.sel(indicator="residual").item() == pytest.approx((982 - first) / 6)


@pytest.mark.parametrize(
    ("source", "channels", "blocks"), [("ims/1st_test", 8, 8), ("femto/semicolons", 2, 5)]
)
def test_init_and_run_unedited(data, tmp_path, source, channels, blocks):
    twinwatch.init(data / source, tmp_path / "site.toml")
    status = run(tmp_path)
    found = results(tmp_path / "site.toml", status.name)
    assert status.health == "learning" and found.rms.shape == (blocks, channels)
    assert found.sizes["component"] == channels // 2 and np.isfinite(found.coupling).all()


def test_anchored_on_gem(data, tmp_path):
    site = twinwatch.init(data / "actuator/gem", tmp_path / "site.toml").path
    site.write_text(
        site.read_text() + "motor = { pole_pairs = 3, back_emf = 0.36, inertia = 2e-3 }\n"
    )
    status, found = run(site), results(site, "gem").sel({"method": "anchored"})
    assert (found.auc[0] >= [0.96, 0.995, 0.997, 0.998]).all() and status.health == "alarm"
    truth = pd.read_csv(data / "actuator/gem/labels.csv").severity.to_numpy()[60:]
    tested = found.isel(run=slice(60, None))
    assert tested.alarm[truth >= 0.2].all() and tested.alarm[truth == 0].sum() <= 2
    assert abs(tested.friction_change - truth).mean() < 0.03
    scores = tested.score.values[truth <= 0.1]
    assert found.auc[0, 0] == pytest.approx(
        roc_auc_score(np.repeat(truth[truth <= 0.1] > 0, scores.shape[1]), scores.ravel())
    )
    assert found.attrs["cannot_reveal"] == "backlash, gain_drift"


@pytest.mark.slow
def test_test_2_a_day_at_a_time_with_late_files(data, test2, tmp_path):
    from tests.support import same

    (tmp_path / "2nd_test").mkdir()
    site = tmp_path / "site.toml"
    site.write_text(test2[0].read_text().replace(f"{data}/ims/", ""))
    files = sorted((data / "ims/2nd_test").iterdir())
    for night in range(12, 22):
        for number, file in enumerate(files):
            if int(file.name[8:10]) + 2 * (number % 17 == 0) == night:
                (tmp_path / "2nd_test" / file.name).symlink_to(file)
        assert twinwatch.run(site).exit_status == 0
    same(results(site, "test2"), test2[2])
